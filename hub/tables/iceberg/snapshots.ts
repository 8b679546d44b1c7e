import fs from "node:fs";
import { text } from "node:stream/consumers";
import { sql } from "kysely";
import { sha256 } from "../../../protocol/crypto.js";
import { inChunks, type Migration, since } from "../../../src/platform/state/state.js";
import { partitionSpec } from "../../../src/sql/merge/stored.js";
import type { StoredFile, StoreNode } from "../../store/store.js";
import type { CatalogDb } from "../catalog/schema.js";
import type { Table } from "../catalog/tables.js";
import type { Heritage } from "../compaction/merge.js";
import { mergedPath } from "../engine.js";
import type { Manifest, Schema } from "./manifests.js";

/** One snapshot of a table. */
export interface Snapshot {
  id: number;
  parent?: number;
  sequence: number;
  created_at: number;
  schema: Schema;
  /** The highest field ID that the table has used. */
  last_field: number;
  summary: Record<string, string>;
  /** By a digest of the files in each. */
  manifests: Record<string, Manifest>;
  list: string;
  /** The table's metadata file as of this snapshot, and where other programs find it. */
  metadata: { location: string; size: number; uri: string };
}

/** A file that stands in for originals. No query reads it. */
export interface Copy extends StoredFile, Heritage {
  rows: number;
  statistics: string;
  layout_id: number;
  tier: number;
  artifacts: number[];
}

type Tables = {
  iceberg_snapshots: { table_id: number; sequence: number; snapshot: string };
  /** Each `Copy` that a table's current snapshot names, in JSON. */
  iceberg_copies: { table_id: number; location: string; copy: string };
};

export const createSnapshots: Migration = ({ schema }) =>
  schema
    .createTable("iceberg_snapshots")
    .addColumn("table_id", "integer", (column) => column.notNull())
    .addColumn("sequence", "bigint", (column) => column.notNull())
    .addColumn("snapshot", "text", (column) => column.notNull())
    .addPrimaryKeyConstraint("iceberg_snapshots_key", ["table_id", "sequence"])
    .execute();

export const createCopies = since("0.2.0", ({ schema }) =>
  schema
    .createTable("iceberg_copies")
    .addColumn("table_id", "integer", (column) => column.notNull())
    .addColumn("location", "text", (column) => column.notNull())
    .addColumn("copy", "text", (column) => column.notNull())
    .addPrimaryKeyConstraint("iceberg_copies_key", ["table_id", "location"])
    .execute(),
);

export async function copiesOf(db: CatalogDb, table: number): Promise<Copy[]> {
  const rows = db.withTables<Tables>().selectFrom("iceberg_copies").select("copy").where("table_id", "=", table);
  return (await rows.execute()).map(({ copy }) => JSON.parse(copy));
}

export async function saveCopies(trx: CatalogDb, table_id: number, copies: Copy[]): Promise<void> {
  const db = trx.withTables<Tables>();
  const rows = await db.selectFrom("iceberg_copies").select("location").where("table_id", "=", table_id).execute();
  const gone = new Set(rows.map(({ location }) => location));
  const added = copies.filter(({ location }) => !gone.delete(location));
  for (const some of inChunks([...gone]))
    await db.deleteFrom("iceberg_copies").where("table_id", "=", table_id).where("location", "in", some).execute();
  for (const some of inChunks(added.map((copy) => ({ table_id, location: copy.location, copy: JSON.stringify(copy) }))))
    await db.insertInto("iceberg_copies").values(some).execute();
}

/** Oldest first. */
export async function snapshotsOf(db: CatalogDb, table: number, limit = 1000): Promise<Snapshot[]> {
  const rows = db.withTables<Tables>().selectFrom("iceberg_snapshots").select("snapshot").where("table_id", "=", table);
  return (await rows.orderBy("sequence", "desc").limit(limit).execute())
    .map(({ snapshot }) => JSON.parse(snapshot))
    .reverse();
}

/** Keeps a table's snapshots from sequence number `oldest` on, and frees the files that only earlier ones named. */
export async function saveSnapshot(
  trx: CatalogDb,
  table_id: number,
  snapshot: Snapshot,
  oldest: number,
): Promise<void> {
  const db = trx.withTables<Tables>();
  const row = { table_id, sequence: snapshot.sequence, snapshot: JSON.stringify(snapshot) };
  await db
    .insertInto("iceberg_snapshots")
    .values(row)
    .onConflict((conflict) => conflict.columns(["table_id", "sequence"]).doUpdateSet(row))
    .execute();
  await db.deleteFrom("iceberg_snapshots").where("table_id", "=", table_id).where("sequence", "<", oldest).execute();
  await db.deleteFrom("catalog_pins").where("table_id", "=", table_id).where("until", "<=", oldest).execute();
}

/** The table's metadata file, which the REST catalog also serves. The last snapshot is the current one. */
export function metadataOf(
  identity: string,
  location: string,
  snapshots: Omit<Snapshot, "metadata">[],
  uriOf: (location: string) => string,
): object {
  const current = snapshots.at(-1) as Snapshot;
  return {
    "format-version": 2,
    // A version 8 UUID, which is free to come from a hash.
    "table-uuid": sha256(identity).replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, "$1-$2-8$3-8$4-$5"),
    location: uriOf(location),
    "last-sequence-number": current.sequence,
    "last-updated-ms": current.created_at,
    "last-column-id": current.last_field,
    "current-schema-id": current.schema["schema-id"],
    schemas: [...new Map(snapshots.map(({ schema }) => [schema["schema-id"], schema])).values()],
    "default-spec-id": 0,
    "partition-specs": [partitionSpec],
    "last-partition-id": 1000,
    "default-sort-order-id": 0,
    "sort-orders": [{ "order-id": 0, fields: [] }],
    // Spark's vectorized reader lacks the delta encodings in older versions of Iceberg.
    properties: { "gc.enabled": "false", "read.parquet.vectorization.enabled": "false" },
    "current-snapshot-id": current.id,
    refs: { main: { "snapshot-id": current.id, type: "branch" } },
    snapshots: snapshots.map(({ id, parent, sequence, created_at, list, summary, schema }) => ({
      ...{ "snapshot-id": id, "parent-snapshot-id": parent, "sequence-number": sequence, "timestamp-ms": created_at },
      ...{ "manifest-list": uriOf(list), summary, "schema-id": schema["schema-id"] },
    })),
    "snapshot-log": snapshots.map(({ id, created_at }) => ({ "snapshot-id": id, "timestamp-ms": created_at })),
    "metadata-log": [],
  };
}

/** The table's metadata, unless its file is gone or elsewhere, as after a restore or a move to a bucket. */
export async function readMetadata({ store }: StoreNode, snapshot: Snapshot | undefined): Promise<string | undefined> {
  if (!snapshot || store.uriOf(snapshot.metadata.location) !== snapshot.metadata.uri) return undefined;
  const bytes = await store.read(snapshot.metadata);
  return bytes && text(bytes);
}

/** Whether the store has all of a snapshot's metadata, any of which can be written again. */
export async function isIntact(node: StoreNode, snapshot: Snapshot): Promise<boolean> {
  if ((await readMetadata(node, snapshot)) === undefined) return false;
  for (const manifest of Object.values(snapshot.manifests)) {
    const start = await node.store.read(manifest, { start: 0, end: 0 });
    if (!start) return false;
    await text(start);
  }
  return fs.existsSync(await node.store.localFile(snapshot.list));
}

/** Ends a table's history, and frees all its files. The next snapshot is written anew, under the next sequence number. */
export async function dropSnapshots(trx: CatalogDb, table: number): Promise<void> {
  const [last] = await snapshotsOf(trx, table, 1);
  if (last) await saveSnapshot(trx, table, { ...last, metadata: { ...last.metadata, uri: "" } }, last.sequence);
  await saveCopies(trx, table, []);
  await trx.deleteFrom("catalog_pins").where("table_id", "=", table).execute();
}

/** Whether a snapshot names a file of this spoke in the table. */
export async function hasPublished(db: CatalogDb, table: Table, spoke: string): Promise<boolean> {
  const folder = `${mergedPath(table.database, table.name, spoke)}/`;
  const pins = db.selectFrom("catalog_pins").select("location").where("table_id", "=", table.id);
  const own = pins.where(sql<boolean>`substr(location, 1, ${sql.lit([...folder].length)}) = ${folder}`);
  return (await own.limit(1).executeTakeFirst()) !== undefined;
}

/** Frees every file that a snapshot names. */
export async function forgetSnapshots(db: CatalogDb): Promise<void> {
  await db.withTables<Tables>().deleteFrom("iceberg_snapshots").execute();
  await db.withTables<Tables>().deleteFrom("iceberg_copies").execute();
  await db.deleteFrom("catalog_pins").execute();
}
