import { EventEmitter } from "node:events";
import type { Insertable } from "kysely";
import { Fault, messageOf } from "../../../protocol/fault.js";
import { type Job, untilAborted } from "../../../src/platform/items.js";
import { NamedMutexes } from "../../../src/platform/state/coordination.js";
import { inChunks } from "../../../src/platform/state/state.js";
import type { SqlPool } from "../../../src/sql/engine/pool.js";
import { allTime } from "../../../src/sql/files/filter.js";
import type { Inspection } from "../../../src/sql/files/inspect.js";
import { lastArtifactId } from "../../records/artifacts.js";
import { listReruns } from "../../records/reruns/reruns.js";
import type { StoreNode } from "../../store/store.js";
import { absentAmong, folderAway } from "./absent.js";
import { recordChanges } from "./changes.js";
import { absorbArtifacts } from "./columns.js";
import { leaveDamagedFiles } from "./damaged.js";
import { withholdFiles } from "./erased.js";
import { type CatalogFile, fileName } from "./files.js";
import { dropReplaced, isPartition, replacedBy } from "./partitions.js";
import { type Arrival, fillQueue, nextInQueue, queuedTables, takeFromQueue, type Wanted } from "./queue.js";
import { countAwaited, isWanted, swapRerun } from "./reruns.js";
import { retractLateArrivals } from "./retractions.js";
import { type CatalogDb, type CatalogTables, frozenTier, topTier } from "./schema.js";
import { SchemaWriter } from "./tables.js";

const batchFiles = 500;

const indexing: Job = {
  does: "index",
  limitMs: 600_000,
  retryMs: [5000, 600_000],
  remedy: "Its new files are stored, but queries of it fail meanwhile. Run `hubward doctor` and `hubward verify`.",
};

type Findings = Pick<CatalogTables["catalog_files"], "layout_id" | "rows" | "min_time" | "max_time" | "problem"> & {
  tier?: number;
};

export async function findingsOf(writer: SchemaWriter, table: number, seen: Inspection): Promise<Findings> {
  if ("problem" in seen) return { layout_id: null, rows: 0, ...allTime, problem: seen.problem };
  const { rows, min_time, max_time } = seen;
  const found = { layout_id: await writer.layout(table, seen), rows, min_time, max_time, problem: null };
  // Merging would delete the only copy that has every digit.
  return seen.fields.some(({ rounded }) => rounded) ? { ...found, tier: frozenTier } : found;
}

/** Knows which files make up each table, and what is in them. */
export class Catalog {
  readonly db: CatalogDb;
  /** `changed`: `catalog_changes` is gaining rows. `withheld`: a file has come back with erased rows. */
  readonly events = new EventEmitter<{ changed: []; withheld: [] }>().setMaxListeners(0);
  /** False once everything that was committed has been queued, which is up to the ID `#last`. */
  #isBehind = true;
  #last = 0;
  /** False while no rerun can be due. */
  #mayHaveReruns = true;
  readonly #indexing = new NamedMutexes();

  constructor(
    private readonly node: StoreNode,
    private readonly pool: SqlPool,
  ) {
    this.db = node.db.withTables<CatalogTables>();
    node.events.on("artifacts", () => this.fallBehind());
  }

  /**
   * Runs `task` alone, on a catalog that has every artifact of the wanted tables which had a receipt when this was
   * called. With no tables named, it takes in all that can be indexed.
   */
  async current<T>(task: () => Promise<T>, wanted?: Wanted, signal?: AbortSignal): Promise<T> {
    if (!wanted) await this.catchUp();
    // What arrives meanwhile is taken in too, but only once, or a steady writer could hold up a reader for ever.
    for (let round = 0, last = 0; ; round++) {
      const done = await this.#locked(async () => {
        await this.#fillQueue();
        if (round < 2) last = this.#last;
        // A rerun's tables change together, so a reader of one waits for the others.
        const tied = (await this.#swapReruns()).filter((tables) => wanted && tables.some(wanted)).flat();
        const isNeeded: Wanted = (table) => wanted?.(table) || tied.includes(table);
        const behind = wanted ? (await queuedTables(this.db, last)).filter(isNeeded) : [];
        return behind.length > 0 ? { behind } : { value: await task() };
      });
      if (!done.behind) return done.value;
      const indexed = this.#indexTables(done.behind, last, true);
      const [fault] = await (signal ? untilAborted(signal, indexed) : indexed);
      if (fault) throw fault;
    }
  }

  /** Whether a reader of these tables would have to wait for indexing. */
  isBehind(wanted: Wanted): Promise<boolean> {
    return this.#locked(async () => {
      await this.#fillQueue();
      return (await queuedTables(this.db, this.#last)).some(wanted);
    });
  }

  /** Has the next reader look for artifacts to index. */
  fallBehind(): void {
    this.#isBehind = true;
  }

  /** Indexes the wanted tables, or fails. With none named, it goes on past the tables that are set aside. */
  async catchUp(wanted?: Wanted, signal?: AbortSignal): Promise<void> {
    if (wanted) return this.current(async () => {}, wanted, signal);
    await this.#locked(() => this.#fillQueue());
    const tables = await queuedTables(this.db, this.#last);
    await this.node.loops.items.forget(indexing, ({ item }) => !tables.includes(item));
    await this.#indexTables(tables, this.#last, false);
    await this.#locked(() => this.#swapReruns());
  }

  /** How long until a table that could not be indexed is to be tried again. */
  retryMs(): number {
    return this.node.loops.items.waitMs(indexing);
  }

  /** Changes the catalog in one transaction, between two readers. No change can bring erased rows back into a table. */
  change<T>(work: (trx: CatalogDb) => Promise<T>): Promise<T> {
    return this.#locked(() => this.#change(work));
  }

  /** Notes that these artifacts' rows have joined or left their tables. */
  async noteChanges(trx: CatalogDb, artifacts: number[]): Promise<void> {
    await recordChanges(trx, artifacts);
    this.events.emit("changed");
  }

  /** Reads all of a file again and records whether that worked. Returns what is wrong with it. */
  async recheck(file: CatalogFile): Promise<string | undefined> {
    const local = await this.node.store.localFile(file.location);
    const seen = await this.pool.inspectFully(local, file, this.node.system.clock);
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
      const { rows, min_time, max_time, layout_id } = found;
      await update.set(found).execute();
      await trx
        .updateTable("catalog_artifacts")
        .set({ rows, min_time, max_time, layout_id })
        .where("file_id", "=", file.id)
        .execute();
      await absorbArtifacts(trx, [{ id: row.artifact_id as number, inspection: seen }]);
    });
    return "problem" in seen ? seen.problem : undefined;
  }

  /** Leaves files that are not there out of later answers, until `recheck` finds them. */
  noteAbsent(files: CatalogFile[], problem: string): Promise<void> {
    return this.change(async (trx) => {
      for (const some of inChunks(files.map(({ id }) => id))) {
        await trx.updateTable("catalog_files").set({ problem }).where("id", "in", some).execute();
      }
    });
  }

  /** Held for each change and each look at the files, so that a reader sees all of a change or none of it. */
  #locked<T>(work: () => Promise<T>): Promise<T> {
    return this.node.coordination.exclusively("catalog", work);
  }

  #change<T>(work: (trx: CatalogDb) => Promise<T>): Promise<T> {
    return this.db.transaction().execute(async (trx) => {
      const result = await work(trx);
      if (await withholdFiles(trx)) this.events.emit("withheld");
      return result;
    });
  }

  /** Carries out each verdict that can be. Returns the tables of each rerun that still waits for artifacts. */
  async #swapReruns(): Promise<string[][]> {
    const due = this.#mayHaveReruns ? await listReruns(this.db, { is_due: 1 }) : [];
    this.#mayHaveReruns = due.length > 0;
    const waiting: string[][] = [];
    for (const { spoke_id, id } of due) {
      await this.#change(async (trx) => {
        const [rerun] = await listReruns(trx, { spoke_id, id });
        if (!rerun) return;
        if (isWanted(rerun) && !rerun.is_shown && (await countAwaited(trx, rerun, 1)) > 0)
          return void waiting.push(JSON.parse(rerun.tables));
        await swapRerun(trx, rerun, this.node.system.clock.now());
        this.events.emit("changed");
      }).catch((err: unknown) => this.node.log.error({ err, spoke: spoke_id, rerun: id }, "cannot swap in a rerun"));
    }
    return waiting;
  }

  async #fillQueue(): Promise<void> {
    if (!this.#isBehind && !this.node.coordination.hasPeers) return;
    this.#mayHaveReruns = true;
    this.#isBehind = false;
    try {
      const last = await lastArtifactId(this.node.coordination);
      await fillQueue(this.db, last);
      this.#last = last;
    } catch (error) {
      this.#isBehind = true;
      throw error;
    }
  }

  /** Returns the faults of the tables that are set aside. */
  async #indexTables(tables: string[], last: number, isAsked: boolean): Promise<Fault[]> {
    const faults: Fault[] = [];
    for (const table of tables) {
      const indexBatch = async (): Promise<boolean | Fault> => {
        const arrivals = await nextInQueue(this.db, table, last, batchFiles);
        if (arrivals.length === 0) return false;
        const work = (signal: AbortSignal): Promise<void> => this.#index(table, arrivals, signal);
        return (await this.node.loops.items.attempt(indexing, { name: table, table }, work, { isAsked })) ?? true;
      };
      let outcome: boolean | Fault = true;
      while (outcome === true) outcome = await this.#indexing.run(table, indexBatch);
      if (outcome) faults.push(outcome);
    }
    return faults;
  }

  /** Reads the files while the catalog is free for others. One that cannot be entered counts as unreadable. */
  async #index(table: string, arrivals: Arrival[], signal: AbortSignal): Promise<void> {
    const { store, system } = this.node;
    const stored = arrivals.map((arrival) => ({ ...arrival, location: arrival.location ?? "" }));
    const giveBack = await store.lend(stored);
    const files = stored.map(({ location }) => store.pathOf(location));
    const inspections = await this.pool.inspect(files, system.clock, signal).finally(giveBack);
    // A repair has given up on those with damage.
    const unread = stored.filter(({ damage }, at) => damage === null && "problem" in (inspections[at] as Inspection));
    const away = await folderAway(store, await absentAmong(store, unread));
    if (away) throw away;
    const seen = arrivals.map((arrival, at) => ({ ...arrival, inspection: inspections[at] as Inspection }));
    try {
      await this.#enter(table, seen);
    } catch {
      for (const one of seen) {
        await this.#enter(table, [one]).catch((error: unknown) => {
          if (Fault.from(error).kind === "unavailable") throw error;
          return this.#enter(table, [{ ...one, inspection: { problem: messageOf(error) } }]);
        });
      }
    }
  }

  async #enter(table: string, seen: (Arrival & { inspection: Inspection })[]): Promise<void> {
    const { system, log } = this.node;
    await this.change(async (trx) => {
      const { fresh, mended } = await takeFromQueue(
        trx,
        table,
        seen.map(({ id }) => id),
      );
      if (mended.length > 0) await leaveDamagedFiles(trx, mended);
      const due = new Set([...fresh, ...mended]);
      const arrivals = seen.filter(({ id }) => due.has(id));
      const writer = new SchemaWriter(trx);
      const files: Insertable<CatalogTables["catalog_files"]>[] = [];
      for (const { id, spoke_id, path, size, inspection } of arrivals) {
        const table_id = await writer.table(path);
        const found = await findingsOf(writer, table_id, inspection);
        if (found.problem) log.warn({ artifact: fileName({ spoke_id, path, location: "" }) }, found.problem);
        const tier = spoke_id === this.node.id && isPartition(path) ? topTier : 0;
        files.push({ tier, ...found, table_id, spoke_id, artifact_id: id, size, added_at: system.clock.now() });
      }
      if (files.length > 0) {
        const added = await trx
          .insertInto("catalog_files")
          .values(files)
          .returning(["id as file_id", "artifact_id", "rows", "min_time", "max_time", "layout_id"])
          .$narrowType<{ artifact_id: number }>()
          .execute();
        await trx.insertInto("catalog_artifacts").values(added).execute();
        const ids = arrivals.map(({ id }) => id);
        await retractLateArrivals(trx, ids, system.clock.now());
        await absorbArtifacts(trx, arrivals);
        await this.noteChanges(trx, ids);
        for (const arrival of arrivals.filter(({ spoke_id, path }) => spoke_id === this.node.id && isPartition(path))) {
          for (const older of await replacedBy(trx, arrival)) {
            await this.noteChanges(trx, [older.id]);
            await dropReplaced(trx, arrival.spoke_id, older);
          }
        }
      }
    });
  }
}
