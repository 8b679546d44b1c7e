import { EventEmitter } from "node:events";
import type { Insertable } from "kysely";
import type { SqlPool } from "../../../src/sql/engine/pool.js";
import { allTime } from "../../../src/sql/files/filter.js";
import type { Inspection } from "../../../src/sql/files/inspect.js";
import { lastArtifactId } from "../../records/artifacts.js";
import { artifactView, contestedIds } from "../../records/views.js";
import type { StoreNode } from "../../store/store.js";
import { recordChanges } from "./changes.js";
import { leaveDamagedFiles, selectMended } from "./damaged.js";
import { type CatalogFile, fileName } from "./files.js";
import { isPartition, replacedBy } from "./partitions.js";
import { dropFile } from "./removal.js";
import { retractLateArrivals } from "./retractions.js";
import { type CatalogDb, type CatalogTables, frozenTier, topTier } from "./schema.js";
import { SchemaWriter } from "./tables.js";

const batchFiles = 500;

interface Arrival {
  id: number;
  spoke_id: string;
  path: string;
  size: number;
  sha256: string;
  location: string | null;
}

type Findings = Pick<CatalogTables["catalog_files"], "layout_id" | "rows" | "min_time" | "max_time" | "problem"> & {
  tier?: number;
};

async function findingsOf(writer: SchemaWriter, table: number, seen: Inspection): Promise<Findings> {
  if ("problem" in seen) return { layout_id: null, rows: 0, ...allTime, problem: seen.problem };
  const { rows, min_time, max_time } = seen;
  const found = { layout_id: await writer.layout(table, seen), rows, min_time, max_time, problem: null };
  // Merging would delete the only copy that has every digit.
  return seen.fields.some(({ rounded }) => rounded) ? { ...found, tier: frozenTier } : found;
}

/** Knows which files make up each table, and what is in them. */
export class Catalog {
  readonly db: CatalogDb;
  /** `changed`: `catalog_changes` is gaining rows. */
  readonly events = new EventEmitter<{ changed: [] }>().setMaxListeners(0);
  /** False once everything that was committed has been indexed. */
  #isBehind = true;

  constructor(
    private readonly node: StoreNode,
    private readonly pool: SqlPool,
  ) {
    this.db = node.db.withTables<CatalogTables>();
    node.events.on("artifacts", () => this.fallBehind());
  }

  /** Runs `task` alone, on a catalog that has every artifact which had a receipt when this was called. */
  current<T>(task: () => Promise<T>): Promise<T> {
    return this.#locked(async () => {
      try {
        if (this.#isBehind || this.node.coordination.hasPeers) {
          this.#isBehind = false;
          await this.#indexUpTo(await lastArtifactId(this.node.coordination));
          await this.#indexSettled();
          await this.#indexMended();
        }
      } catch (error) {
        this.#isBehind = true;
        throw error;
      }
      return task();
    });
  }

  /** Has the next reader look for artifacts to index. */
  fallBehind(): void {
    this.#isBehind = true;
  }

  catchUp(): Promise<void> {
    return this.current(async () => {});
  }

  /** Changes the catalog in one transaction, between two readers. */
  change<T>(work: (trx: CatalogDb) => Promise<T>): Promise<T> {
    return this.#locked(() => this.db.transaction().execute(work));
  }

  /** Notes that these artifacts' rows have joined or left their tables. */
  async noteChanges(trx: CatalogDb, artifacts: number[]): Promise<void> {
    await recordChanges(trx, artifacts);
    this.events.emit("changed");
  }

  /** Reads all of a file again and records whether that worked. Returns what is wrong with it. */
  async recheck(file: CatalogFile): Promise<string | undefined> {
    const local = await this.node.store.localFile(file.location);
    const seen = await this.pool.call("inspectFully", local, file.sha256);
    await this.change(async (trx) => {
      const row = await trx.selectFrom("catalog_files").selectAll().where("id", "=", file.id).executeTakeFirst();
      // What the scrub has found damaged, only its hash clears.
      const scrubbed = trx.selectFrom("catalog_damaged").select("file_id").where("file_id", "=", file.id).limit(1);
      if (!row || (await scrubbed.executeTakeFirst())) return;
      const parts = trx.selectFrom("catalog_artifacts").select("artifact_id").where("file_id", "=", file.id);
      if (row.problem !== null && !("problem" in seen)) {
        await this.noteChanges(
          trx,
          (await parts.execute()).map(({ artifact_id }) => artifact_id),
        );
      }
      const update = trx.updateTable("catalog_files").where("id", "=", file.id);
      if (row.layout_id !== null) {
        await update.set({ problem: "problem" in seen ? seen.problem : null }).execute();
        return;
      }
      const found = await findingsOf(new SchemaWriter(trx), row.table_id, seen);
      const { rows, min_time, max_time } = found;
      await update.set(found).execute();
      await trx
        .updateTable("catalog_artifacts")
        .set({ rows, min_time, max_time })
        .where("file_id", "=", file.id)
        .execute();
    });
    return "problem" in seen ? seen.problem : undefined;
  }

  /** Held for each change and each look at the files, so that a reader sees all of a change or none of it. */
  #locked<T>(work: () => Promise<T>): Promise<T> {
    return this.node.coordination.exclusively("catalog", work);
  }

  async #indexUpTo(last: number): Promise<void> {
    let done = (await this.db.selectFrom("catalog_progress").selectAll().executeTakeFirstOrThrow()).artifact_id;
    while (done < last) {
      const end = Math.min(last, done + batchFiles);
      const arrivals = await this.#unindexed().where("id", ">", done).where("id", "<=", end).execute();
      await this.#index(arrivals, (trx) => trx.updateTable("catalog_progress").set({ artifact_id: end }).execute());
      done = end;
    }
  }

  /** A copy that won its conflict was passed over when it arrived. */
  async #indexSettled(): Promise<void> {
    for (;;) {
      const arrivals = await this.#unindexed().where("id", "in", contestedIds).limit(batchFiles).execute();
      if (arrivals.length === 0) return;
      await this.#index(arrivals);
    }
  }

  /** An artifact whose rows are in a damaged file is read from its own again, once that is whole. */
  async #indexMended(): Promise<void> {
    for (;;) {
      const arrivals = await selectMended(this.db).limit(batchFiles).execute();
      if (arrivals.length === 0) return;
      await this.#index(arrivals, (trx) =>
        leaveDamagedFiles(
          trx,
          arrivals.map(({ id }) => id),
        ),
      );
    }
  }

  // The return type is Kysely's builder, so it is left to inference.
  #unindexed() {
    return this.db
      .selectFrom(artifactView)
      .leftJoin("catalog_artifacts", "artifact_id", "id")
      .select(["id", "spoke_id", "path", "size", "sha256", "location"])
      .where("artifact_id", "is", null)
      .where("state", "=", "held")
      .where("table_name", "is not", null)
      .orderBy("id");
  }

  async #index(arrivals: Arrival[], before?: (trx: CatalogDb) => Promise<unknown>): Promise<void> {
    const { store, system, log } = this.node;
    const stored = arrivals.map((arrival) => ({ ...arrival, location: arrival.location ?? "" }));
    const giveBack = await store.lend(stored);
    const inspections = await this.pool.inspect(stored.map(({ location }) => store.pathOf(location))).finally(giveBack);
    await this.db.transaction().execute(async (trx) => {
      await before?.(trx);
      const writer = new SchemaWriter(trx);
      const files: Insertable<CatalogTables["catalog_files"]>[] = [];
      for (const [index, { id, spoke_id, path, size }] of arrivals.entries()) {
        const table_id = await writer.table(path);
        const found = await findingsOf(writer, table_id, inspections[index] as Inspection);
        if (found.problem) log.warn({ artifact: fileName({ spoke_id, path, location: "" }) }, found.problem);
        const tier = spoke_id === this.node.id && isPartition(path) ? topTier : 0;
        files.push({ tier, ...found, table_id, spoke_id, artifact_id: id, size, added_at: system.clock.now() });
      }
      if (files.length > 0) {
        const added = await trx
          .insertInto("catalog_files")
          .values(files)
          .returning(["id as file_id", "artifact_id", "rows", "min_time", "max_time"])
          .$narrowType<{ artifact_id: number }>()
          .execute();
        await trx.insertInto("catalog_artifacts").values(added).execute();
        const ids = arrivals.map(({ id }) => id);
        await retractLateArrivals(trx, ids);
        await this.noteChanges(trx, ids);
        for (const arrival of arrivals.filter(({ spoke_id, path }) => spoke_id === this.node.id && isPartition(path))) {
          for (const { id, file_id } of await replacedBy(trx, arrival)) {
            await this.noteChanges(trx, [id]);
            await dropFile(trx, file_id);
          }
        }
      }
    });
  }
}
