import { Cron } from "croner";

/** The first tick after a time, in Unix milliseconds. */
export type Timetable = (after: number) => number;

/** Throws on a bad pattern. A time that clocks skip runs when they have skipped; one that repeats runs once. */
export function cronTimetable(pattern: string, timezone = "UTC"): Timetable {
  // A named zone loads 8 MB of time zone data, which UTC does not need.
  const cron = new Cron(pattern, timezone === "UTC" ? { utcOffset: 0 } : { timezone });
  return (after) => cron.nextRun(new Date(after))?.getTime() ?? Infinity;
}

/** Ticks fall on multiples of the period, so that a restart does not move them. */
export const everyTimetable =
  (periodMs: number): Timetable =>
  (after) =>
    (Math.floor(after / periodMs) + 1) * periodMs;

/** The last tick after `since` that is not after `now`. It bisects, since an outage can span millions of ticks. */
export function lastTick(next: Timetable, since: number, now: number): number | undefined {
  let tick = next(since);
  if (tick > now) return undefined;
  for (let high = now; next(tick) <= now; ) {
    const middle = Math.floor((tick + high) / 2);
    const found = next(middle);
    if (found <= now) tick = found;
    else high = middle;
  }
  return tick;
}
