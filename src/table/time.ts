import { Fault } from "../../protocol/fault.js";
import { toScaled } from "./numbers.js";
import { epochUnits, mismatchOf, otherEpochs, rarerPatterns, timePattern, usualPatterns } from "./time-format.js";
import { floorDivide, Misfit } from "./types.js";
import { Zone } from "./zone.js";
import { isRegion, offsetsOf } from "./zone-names.js";

export interface TimeOptions {
  time_format?: string;
  timezone?: string;
}
export type DateOrder = "day_first" | "month_first";
type Parts = Record<string, string | undefined>;

const months = "january february march april may june july august september october november december".split(" ");
const billion = 1_000_000_000n;
const excelEpochDays = 25_569n;
/** Longer text is no time, and the patterns would be slow to say so. */
export const maxTimeLength = 200;
const secondsInYear = 366 * 86_400;

/** Seconds from 1970 to a day's start, or NaN if the calendar has no such day. */
export function startOfDay(year: number, month: number, day: number): number {
  const date = new Date(0);
  date.setUTCFullYear(year, month - 1, day);
  return date.getUTCMonth() === month - 1 && date.getUTCDate() === day ? date.getTime() / 1000 : Number.NaN;
}

let foreignMonths: Map<string, number> | undefined;

/** A month's number from its name, in English or another language of Western Europe. Zero for any other word. */
function monthOf(word: string): number {
  const name = word.toLowerCase();
  const english = months.findIndex((month) => month.startsWith(name)) + 1;
  if (english > 0) return english;
  foreignMonths ??= new Map([
    ["mrz", 3],
    ...["de", "fr", "es", "it", "pt", "nl", "sv", "nb", "da"].flatMap((language) =>
      (["long", "short"] as const).flatMap((month) => {
        const { format } = new Intl.DateTimeFormat(language, { month, timeZone: "UTC" });
        return months.map((_, at) => [format(Date.UTC(2001, at)).toLowerCase().replace(".", ""), at + 1] as const);
      }),
    ),
  ]);
  return foreignMonths.get(name) ?? 0;
}

function partsIn(patterns: RegExp[], text: string): Parts | undefined {
  if (text.length > maxTimeLength) return undefined;
  for (const pattern of patterns) {
    const parts = pattern.exec(text)?.groups;
    if (parts) return parts;
  }
  return undefined;
}

const knownPatterns = [...usualPatterns, ...rarerPatterns];

export const looksLikeDate = (text: string): boolean => partsIn(usualPatterns, text.trim()) !== undefined;

/** Also takes the spellings that other things than dates can have, such as `02/17/26`. */
export const couldBeDate = (text: string): boolean => partsIn(knownPatterns, text.trim()) !== undefined;

export const isTimeOfDay = (text: string): boolean =>
  text.length <= maxTimeLength &&
  /^\s*\d\d?:\d\d(:\d\d([.,:]\d+)?)?\s*([ap]\.?\s?m\.?)?\s*([a-z]{1,4}|[+-][\d:]+)?\s*$/i.test(text);

/** The order of day and month that a date such as `25/03/2026` proves. */
export function dateOrderOf(text: string): DateOrder | undefined {
  const { first, next } = partsIn(knownPatterns, text.trim()) ?? {};
  if (Number(first) > 12) return Number(next) > 12 ? undefined : "day_first";
  return Number(next) > 12 ? "month_first" : undefined;
}

const packedDay = String.raw`(?<month>0[1-9]|1[0-2])(?<day>0[1-9]|[12]\d|3[01])(?<hour>[01]\d|2[0-4])`;
const packedPatterns = [
  String.raw`^(?<year>(?:19|20)\d\d)${packedDay}(?<minute>[0-5]\d)?$`,
  String.raw`^(?<year>\d\d)${packedDay}(?<minute>[0-5]\d)(?<second>[0-5]\d)?$`,
].map((source) => new RegExp(source));

/** Whether digits such as `202602170900` could be a date and a time with nothing between them. */
export const isPackedDate = (text: string): boolean => partsIn(packedPatterns, text.trim()) !== undefined;

const ambiguous = (message: string, remedy: string): Fault => new Fault("bad_data", "ambiguous_date", message, remedy);

/** Reads times to the nanosecond, which no date library does. */
export class TimeParser {
  order?: DateOrder;
  /** Set once the column has shown that its numbers are Unix times, though some may look like dates. */
  counts = false;
  /** When the text was written, in Unix milliseconds. A time with no year is the last such time before then. */
  writtenAt = Date.now();
  readonly zone?: Zone;
  readonly format?: string;
  readonly #pattern?: RegExp;
  /** The places that times have named. */
  readonly #places = new Map<string, Zone>();

  constructor({ time_format, timezone }: TimeOptions = {}) {
    this.format = time_format;
    this.#pattern = time_format === undefined ? undefined : timePattern(time_format);
    this.zone = timezone === undefined || timezone === "UTC" ? undefined : new Zone(timezone);
  }

  /** Nanoseconds since 1970, UTC. */
  parse(typed: string): bigint {
    const text = typed.trim();
    const { format } = this;
    if (text.length > maxTimeLength) throw new Misfit("it is too long to be a time");
    const isNumber = !this.#pattern && /^-?\d+([.,]\d+)?(e\+?\d+)?$/i.test(text);
    let parts = this.#pattern?.exec(text)?.groups as Parts | undefined;
    if (format === undefined) parts = partsIn(isNumber ? usualPatterns : knownPatterns, text) ?? this.#packed(text);
    if (parts) return this.#fromParts(text, parts);
    if (isNumber) return this.#fromNumber(text.replace(",", "."));
    // A spreadsheet's day in one column, and its fraction in the next.
    const [, days, fraction = ""] = (format === "excel" && /^(\d+) 0(?:[.,](\d+))?$/.exec(text)) || [];
    if (days) return this.#fromNumber(`${days}.${fraction}0`);
    const why = this.#pattern && format?.includes("%") ? `: ${mismatchOf(format, text)}` : "";
    const form = format === undefined ? "a known form; set time_format" : `the form ${format}${why}`;
    throw new Misfit(`${JSON.stringify(text.slice(0, 60))} is not a time in ${form}`);
  }

  /** Ten or twelve digits are a date or a Unix time. One reading must be out of the question. */
  #packed(text: string): Parts | undefined {
    const parts = this.counts || (text.length !== 10 && text.length !== 12) ? undefined : partsIn(packedPatterns, text);
    if (!parts) return undefined;
    const hasCentury = parts.year?.length === 4;
    const unix = Number(text) / (text.length === 12 ? 1000 : 1);
    const [ahead, yearAhead] = [unix, startOfDay(Number(parts.year), 7, 1)].map(
      (time) => (time - this.writtenAt / 1000) / secondsInYear,
    ) as [number, number];
    // Twelve such digits would be milliseconds of 1976.
    if (hasCentury && (text.length === 12 || (ahead > 1 && yearAhead < ahead))) return parts;
    if (text.length === 10 && ahead <= 1 && !(hasCentury && Math.abs(yearAhead) <= 1)) return undefined;
    const pattern = (hasCentury ? "%Y%m%d%H" : "%y%m%d%H%M%S").slice(0, text.length);
    const unit = text.length === 12 ? "unix_ms" : "unix";
    throw ambiguous(`${text} could be a date or a Unix time.`, `Set time_format to "${pattern}" or ${unit}.`);
  }

  #fromNumber(text: string): bigint {
    if (this.format === "excel") {
      // A day count in a double is good to about a millisecond.
      const ms = BigInt(Math.round(Number(text) * 86_400_000)) - excelEpochDays * 86_400_000n;
      const local = floorDivide(ms, 1000n);
      return (BigInt(this.zone?.toUtc(Number(local)) ?? local) * 1000n + ms - local * 1000n) * 1_000_000n;
    }
    const epoch = otherEpochs[this.format ?? ""];
    if (epoch) {
      const nanos = toScaled(text, String(epoch.unit).length - 1, true) + epoch.start * billion;
      if (Math.abs(Number(nanos)) > 2.5e20) throw new Misfit(`${text} is out of range as ${this.format}`);
      // Only .NET counts by a wall clock.
      const local = Number(floorDivide(nanos, billion));
      return this.format === "dotnet" && this.zone ? nanos + BigInt(this.zone.toUtc(local) - local) * billion : nanos;
    }
    // From 1973 to 2286 a count's size gives its unit, with no overlap between units.
    const fits = (unit: bigint): boolean => Number(text) * Number(unit) >= 1e17 && Number(text) * Number(unit) < 1e19;
    const unit = this.format === undefined ? Object.values(epochUnits).find(fits) : epochUnits[this.format];
    if (!unit) throw new Misfit(`${text} is a time in no clear unit; set time_format to unix, unix_ms or excel`);
    const nanos = toScaled(text, String(unit).length - 1, true);
    if (Math.abs(Number(nanos)) > 2.5e20) throw new Misfit(`${text} is out of range as ${this.format}`);
    return nanos;
  }

  #dayAndMonth(text: string, { first, next, day, month = "1", year }: Parts): [string | undefined, string] {
    if (first === undefined || next === undefined) return [day, month];
    const order = this.order ?? dateOrderOf(text);
    if (year?.length === 2 && order !== "month_first") {
      const remedy = 'Set time_format, such as "%d/%m/%y %H:%M", "%m/%d/%y %H:%M" or "%y/%m/%d %H:%M".';
      throw ambiguous(`${text} could have its day, its month or its year first.`, remedy);
    }
    if (!order && Number(first) !== Number(next)) {
      const remedy = 'Set time_format, such as "%d/%m/%Y %H:%M" or "%m/%d/%Y %H:%M".';
      throw ambiguous(`${text} could have its day or its month first.`, remedy);
    }
    return order === "day_first" ? [first, next] : [next, first];
  }

  #midnight(text: string, parts: Parts): number {
    const [day, month] = this.#dayAndMonth(text, parts);
    const monthNumber = Number(month) || monthOf(month);
    if (monthNumber < 1 || monthNumber > 12)
      throw new Misfit(`${text} is not a time that exists: its month is ${month}`);
    const inYear = (year: number): number => {
      if (parts.ordinal === undefined) return startOfDay(year, monthNumber, Number(day));
      const start = startOfDay(year, 1, 1) + (Number(parts.ordinal) - 1) * 86_400;
      return new Date(start * 1000).getUTCFullYear() === year ? start : Number.NaN;
    };
    const year = Number(parts.year);
    if (parts.year !== undefined) return inYear(parts.year.length > 2 ? year : year + (year < 69 ? 2000 : 1900));
    // The writer's clock and zone may be ahead of ours, and 29 February may be years back.
    const latest = this.writtenAt / 1000 + 2 * 86_400;
    const thisYear = new Date(latest * 1000).getUTCFullYear();
    for (let back = 0; back <= 4; back++) if (inYear(thisYear - back) <= latest) return inYear(thisYear - back);
    return Number.NaN;
  }

  #offset(text: string, name: string, local: number): number {
    if (name.includes("/") && (this.#places.has(name) || isRegion(name))) {
      const place = this.#places.get(name) ?? new Zone(name);
      this.#places.set(name, place);
      return local - place.toUtc(local);
    }
    const offsets = offsetsOf(name);
    const offset = offsets.length > 1 ? offsets.find((one) => this.zone?.offsetAt(local - one) === one) : offsets[0];
    if (offset !== undefined) return offset;
    if (offsets.length === 0) throw new Misfit(`${text} is not a time that exists: its zone is ${name}`);
    throw ambiguous(
      `In ${text}, ${name} is the name of several zones.`,
      "Set timezone to the place, such as America/Chicago.",
    );
  }

  #fromParts(text: string, parts: Parts): bigint {
    let hour = Number(parts.hour ?? 0);
    if (parts.half) hour = hour > 12 ? Number.NaN : (hour % 12) + (/[p下後후]/i.test(parts.half) ? 12 : 0);
    const [minute, second] = [Number(parts.minute ?? 0), Number(parts.second ?? 0)];
    const whole = parts.minute ? 60 : parts.hour ? 3600 : 86_400;
    const shareMs = parts.share ? Math.round(Number(`0.${parts.share}`) * whole * 1000) : 0;
    const local = this.#midnight(text, parts) + hour * 3600 + minute * 60 + second + Math.floor(shareMs / 1000);
    if (Number.isNaN(local) || hour * 3600 + minute * 60 > 86_400 || minute > 59 || second > 60) {
      throw new Misfit(`${text} is not a time that exists`);
    }
    const utc = parts.zone ? local - this.#offset(text, parts.zone, local) : (this.zone?.toUtc(local) ?? local);
    return (
      BigInt(utc) * billion +
      BigInt((parts.fraction ?? "").padEnd(9, "0")) +
      BigInt(parts.millis ?? shareMs % 1000) * 1_000_000n
    );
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
