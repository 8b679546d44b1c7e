// Which format a sample is in, by its content first and its extension second.
import { Fault } from "../../../protocol/fault.js";
import { isValue } from "../../table/formats/csv/find-header.js";
import { couldBeDate, isTimeOfDay } from "../../table/time.js";
import { zonePattern } from "../../table/zone-names.js";
import { extensionFormat } from "../files/list.js";
import { Choices, type Options, question } from "./choices.js";
import { chooseLayout } from "./layout.js";
import { type Head, present, readSample, share } from "./sample.js";

const nmea = /^[^$!]{0,60}[$!][A-Z][A-Z\d]{2,9},/;
const syslog = /^(<\d{1,3}>|([A-Z][a-z]{2} +\d\d? [\d:]{8}|\d{4}-\d\d-\d\dT\S+) (?![A-Z]+ |\[)\S+ [^\s:]+: )/;
const timeSpellings = [
  String.raw`\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}[T\s,:]+\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?(?:Z| ?[+-]\d\d:?\d\d)?`,
  String.raw`(?:[A-Z][a-z]{2} )?[A-Z][a-z]{2} +\d\d? \d\d:\d\d:\d\d(?:\.\d+)?(?: \d{4})?`,
  String.raw`\d\d[-/]\d\d \d\d:\d\d:\d\d(?:\.\d+)?`,
  String.raw`\d{10}(?:\.\d+|\d{3})?\b`,
];

/** How well the sample reads as a table with these options: the share of its cells that are numbers and dates. */
async function tableScore(file: string, head: Head, options: Options): Promise<number> {
  try {
    const choices = new Choices({ ...options, format: "csv" });
    await chooseLayout(file, head, choices);
    const { texts, rows, broken } = await readSample(file, choices.options, 1);
    if (texts.size < 2 || broken.length > rows) return 0;
    const cells = [...texts.values()].flatMap((column) => present(column.slice(0, 50)));
    const score = share(cells, (cell) => isValue(cell) || couldBeDate(cell) || isTimeOfDay(cell));
    // A log's first line can pass for names, but names do not hold a time of day with seconds.
    if ([...texts.keys()].some((name) => /\d:\d\d:\d\d/.test(name)) && options.delimiter === "spaces") return 0;
    // A header that fits every line is a sign of its own.
    if (!choices.options.header && broken.length === 0 && rows > 1 && score > 0.2) return score + 0.3;
    // A log's lines start with a date and a time too, so with no header most of a row must be numbers.
    return choices.options.header &&
      (score <= 0.6 || share(cells, (cell) => /\s\S+\s/.test(cell) && !couldBeDate(cell)) > 0.2)
      ? 0
      : score;
  } catch (error) {
    if (Fault.from(error).code === "bad_encoding") throw error;
    return 0;
  }
}

/** A log's lines have their time at or near the start, and a line that does not goes on from the one before. */
function chooseLogPattern(lines: string[], choices: Choices): void {
  const shapes = ["", String.raw`\S.{0,59}?`].flatMap((before) =>
    // A bare number is a time only at the start.
    timeSpellings.slice(0, before ? -1 : undefined).map((spelling) => ({ before, spelling })),
  );
  const count = (source: string): number => lines.filter(RegExp.prototype.test, new RegExp(source)).length;
  const colour = lines.some((line) => line.startsWith("\x1b[")) ? String.raw`(?:\x1b\[[\d;]*m)*` : "";
  for (const { before, spelling } of shapes) {
    const lead = before ? String.raw`\s*[[(]?(?<!\d)` : `${colour}[[(]?`;
    const start = `^${before}${lead}${spelling}`;
    const timed = count(start);
    if (timed * 5 < lines.length || timed === 0) continue;
    choices.set("record_start", start, "A line with no time there belongs to the record above it.");
    const zone = count(`${start} (?=[A-Z])(?:${zonePattern})\\b`) === timed ? String.raw` [A-Z]\S*\b` : "";
    const pattern = String.raw`^${before && `(?<prefix>${before})`}${lead}(?<time>${spelling}${zone})[\])]?[\s:,;|]*(?<message>.*)`;
    choices.set("pattern", pattern, "Each named group is a column. Add groups to split the message.");
    return;
  }
  choices.note("pattern", "Each line is one row. A `pattern` with named groups splits it into columns.");
}

export async function chooseFormat(file: string, head: Head, choices: Choices): Promise<void> {
  const { given } = choices;
  const named = extensionFormat(file)?.name;
  const text = head.bytes.toString("utf8", 0, 65_536);
  const lines = text
    .split(/\r\n?|\n/)
    .filter((line) => line.trim() !== "")
    .slice(0, 200);
  const pick = (format: string, why: string): void => choices.set("format", format, why);
  const isOpen = named === undefined || named === "lines";
  const isText = isOpen || named === "csv" || named === "tsv";
  const hasLayout = (given.delimiter ?? given.header ?? given.header_rows) !== undefined;
  if (given.format) return;
  if (given.pattern !== undefined) pick("lines", "The pattern splits each line.");
  else if (isText && /^"?TOA5"?,/.test(text))
    pick("toa5", "A Campbell Scientific table: names on line 2, and units on line 3.");
  else if (isOpen && text.startsWith("PAR1")) pick("parquet", "It starts as Parquet does.");
  else if (named === "ndjson" && /^\s*(\[|\{\s*[\r\n])/.test(text))
    pick("json", "It is one JSON document, whatever its extension says.");
  else if (isOpen && share(lines, (line) => /^\s*\{.*\}\s*$/.test(line)) > 0.5)
    pick("ndjson", "Each line is a JSON object.");
  else if (isOpen && /^\s*(\[\s*)?\{\s*"/.test(text)) pick("json", "It is a JSON document.");
  else if (isText && share(lines, (line) => nmea.test(line)) >= 0.5)
    pick("nmea", "NMEA 0183: a row for each sentence, with its fix's time.");
  else if (
    isOpen &&
    share(
      lines.filter((line) => /^\S/.test(line)),
      (line) => syslog.test(line),
    ) > 0.5
  )
    pick("syslog", "Syslog. A line with no time or priority belongs to the record above it.");
  else if (hasLayout && isOpen) pick("csv", "The options are those of a table.");
  else if (isText && !hasLayout) {
    const delimited = await tableScore(file, head, named === "tsv" ? { ...given, delimiter: "\t" } : given);
    const aligned = delimited > 0.5 ? 0 : await tableScore(file, head, { ...given, delimiter: "spaces" });
    if (aligned > Math.max(delimited, 0.5)) {
      pick("csv", "It is a table.");
      choices.set("delimiter", "spaces", "Its columns are set apart by one or more spaces.");
    } else if (!isOpen) pick(named ?? "csv", "From its extension.");
    else if (delimited > 0.2) pick("csv", "It is a table, whatever its extension says.");
    else {
      pick("lines", "It is text, and not a table.");
      chooseLogPattern(lines, choices);
    }
  } else pick(named ?? "csv", "From its extension.");
}

/** A JSON document's rows are its one list of objects, however deep. With several, the user picks. */
export function chooseRecords({ bytes, isWhole }: Head, choices: Choices): void {
  let document: unknown;
  try {
    document = isWhole && choices.given.records === undefined ? JSON.parse(bytes.toString()) : undefined;
  } catch {
    // The reader says what is wrong with it.
  }
  const isObject = (value: unknown): value is object =>
    typeof value === "object" && value !== null && !Array.isArray(value);
  const listsIn = (value: unknown, path: string[]): string[] => {
    if (Array.isArray(value))
      return path.length > 0 && value.length > 0 && value.every(isObject) ? [path.join(".")] : [];
    return isObject(value) && path.length < 4
      ? Object.entries(value).flatMap(([key, inner]) => listsIn(inner, [...path, key]))
      : [];
  };
  const lists = listsIn(document, []);
  if (lists.length === 1)
    choices.set("records", lists[0], "The document's only list of objects. Write . to read all of it as one row.");
  if (lists.length <= 1) return;
  const readings = lists.slice(0, 8).map((value) => ({ value, meaning: "the rows of that list" }));
  throw question("ambiguous_records", "records", "The JSON has several lists of objects.", [
    ...readings,
    { value: ".", meaning: "all of it as one row" },
  ]);
}
