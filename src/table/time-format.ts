// Patterns only, so that the daemon can check a `time_format` without loading a parser.
import { zonePattern } from "./zone-names.js";

/** Nanoseconds in each unit that a number can count. */
export const epochUnits: Record<string, bigint> = { unix: 10n ** 9n, unix_ms: 10n ** 6n, unix_us: 1000n, unix_ns: 1n };

/** Counts from other days than 1970's first: the nanoseconds in their unit, and their start in Unix seconds. */
export const otherEpochs: Record<string, { unit: bigint; start: bigint }> = {
  labview: { unit: 10n ** 9n, start: -2_082_844_800n },
  filetime: { unit: 100n, start: -11_644_473_600n },
  dotnet: { unit: 100n, start: -62_135_596_800n },
  // GPS has been 18 leap seconds ahead of UTC since 2017.
  gps: { unit: 10n ** 9n, start: 315_964_800n - 18n },
};

const offset = `(?<zone>${zonePattern})`;
/** AM and PM, also as Spanish, Chinese, Japanese and Korean Windows write them. */
export const halfPattern = String.raw`[ap](?:\.?\s?m\.?)?|[上下]午|午[前後]|오[전후]`;
const monthName = String.raw`(?<month>[a-zà-ž]{3,12})\.?`;
const directives: Record<string, string> = {
  Y: String.raw`(?<year>\d{4})`,
  y: String.raw`(?<year>\d\d)`,
  m: String.raw`(?<month>\d\d?)`,
  b: monthName,
  B: monthName,
  d: String.raw`(?<day>\d\d?)`,
  e: String.raw`(?<day>\d\d?)`,
  j: String.raw`(?<ordinal>\d{1,3})`,
  H: String.raw`(?<hour>\d\d?)`,
  I: String.raw`(?<hour>\d\d?)`,
  M: String.raw`(?<minute>\d\d?)`,
  S: String.raw`(?<second>\d\d?)`,
  f: String.raw`(?<fraction>\d{1,9})`,
  L: String.raw`(?<millis>\d{1,3})`,
  p: `(?<half>${halfPattern})`,
  z: offset,
  Z: offset,
  a: "[a-z]+",
  A: "[a-z]+",
  ".": String.raw`(?:[.,](?<share>\d{1,15}))?`,
  "*": ".*",
  "%": "%",
};

/** Each directive or literal of a `strptime` pattern, with its regular expression. */
function partsOf(format: string): [part: string, source: string | undefined][] {
  const parts =
    format
      .replace("%F", "%Y-%m-%d")
      .replace("%T", "%H:%M:%S")
      .match(/%.?|\s+|[^%\s]/g) ?? [];
  return parts.map((part, at) => {
    // Loggers write 00:05 as the number 5, and 01:30 as 130.
    if (part === "%H" && parts[at + 1] === "%M") return [part, `${directives.H}?`];
    if (part === "%M" && parts[at - 1] === "%H") return [part, String.raw`(?<minute>\d\d|(?<!\d)\d)`];
    const second = parts[at - 1] === "%M" ? String.raw`(?<second>\d\d)` : directives.S;
    if (part === "%S") return [part, format.includes("%f") ? second : `${second}(?:[.,]${directives.f})?`];
    if (part.startsWith("%")) return [part, directives[part.slice(1)]];
    return [part, part.trim() === "" ? String.raw`\s+` : part.replace(/[^\w]/, "\\$&")];
  });
}

export const isNamedFormat = (format: string): boolean =>
  Object.hasOwn(epochUnits, format) || Object.hasOwn(otherEpochs, format) || format === "excel" || format === "iso";

/** What is wrong with a `time_format`, if anything is. */
export function timeFormatProblem(format: string): string | undefined {
  if (isNamedFormat(format)) return undefined;
  if (!format.includes("%"))
    return "must be iso, unix, unix_ms, unix_us, unix_ns, excel, labview, filetime, dotnet, gps, or a pattern with % signs, such as %d/%m/%Y %H:%M:%S";
  const parts = partsOf(format);
  const unknown = parts.find(([, source]) => source === undefined);
  if (unknown) return `has ${unknown[0]}, which is none of %${Object.keys(directives).join(" %")}`;
  if (parts.filter(([part]) => part === "%*").length > 2) return "has %* more than twice";
  const groups: string[] = parts.flatMap(([, source]) => source?.match(/(?<=\?<)\w+/g) ?? []);
  const twice = groups.find((group, at) => groups.indexOf(group) < at);
  const hint = "; %m is the month and %M the minute";
  if (twice) return `has the ${twice} twice${/^m/.test(twice) ? hint : ""}`;
  if (groups.includes("ordinal")) return undefined;
  if (!groups.includes("month")) return `has no month (%m or %b)${groups.includes("minute") ? hint : ""}`;
  return groups.includes("day") ? undefined : "has no day (%d)";
}

const patternOf = (parts: ReturnType<typeof partsOf>, end: string): RegExp =>
  new RegExp(`^${parts.map(([, source]) => source).join("")}${end}`, "i");

/** A `strptime` pattern as a regular expression with named groups. */
export function timePattern(format: string): RegExp | undefined {
  if (format === "iso") return usualPatterns[0];
  if (isNamedFormat(format) || timeFormatProblem(format)) return undefined;
  // Spreadsheets and Windows programs leave out the time of day at midnight.
  const [, date, clock] = /^(.*%[YydmbB])(\s+%[HI](?::%[MS]|\s*%p)+)$/.exec(format) ?? [];
  if (date === undefined || clock === undefined) return patternOf(partsOf(format), "$");
  return patternOf(
    partsOf(date),
    `(?:${partsOf(clock)
      .map(([, source]) => source)
      .join("")})?$`,
  );
}

/** Says where some text and a pattern part ways. */
export function mismatchOf(format: string, text: string): string {
  const parts = partsOf(format);
  let rest = text;
  for (const [at, [part]] of parts.entries()) {
    const found = patternOf(parts.slice(0, at + 1), "").exec(text);
    if (!found)
      return `${rest === "" ? "it ends" : `it has ${JSON.stringify(rest.slice(0, 30))}`} where ${JSON.stringify(part)} should be`;
    rest = text.slice(found[0].length);
  }
  return `${JSON.stringify(rest.slice(0, 30))} is left over`;
}

const seconds = String.raw`(?::(?<second>\d\d)(?:[.,](?<fraction>\d{1,9})0*)?)?`;
const hours = String.raw`(?:[T_:]|,?\s+)(?<hour>\d\d?):(?<minute>\d\d)${seconds}\s*(?:(?<half>[ap])\.?m\.?)?`;
const clock = String.raw`(?:${hours})?\s*${offset}?`;
const weekday = String.raw`(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?`;
const whole = (source: string): RegExp => new RegExp(`^${source}$`, "i");

/** The spellings that need no `time_format`. `first` and `next` are a day and a month in an order to be found. */
export const usualPatterns = [
  String.raw`(?<year>\d{4})[-/.](?<month>\d\d?)[-/.](?<day>\d\d?)${clock}`,
  String.raw`(?<day>\d\d?)\.\s?(?<month>\d\d?)\.\s?(?<year>\d{4})${clock}`,
  String.raw`(?<first>\d\d?)[-/](?<next>\d\d?)[-/](?<year>\d{4})${clock}`,
  String.raw`${weekday}(?<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]${monthName}[-/, ]+(?<year>\d{4})${clock}`,
  String.raw`${weekday}${monthName}\s+(?<day>\d\d?)(?:st|nd|rd|th)?,?\s+(?<year>\d{4})${clock}`,
  String.raw`(?<year>(?:19|20)\d\d)(?<month>[01]\d)(?<day>[0-3]\d)(?:[T_ ]?(?<hour>\d\d)(?<minute>\d\d)(?<second>\d\d)(?:\.(?<fraction>\d{1,9}))?${offset}?)?`,
].map(whole);

/** These are read in a column that is known to hold times, but do not show that a column does. */
export const rarerPatterns = [
  String.raw`(?<first>\d\d?)[-/](?<next>\d\d?)[-/](?<year>\d\d)${clock}`,
  String.raw`(?<day>\d\d?)\.(?<month>\d\d?)\.(?<year>\d\d)${hours}\s*${offset}?`,
  String.raw`(?<day>\d\d?)[-/ ]${monthName}[-/ ](?<year>\d\d)${clock}`,
  String.raw`${weekday}${monthName}\s+(?<day>\d\d?)${hours}\s*${offset}?(?:\s+(?<year>\d{4}))?`,
  String.raw`(?<year>\d{4})[-/]${monthName}[-/](?<day>\d\d?)${clock}`,
  String.raw`(?<year>\d{4})年(?<month>\d\d?)月(?<day>\d\d?)日${clock}`,
  String.raw`(?<year>(?:19|20)\d\d)(?<month>[01]\d)(?<day>[0-3]\d)${hours}\s*${offset}?`,
  String.raw`(?<year>(?:19|20)\d\d)(?<month>[01]\d)(?<day>[0-3]\d)[-:T_ ](?<hour>\d\d)(?<minute>\d\d)(?<second>\d\d)?${offset}?`,
].map(whole);
