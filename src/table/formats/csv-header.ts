import { plainNumber } from "../numbers.js";
import { looksLikeDate } from "../time.js";
import { CsvRecords } from "./csv-split.js";
import { badFile, type FormatOptions } from "./format.js";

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

/** Passes over titles, comments and notes: lines that are narrower than the table, or mostly empty. */
function findHeader({ records, filled, width }: Sample): number | undefined {
  const used = (record: number): number => records.cells(record).filter((cell) => cell.trim() !== "").length;
  const widest = Math.min(width, Math.max(...filled.map(used)));
  const isFull = (record: number): boolean => used(record) * 2 > widest && used(record) >= Math.min(2, widest);
  const isNames = (record: number): boolean => !records.cells(record).some(isValue);
  const wide = filled.filter((record) => records.width(record) >= widest && isFull(record));
  const [first, second] = wide;
  if (first === undefined) return filled[0];
  // A header with fewer names than the rows have fields still comes before them.
  const before = filled.filter((record) => record < first).at(-1);
  if (!isNames(first) && before !== undefined && isNames(before) && used(before) > 1) return before;
  // An unnamed first column, as pandas writes its index.
  if (!isNames(first) && before !== undefined && records.width(before) === width && records.cells(before)[0] === "")
    return before;
  // A note such as `Exported,2026-03-04` can be as wide as the table. The names then follow it, above rows with values.
  const isNote = (record: number): boolean =>
    !isNames(record) || used(record) < widest || /^#/.test(records.text(record));
  const names = wide.findIndex((record) => !isNote(record));
  const below = wide.slice(names + 1);
  if (names > 0 && names <= 10 && second !== undefined && below.length > 0 && !below.some(isNames)) {
    const gap = (wide[names] as number) - (wide[names - 1] as number) > 1;
    if (gap || !isNames(first) || /^#/.test(records.text(first))) return wide[names];
  }
  return first;
}

/** Trimmed, and told apart as SQL needs: a repeated name gets a number, and an empty one stays empty. */
function distinctNames(cells: string[]): string[] {
  const taken = new Set<string>();
  return cells.map((cell) => {
    let name = cell.trim().normalize();
    for (let count = 2; name !== "" && taken.has(name.toLowerCase()); count++) name = `${cell.trim()}_${count}`;
    taken.add(name.toLowerCase());
    return name;
  });
}

export interface Header {
  delimiter: string;
  names: string[];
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
  const samples = (given ? [given] : delimiters).map((delimiter) => sample(bytes, last, delimiter, skip));
  // Decimal commas split the rows evenly too, but not the header; on a tie the rarer delimiter is the real one.
  const best = samples.reduce((a, b) =>
    b.votes > a.votes ||
    (b.votes === a.votes &&
      b.votes > 0 &&
      (a.delimiter === "," ? b.width >= a.width || b.delimiter !== "|" : b.width > a.width))
      ? b
      : a,
  );
  const { delimiter, records, filled } = best;
  const single = !given && best.votes * 2 <= filled.length && best.votes < 2;
  const at = (record: number): Pick<Header, "length" | "lines"> => ({
    length: records.offsets[record] as number,
    lines: records.lines[record] as number,
  });
  if (options.header)
    return filled[0] === undefined ? undefined : { delimiter, names: options.header, ...at(filled[0]), passed: [] };
  const header = options.skip !== undefined || single ? filled[0] : findHeader(best);
  if (header === undefined) return undefined;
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
  const passed = filled.filter((record) => record < header).map((record) => records.text(record));
  return { delimiter, names: distinctNames(cells), ...at(header + 1), passed };
}
