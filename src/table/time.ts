import { Fault } from "../../protocol/fault.js";
import { toScaled } from "./numbers.js";
import { epochUnits, timePattern, usualPatterns } from "./time-format.js";
import { floorDivide, Misfit } from "./types.js";
import { Zone } from "./zone.js";

export interface TimeOptions {
  time_format?: string;
  timezone?: string;
}
export type DateOrder = "day_first" | "month_first";
type Parts = Record<string, string | undefined>;

const months = "january february march april may june july august september october november december".split(" ");
const billion = 1_000_000_000n;
const excelEpochDays = 25_569n;

/** Seconds from 1970 to a day's start, or NaN if the calendar has no such day. */
export function startOfDay(year: number, month: number, day: number): number {
  const date = new Date(0);
  date.setUTCFullYear(year, month - 1, day);
  return date.getUTCMonth() === month - 1 && date.getUTCDate() === day ? date.getTime() / 1000 : Number.NaN;
}

function offsetSeconds(zone: string): number {
  const [, sign, hours = 0, minutes = 0] = /([+-])(\d\d?):?(\d\d)?$/.exec(zone) ?? [];
  return (sign === "-" ? -1 : 1) * (Number(hours) * 3600 + Number(minutes) * 60);
}

function usualParts(text: string): Parts | undefined {
  for (const pattern of usualPatterns) {
    const parts = pattern.exec(text)?.groups;
    if (parts) return parts;
  }
  return undefined;
}

export const looksLikeDate = (text: string): boolean => usualParts(text.trim()) !== undefined;

/** The order of day and month that a date such as `25/03/2026` proves. */
export function dateOrderOf(text: string): DateOrder | undefined {
  const { first, next } = usualParts(text.trim()) ?? {};
  if (Number(first) > 12) return Number(next) > 12 ? undefined : "day_first";
  return Number(next) > 12 ? "month_first" : undefined;
}

/** Reads times to the nanosecond, which no date library does. */
export class TimeParser {
  order?: DateOrder;
  readonly zone?: Zone;
  readonly format?: string;
  readonly #pattern?: RegExp;

  constructor({ time_format, timezone }: TimeOptions = {}) {
    this.format = time_format;
    this.#pattern = time_format === undefined ? undefined : timePattern(time_format);
    this.zone = timezone === undefined || timezone === "UTC" ? undefined : new Zone(timezone);
  }

  /** Nanoseconds since 1970, UTC. */
  parse(typed: string): bigint {
    const text = typed.trim();
    const parts = this.format === undefined ? usualParts(text) : this.#pattern?.exec(text)?.groups;
    if (parts) return this.#fromParts(text, parts);
    if (!this.#pattern && /^-?\d+([.,]\d+)?(e\+?\d+)?$/i.test(text)) return this.#fromNumber(text.replace(",", "."));
    const form = this.format === undefined ? "a known form; set time_format" : `the form ${this.format}`;
    throw new Misfit(`${JSON.stringify(text.slice(0, 60))} is not a time in ${form}`);
  }

  #fromNumber(text: string): bigint {
    if (this.format === "excel") {
      // A day count in a double is good to about a millisecond.
      const ms = BigInt(Math.round(Number(text) * 86_400_000)) - excelEpochDays * 86_400_000n;
      const local = floorDivide(ms, 1000n);
      return (BigInt(this.zone?.toUtc(Number(local)) ?? local) * 1000n + ms - local * 1000n) * 1_000_000n;
    }
    // From 1973 to 2286 a count's size gives its unit, with no overlap between units.
    const fits = (unit: bigint): boolean => Number(text) * Number(unit) >= 1e17 && Number(text) * Number(unit) < 1e19;
    const unit = this.format === undefined ? Object.values(epochUnits).find(fits) : epochUnits[this.format];
    if (!unit) throw new Misfit(`${text} is a time in no clear unit; set time_format to unix, unix_ms or excel`);
    const nanos = toScaled(text, String(unit).length - 1, true);
    if (Math.abs(Number(nanos)) > 2.5e20) throw new Misfit(`${text} is out of range as ${this.format}`);
    return nanos;
  }

  #fromParts(text: string, parts: Parts): bigint {
    let { day, month = "" } = parts;
    if (parts.first !== undefined) {
      const order = this.order ?? dateOrderOf(text);
      if (!order && Number(parts.first) !== Number(parts.next)) {
        const remedy = 'Set time_format, such as "%d/%m/%Y %H:%M" or "%m/%d/%Y %H:%M".';
        throw new Fault("bad_data", "ambiguous_date", `${text} could have its day or its month first.`, remedy);
      }
      [day, month = ""] = order === "day_first" ? [parts.first, parts.next] : [parts.next, parts.first];
    }
    const shortYear = parts.year?.length === 2;
    const year = Number(parts.year) + (shortYear ? (Number(parts.year) < 69 ? 2000 : 1900) : 0);
    const monthNumber = Number(month) || months.findIndex((name) => name.startsWith(month.toLowerCase())) + 1;
    let hour = Number(parts.hour ?? 0);
    if (parts.half) hour = hour > 12 ? Number.NaN : (hour % 12) + (parts.half.toLowerCase() === "p" ? 12 : 0);
    const [minute, second] = [Number(parts.minute ?? 0), Number(parts.second ?? 0)];
    const local = startOfDay(year, monthNumber, Number(day)) + hour * 3600 + minute * 60 + second;
    if (Number.isNaN(local) || hour * 3600 + minute * 60 > 86_400 || minute > 59 || second > 60) {
      throw new Misfit(`${text} is not a time that exists`);
    }
    const utc = parts.zone ? local - offsetSeconds(parts.zone) : (this.zone?.toUtc(local) ?? local);
    return BigInt(utc) * billion + BigInt((parts.fraction ?? "").padEnd(9, "0"));
  }
}

/** RFC 3339 in UTC, with as many digits as the time needs. */
export function formatTime(nanos: bigint): string {
  const seconds = floorDivide(nanos, billion);
  const date = new Date(Number(seconds) * 1000);
  if (Number.isNaN(date.getTime())) return nanos < 0n ? "-infinity" : "infinity";
  const fraction = `.${String(nanos - seconds * billion).padStart(9, "0")}`.replace(/\.?(000)+$/, "");
  return `${date.toISOString().slice(0, -5)}${fraction}Z`;
}
