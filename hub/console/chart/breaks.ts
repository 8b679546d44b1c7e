// Where a line has no rows although its own pace says that it should.
import type { Bucket } from "./shape.js";

/** How many spacings on each side tell the pace. */
export const witnesses = 5;
/** Rows that lie this close together in one bucket are one reading, as when several devices are polled in turn. */
const oneReadingMs = 1000;

/** The times between the rows next to a hole, going away from the bucket `at`. */
function spacings(buckets: Bucket[], at: number, direction: 1 | -1): number[] {
  const found: number[] = [];
  for (let here = at; found.length < witnesses && buckets[here]; here += direction) {
    const [first, last, rows] = buckets[here] as Bucket;
    if (last - first > oneReadingMs)
      found.push(...Array(Math.min(rows - 1, witnesses)).fill((last - first) / (rows - 1)));
    const next = buckets[here + direction];
    if (next) found.push(direction === 1 ? next[0] - last : first - next[1]);
  }
  return found.slice(0, witnesses).sort((a, b) => a - b);
}

/** The longest wait that is no hole. One reading that is left out shows in a steady pace, but not in an uneven one. */
function patience(sorted: number[]): number {
  const usual = sorted[(sorted.length - 1) >> 1] ?? 0;
  const isSteady = sorted.filter((one) => Math.abs(one - usual) <= usual / 4).length > sorted.length / 2;
  return usual * (isSteady ? 1.75 : 5);
}

function isHoleAfter(buckets: Bucket[], at: number, step: number): boolean {
  const wait = (buckets[at + 1] as Bucket)[0] - (buckets[at] as Bucket)[1];
  if (wait <= step) return false;
  const sides = [spacings(buckets, at, -1), spacings(buckets, at + 1, 1)];
  // A lone spacing may be a hole itself. The slower side counts, since a change of pace is no hole.
  const sure = sides.filter(({ length }) => length > 1);
  const heard = sure.length > 0 ? sure : [sides.flat().sort((a, b) => a - b)];
  return heard.flat().length > 0 && wait > Math.max(...heard.map(patience));
}

/** Splits a line at its holes. `before` and `after` are its buckets outside the chart, where they are known. */
export function runsOf(buckets: Bucket[], step: number, before: Bucket[] = [], after: Bucket[] = []): Bucket[][] {
  const all = [...before, ...buckets, ...after];
  const runs: Bucket[][] = [];
  for (const [at, bucket] of buckets.entries()) {
    if (at === 0 || isHoleAfter(all, before.length + at - 1, step)) runs.push([]);
    runs.at(-1)?.push(bucket);
  }
  return runs;
}
