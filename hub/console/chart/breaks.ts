// Where a line has no rows although its own pace, or its spoke, says that it should.
import type { Bucket, Stretch } from "./shape.js";

/** How many spacings on each side tell the pace. */
export const witnesses = 5;
/** Rows that lie this close together in one bucket are one reading, as when several devices are polled in turn. */
const oneReadingMs = 1000;

/** A wait of this many of the line's usual spacings is a hole, unless the line has settled into that slower pace. */
const mostSpacings = 50;

/** The time between most of a line's rows. */
function usualSpacing(buckets: Bucket[]): number {
  const counted = buckets.flatMap(([first, last, rows], at) => {
    const next = buckets[at + 1];
    return [
      ...(last - first > oneReadingMs ? [{ ms: (last - first) / (rows - 1), count: rows - 1 }] : []),
      ...(next ? [{ ms: next[0] - last, count: 1 }] : []),
    ];
  });
  let left = counted.reduce((sum, { count }) => sum + count, 0) / 2;
  for (const { ms, count } of counted.sort((a, b) => a.ms - b.ms)) {
    left -= count;
    if (left <= 0) return ms;
  }
  return 0;
}

/** A logger that writes whole seconds and reads a little slower skips one again and again, and has left out no row. */
function skipsSeconds(buckets: Bucket[], ofLine: number): boolean {
  const skips = buckets.filter(([first], at) => first - (buckets[at - 1]?.[1] ?? first) === 2000);
  return (
    ofLine < 1500 && skips.length >= 3 && buckets.every(([first, last]) => first % 1000 === 0 && last % 1000 === 0)
  );
}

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
function patience(sorted: number[], ofLine: number): number {
  const usual = sorted[(sorted.length - 1) >> 1] ?? 0;
  const alike = sorted.filter((one) => Math.abs(one - usual) <= usual / 4).length;
  const nearby = usual * (alike > sorted.length / 2 ? 1.75 : 5);
  // Stray readings in an outage must not vouch for each other.
  return alike >= witnesses - 1 ? nearby : Math.min(nearby, ofLine * mostSpacings);
}

function isHoleAfter(buckets: Bucket[], at: number, ofLine: number): boolean {
  const wait = (buckets[at + 1] as Bucket)[0] - (buckets[at] as Bucket)[1];
  const sides = [spacings(buckets, at, -1), spacings(buckets, at + 1, 1)];
  // A lone spacing may be a hole itself. The slower side counts, since a change of pace is no hole.
  const sure = sides.filter(({ length }) => length > 1);
  const heard = sure.length > 0 ? sure : [sides.flat().sort((a, b) => a - b)];
  return wait > Math.max(...heard.map((side) => patience(side, ofLine)));
}

interface Around {
  /** The line's buckets outside the chart, where they are known. */
  before: Bucket[];
  after: Bucket[];
  /** The times that may lack rows of this line, in order of their start. */
  gaps: Stretch[];
}

/** Splits a line at its holes. */
export function runsOf(buckets: Bucket[], step: number, { before, after, gaps }: Around): Bucket[][] {
  const all = [...before, ...buckets, ...after];
  const ofLine = usualSpacing(all);
  const rounding = skipsSeconds(all, ofLine) ? 2000 : 0;
  const runs: Bucket[][] = [];
  let [last, nextGap] = [-Infinity, 0];
  for (const [at, bucket] of buckets.entries()) {
    const [first] = bucket;
    let isDeclared = false;
    for (let gap = gaps[nextGap]; gap && gap.from < first; gap = gaps[++nextGap])
      isDeclared ||= gap.from >= last && gap.until <= first;
    const isHole = (): boolean => first - last > rounding && isHoleAfter(all, before.length + at - 1, ofLine);
    if (at === 0 || (first - last > step && (isDeclared || isHole()))) runs.push([]);
    runs.at(-1)?.push(bucket);
    last = bucket[1];
  }
  return runs;
}
