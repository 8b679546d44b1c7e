// A sample's time: its columns, their format and their zone.
import { matchName } from "../../table/batch.js";
import { columnOf, valuesOf } from "../../table/column.js";
import { formatTime, maxTimeLength, TimeParser } from "../../table/time.js";
import { usualPatterns } from "../../table/time-format.js";
import { joinColumns } from "../../table/typing.js";
import { type Choices, question, some } from "./choices.js";
import { present, type Sample, share } from "./sample.js";
import { findTimeColumns, zoneWords } from "./time-columns.js";
import { formatsOf, stretch } from "./time-formats.js";
import { chooseZone } from "./zone.js";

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
function plausible(candidates: Candidate[], now: number, order?: string): Candidate[] {
  const most = Math.max(...candidates.map(({ times }) => times.length));
  let left = candidates.filter(({ times }) => times.length === most && most > 0);
  const keep = (test: (candidate: Candidate) => boolean): void => {
    if (left.some(test)) left = left.filter(test);
  };
  const age = ({ times }: Candidate): number => now - (times[0] as number);
  const isYearFirst = ({ format }: Candidate): boolean => Boolean(format?.startsWith("%y"));
  keep(
    ({ format = "" }) =>
      format
        .match(/(?<=%)[dmyY]/g)
        ?.join("")
        .toLowerCase() === order && order !== undefined,
  );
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

/** An offset stays the same from row to row, and the end of a stretch moves with its start. */
function areStretches(texts: string[]): boolean {
  const some = texts.slice(0, 300);
  if (share(some, (text) => stretch.test(text)) <= 0.5) return false;
  const minutes = (clock = ""): number => Number(clock.slice(0, -3)) * 60 + Number(clock.slice(-2));
  const lengths = some.map((text) => {
    const [start, end] = text.match(/(?<![\d:])\d\d?:\d\d/g) ?? [];
    return (minutes(end) - minutes(start) + 1440) % 1440;
  });
  const endsDiffer = new Set(some.map((text) => text.slice(-5))).size > 1;
  return /\d [-–] \d|–/.test(some[0] ?? "") || (endsDiffer && share(lengths, (one) => one === lengths[0]) > 0.5);
}

/** The order of day, month and year that a heading such as `Date (MM/DD/YYYY)` gives. */
function orderIn(headings: string[]): string | undefined {
  const layout = /(?<![a-z])(dd?|tt|mm?|yy|yyyy)[-/.](dd?|mm?)[-/.](dd?|yy|yyyy|jj|jjjj)(?![a-z])/i.exec(
    headings.join(" "),
  );
  return layout
    ?.slice(1)
    .map((part) => part.charAt(0).toLowerCase())
    .join("")
    .replace("t", "d")
    .replace("j", "y");
}

function chooseTimeFormat(texts: string[], headings: string[], writtenAt: number, choices: Choices): void {
  const [example = ""] = texts;
  const isStretch = areStretches(texts);
  const formatsFor = (text: string): string[] => {
    const [, start, dash] = (isStretch && stretch.exec(text)) || [];
    return start ? formatsOf(start).map((format) => `${format}${dash}%*`) : formatsOf(text);
  };
  if (!isStretch && share(texts, (text) => usualPatterns[0]?.test(text)) > 0.5) {
    choices.set("time_format", "iso", `The year comes first, as in ${example}.`);
    return;
  }
  // A long sample's times are spread over all of it, since a late day may be the first to show the order.
  const step = Math.ceil(texts.length / 2000);
  const tried = texts.filter((_, row) => row % step === 0 || row === texts.length - 1);
  const formats = new Set([0, 1, tried.length >> 1, tried.length - 1].flatMap((row) => formatsFor(tried[row] ?? "")));
  if (!headings.some((heading) => /gps/i.test(heading))) formats.delete("gps");
  const endings = tried.map((text) => /\s\d\d?[.,](\d+)$/.exec(text)?.[1]);
  const couldBeMinutes = endings.every((digits) => digits === undefined || /^[0-5]\d$/.test(digits));
  const areMinutes =
    couldBeMinutes && (!endings.some(Boolean) || endings.some((digits) => !/^(00|25|50)$/.test(digits ?? "00")));
  for (const format of formats)
    if (format.endsWith("%H%.") ? areMinutes : /%H[.,]%M$/.test(format) && !couldBeMinutes) formats.delete(format);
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
    orderIn(headings),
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
  if (texts.length === 0 || isTyped || (options.format === "nmea" && texts.some((text) => text.endsWith("Z")))) return;
  if (options.format === "syslog") choices.note("time_format", "A time with no year gets it from the file's age.");
  else if (format) choices.set("time_format", format, "A part for each of the columns.");
  else if (given.time_format === undefined) chooseTimeFormat(texts, [...names, ...notes], writtenAt, choices);
  const zones = all.filter((name) => zoneWords.test(name)).map((name) => `${name}: ${sample.texts.get(name)?.[0]}`);
  chooseZone(texts, names, [...notes, ...zones], choices);
}
