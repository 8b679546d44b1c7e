import fs from "node:fs";
import path from "node:path";
import { pipeline } from "node:stream/promises";
import type { Scope } from "../../../src/platform/auth/scope.js";
import { fileList, identifier, literal } from "../../../src/sql/quote.js";
import type { Engine } from "../../tables/engine.js";
import { catalogTables } from "./catalog-rows.js";
import { ledgerTables } from "./ledger-rows.js";

export const systemDatabase = "hubward";

const systemTables = new Map(Object.entries({ ...catalogTables, ...ledgerTables }));

/** Copies a system table to a file in `scratch`, and returns the SELECT that reads it. */
export async function systemTable(
  engine: Engine,
  name: string,
  scope: Scope,
  scratch: string,
): Promise<string | undefined> {
  const table = systemTables.get(name);
  if (!table) return undefined;
  const file = path.join(scratch, `${name}.ndjson`);
  await pipeline(async function* () {
    for await (const rows of table.pages(engine.db, scope))
      yield rows.map((row) => `${JSON.stringify(row)}\n`).join("");
  }, fs.createWriteStream(file));
  const columns = Object.entries(table.columns).map(([column, type]) => {
    const quoted = identifier(column);
    return type === "TIMESTAMPTZ"
      ? { stored: `${quoted}: 'BIGINT'`, shown: `make_timestamptz(${quoted} * 1000) AS ${quoted}` }
      : { stored: `${quoted}: ${literal(type)}`, shown: quoted };
  });
  return `SELECT ${columns.map(({ shown }) => shown)}
    FROM read_ndjson(${fileList([file])}, hive_partitioning = false, columns = {${columns.map(({ stored }) => stored)}})`;
}
