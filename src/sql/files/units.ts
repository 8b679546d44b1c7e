// Columns' units, which a Parquet file holds in its footer.

import type { DuckDBConnection } from "@duckdb/node-api";
import { unitsIn } from "../../table/units.js";
import { metadataKey } from "../../table/writers/footer.js";
import { fileList, identifier, literal } from "../quote.js";

const separator = " | ";
const mostUnits = 4;

/** By file, then by column. */
export async function readUnits(
  connection: DuckDBConnection,
  files: string[],
): Promise<Map<unknown, Map<string, string>>> {
  const sql = `SELECT file_name, try(decode(value)) FROM parquet_kv_metadata(${fileList(files)}) WHERE key = encode(${literal(metadataKey)})`;
  return new Map((await connection.runAndReadAll(sql)).getRows().map(([file, text]) => [file, unitsIn(text)]));
}

/** The option of `COPY` that writes them. */
export function unitsOption(columns: { name: string; unit?: string | null }[]): string {
  const pairs = columns.flatMap(({ name, unit }) => (unit ? [[name, { unit }]] : []));
  return pairs.length === 0 ? "" : `, KV_METADATA {${identifier(metadataKey)}: ${literal(JSON.stringify(pairs))}}`;
}

/** Where files disagree, a column has all their units, as in `°C | °F`: its values are mixed. */
export function joinUnits(known: string | null | undefined, unit: string | undefined): string | null {
  const all = new Set([known, unit].flatMap((one) => one?.split(separator) ?? []));
  return [...all].slice(0, mostUnits).join(separator) || null;
}
