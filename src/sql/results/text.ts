import { type DuckDBResult, type DuckDBType, DuckDBTypeId } from "@duckdb/node-api";
import { plural, printable } from "../../platform/text/format.js";
import { cellReader } from "./cells.js";
import type { Encoded } from "./formats.js";
import { asJson, isNumber, timestamps } from "./values.js";

interface TextFormat {
  head: string;
  whenNull: string;
  /** Makes a cell of a value's text. */
  cellOf(type: DuckDBType): (text: string) => string;
  /** Joins a batch of rows, given as columns of cells. `before` counts the rows already written. */
  rows(columns: string[][], before: number): string;
  tail?(rows: number): string;
}

const asItIs = (text: string): string => text;
const isPlain = (type: DuckDBType): boolean =>
  isNumber(type) || type.typeId in timestamps || type.typeId === DuckDBTypeId.BOOLEAN;

/** Each row as its cells, each after its column's lead, and then `end`. */
function joined(columns: string[][], leads: string[], end: string): string {
  let text = "";
  for (let row = 0, count = columns[0]?.length ?? 0; row < count; row++) {
    for (let at = 0; at < columns.length; at++) text += (leads[at] as string) + (columns[at] as string[])[row];
    text += end;
  }
  return text;
}

/** Null is nothing, and empty text is `""`. */
function csv(names: string[], _: DuckDBType[], spreadsheet: boolean): TextFormat {
  const quote = (raw: string): string => {
    const text = spreadsheet && /^[=+\-@\t\r]/.test(raw) ? `'${raw}` : raw;
    return text === "" || /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  const leads = names.map((_, at) => (at === 0 ? "" : ","));
  return {
    head: `${names.map(quote)}\n`,
    whenNull: "",
    cellOf: (type) => (isPlain(type) ? asItIs : quote),
    rows: (columns) => joined(columns, leads, "\n"),
  };
}

/** The start of the reply's object. The daemon ends it, since it knows how the query ended. */
function json(names: string[]): TextFormat {
  const leads = names.map((_, at) => (at === 0 ? ",[" : ","));
  return {
    head: `{"columns":${JSON.stringify(names)},"data":[`,
    whenNull: "null",
    cellOf: asJson,
    rows: (columns, before) => joined(columns, leads, "]").slice(before === 0 ? 1 : 0),
  };
}

function ndjson(names: string[]): TextFormat {
  const leads = names.map((name, at) => `${at === 0 ? "{" : ","}${JSON.stringify(name)}:`);
  return { head: "", whenNull: "null", cellOf: asJson, rows: (columns) => joined(columns, leads, "}\n") };
}

/** Aligned by the first batch of rows. A wider value later on pushes its line out; nothing is ever cut. */
function table(names: string[], types: DuckDBType[]): TextFormat {
  const header = names.map(printable);
  const leads = names.map((_, at) => (at === 0 ? "" : "  "));
  let widths = header.map((name) => name.length);
  const lines = (columns: string[][]): string => {
    const padded = types.map((type, at) => {
      const [cells, width] = [columns[at] ?? [], widths[at] ?? 0];
      if (isNumber(type)) return cells.map((cell) => cell.padStart(width));
      return at === types.length - 1 ? cells : cells.map((cell) => cell.padEnd(width));
    });
    return joined(padded, leads, "\n");
  };
  const heading = (): string => lines(header.map((name, at) => [name, "-".repeat(widths[at] ?? 0)]));
  return {
    head: "",
    whenNull: "NULL",
    cellOf: () => printable,
    rows(columns, before) {
      if (before > 0) return lines(columns);
      widths = columns.map((cells, at) => cells.reduce((most, cell) => Math.max(most, cell.length), widths[at] ?? 0));
      return heading() + lines(columns);
    },
    tail: (rows) => `${rows === 0 ? heading() : ""}(${plural(rows, "row")})\n`,
  };
}

const textFormats = { csv, json, ndjson, table };
const batchRows = 1000;

export async function* textBytes(result: DuckDBResult, name: keyof typeof textFormats, spreadsheet: boolean): Encoded {
  const names = name === "ndjson" ? result.deduplicatedColumnNames() : result.columnNames();
  const types = result.columnTypes();
  const format = textFormats[name](names, types, spreadsheet);
  const readers = types.map((type) => cellReader(type, format.cellOf(type), format.whenNull));
  yield { bytes: Buffer.from(format.head), rows: 0 };
  let [written, rows] = [0, 0];
  let columns: string[][] = [];
  const flush = (): { bytes: Buffer; rows: number } => {
    const batch = { bytes: Buffer.from(format.rows(columns, written)), rows };
    [written, rows, columns] = [written + rows, 0, []];
    return batch;
  };
  for await (const chunk of result) {
    columns = readers.map((read, at) => (columns[at] ?? []).concat(read(chunk, at)));
    rows += chunk.rowCount;
    if (rows >= batchRows) yield flush();
  }
  if (rows > 0) yield flush();
  yield { bytes: Buffer.from(format.tail?.(written) ?? ""), rows: 0 };
}
