import fs from "node:fs";
import path from "node:path";
import { literal } from "../../src/sql/quote.js";
import { duckdb } from "../harness/sql.js";

/**
 * The files below a folder that have this text: in a row, if they are Parquet, or else in their bytes. The state is
 * left out, since its audit log has the condition.
 */
export async function filesWith(folder: string, text: string): Promise<string[]> {
  const found: string[] = [];
  for (const name of fs.readdirSync(folder, { recursive: true, encoding: "utf8" })) {
    const file = path.join(folder, name);
    if (name.startsWith("state/hubward.db") || !fs.statSync(file, { throwIfNoEntry: false })?.isFile()) continue;
    const bytes = fs.readFileSync(file);
    const sql = `SELECT count(*) FROM read_parquet(${literal(file)}) AS r WHERE contains(r::VARCHAR, ${literal(text)})`;
    const isParquet = bytes.subarray(0, 4).toString() === "PAR1" && bytes.subarray(-4).toString() === "PAR1";
    const rows = isParquet ? Number((await (await duckdb()).runAndReadAll(sql)).getRows()[0]?.[0]) : 0;
    if (rows > 0 || bytes.includes(text)) found.push(name);
  }
  return found;
}
