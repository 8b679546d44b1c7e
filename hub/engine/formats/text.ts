import type { DuckDBResult, DuckDBType, DuckDBValue } from "@duckdb/node-api";
import { plural, printable } from "../../../src/text/format.js";
import type { Encoded } from "../sql/session.js";
import { isNumber, jsonWriter, textWriter, type Writer } from "./values.js";

interface TextFormat {
  head: string;
  /** One for each column. They also write null. */
  writers: Writer[];
  /** Joins the cells of a batch of rows. `before` counts the rows already written. */
  rows(cells: string[][], before: number): string;
  tail?(rows: number): string;
}

const orNull =
  (write: Writer, text: string): Writer =>
  (value: DuckDBValue) =>
    value === null ? text : write(value);

/** Null is nothing, and empty text is `""`. */
function csv(names: string[], types: DuckDBType[], spreadsheet: boolean): TextFormat {
  const quote = (raw: string): string => {
    const text = spreadsheet && /^[=+\-@\t\r]/.test(raw) ? `'${raw}` : raw;
    return text === "" || /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  return {
    head: `${names.map(quote)}\n`,
    writers: types.map((type) => {
      const write = textWriter(type);
      return orNull(isNumber(type) ? write : (value) => quote(write(value)), "");
    }),
    rows: (cells) => `${cells.join("\n")}\n`,
  };
}

/** The start of the reply's object. The daemon ends it, since it knows how the query ended. */
function json(names: string[], types: DuckDBType[]): TextFormat {
  return {
    head: `{"columns":${JSON.stringify(names)},"data":[`,
    writers: types.map(jsonWriter),
    rows: (cells, before) => `${before > 0 ? "," : ""}[${cells.join("],[")}]`,
  };
}

function ndjson(names: string[], types: DuckDBType[]): TextFormat {
  return {
    head: "",
    writers: types.map((type, at) => {
      const [key, write] = [JSON.stringify(names[at]), jsonWriter(type)];
      return (value) => `${key}:${write(value)}`;
    }),
    rows: (cells) => `{${cells.join("}\n{")}}\n`,
  };
}

/** Aligned by the first batch of rows. A wider value later on pushes its line out; nothing is ever cut. */
function table(names: string[], types: DuckDBType[]): TextFormat {
  const header = names.map(printable);
  const right = types.map(isNumber);
  let widths = header.map((name) => name.length);
  const line = (row: string[]): string =>
    `${row
      .map((cell, at) =>
        right[at] ? cell.padStart(widths[at] ?? 0) : cell.padEnd(at < row.length - 1 ? (widths[at] ?? 0) : 0),
      )
      .join("  ")}\n`;
  return {
    head: "",
    writers: types.map(textWriter).map((write) => orNull((value) => printable(write(value)), "NULL")),
    rows(cells, before) {
      if (before > 0) return cells.map(line).join("");
      widths = widths.map((width, at) => cells.reduce((most, row) => Math.max(most, row[at]?.length ?? 0), width));
      return [header, widths.map((width) => "-".repeat(width)), ...cells].map(line).join("");
    },
    tail: (rows) => `${rows === 0 ? line(header) : ""}(${plural(rows, "row")})\n`,
  };
}

const textFormats = { csv, json, ndjson, table };
const batchRows = 1000;

export async function* textBytes(result: DuckDBResult, name: keyof typeof textFormats, spreadsheet: boolean): Encoded {
  const names = name === "ndjson" ? result.deduplicatedColumnNames() : result.columnNames();
  const format = textFormats[name](names, result.columnTypes(), spreadsheet);
  yield { bytes: Buffer.from(format.head), rows: 0 };
  let written = 0;
  let cells: string[][] = [];
  const flush = (): { bytes: Buffer; rows: number } => {
    const batch = { bytes: Buffer.from(format.rows(cells, written)), rows: cells.length };
    written += cells.length;
    cells = [];
    return batch;
  };
  for await (const chunk of result) {
    const columns = format.writers.map((write, at) => chunk.getColumnValues(at).map((value) => write(value)));
    for (let row = 0, count = chunk.rowCount; row < count; row++) cells.push(columns.map((all) => all[row] as string));
    if (cells.length >= batchRows) yield flush();
  }
  if (cells.length > 0) yield flush();
  yield { bytes: Buffer.from(format.tail?.(written) ?? ""), rows: 0 };
}
