import fs from "node:fs";
import path from "node:path";
import type { DuckDBConnection } from "@duckdb/node-api";
import { identifier, literal } from "../quote.js";
import { rewritten } from "../statement/analyze.js";
import { childrenOf, type Parameters, type Tree } from "../statement/tree.js";
import type { Encoded } from "./formats.js";

/** DuckDB would write a 128-bit integer, such as any sum of BIGINTs, as a rounded double. */
const exactType = (type: string): string =>
  type.replace(/"(?:[^"]|"")*"|'(?:[^']|'')*'|\bU?HUGEINT\b/g, (word) => (word.endsWith("T") ? "DECIMAL(38,0)" : word));

const hasOrder = (tree: Tree): boolean => Boolean(tree.orders?.length) || childrenOf(tree).some(hasOrder);

/** Parquet ends with its index, so the whole file is written to scratch space and then sent. */
export async function* parquetBytes(
  connection: DuckDBConnection,
  statement: Tree,
  parameters: Parameters,
  scratch: string,
  durations?: boolean,
): Encoded {
  const sql = await rewritten(connection, statement);
  const described = await connection.runAndReadAll(`DESCRIBE FROM (${sql})`, parameters);
  const found = described.getRows() as [string, string][];
  const options = ["FORMAT parquet", "COMPRESSION zstd"];
  // Keeping an order that nobody asked for would hold finished row groups in memory.
  options.push(`PRESERVE_ORDER ${hasOrder(statement)}`);
  let values = found.map(([, type], at) =>
    exactType(type) === type ? `#${at + 1}` : `CAST(#${at + 1} AS ${exactType(type)})`,
  );
  if (durations && found.some(([, type]) => type.includes("INTERVAL"))) {
    const types = (await connection.run(`FROM (${sql}) LIMIT 0`, parameters)).columnTypes();
    const stored = (await import("./durations.js")).withDurations(
      found.map(([name]) => name),
      types,
    );
    values = stored.values;
    options.push(stored.option);
  }
  const columns = found.map(([name], at) => `${values[at]} AS ${identifier(name)}`);
  const file = path.join(scratch, "answer.parquet");
  try {
    const copy = `COPY (SELECT ${columns} FROM (${sql})) TO ${literal(file)} (${options})`;
    yield { bytes: new Uint8Array(), rows: (await connection.run(copy, parameters)).rowsChanged };
    for await (const bytes of fs.createReadStream(file, { highWaterMark: 1 << 19 })) yield { bytes, rows: 0 };
  } finally {
    await fs.promises.rm(file, { force: true });
  }
}
