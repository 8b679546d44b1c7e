import { plainNumber } from "../../numbers.js";
import { looksLikeDate } from "../../time.js";
import { badFile, type CsvLayout, type FormatOptions, maxColumns } from "../format.js";
import { CsvRecords } from "./split.js";

const delimiters = [",", ";", "\t", "|"];
const sampleRecords = 60;

interface Sample {
  delimiter: string;
  records: CsvRecords;
  /** The records that hold something. */
  filled: number[];
  /** The number of fields that most of them have, and how many have it. */
  width: number;
  votes: number;
}

const isValue = (cell: string): boolean =>
  (plainNumber(cell) ?? plainNumber(cell, ",")) !== undefined || looksLikeDate(cell);

function sample(bytes: Buffer, last: boolean, delimiter: string, skip: number): Sample {
  const records = new CsvRecords(bytes, delimiter, last, skip + sampleRecords);
  const all = Array.from({ length: records.count }, (_, record) => record);
  const filled = all.filter((record) => (records.lines[record] as number) >= skip && !records.isBlank(record));
  const tally = new Map<number, number>();
  for (const record of filled) {
    const width = records.width(record);
    if (width > 1 && !records.misquoted.has(record)) tally.set(width, (tally.get(width) ?? 0) + 1);
  }
  const [width, votes] = [...tally].sort((a, b) => b[1] - a[1])[0] ?? [1, 0];
  return { delimiter, records, filled, width, votes };
}

/** The one that splits more lines evenly. Commas are common inside values, so on a tie they give way. */
function likelier(a: Sample, b: Sample): Sample {
  if (a.votes !== b.votes || b.votes === 0) return b.votes > a.votes ? b : a;
  return b.width > a.width || (a.delimiter === "," && b.delimiter !== "|") ? b : a;
}

/** Passes over titles, comments and notes: lines that are narrower than the table, or mostly empty. */
function findHeader({ records, filled, width, votes }: Sample, timeName: string | undefined): number | undefined {
  const cells = (record: number): string[] => records.cells(record).map((cell) => cell.trim());
  const used = (record: number): number => cells(record).filter(Boolean).length;
  const isNames = (record: number): boolean => !cells(record).some(isValue);
  const hasTime = (record: number): boolean =>
    cells(record).some((cell) => cell.toLowerCase() === timeName?.toLowerCase());
  const named = filled.find((record) => hasTime(record) && isNames(record) && records.width(record) >= width - 1);
  if (named !== undefined) return named;
  const widest = Math.min(width, Math.max(...filled.map(used)));
  const isFull = (record: number): boolean => used(record) * 2 > widest && used(record) >= Math.min(2, widest);
  const wide = filled.filter((record) => records.width(record) >= widest && isFull(record));
  const [first] = wide;
  if (first === undefined || (votes < 2 && votes * 2 <= filled.length)) return filled[0];
  // A header with a name too few, or an unnamed first column as pandas writes, still comes before the values.
  const before = filled.findLast((record) => record < first);
  if (!isNames(first) && before !== undefined && isNames(before) && (used(before) > 1 || cells(before)[0] === ""))
    return before;
  // A note such as `Exported,2026-03-04` can be as wide as the table. The names then follow it, above rows of values.
  const isComment = (record: number): boolean => records.text(record).startsWith("#");
  const at = wide.findIndex((record) => isNames(record) && used(record) >= widest && !isComment(record));
  const below = wide.slice(at + 1);
  if (at <= 0 || below.length === 0 || below.some(isNames)) return first;
  const followsGap = (wide[at] as number) - (wide[at - 1] as number) > 1;
  const hasValuesAbove = isNames(first) && !isComment(first) && wide.slice(0, at).some((record) => !isNames(record));
  return !hasValuesAbove && (followsGap || !isNames(first) || isComment(first)) ? wide[at] : first;
}

/** Trimmed, and told apart as SQL needs: a repeated name gets a number, and an empty one stays empty. */
export function distinctNames(cells: string[]): string[] {
  const taken = new Set<string>();
  return cells.map((cell) => {
    let name = cell.trim().normalize();
    for (let count = 2; name !== "" && taken.has(name.toLowerCase()); count++) name = `${cell.trim()}_${count}`;
    taken.add(name.toLowerCase());
    return name;
  });
}

export interface Header {
  layout: CsvLayout;
  /** Where the rows start, in bytes and in lines. */
  length: number;
  lines: number;
  /** What stood above it. */
  passed: string[];
}

/** Finds a file's delimiter and header. Nothing until there is a row below the header to confirm them. */
export function readHeader(bytes: Buffer, last: boolean, options: FormatOptions): Header | undefined {
  const hint = /^"?sep=(.)"?\r?\n/i.exec(bytes.toString("latin1", 0, 10))?.[1];
  const skip = options.skip ?? (hint ? 1 : 0);
  const given = options.delimiter ?? hint;
  const best = (given ? [given] : delimiters).map((delimiter) => sample(bytes, last, delimiter, skip)).reduce(likelier);
  const { delimiter, records, filled } = best;
  const [top] = filled;
  if (top === undefined) return undefined;
  if (best.width > maxColumns)
    throw badFile("too_wide", `It has ${best.width} columns; the limit is ${maxColumns}.`, "Split the file.");
  const at = (record: number): Pick<Header, "length" | "lines"> => ({
    length: records.offsets[record] as number,
    lines: records.lines[record] as number,
  });
  if (options.header) return { layout: { delimiter, names: options.header }, ...at(top), passed: [] };
  const header = (options.skip === undefined ? findHeader(best, [options.time].flat()[0]) : undefined) ?? top;
  const cells = records.cells(header);
  const named = cells.filter((cell) => cell.trim() !== "");
  if (options.skip === undefined && (named.every(isValue) || looksLikeDate(named[0] ?? ""))) {
    const message = `Line ${at(header).lines + 1} holds values where the header should be: ${records.text(header).slice(0, 80)}`;
    throw badFile(
      "no_header",
      message,
      "List the columns' names in `header`, or set `skip` to the lines above the header.",
    );
  }
  if (header === filled.at(-1)) return undefined;
  const padded = (cells.length > 1 && cells.slice(1).every((cell) => cell.startsWith(" "))) || undefined;
  const passed = filled.filter((record) => record < header).map((record) => records.text(record));
  return { layout: { delimiter, names: distinctNames(cells), padded }, ...at(header + 1), passed };
}
