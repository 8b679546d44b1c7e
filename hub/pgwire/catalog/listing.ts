// What a token may know of the tables. It comes from queries that the same token could send over HTTP.

import { codeOf } from "../../../protocol/fault.js";
import type { Scope } from "../../../src/platform/auth/scope.js";
import type { Answer } from "../../../src/sql/answer/running.js";
import { fold, identifier } from "../../../src/sql/quote.js";
import { postgresType } from "../../../src/sql/results/postgres/types.js";
import { mainDatabase } from "../../../src/sql/statement/analyze.js";
import { systemDatabase } from "../../../src/sql/statement/references.js";
import { systemTables } from "../../query/provenance/system-tables.js";
import type { Query } from "../../query/run.js";

/** Runs a query as the client. */
export type Reader = (query: Query) => Promise<Answer>;

export interface ListedTable {
  database: string;
  name: string;
  columns: { name: string; oid: number; modifier: number }[];
}

type Column = { name: string; type: string };

async function rowsOf<Row>(read: Reader, sql: string, isOnlyDescribed?: boolean): Promise<Row[]> {
  const answer = await read({ sql, format: "ndjson", isOnlyDescribed });
  const parts: Uint8Array[] = [];
  for (let piece = await answer.next(); parts.push(piece.bytes) && !piece.last; ) piece = await answer.next();
  return Buffer.concat(parts)
    .toString()
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}

const listed = (database: string, name: string, columns: Column[]): ListedTable => ({
  database,
  name,
  columns: columns.map(({ name, type }) => {
    const { oid, modifier } = postgresType(type);
    return { name, oid, modifier };
  }),
});

/** A view has no count of artifacts. The columns under its name are those of a table that it hides. */
const everyColumn = `
  SELECT t.database, t.name, list({name: c.name, type: c.type} ORDER BY c.id) FILTER (c.name IS NOT NULL) AS columns
  FROM hubward.tables t LEFT JOIN hubward.columns c ON c.table_name = t.database || '.' || t.name
    AND t.artifacts IS NOT NULL
  GROUP BY t.database, t.name ORDER BY t.database, t.name`;

function none(error: unknown): Column[] {
  if (codeOf(error) === "cancelled") throw error;
  return [];
}

const origin = ["_spoke", "_artifact"].map((name) => ({ name, type: "VARCHAR" }));

async function listColumns(read: Reader): Promise<{ tables: ListedTable[]; isSlow: boolean }> {
  const tables = [...systemTables].map(([name, { columns }]) =>
    listed(
      systemDatabase,
      name,
      Object.entries(columns).map(([name, type]) => ({ name, type })),
    ),
  );
  type Row = { database: string; name: string; columns: Column[] | null };
  const rows = await rowsOf<Row>(read, everyColumn);
  for (const { database, name, columns } of rows) {
    const sql = `SELECT column_name AS name, column_type AS type FROM (DESCRIBE ${identifier(database)}.${identifier(name)})`;
    // One that cannot be described is listed all the same. A query of it will say why.
    const all = columns ? [...columns, ...origin] : await rowsOf<Column>(read, sql, true).catch(none);
    tables.push(listed(database, name, all));
  }
  return { tables, isSlow: rows.length >= 100 || rows.filter(({ columns }) => !columns).length >= 5 };
}

const keptMs = 10_000;

/** Tools ask the catalog many times in a row, so a list that takes long to make is used again for a moment. */
export class Listings {
  /** By scope. */
  readonly #recent = new Map<string, ListedTable[]>();

  async of(scope: Scope | undefined, read: Reader): Promise<ListedTable[]> {
    const key = JSON.stringify(scope ?? {});
    const recent = this.#recent.get(key);
    if (recent) return recent;
    const { tables, isSlow } = await listColumns(read);
    if (isSlow && !this.#recent.has(key)) {
      this.#recent.set(key, tables);
      setTimeout(() => this.#recent.delete(key), keptMs).unref();
    }
    return tables;
  }
}

/** The database of each table that can be named without one: the first on the path, or else the only one. */
export async function homesOf(read: Reader, searchPath: string[] | undefined): Promise<Map<string, string>> {
  const tables = await rowsOf<{ database: string; name: string }>(read, "SELECT database, name FROM hubward.tables");
  const databases = new Map<string, string[]>();
  if (searchPath) tables.push(...[...systemTables.keys()].map((name) => ({ database: systemDatabase, name })));
  for (const { database, name } of tables)
    databases.set(fold(name), [...(databases.get(fold(name)) ?? []), fold(database)]);
  const homes = [...databases].flatMap(([name, all]): [string, string][] => {
    const first = (searchPath ?? [mainDatabase, "public"]).map(fold).find((database) => all.includes(database));
    const home = first ?? (!searchPath && all.length === 1 ? all[0] : undefined);
    return home === undefined ? [] : [[name, home]];
  });
  return new Map(homes);
}
