import { type LosslessNumber, parse, stringify } from "lossless-json";
import type { Client } from "../../../src/platform/http/client.js";
import type { Completeness } from "../../../src/sql/answer/completeness.js";

/** Numbers keep the digits that the engine gave. */
export type Cell = string | LosslessNumber | boolean | object | null;

export interface Answer {
  columns: string[];
  rows: Cell[][];
  /** There were more rows than a page takes. */
  isCut: boolean;
  completeness: Pick<Completeness, "complete" | "notices">;
  ms: number;
}

const limits = { rows: 10_000, bytes: 8 << 20 };

/** Runs a query as the visitor, and ends it once there is as much as a page can show. */
export async function ask(client: Client, sql: string): Promise<Answer> {
  const startedAt = performance.now();
  const response = await client.fetch("POST", "/api/v1/query", { sql, format: "ndjson" });
  const records: Record<string, Cell>[] = [];
  let [rest, bytes, isCut] = ["", 0, false];
  for await (const chunk of response.body?.pipeThrough(new TextDecoderStream()) ?? []) {
    const lines = (rest + chunk).split("\n");
    rest = lines.pop() ?? "";
    bytes += chunk.length;
    for (const line of lines.slice(0, limits.rows + 1 - records.length))
      records.push(parse(line) as Record<string, Cell>);
    isCut = records.length > limits.rows || bytes > limits.bytes;
    if (isCut) break;
  }
  const columns = Object.keys(records[0] ?? {});
  return {
    columns,
    isCut,
    rows: records.slice(0, limits.rows).map((record) => columns.map((name) => record[name] ?? null)),
    completeness: JSON.parse(response.headers.get("hubward-completeness") ?? ""),
    ms: performance.now() - startedAt,
  };
}

export const cellText = (cell: Cell): string => (typeof cell === "string" ? cell : (stringify(cell) ?? ""));
