import { sql } from "kysely";
import { sha256 } from "../../../protocol/crypto.js";
import { Fault } from "../../../protocol/fault.js";
import type { Report } from "../../../src/platform/http/progress.js";
import type { State } from "../../../src/platform/state/state.js";
import { insertRows } from "../../../src/platform/state/state.js";
import { hasKeys } from "../../identity/keys.js";
import { hubFact, setHubFact } from "../../store/facts.js";

type Row = Record<string, unknown>;

const pageRows = 1000;

/** The same for the same rows in any order. */
class Digest {
  rows = 0;
  #sum = 0n;

  add(rows: Row[]): void {
    this.rows += rows.length;
    for (const row of rows) this.#sum += BigInt(`0x${sha256(JSON.stringify(row))}`);
  }

  toString(): string {
    return `${this.rows}:${this.#sum.toString(16)}`;
  }
}

/** Reads the columns that PostgreSQL has, in its order. SQLite may have more, to keep some in a shorter form. */
async function* pagesOf(from: State, to: State, table: string): AsyncGenerator<Row[]> {
  const listing = sql<{ name: string }>`select column_name as name from information_schema.columns
    where table_schema = current_schema() and table_name = ${table} order by ordinal_position`;
  const columns = sql.join((await listing.execute(to)).rows.map(({ name }) => sql.id(name)));
  for (let after = Number.MIN_SAFE_INTEGER; ; ) {
    const query = sql<
      Row & { place: number }
    >`select rowid as place, ${columns} from ${sql.id(table)} where rowid > ${after} order by rowid limit ${pageRows}`;
    const { rows } = await query.execute(from);
    if (rows.length === 0) return;
    yield rows.map(({ place, ...row }) => {
      after = place;
      return row;
    });
  }
}

async function digestInPostgres(trx: State, table: string): Promise<Digest> {
  const digest = new Digest();
  await sql`declare copied cursor for select * from ${sql.id(table)}`.execute(trx);
  for (let before = -1; digest.rows > before; ) {
    before = digest.rows;
    digest.add((await sql<Row>`fetch ${sql.lit(pageRows)} from copied`.execute(trx)).rows);
  }
  await sql`close copied`.execute(trx);
  return digest;
}

/** New rows must be numbered after the copied ones. */
async function advanceIdentities(trx: State): Promise<void> {
  const { rows } = await sql<{ table_name: string; column_name: string }>`
    select table_name, column_name from information_schema.columns
    where table_schema = current_schema() and is_identity = 'YES'`.execute(trx);
  for (const { table_name: table, column_name: column } of rows) {
    await sql`select setval(pg_get_serial_sequence(${table}, ${column}), max(${sql.id(column)}))
      from ${sql.id(table)} having max(${sql.id(column)}) > 0`.execute(trx);
  }
}

/** Copies SQLite's tables in one transaction, and reads each back. Returns how many rows there are. */
export async function copyState(from: State, to: State, store: string, report: Report): Promise<number> {
  const listing = sql<{
    name: string;
  }>`select name from sqlite_schema where type = 'table' and name not like 'sqlite%' order by name`;
  const digests = new Map<string, Digest>();
  for (const { name } of (await listing.execute(from)).rows) {
    const digest = new Digest();
    for await (const page of pagesOf(from, to, name)) digest.add(page);
    digests.set(name, digest);
  }
  const progress = {
    label: "Copying the state",
    done: 0,
    total: [...digests.values()].reduce((sum, { rows }) => sum + rows, 0),
  };
  const origin = sha256(String([...digests]));

  await to.transaction().execute(async (trx) => {
    if ((await hubFact(trx, "migrated_from")) === origin) return;
    if (await hasKeys(trx)) {
      throw new Fault(
        "conflict",
        "state_taken",
        "That database holds a hub's state already.",
        "Give state.url an empty database.",
      );
    }
    for (const [table, digest] of digests) {
      await sql`delete from ${sql.id(table)}`.execute(trx);
      for await (const page of pagesOf(from, trx, table)) {
        await insertRows(trx.withTables<Record<string, Row>>(), table, page);
        progress.done += page.length;
        report(progress);
      }
      if (String(await digestInPostgres(trx, table)) !== String(digest)) {
        throw new Fault(
          "integrity",
          "migrate_failed",
          `PostgreSQL gave back other rows of ${table} than it was sent.`,
          "Nothing was changed. The database must use UTF8.",
        );
      }
    }
    await advanceIdentities(trx);
    await setHubFact(trx, "migrated_from", origin);
    await setHubFact(trx, "store", store);
  });
  return progress.total;
}
