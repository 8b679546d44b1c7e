import { allTime } from "../files/filter.js";
import type { Gap } from "./completeness.js";

const minuteMs = 60_000;
const months = "January February March April May June July August September October November December".split(" ");

type Range = { min_time: number; max_time: number };

export const spanOf = ({ min_time, max_time }: Range): Pick<Gap, "from" | "until"> => ({
  from: min_time > allTime.min_time ? min_time : undefined,
  until: max_time < allTime.max_time ? max_time : undefined,
});

/** `06:00–16:00 on 24 December`, in UTC and rounded outwards to minutes. The year is told unless it is that of `now`. */
export function spanText({ from, until }: Pick<Gap, "from" | "until">, now: number): string {
  const clock = (time: number): string => new Date(time).toISOString().slice(-13, -8);
  const day = (time: number): string => {
    const date = new Date(time);
    const year = date.getUTCFullYear() === new Date(now).getUTCFullYear() ? "" : ` ${date.getUTCFullYear()}`;
    return `${date.getUTCDate()} ${months[date.getUTCMonth()]}${year}`;
  };
  if (until === undefined) return from === undefined ? "any time" : `all from ${clock(from)} on ${day(from)}`;
  const end = Math.ceil(until / minuteMs) * minuteMs;
  if (from === undefined) return `some time before ${clock(end)} on ${day(end)}`;
  if (end === from) return `${clock(from)} on ${day(from)}`;
  if (day(from) !== day(end - 1)) return `${clock(from)} on ${day(from)} to ${clock(end)} on ${day(end)}`;
  return `${clock(from)}–${day(from) === day(end) ? clock(end) : "24:00"} on ${day(from)}`;
}
