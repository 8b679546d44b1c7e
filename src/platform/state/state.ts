import fs from "node:fs";
import path from "node:path";
import Database from "better-sqlite3";
import { CompiledQuery, type Insertable, Kysely, type SqliteDatabase, SqliteDialect, sql } from "kysely";
import { codeOf, Fault, messageOf } from "../../../protocol/fault.js";
import { stateFolder } from "../folders.js";
import { isPostgres } from "./dialect.js";

/**
 * A node's database, or a transaction on it. Each module names its own tables with `withTables`.
 * Transactions run one at a time: inside one, using anything but that transaction can wait for ever.
 */
export type State = Kysely<Record<never, never>>;

/** A step of one module's schema. Its number is its place in the module's list, so the list only ever grows. */
export type Migration = { (db: State): Promise<void>; release?: string };

export interface Migrated {
  name: string;
  migrations?: Migration[];
}

/** Marks a migration with the release that first had it. One with no mark is from 0.1.0. */
export const since = (release: string, step: (db: State) => Promise<void>): Migration =>
  Object.assign((db: State) => step(db), { release });

/** Comparing the texts by locale would load 2 MB of tables into every spoke. */
const rankOf = ({ release = "0.1.0" }: Migration): number =>
  release.split(".").reduce((rank, part) => rank * 1000 + Number(part), 0);
const byRelease = (one: Migration, other: Migration): number => rankOf(one) - rankOf(other);

type Tables = {
  schema_versions: { module: string; version: number };
};

const cachedStatements = 48;

export const stateFile = (dir: string): string => path.join(stateFolder(dir), "hubward.db");

export const isCorruption = (error: unknown): boolean => /^SQLITE_(CORRUPT|NOTADB)/.test(codeOf(error) ?? "");

export async function openState(dir: string, modules: Migrated[], medium?: "flash"): Promise<State> {
  const file = stateFile(dir);
  const database = new Database(file);
  try {
    if (medium === "flash") spareFlash(database);
    database.pragma("journal_mode = WAL");
    // NORMAL, the default with WAL, lets a power cut undo a commit.
    database.pragma("synchronous = FULL");
    database.pragma("foreign_keys = ON");
    database.pragma("cache_size = -4000");
    const db: State = new Kysely({ dialect: new SqliteDialect({ database: withStatementCache(database) }) });
    await migrate(db, modules, { name: file, copy: `${file}.before-upgrade` });
    return db;
  } catch (cause) {
    database.close();
    if (!isCorruption(cause)) throw cause;
    const message = `${file} is damaged: ${messageOf(cause)}.`;
    throw new Fault("integrity", "damaged_state", message, "Put back a copy of it from a backup.", { cause });
  }
}

/** Makes a small commit write little. No other connection can then open the file, until this one closes. */
function spareFlash(database: Database.Database): void {
  // The log's index is then kept in memory. As a file, 20 kB of it would be written back after each flush.
  database.pragma("locking_mode = EXCLUSIVE");
  // A commit writes each page that it changes, and most change a few bytes in each of many.
  const pageBytes = 1024;
  // The log is folded back at the same size as with the usual pages.
  database.pragma(`wal_autocheckpoint = ${Math.round(4e6 / pageBytes)}`);
  database.pragma(`page_size = ${pageBytes}`);
  if (database.pragma("page_size", { simple: true }) === pageBytes) return;
  try {
    database.pragma("journal_mode = DELETE");
    database.pragma(`page_size = ${pageBytes}`);
    database.exec("vacuum");
  } catch {
    // There is no room to rewrite it now. The next start tries again.
    database.pragma("wal_autocheckpoint = 1000");
  }
}

/** What SQLite finds wrong with its file, if anything. It reads all of it. */
export async function damageIn(db: State): Promise<string | undefined> {
  if (isPostgres(db)) return undefined;
  const query = sql<{ verdict: string }>`select quick_check as verdict from pragma_quick_check limit 1`;
  const verdict = await query.execute(db).then(
    ({ rows }) => rows[0]?.verdict,
    (error: unknown) => (isCorruption(error) ? messageOf(error) : Promise.reject(error)),
  );
  return verdict === "ok" ? undefined : verdict?.replace(/\s+/g, " ");
}

/**
 * Gives back the room of an SQLite file that is more than a fifth empty. Otherwise new rows fill it in time. With
 * `always`, it does so however little that is, so that no deleted value stays in the file.
 */
export async function shrink(db: State, freeBytes: number, always = false): Promise<void> {
  if (isPostgres(db)) return;
  const query = sql<{ all: number; unused: number }>`select page_count * page_size as "all",
    freelist_count * page_size as unused from pragma_page_count, pragma_freelist_count, pragma_page_size`;
  const { all = 0, unused = 0 } = (await query.execute(db)).rows[0] ?? {};
  // It is written twice on the way: to a temporary file, and to the log.
  if ((!always && unused < Math.max(all / 5, 1e6)) || freeBytes < 3 * (all - unused)) return;
  await sql`vacuum`.execute(db);
  await sql`pragma wal_checkpoint(truncate)`.execute(db);
}

/** Kysely would prepare every statement anew, which for a wide insert costs as much as running it. */
function withStatementCache(database: Database.Database): SqliteDatabase {
  const statements = new Map<string, Database.Statement>();
  return {
    close: () => void database.close(),
    prepare(text) {
      // On a full disk SQLite rolls back by itself, and the error of a second rollback would hide the cause.
      if (text === "rollback" && !database.inTransaction) return database.prepare("select 1");
      // A pragma takes effect as it is prepared.
      if (text.startsWith("pragma ")) return database.prepare(text);
      const cached = statements.get(text);
      const statement = cached && !cached.busy ? cached : database.prepare(text);
      statements.delete(text);
      statements.set(text, statement);
      const [leastRecent] = statements.keys();
      if (statements.size > cachedStatements && leastRecent) statements.delete(leastRecent);
      return statement;
    },
  };
}

/** Brings the schema up to date. `copy` is where an SQLite file is first copied to. */
export async function migrate(
  state: State,
  modules: Migrated[],
  place: { name: string; copy?: string },
): Promise<void> {
  const db = state.withTables<Tables>();
  await db.schema
    .createTable("schema_versions")
    .ifNotExists()
    .addColumn("module", "text", (column) => column.primaryKey())
    .addColumn("version", "integer", (column) => column.notNull())
    .execute();
  const rows = await db.selectFrom("schema_versions").selectAll().execute();
  for (const { module, version } of rows) {
    if (version > (modules.find(({ name }) => name === module)?.migrations?.length ?? 0)) {
      const message = `${place.name} was written by a newer Hubward (${module} schema ${version}).`;
      const remedy = `Install that version again, or roll back to ${place.copy ?? "a backup"}.`;
      throw new Fault("usage", "newer_state", message, remedy);
    }
  }
  for (const { name, migrations = [] } of modules) {
    // Sorting would run it too early, and leave the module's version behind, so that it would run again.
    const at = migrations.findIndex((step, index) => byRelease(migrations[index - 1] ?? step, step) > 0);
    if (at >= 0)
      throw new Error(`Migration ${at + 1} of ${name} needs since(), with a release no older than the last.`);
  }
  const due = modules.flatMap(({ name, migrations = [] }) =>
    migrations
      .map((step, index) => ({ module: name, version: index + 1, step }))
      .slice(rows.find((row) => row.module === name)?.version ?? 0),
  );
  if (due.length === 0) return;
  // So a new state is built as an old one was upgraded, and each step meets the tables that it was written for.
  due.sort((one, other) => byRelease(one.step, other.step));
  if (rows.length > 0 && place.copy) {
    fs.rmSync(place.copy, { force: true });
    await sql`vacuum into ${place.copy}`.execute(db);
  }
  await atomically(state, async (trx) => {
    for (const { module, version, step } of due) {
      await step(trx);
      await trx
        .withTables<Tables>()
        .insertInto("schema_versions")
        .values({ module, version })
        .onConflict((conflict) => conflict.column("module").doUpdateSet({ version }))
        .execute();
    }
  });
}

/** Runs `work` in a transaction: `db` itself, if it is one. */
export function atomically<T>(db: State, work: (trx: State) => Promise<T>): Promise<T> {
  return db.isTransaction ? work(db) : db.transaction().execute(work);
}

/**
 * A transaction on SQLite that does not wait for the disk, and so shares its blocks with the next. It survives a kill.
 * A power cut can undo it until the next usual commit, so it is only for what is found out again at the next start.
 */
export function withoutSync<T>(db: State, work: (trx: State) => Promise<T>): Promise<T> {
  return db.connection().execute(async (connection) => {
    await sql`pragma synchronous = NORMAL`.execute(connection);
    try {
      return await connection.transaction().execute(work);
    } finally {
      await sql`pragma synchronous = FULL`.execute(connection);
    }
  });
}

/** Splits rows so that one statement stays under the database's limit on parameters. */
export function* inChunks<T>(rows: readonly T[], size = 500): Generator<T[]> {
  for (let start = 0; start < rows.length; start += size) yield rows.slice(start, start + size);
}

/** Inserts many rows that all have the same keys, without the query builder's cost for each value. */
export async function insertRows<Tables, Name extends keyof Tables & string>(
  db: Kysely<Tables>,
  table: Name,
  rows: readonly Insertable<Tables[Name]>[],
): Promise<void> {
  const columns = Object.keys(rows[0] ?? {}) as (keyof (typeof rows)[number] & string)[];
  const start = `insert into "${table}" (${columns.map((column) => `"${column}"`)}) values `;
  const tuple = `(${columns.map(() => "?")})`;
  const isNumbered = isPostgres(db);
  for (const some of inChunks(rows, isNumbered ? 1000 : 50)) {
    const values: unknown[] = [];
    for (const row of some) for (const column of columns) values.push(row[column]);
    const tuples = `${Array(some.length).fill(tuple)}`;
    let number = 0;
    const text = start + (isNumbered ? tuples.replaceAll("?", () => `$${++number}`) : tuples);
    await db.executeQuery(CompiledQuery.raw(text, values));
  }
}
