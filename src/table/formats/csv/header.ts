import { Fault } from "../../../../protocol/fault.js";
import { couldBeDate, looksLikeDate } from "../../time.js";
import { bareUnit } from "../../units.js";
import { badFile, type CsvLayout, type FormatOptions, type HeaderRow, maxColumns } from "../format.js";
import { alignedFields, headingsOf } from "./aligned.js";
import { HeaderFinder, isValue, type Sample } from "./find-header.js";
import { CsvRecords } from "./split.js";

const delimiters = [",", ";", "\t", "|"];
const sampleRecords = 60;
/** Some instruments write hundreds of lines of settings first. */
const longSampleRecords = 1000;

type Split = Sample & { delimiter: string };

function sample(bytes: Buffer, last: boolean, delimiter: string, skip: number, limit: number): Split {
  const records = new CsvRecords(bytes, { delimiter }, last, skip + limit);
  const all = Array.from({ length: records.count }, (_, record) => record);
  const filled = all.filter((record) => (records.lines[record] as number) >= skip && !records.isBlank(record));
  const tally = new Map<number, number>();
  for (const record of filled) {
    const width = records.width(record);
    const isComment = bytes[records.offsets[record] as number] === 0x23;
    if (width > 1 && !records.misquoted.has(record) && !isComment) tally.set(width, (tally.get(width) ?? 0) + 1);
  }
  const [width, votes] = [...tally].sort((a, b) => b[1] - a[1])[0] ?? [1, 0];
  return { delimiter, records, filled, width, votes };
}

/** The one that splits more lines evenly. Commas are common inside values, so on a tie they give way. */
function likelier(a: Split, b: Split): Split {
  if (a.votes !== b.votes || b.votes === 0) return b.votes > a.votes ? b : a;
  return b.width > a.width || (a.delimiter === "," && b.delimiter !== "|") ? b : a;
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

/** Names from several lines. A heading that spans columns stands only above the first, unless its line repeats some. */
function joinNames(rows: string[][]): string[] {
  const spread = rows.map((cells, at) =>
    at === rows.length - 1 || cells.some((cell, index) => cell !== "" && cell === cells[index - 1])
      ? cells
      : (rows.at(-1) ?? []).map((_, index) => cells.slice(0, index + 1).findLast(Boolean) ?? ""),
  );
  const width = Math.max(...spread.map((cells) => cells.length));
  return Array.from({ length: width }, (_, index) => spread.flatMap((cells) => cells[index] || []).join(" "));
}

export interface Header {
  layout: CsvLayout;
  /** Where the rows start, in bytes and in lines. */
  length: number;
  lines: number;
  /** The lines that were passed over without being asked. */
  passed: string[];
  /** The options that find the same header. */
  skip: number;
  rows: HeaderRow[];
}

function split(bytes: Buffer, last: boolean, given: string | undefined, skip: number): Split {
  const best = (limit: number): Split =>
    (given ? [given] : delimiters).map((delimiter) => sample(bytes, last, delimiter, skip, limit)).reduce(likelier);
  const short = best(sampleRecords);
  const { records, filled } = short;
  // A header with a run of spaces has columns that are aligned, not columns with no name.
  if (given === " " && filled.slice(0, 1).some((top) => /^ |\S {2,}\S/.test(records.text(top))))
    return split(bytes, last, "spaces", skip);
  if (records.count < skip + sampleRecords) return short;
  const finder = new HeaderFinder(short);
  const hasTable = short.votes * 2 > filled.length && filled.slice(-2).every((record) => finder.isRow(record));
  const long = hasTable ? short : best(longSampleRecords);
  return hasTable || new HeaderFinder(long).firstRow() ? long : short;
}

function refuseValues({ records }: Split, finder: HeaderFinder, header: number): void {
  const named = finder.cells(header).filter(Boolean);
  const isMostlyValues = finder.isRow(header) && finder.firstRow()?.record === header && named.some(looksLikeDate);
  const isMoment = (cell = ""): boolean => /\d:\d\d/.test(cell) && couldBeDate(cell);
  const below = header + 1 < records.count ? finder.cells(header + 1) : [];
  const isLikeBelow = finder.cells(header).some((cell, at) => isMoment(cell) && isMoment(below[at]));
  if (!isLikeBelow && !named.every(isValue) && !looksLikeDate(named[0] ?? "") && !isMostlyValues) return;
  const skip = records.lines[header] as number;
  const message = `Line ${skip + 1} holds values where the header should be: ${records.text(header).slice(0, 80)}`;
  const remedy = "List the columns' names in `header`, or set `skip` to the lines above the header.";
  throw new Fault("bad_data", "no_header", message, remedy, { details: { skip, columns: records.width(header) } });
}

/** Finds a file's delimiter and header. Nothing until there is a row below the header to confirm them. */
export function readHeader(bytes: Buffer, last: boolean, options: FormatOptions): Header | undefined {
  const hint = /^"?sep=(.)"?\r?\n/i.exec(bytes.toString("latin1", 0, 10))?.[1];
  const best = split(bytes, last, options.delimiter ?? hint, options.skip ?? (hint ? 1 : 0));
  const { delimiter, records, filled } = best;
  const [top] = filled;
  if (top === undefined) return undefined;
  if (best.width > maxColumns)
    throw badFile("too_wide", `It has ${best.width} columns; the limit is ${maxColumns}.`, "Split the file.");
  const at = (record: number): Pick<Header, "length" | "lines"> => ({
    length: records.offsets[record] as number,
    lines: records.lines[record] as number,
  });
  if (options.header)
    return { layout: { delimiter, names: options.header }, ...at(top), passed: [], skip: at(top).lines, rows: [] };

  const finder = new HeaderFinder(best);
  const timeName = [options.time].flat()[0];
  const namesAt = Math.max(0, options.header_rows?.lastIndexOf("names") ?? 0);
  const named = finder.named(timeName);
  // With `skip`, the time column's name still finds a header that a longer title has moved down.
  const found = options.skip === undefined ? (named ?? finder.find()) : named;
  const header = Math.max(top, (found ?? top) - namesAt);
  if (options.skip === undefined) refuseValues(best, finder, header);
  const roles = options.header_rows ?? finder.rowsFrom(header);
  // A file that lacks some of the lines must not lose rows for it.
  const rowAt = roles.findIndex(
    (role, index) =>
      role !== "names" &&
      header + index < records.count &&
      finder.isRow(header + index) &&
      finder.cells(header + index).some(looksLikeDate),
  );
  const rows = rowAt > 0 ? roles.slice(0, rowAt) : roles;
  const end = header + rows.length;
  const below = filled.filter((record) => record >= end);
  if (below.length === 0 || (named !== undefined && below.every((record) => finder.isUnits(record)))) return undefined;

  const { comment } = options;
  // A header in a comment may have a label, as in `#Fields: date time`.
  const bare = (text = ""): string =>
    comment && text.startsWith(comment)
      ? text.replace(/^.(\w+: (?=\S+ ))?/, (label) => " ".repeat(label.length))
      : text;
  const firstRow =
    (delimiter === "spaces" ? below.find((record) => finder.isRow(record)) : undefined) ?? (below[0] as number);
  const spans =
    delimiter === "spaces"
      ? headingsOf(bare(records.text(header + namesAt).replaceAll("\u00a0", " ")), records.text(firstRow))
      : undefined;
  const cellsOf = (record: number): string[] => {
    if (!spans) return finder.cells(record).map((cell, index) => (index === 0 ? bare(cell).trim() : cell));
    const line = bare(records.text(record).replaceAll("\u00a0", " "));
    const fields = record === header + namesAt ? spans : headingsOf(line, records.text(firstRow));
    return (fields.length === spans.length ? fields : alignedFields(line, spans)).map((span) =>
      line.slice(...span).replace(/^"(.*)"$/, "$1"),
    );
  };
  const having = (role: HeaderRow): number[] => rows.flatMap((other, index) => (other === role ? header + index : []));
  const cells = records.cells(header + namesAt);
  const names = distinctNames(joinNames(having("names").map(cellsOf)));
  const others = filled.filter((record) => record < end && record !== header + namesAt);
  const layout: CsvLayout = {
    delimiter,
    names,
    padded: (cells.length > 1 && cells.slice(1).every((cell) => cell.startsWith(" "))) || undefined,
    units: having("units").map((record) =>
      cellsOf(record).map((unit) => bareUnit(unit).replace(/^(-|TS|RN|none)$/, "")),
    )[0],
    spans,
    repeats: rows.length > 1 ? others.slice(-12).map((record) => records.text(record)) : undefined,
  };
  const passed = others
    .filter((record) => record < header || !options.header_rows)
    .map((record) => records.text(record));
  return { layout, ...at(end), passed, skip: at(header).lines, rows };
}
