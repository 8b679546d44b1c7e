import { plural } from "../../../platform/text/format.js";
import { batchOf } from "../../batch.js";
import { withUnit } from "../../column.js";
import {
  badFile,
  type CsvLayout,
  checkCells,
  type FormatOptions,
  maxColumns,
  type Piece,
  type StreamParser,
} from "../format.js";
import { distinctNames, readHeader } from "./header.js";
import { CsvRecords } from "./split.js";

/** Why a record's fields do not line up with the header's, if they do not. */
function misfitOf(records: CsvRecords, record: number, width: number, options: FormatOptions): string | undefined {
  if (records.misquoted.size > 0 && records.misquoted.has(record))
    return "a quoted field has text after its closing quote";
  const count = records.width(record);
  const fits =
    count < width
      ? options.short_rows
      : count === width || records.isBlank(record, width) || (options.long_rows && count <= maxColumns);
  return fits ? undefined : `it has ${plural(count, "field")}, and the header has ${width}`;
}

function rowsOf(records: CsvRecords, rows: Int32Array, width: number, { names, units }: CsvLayout): Piece["rows"] {
  const columns = records.columns(rows, width).flatMap((column, index) => {
    const name = names[index] ?? "";
    if (name === "" && column.values.length === 0) return [];
    return [[name || `column_${index + 1}`, withUnit(column, units?.[index])] as const];
  });
  const untyped = new Set(columns.map(([name]) => name));
  return {
    batch: batchOf(columns),
    untyped,
    localized: true,
    mayBeCode: true,
    quotesAll: records.isAllQuoted(rows[0] as number),
  };
}

export const csv: StreamParser = (all, last, position, options) => {
  let start = 0;
  let passed: string[] | undefined;
  if (!position.csv) {
    const header = readHeader(all, last, options);
    if (!header) {
      if (last) refuseOpenQuote(new CsvRecords(all, { delimiter: options.delimiter ?? "," }, last), position.line);
      return { length: 0, broken: [] };
    }
    position.csv = header.layout;
    position.line += header.lines;
    start = header.length;
    passed = header.passed;
  }
  const layout = position.csv;
  const { delimiter, names, units, repeats } = layout;
  const { comment } = options;
  const records = new CsvRecords(all.subarray(start), layout, last, Infinity, comment);
  if (last) refuseOpenQuote(records, position.line);
  const width = names.findLastIndex((name) => name !== "") + 1;
  const outlines = names.map((name) => Buffer.from(name)).map((name) => name.length * 256 + (name[0] ?? 0));
  // An unnamed first column leaves the delimiter as the first byte.
  if (names[0] === "") outlines.push(delimiter.charCodeAt(0));
  const repeatSizes = new Set(repeats?.flatMap((text) => [0, 1, 2].map((end) => Buffer.byteLength(text) + end)));
  let end = records.count;
  let widest = width;
  const { short_rows, long_rows } = options;
  const linesBefore = position.line;
  const rows = new Int32Array(records.count);
  const lines = new Float64Array(records.count);
  let count = 0;
  const broken: Piece["broken"] = [];
  for (let record = 0; record < records.count; record++) {
    if (records.isBlank(record)) continue;
    // Loggers that restart, and files that were joined, repeat the header. It may have a new order, or more columns.
    const header = width > 1 && outlines.includes(records.outline(record)) && distinctNames(records.cells(record));
    if (header && names.every((name) => name === "" || header.includes(name))) {
      if (header.join() === names.join()) continue;
      position.csv = {
        ...layout,
        names: header,
        spans: undefined,
        units: units && header.map((name) => units[names.indexOf(name)] ?? ""),
      };
      end = record + 1;
      break;
    }
    if (repeats && repeatSizes.has(records.size(record)) && repeats.includes(records.text(record))) continue;
    const line = linesBefore + (records.lines[record] as number) + 1;
    const reason = misfitOf(records, record, width, options);
    if (reason) broken.push({ line, text: records.text(record), reason });
    else {
      if (long_rows) widest = Math.max(widest, Math.min(maxColumns, records.width(record)));
      rows[count] = record;
      lines[count++] = line;
    }
  }
  position.line += records.lines[end] as number;
  const length = start + (records.offsets[end] as number);
  if (count === 0) return { length, broken, passed };
  if (short_rows || long_rows) checkCells(count, widest);
  return {
    length,
    rows: rowsOf(records, rows.subarray(0, count), widest, layout),
    lines: lines.subarray(0, count),
    broken,
    passed,
  };
};

export const tsv: StreamParser = (bytes, last, position, options) =>
  csv(bytes, last, position, { ...options, delimiter: options.delimiter ?? "\t" });

function refuseOpenQuote(records: CsvRecords, linesBefore: number): void {
  if (!records.openQuote) return;
  const message = `A quote opens on line ${linesBefore + (records.lines[records.count] as number) + 1} and never closes.`;
  throw badFile("open_quote", message, 'Close it, and write a quote inside a field as "".');
}
