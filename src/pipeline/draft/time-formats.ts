// The `time_format`s that a time's spelling allows.
import { isPackedDate } from "../../table/time.js";
import { epochUnits, halfPattern, otherEpochs, timeFormatProblem } from "../../table/time-format.js";
import { zonePattern } from "../../table/zone-names.js";

function formatsOfNumber(text: string): string[] {
  const size = Number(text.replace(",", "."));
  const units = Object.entries(epochUnits).filter(
    ([, unit]) => size * Number(unit) >= 1e17 && size * Number(unit) < 1e19,
  );
  const cut = (pattern: string): string => pattern.slice(0, text.length - (pattern.startsWith("%Y") ? 2 : 0));
  const packed = /^(19|20)\d{12,15}$/.test(text) || isPackedDate(text);
  const dates = packed ? [cut("%Y%m%d%H%M%S%f"), ...(text.length <= 12 ? [cut("%y%m%d%H%M%S")] : [])] : [];
  const others = Object.entries(otherEpochs).filter(([, { unit, start }]) => {
    const years = (Date.now() / 1000 - (size * Number(unit)) / 1e9 - Number(start)) / 31_557_600;
    return years > -1 && years < 20;
  });
  return size < 100_000 ? ["excel"] : [...dates, ...[...units, ...others].map(([name]) => name)];
}

/** The orders in which a date's groups of digits can stand. */
function dateOrders(groups: string[], hasMonthName: boolean): string[][] {
  const year = (at: number): string => (groups[at]?.length === 4 ? "%Y" : "%y");
  const [first = ""] = groups;
  if (hasMonthName) return groups.length === 1 ? [["%d"]] : [first.length === 4 ? ["%Y", "%d"] : ["%d", year(1)]];
  if (first.length === 8) return [["%Y%m%d"], ["%d%m%Y"], ["%m%d%Y"]];
  if (first.length === 6) return [["%d%m%y"], ["%m%d%y"], ["%y%m%d"]];
  if (first.length === 4) return [groups[1]?.length === 3 ? ["%Y", "%j"] : ["%Y", "%m", "%d"]];
  if (groups.length === 2)
    return [
      ["%d", "%m"],
      ["%m", "%d"],
    ];
  return [["%d", "%m", year(2)], ["%m", "%d", year(2)], ...(year(2) === "%y" ? [["%y", "%m", "%d"]] : [])];
}

const half = new RegExp(String.raw`(?<=\d\s*)(?:${halfPattern})(?![a-z])|(?<=\s)(?![a-z])(?:${halfPattern})`, "i");
/** Any other word in a time could change its meaning, as PM does. */
const plainWords = /^(T|Z|h|m|s|at|um|uhr|kl|klo|de|DT|LDT|UTC|[年月日時时分秒년월일])$/i;
const hasOnlyPlainWords = (format: string): boolean =>
  (format.replace(/%./g, " ").match(/\p{L}+/gu) ?? []).every((word) => plainWords.test(word));

/** The start of a stretch such as `13:30-13:45`, whose end could pass for an offset. */
export const stretch = /^(.*?\d:\d\d(?::\d\d)?)( ?[-–] ?)(?:[\d./-]{8,10} )?\d\d?:\d\d(?::\d\d)?$/;

export function formatsOf(text: string): string[] {
  if (/^\d{5} 0([.,]\d+)?$/.test(text)) return ["excel"];
  if (/^\d+([.,]\d+)?(e\+?\d+)?$/i.test(text) && !/^\d{6}(\d\d)?$/.test(text)) return formatsOfNumber(text);
  const hour = half.test(text) ? "%I" : "%H";
  const outline = text
    .replaceAll("%", "%%")
    .replace(new RegExp(String.raw`(?<=:\d\d(?:[.,]\d+)?\s*(?:[AP]M\s*)?)(?:${zonePattern})(?=$| \d{4}$)`, "i"), "%z")
    .replace(half, "%p")
    .replace(
      /(?<!\d)\d\d?:\d\d(:\d\d([.,]\d+|(:\d{3}))?)?(?![\d:])/,
      (_, seconds, __, millis) => `${hour}:%M${seconds ? ":%S" : ""}${millis ? ":%f" : ""}`,
    )
    .replace(/^(mon|tue|wed|thu|fri|sat|sun)[a-z]*/i, "%a")
    .replace(/(?<![%a-zà-ž])(?!uhr|klo|utc|ldt)[a-zà-ž]{3,}\.?/i, "%b")
    .replace(/\s+/g, " ");
  const groups: string[] = outline.match(/\d+/g) ?? [];
  const formats = dateOrders(groups, outline.includes("%b")).flatMap((date) => {
    // What is left is a time of day with no colons, or milliseconds after one that has them.
    const rest = groups.slice(date.length);
    const clocks = outline.includes("%M")
      ? [["%L"]]
      : rest.length === 1
        ? [["%H"], ["%H%M"], ["%H%M%S"]]
        : [["%H", "%M", "%S", "%f"]];
    return clocks.map((clock) => {
      const directives = [...date, ...clock];
      return outline.replace(/\d+/g, () => directives.shift() ?? "%?");
    });
  });
  // 9.50 may be half past nine.
  const decimal = formats
    .filter((format) => /%H([.,]%M)?$/.test(format))
    .map((format) => format.replace(/%H([.,]%M)?$/, "%H%."));
  return [...formats, ...decimal].filter(
    (format) => timeFormatProblem(format) === undefined && hasOnlyPlainWords(format),
  );
}
