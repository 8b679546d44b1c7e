// The zone of a sample's times: their own, one that a heading or a note names, or else UTC.
import { Fault } from "../../../protocol/fault.js";
import { isZone, offsetsOf, zoneInText, zonePattern, zoneSpelledOut } from "../../table/zone-names.js";
import { type Choices, question, type Reading } from "./choices.js";

const unclear = (text: string, readings: Reading[]): Fault => question("ambiguous_date", "timezone", text, readings);
const brief = (text: string): string => text.slice(0, 80);

/** The zone that a heading, or a note about the zone, names. */
function zoneNamedIn(text: string): string | undefined {
  const [, sign, hours] = /(?:zone|(?:utc|gmt|tz|time).?offset)\W*?([+-]?)(\d\d?(?:\.\d\d?)?)\W*$/i.exec(text) ?? [];
  const isOffset = hours !== undefined && Number(hours) <= 14 && (sign || /offset|time.?zone/i.test(text));
  const zones = zoneInText(isOffset ? `UTC${sign || "+"}${hours}` : text)?.zones ?? [];
  // Windows lists a place under its winter's offset, as in `(UTC-06:00) Central Time`.
  const spelled =
    zones.length === 0 || /\((UTC|GMT)\S*\) \w|GMT \w+ Time/.test(text) ? zoneSpelledOut(text) : undefined;
  if (spelled)
    throw unclear(`The zone in ${brief(text)} has two meanings.`, [
      { value: spelled.place, meaning: "a clock that changes for summer time" },
      { value: spelled.fixed, meaning: "a clock that never changes" },
    ]);
  const unknown = zones.length === 0 && /(?<!Local )\b(Standard|Daylight|Summer) Time/.test(text);
  if (unknown) {
    const remedy = 'Set `timezone` to a place such as Asia/Tokyo, or an offset such as "+09:00".';
    throw new Fault("bad_data", "ambiguous_date", `The zone in ${brief(text)} is not known by that name.`, remedy);
  }
  const readings = zones.map((value) => ({ value, meaning: "that offset from UTC" }));
  if (zones.length > 1) throw unclear(`The zone in ${brief(text)} has several meanings.`, readings);
  return zones.find(isZone);
}

/** The zone of a time in a note. The logger's start is by its own clock, and any other may be by the exporter's. */
function zoneOfTimeIn(note: string): string | undefined {
  const name = new RegExp(String.raw`\d:\d\d(?: ?[AP]M)? (${zonePattern})\b`).exec(note)?.[1];
  const zones = zoneInText(name ?? "")?.zones ?? [];
  if (zones.length === 0 || zones[0] === "UTC") return undefined;
  if (zones.length === 1 && /start|first/i.test(note)) return zones[0];
  throw unclear(`The times name no zone, but a note does: ${brief(note)}`, [
    ...zones.map((value) => ({ value, meaning: "the note's zone" })),
    { value: "UTC", meaning: "times in UTC" },
  ]);
}

/** `headings` name the time's columns, and `notes` are the lines around the header. */
export function chooseZone(texts: string[], headings: string[], notes: string[], choices: Choices): void {
  const { timezone, time_format: format = "" } = choices.options;
  if (timezone !== undefined || /^(unix|labview|filetime|gps)/.test(format)) return;
  const ending = new RegExp(String.raw`\d[:T]\d\d[\d:.,]*\s*(?:[AP]M\s*)?(${zonePattern})( \d{4})?$`, "i");
  const own = format.endsWith("%*") ? [] : texts.slice(0, 2000).map((text) => ending.exec(text)?.[1]);
  const shared = own.find((name) => name && offsetsOf(name).length > 1);
  if (own.length > 0 && own.every(Boolean) && !shared) {
    choices.note("timezone", "Each time names its own zone.");
    return;
  }
  const said = notes.filter((line) => /zone|offset|\btz\b|\btimes? (are|is|in)\b|(utc|gmt) ?[+-]\d/i.test(line));
  const sources = [
    [shared ? [shared] : [...headings, ...said], zoneNamedIn],
    [notes, zoneOfTimeIn],
  ] as const;
  for (const [lines, zoneIn] of sources) {
    for (const line of lines) {
      const zone = zoneIn(line);
      if (zone === undefined) continue;
      choices.set("timezone", zone, `The file says: ${brief(line)}`);
      return;
    }
  }
  const why = 'The file names no zone. If its clock shows local time, write one such as Europe/Berlin or "-05:00".';
  choices.set("timezone", "UTC", why);
  if (said[0]) choices.note("timezone", `Check this against what the file says: ${brief(said[0])}`);
}
