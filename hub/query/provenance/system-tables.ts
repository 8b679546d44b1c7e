import fs from "node:fs";
import path from "node:path";
import { pipeline } from "node:stream/promises";
import { setImmediate } from "node:timers/promises";
import type { Scope } from "../../../src/platform/auth/scope.js";
import type { View } from "../../../src/sql/files/views.js";
import { fileList, fold, identifier, literal } from "../../../src/sql/quote.js";
import type { Reference } from "../../../src/sql/statement/analyze.js";
import type { Bounds } from "../../../src/sql/statement/filter-of.js";
import { systemDatabase } from "../../../src/sql/statement/references.js";
import type { Engine } from "../../tables/engine.js";
import { catalogTables } from "./catalog-rows.js";
import { ledgerTables } from "./ledger-rows.js";
import type { SystemTable } from "./system-table.js";

export const systemTables = new Map(Object.entries({ ...catalogTables, ...ledgerTables }));

export function systemTableOf({ database, name }: Reference, defaultDatabase?: string): SystemTable | undefined {
  return fold(database ?? defaultDatabase ?? "") === systemDatabase ? systemTables.get(fold(name)) : undefined;
}

/** What a query that names a table twice can use of it: a bound holds only if each mention has one. */
function widest(all: Bounds[]): Bounds {
  const columns = Object.keys(all[0] ?? {}).map((column) => {
    const own = all.map((bounds) => bounds[column] ?? {});
    const is = own.every((bound) => bound.is) ? [...new Set(own.flatMap((bound) => bound.is ?? []))] : undefined;
    const from = Math.min(...own.map((bound) => bound.from ?? -Infinity));
    const to = Math.max(...own.map((bound) => bound.to ?? Infinity));
    return [column, { is, ...(Number.isFinite(from) && { from }), ...(Number.isFinite(to) && { to }) }];
  });
  return Object.fromEntries(columns);
}

interface Copying {
  database: string | undefined;
  scope: Scope;
  scratch: string;
  signal: AbortSignal;
}

/** Copies what a query can use of its system tables to files in `scratch`. Others get their turn between pages. */
export async function copySystemTables(engine: Engine, references: Reference[], copying: Copying): Promise<View[]> {
  const { database, scope, scratch, signal } = copying;
  const views: View[] = [];
  for (const [name, table] of systemTables) {
    const mentions = references.filter((reference) => systemTableOf(reference, database) === table);
    if (mentions.length === 0) continue;
    const bounds = widest(mentions.map((mention) => mention.bounds));
    const select = (await systemTable(engine, name, scope, scratch, bounds, signal)) as string;
    for (const schema of new Set(mentions.map((mention) => fold(mention.database ?? "main")))) {
      views.push({ database: schema, name, select });
    }
  }
  return views;
}

/** Copies a system table to a file in `scratch`, and returns the SELECT that reads it. */
export async function systemTable(
  engine: Engine,
  name: string,
  scope: Scope,
  scratch: string,
  bounds: Bounds = {},
  signal?: AbortSignal,
): Promise<string | undefined> {
  const table = systemTables.get(name);
  if (!table) return undefined;
  const file = path.join(scratch, `${name}.ndjson`);
  await pipeline(async function* () {
    for await (const rows of table.pages(engine.db, scope, bounds, engine.node.system.clock.now())) {
      yield rows.map((row) => `${JSON.stringify(row)}\n`).join("");
      await setImmediate();
      signal?.throwIfAborted();
    }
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
