// A sample's time: its columns, their format and their zone.
import { matchName } from "../../table/batch.js";
import { columnOf, valuesOf } from "../../table/column.js";
import { formatTime, maxTimeLength, TimeParser } from "../../table/time.js";
import { usualPatterns } from "../../table/time-format.js";
import { joinColumns } from "../../table/typing.js";
import { isZone, offsetsOf, zoneInText, zonePattern } from "../../table/zone-names.js";
import { type Choices, question, some } from "./choices.js";
import { present, type Sample, share } from "./sample.js";
import { findTimeColumns } from "./time-columns.js";
import { formatsOf } from "./time-formats.js";

const yearMs = 366 * 86_400_000;

interface Candidate {
  format: string | undefined;
  /** The times that it can read, in Unix milliseconds. */
  times: number[];
}

const withoutZone = (text: string): string => text.replace(/(?<=[\dM]) ?[A-Z]{3,4}$/, " UTC");

function attempt(format: string | undefined, texts: string[], writtenAt: number): Candidate {
  const parser = Object.assign(new TimeParser({ time_format: format }), { writtenAt });
  const times = texts.flatMap((text) => {
    try {
      return Number(parser.parse(withoutZone(text)) / 1_000_000n);
    } catch {
      return [];
    }
  });
  return { format, times };
}

/** Of the formats that read the most, those that people use and whose times could be a logger's. */
function plausible(candidates: Candidate[], now: number): Candidate[] {
  const most = Math.max(...candidates.map(({ times }) => times.length));
  let left = candidates.filter(({ times }) => times.length === most && most > 0);
  const keep = (test: (candidate: Candidate) => boolean): void => {
    if (left.some(test)) left = left.filter(test);
  };
  const age = ({ times }: Candidate): number => now - (times[0] as number);
  const isYearFirst = ({ format }: Candidate): boolean => Boolean(format?.startsWith("%y"));
  keep((candidate) => age(candidate) > -yearMs);
  keep(({ format }) => !format?.startsWith("%m.") && !format?.startsWith("%y."));
  keep(({ format }) => !/^%(d%m|m%d)%Y/.test(format ?? ""));
  if (left.some(({ format }) => format?.startsWith("%Y")))
    keep((candidate) => age(candidate) < 45 * yearMs || /^%Y/.test(candidate.format ?? ""));
  if (left.some(({ format }) => format === "%Y%m%d%H%M")) keep(({ format }) => format === "%Y%m%d%H%M");
  // `17/02/26` is not 2017 in a file of 2026.
  const newest = Math.min(...left.filter((candidate) => !isYearFirst(candidate)).map(age));
  keep((candidate) => !isYearFirst(candidate) || age(candidate) < newest + yearMs);
  return left;
}

function chooseTimeFormat(texts: string[], writtenAt: number, choices: Choices): void {
  const [example = ""] = texts;
  if (share(texts, (text) => usualPatterns[0]?.test(text)) > 0.5) {
    choices.set("time_format", "iso", `The year comes first, as in ${example}.`);
    return;
  }
  // A long sample's times are spread over all of it, since a late day may be the first to show the order.
  const step = Math.ceil(texts.length / 2000);
  const tried = texts.filter((_, row) => row % step === 0 || row === texts.length - 1);
  const formats = new Set([0, 1, tried.length >> 1, tried.length - 1].flatMap((row) => formatsOf(tried[row] ?? "")));
  // A single number from 0 to 24 is an hour, not minutes after midnight.
  const candidates = [...formats].map((format) => attempt(format, tried, writtenAt));
  const hasShorter = ({ format = "", times }: Candidate): boolean =>
    candidates.some(
      (other) =>
        other.format !== format &&
        format.startsWith(other.format ?? "") &&
        /%H(%M)?$/.test(other.format ?? "") &&
        other.times.length >= times.length,
    );
  const left = plausible(
    candidates.filter((candidate) => !hasShorter(candidate)),
    Math.max(writtenAt, Date.now()),
  );
  const [best] = left;
  const meaning = ({ times }: Candidate): string => formatTime(BigInt(times[0] ?? 0) * 1_000_000n);
  if (best && left.length > 1) {
    const readings = left.map((candidate) => ({ value: candidate.format ?? "", meaning: meaning(candidate) }));
    throw question(
      "ambiguous_date",
      "time_format",
      `The time ${example} can be read in ${left.length} ways.`,
      readings,
    );
  }
  if (!best || attempt(undefined, tried, writtenAt).times.length > best.times.length) {
    choices.note("time_format", `No one pattern fits all times, such as ${example}. The usual spellings need none.`);
    return;
  }
  const lacksYear = best.format?.includes("%") && !/%y/i.test(best.format);
  const why = `It reads ${example} as ${meaning(best).replace("T", " ").replace("Z", "")}.`;
  choices.set("time_format", best.format, lacksYear ? `${why} The year comes from the file's age.` : why);
}

/** `headings` name the time's columns, and `notes` are the lines around the header. */
function chooseZone(texts: string[], headings: string[], notes: string[], choices: Choices): void {
  if (choices.options.timezone !== undefined || choices.options.time_format?.startsWith("unix")) return;
  const ending = new RegExp(String.raw`\d[:T]\d\d[\d:.,]*\s*(?:[AP]M\s*)?(${zonePattern})( \d{4})?$`, "i");
  const own = texts.slice(0, 2000).map((text) => ending.exec(text)?.[1]);
  const unclear = own.find((name) => name && offsetsOf(name).length > 1);
  if (own.length > 0 && own.every(Boolean) && !unclear) {
    choices.note("timezone", "Each time names its own zone.");
    return;
  }
  const said = notes.filter((line) => /zone|offset|\btimes? (are|is|in)\b|(utc|gmt) ?[+-]\d/i.test(line));
  for (const text of unclear ? [unclear] : [...headings, ...said]) {
    const hours = /(?:zone|offset)\W*?([+-]\d\d?)(?:\.0)?\W*$/i.exec(text)?.[1];
    const zones = zoneInText(hours ? `UTC${hours}` : text)?.zones ?? [];
    const readings = zones.map((value) => ({ value, meaning: "that offset from UTC" }));
    if (zones.length > 1)
      throw question("ambiguous_date", "timezone", `The zone in ${text} has several meanings.`, readings);
    if (zones[0] === undefined || !isZone(zones[0])) continue;
    choices.set("timezone", zones[0], `The file says: ${text.slice(0, 80)}`);
    return;
  }
  choices.set(
    "timezone",
    "UTC",
    'The file names no zone. If its clock shows local time, write one such as Europe/Berlin or "-05:00".',
  );
  if (said[0]) choices.note("timezone", `Check this against what the file says: ${said[0].slice(0, 80)}`);
}

export function chooseTime(sample: Sample, notes: string[], writtenAt: number, choices: Choices): void {
  const all = [...sample.texts.keys()];
  const { given, options } = choices;
  // `--time Date,Time` names two columns, unless one has that name.
  const named =
    given.time &&
    [given.time].flat().flatMap((name) => (matchName(all, name) ? name : name.split(",").map((part) => part.trim())));
  if (named) options.time = named;
  const found = named ? { names: named } : findTimeColumns(sample);
  if (!found) {
    choices.note(
      "time",
      `No column holds a date, so the rows have no time. If some of ${some(all)} do, name them in \`time\`, with a \`time_format\`.`,
    );
    return;
  }
  const { names, format } = found;
  choices.set(
    "time",
    names,
    names.length > 1 ? "Together, these columns become `time`." : "This column becomes `time`.",
  );
  const parts = names.map((name) => columnOf("text", sample.texts.get(matchName(all, name) ?? "") ?? []));
  const texts = present(valuesOf(joinColumns(parts)) as (string | null)[]).filter(
    (text) => text.length <= maxTimeLength,
  );
  const isTyped =
    sample.pieces.every(({ rows }) => !rows?.localized) &&
    options.format === "parquet" &&
    texts.every((text) => text.endsWith("Z"));
  if (texts.length === 0 || isTyped || options.format === "nmea") return;
  if (options.format === "syslog") choices.note("time_format", "A time with no year gets it from the file's age.");
  else if (format) choices.set("time_format", format, "A part for each of the columns.");
  else if (given.time_format === undefined) chooseTimeFormat(texts, writtenAt, choices);
  chooseZone(texts, names, notes, choices);
}
