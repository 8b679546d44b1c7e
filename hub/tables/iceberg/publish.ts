import { sha256 } from "../../../protocol/crypto.js";
import type { Lease } from "../../../src/platform/state/coordination.js";
import type { State } from "../../../src/platform/state/state.js";
import { inChunks } from "../../../src/platform/state/state.js";
import { bytesOf } from "../../../src/platform/storage/storage.js";
import { Columns } from "../../../src/sql/files/columns.js";
import { isCurrent } from "../../../src/sql/merge/plan.js";
import { icebergFields, provenanceFields, type StoredColumn } from "../../../src/sql/merge/stored.js";
import type { Content } from "../../store/store.js";
import { hiddenArtifacts } from "../catalog/files.js";
import { discard } from "../catalog/removal.js";
import { frozenTier } from "../catalog/schema.js";
import { storedColumns } from "../catalog/stored-columns.js";
import type { Table } from "../catalog/tables.js";
import { splitOf } from "../compaction/compact.js";
import { type Input, selectInputs, withLayouts } from "../compaction/merge.js";
import { groupBy, monthOf } from "../compaction/tiers.js";
import type { Engine } from "../engine.js";
import { mergedPath } from "../engine.js";
import { Copier } from "./copies.js";
import type { DataFile, Manifest, Schema } from "./manifests.js";
import { encodeList, encodeManifest, manifestRevision } from "./manifests.js";
import { Originals } from "./originals.js";
import type { Copy, Snapshot } from "./snapshots.js";
import { copiesOf, isIntact, metadataOf, saveCopies, saveSnapshot, snapshotsOf } from "./snapshots.js";

const mostSnapshots = 100;
const filesPerManifest = 2000;

/** A merged file, by its ID, or a copy with its statistics. */
type File = Pick<Copy, "location" | "spoke_id" | "size" | "rows" | "max_time"> & { id?: number; statistics?: string };

interface Next {
  snapshot: Omit<Snapshot, "metadata">;
  copies: Copy[];
  /** The locations that it is the first to name, and those that it no longer does. */
  locations: string[];
  ended: string[];
}

/** One look at a table, and the snapshot that follows from it. */
class Publication {
  /** Whether the table's current snapshot has all that can be published. */
  isComplete = false;
  readonly #folder: string;
  /** The files that it has written. Like a merge's, they are garbage, which a pin then spares. */
  readonly #written: { location: string; content: Content }[] = [];

  constructor(
    private readonly engine: Engine,
    private readonly table: Table,
  ) {
    this.#folder = mergedPath(table.database, table.name);
  }

  async run(lease: Lease, keepMs: number): Promise<void> {
    const { db, node, catalog } = this.engine;
    const { id: table_id } = this.table;
    const stored = await snapshotsOf(db, table_id);
    const previous = stored.at(-1);
    const usable = previous && (await isIntact(node, previous)) ? stored : [];
    const now = node.system.clock.now();
    const next = await this.#next(previous, usable.length > 0, lease);
    // A snapshot stays for `keepMs` after the next has taken its place.
    const kept = usable
      .filter((_, at) => now - (usable[at + 1]?.created_at ?? now) < keepMs || (!next && at === usable.length - 1))
      .slice(-mostSnapshots);

    if (!next && kept.length === stored.length) return;
    const snapshots = [...kept, ...(next ? [next.snapshot] : [])];
    const [oldest, current] = [snapshots[0], snapshots.at(-1)];
    if (!oldest || !current) return;
    const bytes = Buffer.from(
      JSON.stringify(metadataOf(`${node.id}/${table_id}`, this.#folder, snapshots, this.#uriOf)),
    );
    const location = this.#write(`${String(current.sequence).padStart(5, "0")}-`, ".metadata.json", bytes);

    await discard(
      db,
      this.#written.map((file) => file.location),
    );
    const refusal = (await node.store.publish(this.#written)).find(Boolean);
    if (refusal) throw refusal;
    await catalog.change(async (trx) => {
      await lease.fence(trx as unknown as State);
      const named = [location, ...(next?.locations ?? [])];
      const pin = { table_id, snapshot: current.id, since: current.sequence, until: null };
      const ended = next?.ended ?? (previous ? [previous.metadata.location] : []);
      for (const some of inChunks(ended)) {
        // A metadata file that is replaced within a sequence number waits for the next.
        await trx
          .updateTable("catalog_pins")
          .set({ until: current.sequence + (next ? 0 : 1) })
          .where("location", "in", some)
          .execute();
      }
      for (const some of inChunks(named)) {
        const rows = some.map((one) => ({ location: one, ...pin }));
        await trx
          .insertInto("catalog_pins")
          .values(rows)
          .onConflict((conflict) => conflict.column("location").doUpdateSet(pin))
          .execute();
      }
      if (next) await saveCopies(trx, table_id, next.copies);
      const metadata = { location, size: bytes.length, uri: this.#uriOf(location) };
      await saveSnapshot(trx, table_id, { ...current, metadata }, oldest.sequence);
    });
  }

  readonly #uriOf = (location: string): string => this.engine.node.store.uriOf(location);

  #write(prefix: string, suffix: string, bytes: Buffer): string {
    const location = `${this.#folder}/_metadata/${prefix}${this.engine.node.system.random(12).toString("hex")}${suffix}`;
    this.#written.push({ location, content: { bytes } });
    return location;
  }

  /** The table at one moment, or nothing while some of its merged files must first be written again. */
  #look(): Promise<{ columns: StoredColumn[]; merged: (Input & File)[]; originals: Originals } | undefined> {
    return this.engine.catalog.change(async (db) => {
      const [columns, hidden] = [await storedColumns(db, this.table.id), await hiddenArtifacts(db)];
      const all = selectInputs(db).select("file.rows").where("file.table_id", "=", this.table.id);
      const fit = all.where("file.artifact_id", "is", null).where("file.tier", "<", frozenTier);
      const rows = await fit.orderBy("file.spoke_id").orderBy("file.id").execute();
      for (const { id } of rows) if (hidden.has(id) && (await splitOf(db, id, hidden.get(id) ?? []))) return undefined;
      const shown = rows.filter(({ id }) => !hidden.has(id));
      const [merged, now] = [(await withLayouts(db, shown)) as (Input & File)[], new Columns(columns)];
      if (!merged.every(({ layout }) => isCurrent(layout, now))) return undefined;
      return { columns, merged, originals: await Originals.list(db, this.table.id, hidden) };
    });
  }

  async #next(previous: Snapshot | undefined, isWhole: boolean, lease: Lease): Promise<Next | undefined> {
    const { db, node } = this.engine;
    const look = await this.#look();
    if (!look) return undefined;
    const { columns, merged, originals } = look;
    const copier = new Copier(this.engine, this.table, columns, lease);
    // Where the metadata has been lost, so have the copies: no backup has either.
    const copies = await copier.cover(originals, isWhole ? await copiesOf(db, this.table.id) : []);
    copies.sort((a, b) =>
      a.spoke_id === b.spoke_id ? compare(a.location, b.location) : compare(a.spoke_id, b.spoke_id),
    );
    this.isComplete = copier.isComplete;
    const files = [...merged, ...copies];
    const fields = icebergFields(columns);
    const isSameSchema = JSON.stringify(fields) === JSON.stringify(previous?.schema.fields);
    const schema: Schema = {
      type: "struct",
      "schema-id": (previous?.schema["schema-id"] ?? -1) + (isSameSchema ? 0 : 1),
      fields,
    };

    const [id, sequence] = [node.system.random(6).readUIntBE(0, 6), (previous?.sequence ?? 0) + 1];
    const live = await db
      .selectFrom("catalog_pins")
      .selectAll()
      .where("table_id", "=", this.table.id)
      .where("until", "is", null)
      .execute();
    const pins = new Map(isWhole ? live.map((pin) => [pin.location, pin]) : []);
    const manifests: Snapshot["manifests"] = {};
    for (const group of [...groupsOf(merged), ...groupsOf(copies)]) {
      lease.signal.throwIfAborted();
      const digest = sha256([manifestRevision, ...group.map(({ location }) => location)].join("\n"));
      const known = isWhole ? previous?.manifests[digest] : undefined;
      manifests[digest] =
        known ??
        (await this.#manifest(
          schema,
          group,
          (location) => pins.get(location) ?? { snapshot: id, since: sequence },
          id,
          sequence,
        ));
    }
    if (isWhole && isSameSchema && String(Object.keys(manifests)) === String(Object.keys(previous?.manifests ?? {})))
      return undefined;

    const parent = isWhole ? previous?.id : undefined;
    const header = { "snapshot-id": id, "parent-snapshot-id": parent ?? "null", "sequence-number": sequence };
    const list = this.#write(`snap-${id}-`, ".avro", await encodeList(header, Object.values(manifests), this.#uriOf));
    const named = new Set([list, ...[...files, ...Object.values(manifests)].map(({ location }) => location)]);
    const ended = live.map(({ location }) => location).filter((location) => !named.has(location));
    const summary = {
      operation: ended.some((location) => location.endsWith(".parquet")) ? "overwrite" : "append",
      "total-records": String(files.reduce((sum, { rows }) => sum + rows, 0)),
      "total-data-files": String(files.length),
      "total-files-size": String(bytesOf(files)),
      "total-delete-files": "0",
    };
    const used = db
      .selectFrom("catalog_fields")
      .select(({ fn }) => fn.max("last").as("last"))
      .where("table_id", "=", this.table.id);
    const last_field = (await used.executeTakeFirstOrThrow()).last ?? provenanceFields._artifact;
    // Readers refuse a log whose times go back.
    const created_at = Math.max(node.system.clock.now(), isWhole ? (previous?.created_at ?? 0) + 1 : 0);
    const snapshot = { id, parent, sequence, created_at, schema, last_field, summary, manifests, list };
    return { snapshot, copies, ended, locations: [...named].filter((location) => !pins.has(location)) };
  }

  async #manifest(
    schema: Schema,
    group: File[],
    originOf: (location: string) => Pick<DataFile, "snapshot" | "since">,
    snapshot: number,
    since: number,
  ): Promise<Manifest> {
    const rows = this.engine.db
      .selectFrom("catalog_files")
      .select(["id", "statistics"])
      .where(
        "id",
        "in",
        group.map(({ id = 0 }) => id),
      );
    const statistics = new Map((await rows.execute()).map((row) => [row.id, row.statistics]));
    const files = group.map(({ id = 0, location, spoke_id: spoke, rows, size, statistics: own }): DataFile => {
      const origin = originOf(location);
      return {
        uri: this.#uriOf(location),
        spoke,
        rows,
        size,
        statistics: JSON.parse(own ?? statistics.get(id) ?? "{}"),
        snapshot: origin.snapshot,
        since: origin.since,
      };
    });
    const totals = (isNew: boolean): Manifest["added"] => {
      const some = files.filter((file) => (file.snapshot === snapshot) === isNew);
      return { files: some.length, rows: some.reduce((sum, file) => sum + file.rows, 0) };
    };
    const bytes = await encodeManifest(schema, snapshot, files);
    return {
      ...{ location: this.#write("", "-m0.avro", bytes), size: bytes.length, snapshot, since },
      ...{ oldest: Math.min(...files.map((file) => file.since)), added: totals(true), existing: totals(false) },
      spokes: [files[0]?.spoke ?? "", files.at(-1)?.spoke ?? ""],
    };
  }
}

const compare = (a: string, b: string): number => (a < b ? -1 : 1);

/** By month, so that a manifest of old files is written once and then shared by later snapshots. */
function groupsOf(files: File[]): File[][] {
  const months = groupBy(files, monthOf).sort(([a], [b]) => (a?.max_time ?? 0) - (b?.max_time ?? 0));
  return months.flatMap((month) => [...inChunks(month, filesPerManifest)]);
}

/** Adds a snapshot if the table's files or its columns have changed, and lets old ones go. False if rows still wait. */
export async function publish(engine: Engine, table: Table, lease: Lease, keepMs: number): Promise<boolean> {
  const publication = new Publication(engine, table);
  await publication.run(lease, keepMs);
  return publication.isComplete;
}
