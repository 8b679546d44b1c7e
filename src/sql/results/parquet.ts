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
): Encoded {
  const sql = await rewritten(connection, statement);
  const described = await connection.runAndReadAll(`DESCRIBE FROM (${sql})`, parameters);
  const columns = (described.getRows() as [string, string][]).map(([name, type], at) => {
    const exact = exactType(type);
    return `${exact === type ? `#${at + 1}` : `CAST(#${at + 1} AS ${exact})`} AS ${identifier(name)}`;
  });
  const file = path.join(scratch, "answer.parquet");
  try {
    // Keeping an order that nobody asked for would hold finished row groups in memory.
    const options = `FORMAT parquet, COMPRESSION zstd, PRESERVE_ORDER ${hasOrder(statement)}`;
    const copy = `COPY (SELECT ${columns} FROM (${sql})) TO ${literal(file)} (${options})`;
    yield { bytes: new Uint8Array(), rows: (await connection.run(copy, parameters)).rowsChanged };
    for await (const bytes of fs.createReadStream(file, { highWaterMark: 1 << 19 })) yield { bytes, rows: 0 };
  } finally {
    await fs.promises.rm(file, { force: true });
  }
}
