import path from "node:path";
import { Fault } from "../../../protocol/fault.js";
import { workFolder } from "../../platform/folders.js";
import type { Node } from "../../platform/module.js";
import { Wakeup } from "../../platform/system/clock.js";
import { Mutex } from "../../platform/system/mutex.js";
import type { Rows } from "../../table/rows/rows.js";
import { maxSmallWeight } from "../../table/writers/small.js";
import type { IngestDb, IngestTables } from "../schema.js";
import type { IngestSettings } from "../settings.js";
import { Worker } from "../worker/worker.js";
import { flushSmall } from "./flush.js";
import { bufferFolder, segmentsIn } from "./folder.js";
import { Keys } from "./keys.js";
import { Log } from "./log.js";
import { Names } from "./names.js";
import { encodeEntry, type Segment, type WriteKey } from "./segment.js";
import { FlushTiming } from "./timing.js";

const workerLingerMs = { hub: 600_000, spoke: 2000 };
const longestRetryMs = 30_000;

/** Rows between their acknowledgement and their artifact. */
export class WriteBuffer {
  /** Why the last flush failed, until one succeeds. */
  trouble?: Fault;
  readonly totals = { accepted: 0, flushed: 0 };
  readonly #db: IngestDb;
  readonly #folder: string;
  readonly #sealed: Segment[];
  /** Urgent writes have a log of their own, so that flushing them does not cut the others into small files. */
  readonly #logs: { usual: Log; urgent: Log };
  /** The tables in the usual log, since one of them may become urgent. */
  readonly #usualTables = new Set<string>();
  readonly #timing: FlushTiming;
  readonly #keys: Keys;
  readonly #worker: Worker;
  readonly #wakeup: Wakeup;
  readonly #flushing = new Mutex();
  readonly #stop = new AbortController();
  readonly #running: Promise<void>;
  /** The newest segment from before this start. Its keys are unknown until it is flushed. */
  readonly #inherited?: Segment;
  #lastFlushed = "";

  private constructor(
    private readonly node: Node,
    private readonly settings: IngestSettings,
    readonly names: Names,
  ) {
    this.#db = node.db.withTables<IngestTables>();
    this.#folder = bufferFolder(node.dir);
    this.#sealed = segmentsIn(node.dir);
    this.#inherited = this.#sealed.at(-1);
    const segments = { sealed: this.#sealed, lastNumber: Number.parseInt(this.#inherited?.name ?? "0", 10) };
    const newLog = (): Log => new Log(this.#folder, segments, settings.flush_size, node.system);
    this.#logs = { usual: newLog(), urgent: newLog() };
    this.#timing = new FlushTiming(node, settings.flush_age);
    this.#keys = new Keys(this.#db, node.coordination);
    this.#worker = new Worker(workerLingerMs[node.role]);
    this.#wakeup = new Wakeup(node.system.clock);
    // A failure is kept in `trouble`, and the loop tries again.
    const beforeBatch = (): Promise<void> => this.flush().catch(() => this.#wakeup.wake());
    this.#timing.pace?.follow({ changed: () => this.#wakeup.wake(), beforeBatch });
    this.#running = this.#run(this.#stop.signal);
  }

  static async open(node: Node, settings: IngestSettings): Promise<WriteBuffer> {
    return new WriteBuffer(node, settings, await Names.open(node.db.withTables<IngestTables>(), settings));
  }

  get #bytes(): number {
    const { usual, urgent } = this.#logs;
    return this.#sealed.reduce((sum, { size }) => sum + size, usual.unsealedBytes + urgent.unsealedBytes);
  }

  /** Refuses a write for which there is no room, before it is read. */
  checkRoom(): void {
    if (this.#bytes < this.settings.max_buffer) return;
    const { trouble } = this;
    const message = `The write buffer is full${trouble ? `, and cannot be flushed: ${trouble.message}` : "."}`;
    const remedy = trouble?.remedy ?? "Send it again in a moment, or raise ingest.max_buffer.";
    const details = { retry_after: trouble ? 10 : 1 };
    throw new Fault(trouble ? "unavailable" : "busy", "buffer_full", message, remedy, { details });
  }

  /** Resolves once the rows are durable. From then on they become artifacts exactly once. */
  async append(tables: Rows[], key?: WriteKey): Promise<void> {
    const store = async (): Promise<void> => {
      this.checkRoom();
      const entry = encodeEntry({ tables, key });
      await this.node.storage.admit(entry.reduce((sum, { length }) => sum + length, this.#bytes));
      if (this.node.role === "hub" && this.#bytes > maxSmallWeight) this.#worker.warm();
      const log = this.#timing.isUrgent(tables) ? this.#logs.urgent : this.#logs.usual;
      const before = log.openedAt;
      await log.append(entry).finally(() => {
        if (log === this.#logs.usual) for (const { table } of tables) this.#usualTables.add(table);
        if (before === undefined || before !== log.openedAt) this.#wakeup.wake();
      });
      for (const { count } of tables) this.totals.accepted += count;
    };
    if (!key) return store();
    if (this.#inherited && this.#sealed.includes(this.#inherited)) await this.#flushSealed();
    return this.#keys.once(key, store);
  }

  /** Makes artifacts of every write that has been acknowledged. */
  async flush(): Promise<void> {
    await this.#seal();
    await this.#flushSealed();
  }

  /** What is left stays in the log for the next start. */
  async close(): Promise<void> {
    this.#stop.abort();
    await this.#worker.close();
    await this.#running;
    await this.#flushing.run(() => this.#seal());
  }

  async #seal(): Promise<void> {
    await this.#logs.urgent.seal();
    await this.#sealUsual();
  }

  #sealUsual(): Promise<void> {
    this.#usualTables.clear();
    return this.#logs.usual.seal();
  }

  #run(signal: AbortSignal): Promise<void> {
    const { loops, system } = this.node;
    const retryMs: [number, number] = [500, longestRetryMs];
    const loop = { job: "flush buffered writes", everyMs: 0, wakeup: this.#wakeup, retryMs, isReported: true };
    const dueMs = (lane: "usual" | "urgent"): number =>
      this.#timing.dueAt(this.#logs[lane].openedAt, lane) - system.clock.elapsed();
    return loops.repeat(loop, signal, async () => {
      // While a flush fails, new writes gather in one segment.
      if (this.#sealed.length === 0 && dueMs("urgent") <= 0) {
        this.#timing.noteUrgentFlush();
        await this.#logs.urgent.seal();
      }
      const hasUrgent = this.#timing.isUrgent([...this.#usualTables].map((table) => ({ table })));
      if (this.#sealed.length === 0 && (hasUrgent || dueMs("usual") <= 0)) await this.#sealUsual();
      if (this.#sealed.length === 0) return Math.min(dueMs("usual"), dueMs("urgent"));
      await this.#flushSealed();
      return 0;
    });
  }

  /** Flushes the segments that are sealed now. Later ones wait, or a steady writer could hold up a `sync` for ever. */
  async #flushSealed(): Promise<void> {
    const sealed = this.#sealed;
    for (const segment of [...sealed]) {
      await this.#flushing.run(async () => {
        if (sealed[0] !== segment) return;
        try {
          await this.#flushSegment(segment);
        } catch (error) {
          this.trouble = Fault.from(error);
          throw this.trouble;
        }
        this.trouble = undefined;
        sealed.shift();
      });
    }
  }

  async #flushSegment({ name, size }: Segment): Promise<void> {
    const { disk } = this.node.system;
    const file = path.join(this.#folder, name);
    const flushed = this.#db.selectFrom("ingest_flushed").selectAll().where("segment", "=", name);
    if (!(await flushed.executeTakeFirst())) {
      const folder = path.join(workFolder(this.node.dir), "ingest");
      await disk.remove(folder);
      disk.makeFolder(folder);
      const partition = this.node.protocol === "arc" ? "hour" : "none";
      const job = { file, size, folder, partition } as const;
      const { files, keys, damaged } = (await flushSmall(job, disk)) ?? (await this.#worker.call("flush", job));
      await this.node.commit({
        files,
        admitted: true,
        alongside: async (state) => {
          const trx = state.withTables<IngestTables>();
          // A mark must outlast its segment's file. Other replicas' marks must stay.
          const marks = this.node.coordination.hasPeers
            ? [{ segment: this.#lastFlushed }]
            : await trx.selectFrom("ingest_flushed").selectAll().execute();
          for (const { segment } of marks) {
            if (this.#sealed.some((one) => one.name === segment)) continue;
            await trx.deleteFrom("ingest_flushed").where("segment", "=", segment).execute();
          }
          await trx.insertInto("ingest_flushed").values({ segment: name }).execute();
          await this.#keys.save(trx, keys);
        },
      });
      this.#keys.forget(keys);
      for (const { rows = 0 } of files) this.totals.flushed += rows;
      if (damaged) {
        this.node.log.error({ file }, "part of the write-ahead log was damaged, and its rows are lost");
        await disk.rename(file, file.replace(/wal$/, "damaged"));
      }
    }
    await disk.remove(file);
    await disk.sync(this.#folder);
    this.#lastFlushed = name;
  }
}
