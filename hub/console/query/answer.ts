import { Fault } from "../../../protocol/fault.js";
import type { Client } from "../../../src/platform/http/client.js";
import type { Completeness } from "../../../src/sql/answer/completeness.js";
import type { SchemaTable } from "../chart/shape.js";
import { quotedTable } from "./names.js";

/** As the engine wrote it in JSON, so that a number keeps its digits and a struct the order of its members. */
export type Cell = string;

export interface Answer {
  columns: string[];
  rows: Cell[][];
  /** There were more rows than a page takes. */
  isCut: boolean;
  completeness: Pick<Completeness, "complete" | "notices">;
}

const limits = { rows: 10_000, bytes: 8 << 20 };

export const cellText = (cell: Cell): string => (cell.startsWith('"') ? JSON.parse(cell) : cell);

/** Finds the cells of an answer in JSON, which may be cut short anywhere. `end` is what follows the rows. */
function split(json: string): Pick<Answer, "columns" | "rows"> & { end?: string } {
  const rows: Cell[][] = [];
  let columns: string[] | undefined;
  let [row, depth, start, isInText] = [[] as Cell[], 0, 0, false];
  for (let at = 0; at < json.length && rows.length <= limits.rows; at++) {
    const mark = json[at];
    if (isInText && mark === "\\") at++;
    else if (mark === '"') isInText = !isInText;
    else if (isInText) continue;
    else if (mark === "[" || mark === "{") {
      if (++depth <= 3) start = at + 1;
    } else if (mark === "," || mark === "]" || mark === "}") {
      if (depth === 3) {
        row.push(json.slice(start, at));
        start = at + 1;
      }
      if (mark === "," || --depth > 2) continue;
      if (depth === 2) [rows[rows.length], row] = [row, []];
      else if (columns) return { columns, rows, end: json.slice(at + 2) };
      else columns = JSON.parse(json.slice(start - 1, at + 1));
    }
  }
  return { columns: columns ?? [], rows };
}

/** Runs a query as the visitor, and ends it once there is as much as a page can show. */
export async function ask(client: Client, sql: string): Promise<Answer> {
  const response = await client.fetch("POST", "/api/v1/query", { sql });
  let [json, rowEnds] = ["", 0];
  for await (const chunk of response.body?.pipeThrough(new TextDecoderStream()) ?? []) {
    json += chunk;
    // Counting these is a cheap guess at the number of rows, and never too low.
    rowEnds += chunk.split("]").length;
    if (json.length > limits.bytes || (rowEnds > limits.rows && split(json).rows.length > limits.rows)) break;
  }
  const { columns, rows, end } = split(json);
  const ending = end?.endsWith("\n") ? JSON.parse(`{${end}`) : undefined;
  if (ending?.success === false) throw Fault.fromJSON(ending);
  const completeness = JSON.parse(response.headers.get("hubward-completeness") ?? "");
  return { columns, rows: rows.slice(0, limits.rows), isCut: !ending, completeness };
}

export async function describeView(
  client: Client,
  view: Pick<SchemaTable, "database" | "name">,
): Promise<SchemaTable["columns"]> {
  const { rows } = await ask(client, `DESCRIBE FROM ${quotedTable(view)} LIMIT 0`);
  return rows.map(([name = "", type = ""]) => ({ name: cellText(name), type: cellText(type) }));
}
