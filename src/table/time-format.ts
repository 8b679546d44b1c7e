// Patterns only, so that the daemon can check a `time_format` without loading a parser.

/** Nanoseconds in each unit that a number can count. */
export const epochUnits: Record<string, bigint> = { unix: 10n ** 9n, unix_ms: 10n ** 6n, unix_us: 1000n, unix_ns: 1n };

const offset = String.raw`(?<zone>Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?)`;
const directives: Record<string, string> = {
  Y: String.raw`(?<year>\d{4})`,
  y: String.raw`(?<year>\d\d)`,
  m: String.raw`(?<month>\d\d?)`,
  b: "(?<month>[a-z]{3,9})",
  B: "(?<month>[a-z]{3,9})",
  d: String.raw`(?<day>\d\d?)`,
  H: String.raw`(?<hour>\d\d?)`,
  I: String.raw`(?<hour>\d\d?)`,
  M: String.raw`(?<minute>\d\d?)`,
  S: String.raw`(?<second>\d\d?)`,
  f: String.raw`(?<fraction>\d{1,9})`,
  p: "(?<half>[ap])m",
  z: offset,
  a: "[a-z]+",
  A: "[a-z]+",
  "%": "%",
};

/** A `strptime` pattern as a regular expression with named groups, or nothing if it is not a whole date. */
export function timePattern(format: string): RegExp | undefined {
  const parts = (format.match(/%.?|\s+|[^%\s]/g) ?? []).map((part) => {
    if (part.startsWith("%")) return directives[part.slice(1)];
    return part.trim() === "" ? String.raw`\s+` : part.replace(/[^\w]/, "\\$&");
  });
  const groups: string[] = parts.join("").match(/(?<=\?<)\w+/g) ?? [];
  const whole =
    ["year", "month", "day"].every((name) => groups.includes(name)) && new Set(groups).size === groups.length;
  return whole && !parts.includes(undefined) ? new RegExp(`^${parts.join("")}$`, "i") : undefined;
}

export const isTimeFormat = (format: string): boolean =>
  Object.hasOwn(epochUnits, format) || format === "excel" || timePattern(format) !== undefined;

const seconds = String.raw`(?::(?<second>\d\d)(?:[.,](?<fraction>\d{1,9})0*)?)?`;
const clock = String.raw`(?:(?:[T_:]|,?\s+)(?<hour>\d\d?):(?<minute>\d\d)${seconds}\s*(?:(?<half>[ap])\.?m\.?)?)?\s*${offset}?`;
const weekday = String.raw`(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?`;

/** The spellings that need no `time_format`. `first` and `next` are a day and a month in an order to be found. */
export const usualPatterns = [
  String.raw`(?<year>\d{4})[-/.](?<month>\d\d?)[-/.](?<day>\d\d?)${clock}`,
  String.raw`(?<day>\d\d?)\.\s?(?<month>\d\d?)\.\s?(?<year>\d{4})${clock}`,
  String.raw`(?<first>\d\d?)[-/](?<next>\d\d?)[-/](?<year>\d{4})${clock}`,
  String.raw`${weekday}(?<day>\d\d?)(?:st|nd|rd|th)?[-/ ](?<month>[a-z]{3,9})\.?[-/, ]+(?<year>\d{4})${clock}`,
  String.raw`${weekday}(?<month>[a-z]{3,9})\.?\s+(?<day>\d\d?)(?:st|nd|rd|th)?,?\s+(?<year>\d{4})${clock}`,
  String.raw`(?<year>(?:19|20)\d\d)(?<month>[01]\d)(?<day>[0-3]\d)(?:[T_ ]?(?<hour>\d\d)(?<minute>\d\d)(?<second>\d\d)(?:\.(?<fraction>\d{1,9}))?${offset}?)?`,
].map((source) => new RegExp(`^${source}$`, "i"));
