// When clocks go back, an hour of local times comes twice. Only the order of the rows can tell the passes apart.
import { formatTime } from "./time.js";
import type { Zone } from "./zone.js";

type Nanos = bigint | null;

interface Reading {
  times: Nanos[];
  /** For each row in the hour that repeats, its time in the first pass and in the second. */
  passes: Map<number, [bigint, bigint]>;
}

const billion = 1_000_000_000n;

function readAll(count: number, zone: Zone, parse: (row: number) => Nanos): Reading {
  const passes: Reading["passes"] = new Map();
  const times = Array.from({ length: count }, (_, row) => {
    zone.passes = undefined as number[] | undefined;
    const time = parse(row);
    const shifts = zone.passes?.map((pass) => BigInt(pass - (zone.reached ?? 0)) * billion);
    if (shifts && time !== null) passes.set(row, [time + (shifts[0] ?? 0n), time + (shifts[1] ?? 0n)]);
    return time;
  });
  return { times, passes };
}

function isNewestFirst({ times, passes }: Reading): boolean {
  const walls = times.flatMap((time, row) => passes.get(row)?.[0] ?? time ?? []);
  const steps = walls.slice(1).map((time, at) => Math.sign(Number(time - (walls[at] as bigint))));
  const balance = steps.reduce((sum, step) => sum + step, 0);
  // One step back alone is the change of clocks.
  return balance < -1;
}

/** Rows that follow each other, for each stay in the hour. */
function staysOf(rows: Iterable<number>): number[][] {
  const stays: number[][] = [];
  for (const row of rows) {
    if (stays.at(-1)?.at(-1) === row - 1) stays.at(-1)?.push(row);
    else stays.push([row]);
  }
  return stays;
}

/** Each row's time in UTC. `warn` hears of an hour whose passes the rows do not tell apart. */
export function inOrderOfRows(
  count: number,
  zone: Zone,
  parse: (row: number) => Nanos,
  warn: (note: string) => void,
): Nanos[] {
  const { reached } = zone;
  zone.newestFirst = false;
  let reading = readAll(count, zone, parse);
  if (reading.passes.size === 0) return reading.times;
  if (isNewestFirst(reading)) {
    Object.assign(zone, { reached, newestFirst: true });
    reading = readAll(count, zone, parse);
  }
  const { times, passes } = reading;
  const copies = new Map<Nanos, number>();
  for (const time of times) copies.set(time, (copies.get(time) ?? 0) + 1);
  const passOf = (row: number): number => passes.get(row)?.indexOf(times[row] as bigint) ?? 0;
  for (const stay of staysOf(passes.keys())) {
    if (new Set(stay.map(passOf)).size > 1) continue;
    // Several sensors may share each time. The rows around the hour show how many do.
    const around = [(stay[0] as number) - 1, (stay.at(-1) as number) + 1].filter((row) => row >= 0 && row < count);
    const usual = Math.max(0, ...around.map((row) => copies.get(times[row] ?? null) ?? 0));
    const inside = stay.map((row) => copies.get(times[row] ?? null) ?? 0);
    if (usual === 1 && inside.includes(2) && inside.every((copy) => copy <= 2)) {
      // Sorted by local time, so that the passes alternate.
      const seen = new Set<Nanos>();
      for (const row of zone.newestFirst ? stay.toReversed() : stay) {
        const [first, second] = passes.get(row) as [bigint, bigint];
        times[row] = seen.has(first) ? second : first;
        seen.add(first);
      }
      if (!inside.includes(1)) continue;
    } else {
      const isRepeat = stay[0] === 0 && times[0] === BigInt(reached ?? 0) * billion;
      const isOpen = around.length < 2 && (reached !== undefined || stay[0] !== 0);
      if (isOpen && !isRepeat && inside.every((copy) => copy <= Math.max(1, usual))) continue;
    }
    const near = formatTime(times[stay[0] as number] as bigint);
    warn(
      `the hour that repeats in ${zone.name} near ${near} is unclear: the order of the rows does not show which pass each is in, so some may be an hour off. Have the source write UTC or an offset.`,
    );
  }
  return times;
}
