import type { ColumnDefinitionBuilder } from "kysely";
import { sql } from "kysely";
import { entry } from "../../protocol/ledger.js";
import { isPostgres, trackInserts } from "../../src/platform/state/dialect.js";
import { insertRows, type Migration, type State, since } from "../../src/platform/state/state.js";
import { allTime } from "../../src/sql/files/filter.js";
import { extentOf, isLedgerParcel } from "./gaps.js";
import { hasHoles } from "./ledger/absent.js";
import { recordTables } from "./schema.js";
import { recordSourceGap } from "./source-gaps.js";
import { pathKey } from "./stored-form.js";

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();
const key = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.primaryKey();

export const createArtifacts: Migration = async ({ schema }) => {
  await schema
    .createTable("artifacts")
    .addColumn("id", "integer", key)
    .addColumn("spoke_id", "text", required)
    .addColumn("path", "text", required)
    .addColumn("sha256", "text", required)
    .addColumn("size", "bigint", required)
    .addColumn("table_name", "text")
    .addColumn("state", "text", required)
    .addColumn("location", "text")
    .addColumn("damage", "text")
    .addColumn("route", "text", required)
    .addColumn("received_at", "bigint", required)
    .addColumn("epoch", "text")
    .addColumn("seq", "bigint")
    .addUniqueConstraint("artifacts_identity", ["spoke_id", "path", "sha256"])
    .execute();
  await schema
    .createIndex("artifacts_path_owner")
    .on("artifacts")
    .columns(["spoke_id", "path"])
    .unique()
    .where(sql.ref("state"), "=", "held")
    .execute();
  await schema
    .createIndex("artifacts_damaged")
    .on("artifacts")
    .column("id")
    .where(sql.ref("damage"), "is not", null)
    .execute();
  await schema
    .createTable("holdings")
    .addColumn("spoke_id", "text", key)
    .addColumn("artifacts", "bigint", required)
    .addColumn("bytes", "bigint", required)
    .execute();
};

export const createLedgers: Migration = async ({ schema }) => {
  const inEpoch = (name: string): ReturnType<typeof schema.createTable<string>> =>
    schema.createTable(name).addColumn("spoke_id", "text", required).addColumn("epoch", "text", required);
  const keyed = (...more: string[]): never[] => ["spoke_id", "epoch", ...more] as never[];
  await inEpoch("epochs")
    .addColumn("public_key", "text", required)
    .addColumn("head_seq", "bigint", required)
    .addColumn("entries", "text", required)
    .addColumn("settled", "text", required)
    .addColumn("superseded", "integer", required)
    .addColumn("abandoned", "integer", (column) => column.notNull().defaultTo(0))
    .addColumn("pruned", "text", (column) => column.notNull().defaultTo("[]"))
    .addColumn("grew_at", "bigint", (column) => column.notNull().defaultTo(0))
    .addPrimaryKeyConstraint("epochs_key", keyed())
    .execute();
  await inEpoch("forks")
    .addColumn("parent", "text", required)
    .addColumn("cause", "text", required)
    .addColumn("seq", "bigint", required)
    .addColumn("shared", "bigint", required)
    .addColumn("seen_at", "bigint", required)
    .addColumn("dismissed", "integer", (column) => column.notNull().defaultTo(0))
    .addColumn("rereads", "text", (column) => column.notNull().defaultTo("[]"))
    .addColumn("twins", "integer", (column) => column.notNull().defaultTo(0))
    .addPrimaryKeyConstraint("forks_key", keyed("parent"))
    .execute();
  await inEpoch("segments")
    .addColumn("first", "bigint", required)
    .addColumn("last", "bigint", required)
    .addColumn("previous", "text", required)
    .addColumn("signature", "text", required)
    .addPrimaryKeyConstraint("segments_key", keyed("first", "last"))
    .execute();
  await inEpoch("entries")
    .addColumn("seq", "bigint", required)
    .addColumn("kind", "text", required)
    .addColumn("text", "text", required)
    .addColumn("hash", "text", required)
    .addPrimaryKeyConstraint("entries_key", keyed("seq"))
    .execute();
  await inEpoch("gaps")
    .addColumn("seq", "bigint", required)
    .addColumn("path", "text", required)
    .addColumn("sha256", "text", required)
    .addColumn("size", "bigint", required)
    .addColumn("table_name", "text")
    .addColumn("at", "bigint", required)
    .addColumn("state", "text", required)
    .addColumn("reason", "text")
    .addPrimaryKeyConstraint("gaps_key", keyed("seq"))
    .execute();
  await schema.createIndex("gaps_by_path").on("gaps").columns(["spoke_id", "path"]).execute();
};

// These three were released within the migrations of `catalog`, `deploying` and `replicas`, which still call them.

export const indexForTables: Migration = async ({ schema }) => {
  await schema
    .createIndex("artifacts_not_held")
    .on("artifacts")
    .column("id")
    .where(sql.ref("state"), "!=", "held")
    .execute();
  await schema.createIndex("gaps_by_table").on("gaps").expression(sql`lower(table_name), spoke_id, state`).execute();
};

export const indexDeployReports: Migration = async ({ schema }) => {
  await schema
    .createIndex("entries_of_deploys")
    .on("entries")
    .column("spoke_id")
    .where(sql.ref("kind"), "=", "deploy")
    .execute();
};

export const trackArtifactInserts: Migration = (db) => trackInserts(db, "artifacts");

export const createEntryPacks = since("0.2.0", async ({ schema }) => {
  await schema
    .createTable("entry_packs")
    .addColumn("spoke_id", "text", required)
    .addColumn("epoch", "text", required)
    .addColumn("first", "bigint", required)
    .addColumn("last", "bigint", required)
    .addColumn("previous", "text", required)
    .addColumn("kinds", "text", required)
    .addColumn("runs", "text", required)
    .addColumn("body", "blob", required)
    .addPrimaryKeyConstraint("entry_packs_key", ["spoke_id", "epoch", "last"])
    .execute();
});

/** Fills the table `path_keys`, since neither database can work the keys out. */
async function listPathKeys(db: State): Promise<void> {
  await sql`create temporary table path_keys (id bigint primary key, path_key bigint)`.execute(db);
  for (let after: number | undefined = 0; after !== undefined; ) {
    const page = sql<{
      id: number;
      path: string;
    }>`select id, path from artifacts where id > ${after} order by id limit 5000`;
    const rows: { id: number; path: string }[] = (await page.execute(db)).rows;
    const keys = rows.map(({ id, path }) => ({ id, path_key: pathKey(path) }));
    await insertRows(db.withTables<{ path_keys: { id: number; path_key: number } }>(), "path_keys", keys);
    after = rows.at(-1)?.id;
  }
}

const slimOnPostgres = [
  "alter table artifacts drop constraint artifacts_identity, add column path_key bigint",
  "drop index artifacts_path_owner",
  "update artifacts set path_key = path_keys.path_key from path_keys where path_keys.id = artifacts.id",
  "alter table artifacts alter column path_key set not null",
];

const slimOnSqlite = [
  "alter table artifacts rename to wide_artifacts",
  `create table artifacts (id integer primary key, spoke_id text not null, path text not null,
    sha256 text as (lower(hex(digest))), size bigint not null,
    table_name text as (replace(substr(path, 1, table_length), '/', '.')),
    location text as (case place when '' then 'data/' || spoke_id || '/' || path else place end),
    state text not null, place text, damage text,
    route text as (coalesce(other_route, 'link')), other_route text, received_at bigint not null,
    epoch text as (nullif(lower(hex(epoch_bytes)), '')), epoch_bytes blob,
    seq bigint, path_key bigint not null, digest blob not null, table_length integer)`,
  `insert into artifacts select id, spoke_id, path, size, state,
    case location when 'data/' || spoke_id || '/' || path then '' else location end,
    damage, nullif(route, 'link'), received_at, unhex(epoch), seq, path_key, unhex(sha256), length(table_name) from wide_artifacts join path_keys using (id) order by id`,
  "drop table wide_artifacts",
  "create index artifacts_damaged on artifacts (id) where damage is not null",
  "create index artifacts_not_held on artifacts (id) where state != 'held'",
];

/**
 * Two indexes held every path for ever. The commit looks for a path's copies under the spoke's lock, so the unique
 * index is only a second fence, and is needed only while an artifact has its file.
 */
export const slimArtifacts = since("0.2.0", async (db) => {
  await listPathKeys(db);
  for (const statement of [
    ...(isPostgres(db) ? slimOnPostgres : slimOnSqlite),
    "drop table path_keys",
    "create index artifacts_by_path on artifacts (path_key, spoke_id)",
    "create index artifacts_of_rollups on artifacts (spoke_id, path) where path like '%/rollup=%'",
    "create unique index artifacts_path_owner on artifacts (path, spoke_id) where state = 'held' and location is not null",
  ]) {
    await sql.raw(statement).execute(db);
  }
});

/** Entries that a 0.1.0 hub took from newer spokes are read again: it stored their source gaps, and did not act. */
export const addTimesToGaps = since("0.2.0", async (db) => {
  const { schema } = db;
  for (const [name, value] of Object.entries({ ...allTime, is_long: 1 })) {
    await schema
      .alterTable("gaps")
      .addColumn(name, "bigint", (column) => column.notNull().defaultTo(value))
      .execute();
  }
  await schema.alterTable("gaps").addColumn("rows", "bigint").execute();
  await sql`create index gaps_by_time on gaps (lower(table_name), is_long, max_time, min_time)`.execute(db);
  await sql`create index gaps_in_parcels on gaps (spoke_id) where ${isLedgerParcel}`.execute(db);
  await sql`create index epochs_with_holes on epochs (spoke_id) where ${hasHoles}`.execute(db);
  await schema
    .createTable("source_gaps")
    .addColumn("table_key", "text", required)
    .addColumn("max_time", "bigint", required)
    .addColumn("min_time", "bigint", required)
    .addColumn("spoke_id", "text", required)
    .addColumn("source", "text", required)
    .addColumn("rows", "bigint")
    .addColumn("reason", "text", required)
    .addColumn("certain", "integer", required)
    .addPrimaryKeyConstraint("source_gaps_key", ["table_key", "max_time", "min_time", "spoke_id", "source"])
    .execute();
  await schema
    .createTable("told_conflicts")
    .addColumn("spoke_id", "text", required)
    .addColumn("path", "text", required)
    .addColumn("sha256", "text", required)
    .addColumn("table_name", "text")
    .addColumn("told_at", "bigint", required)
    .addColumn("settled", "integer", required)
    .addPrimaryKeyConstraint("told_conflicts_key", ["spoke_id", "path", "sha256"])
    .execute();

  const records = recordTables(db);
  const unknown = records.selectFrom("entries").select(["spoke_id", "text"]).where("kind", "=", "unknown");
  for (const { spoke_id, text } of await unknown.execute()) {
    const read = entry.safeParse(JSON.parse(text)).data;
    if (read?.kind === "source_gap") await recordSourceGap(db, spoke_id, read);
  }
  const declared = records
    .selectFrom("gaps")
    .innerJoin("entries", (join) =>
      join
        .onRef("entries.spoke_id", "=", "gaps.spoke_id")
        .onRef("entries.epoch", "=", "gaps.epoch")
        .onRef("entries.seq", "=", "gaps.seq"),
    )
    .select(["gaps.spoke_id", "gaps.epoch", "gaps.seq", "text"])
    .orderBy(sql`gaps.spoke_id, gaps.epoch, gaps.seq`)
    .limit(2000);
  for (let after: unknown[] | undefined = ["", "", 0]; after; ) {
    const page = await declared
      .where(sql<boolean>`(gaps.spoke_id, gaps.epoch, gaps.seq) > (${sql.join(after)})`)
      .execute();
    after = undefined;
    for (const { text, ...key } of page) {
      const read = entry.safeParse(JSON.parse(text)).data;
      if (read?.kind === "artifact")
        await records
          .updateTable("gaps")
          .set(extentOf(read))
          .where((row) => row.and(key))
          .execute();
      after = [key.spoke_id, key.epoch, key.seq];
    }
  }
});
