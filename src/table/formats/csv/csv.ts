import { plural } from "../../../platform/text/format.js";
import { batchOf } from "../../batch.js";
import { badFile, type Piece, type StreamParser } from "../format.js";
import { distinctNames, readHeader } from "./header.js";
import { CsvRecords } from "./split.js";

export const csv: StreamParser = (all, last, position, options) => {
  let start = 0;
  let passed: string[] | undefined;
  if (!position.csv) {
    const header = readHeader(all, last, options);
    if (!header) {
      if (last) refuseOpenQuote(new CsvRecords(all, options.delimiter ?? ",", last), position.line);
      return { length: 0, broken: [] };
    }
    position.csv = header.layout;
    position.line += header.lines;
    start = header.length;
    passed = header.passed;
  }
  const { delimiter, names, padded } = position.csv;
  const records = new CsvRecords(all.subarray(start), delimiter, last, Infinity, padded);
  if (last) refuseOpenQuote(records, position.line);
  const width = names.findLastIndex((name) => name !== "") + 1;
  const outlines = names.map((name) => Buffer.from(name)).map((name) => name.length * 256 + (name[0] ?? 0));
  // An unnamed first column leaves the delimiter as the first byte.
  if (names[0] === "") outlines.push(delimiter.charCodeAt(0));
  let end = records.count;
  const rows: number[] = [];
  const lines: number[] = [];
  const broken: Piece["broken"] = [];
  for (let record = 0; record < records.count; record++) {
    if (records.isBlank(record)) continue;
    // Loggers that restart, and files that were joined, repeat the header. It may have a new order, or more columns.
    const header = width > 1 && outlines.includes(records.outline(record)) && distinctNames(records.cells(record));
    if (header && names.every((name) => name === "" || header.includes(name))) {
      if (header.join() === names.join()) continue;
      position.csv = { ...position.csv, names: header };
      end = record + 1;
      break;
    }
    const line = position.line + (records.lines[record] as number) + 1;
    const count = records.width(record);
    if (records.misquoted.size > 0 && records.misquoted.has(record)) {
      broken.push({ line, text: records.text(record), reason: "a quoted field has text after its closing quote" });
    } else if (count < width || (count > width && !records.isBlank(record, width))) {
      broken.push({
        line,
        text: records.text(record),
        reason: `it has ${plural(count, "field")}, and the header has ${width}`,
      });
    } else {
      rows.push(record);
      lines.push(line);
    }
  }
  position.line += records.lines[end] as number;
  const length = start + (records.offsets[end] as number);
  if (rows.length === 0) return { length, broken, passed };
  const columns = records.columns(rows, width).flatMap((column, index) => {
    const name = names[index] ?? "";
    return name === "" && column.values.length === 0 ? [] : [[name || `column_${index + 1}`, column] as const];
  });
  const untyped = new Set(columns.map(([name]) => name));
  return {
    length,
    rows: { batch: batchOf(columns), untyped, localized: true, quotesAll: records.isAllQuoted(rows[0] as number) },
    lines,
    broken,
    passed,
  };
};

export const tsv: StreamParser = (bytes, last, position, options) =>
  csv(bytes, last, position, { delimiter: "\t", ...options });

function refuseOpenQuote(records: CsvRecords, linesBefore: number): void {
  if (!records.openQuote) return;
  const message = `A quote opens on line ${linesBefore + (records.lines.at(-1) as number) + 1} and never closes.`;
  throw badFile("open_quote", message, 'Close it, and write a quote inside a field as "".');
}
