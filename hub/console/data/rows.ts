import { parse } from "lossless-json";
import type { Caller } from "../../../src/platform/auth/caller.js";
import { runQuery } from "../../query/run.js";
import type { Engine } from "../../tables/engine.js";

/** Numbers keep the digits that the engine gave. */
export type Row = Record<string, unknown>;

/** The whole of a short answer, within the caller's scope. `notices` say what it lacks. */
export async function rowsOf(
  engine: Engine,
  sql: string,
  { scope, name }: Caller,
  signal: AbortSignal,
): Promise<{ rows: Row[]; notices: string[] }> {
  const answer = await runQuery(engine, { sql, format: "ndjson", scope, client: name, signal });
  const pieces: Uint8Array[] = [];
  for (let isLast = false; !isLast; ) {
    const { bytes, last } = await answer.next();
    pieces.push(bytes);
    isLast = last;
  }
  const lines = Buffer.concat(pieces).toString().split("\n").filter(Boolean);
  const { complete, notices } = answer.completeness;
  return { rows: lines.map((line) => parse(line) as Row), notices: complete ? [] : notices };
}
