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

/** A hub's rows must answer queries within a second. A spoke's link prefers fewer, larger files. */
const timing = {
  hub: { ageMs: 250, lingerMs: 600_000 },
  spoke: { ageMs: 30_000, lingerMs: 2000 },
};
const longestRetryMs = 30_000;

/** Rows between their acknowledgement and their artifact. */
export class WriteBuffer {
  /** Why the last flush failed, until one succeeds. */
  trouble?: Fault;
  readonly totals = { accepted: 0, flushed: 0 };
  readonly #db: IngestDb;
  readonly #folder: string;
  readonly #log: Log;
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
    this.#log = new Log(this.#folder, segmentsIn(node.dir), settings.flush_size, node.system);
    this.#inherited = this.#log.sealed.at(-1);
    this.#keys = new Keys(this.#db, node.coordination);
    this.#worker = new Worker(timing[node.role].lingerMs);
    this.#wakeup = new Wakeup(node.system.clock);
    this.#running = this.#run(this.#stop.signal);
  }

  static async open(node: Node, settings: IngestSettings): Promise<WriteBuffer> {
    return new WriteBuffer(node, settings, await Names.open(node.db.withTables<IngestTables>(), settings));
  }

  /** Refuses a write for which there is no room, before it is read. */
  checkRoom(): void {
    if (this.#log.bytes < this.settings.max_buffer) return;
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
      await this.node.storage.admit(entry.reduce((sum, { length }) => sum + length, this.#log.bytes));
      if (this.node.role === "hub" && this.#log.bytes > maxSmallWeight) this.#worker.warm();
      const before = this.#log.openedAt;
      await this.#log.append(entry).finally(() => {
        if (before === undefined || before !== this.#log.openedAt) this.#wakeup.wake();
      });
      for (const { count } of tables) this.totals.accepted += count;
    };
    if (!key) return store();
    if (this.#inherited && this.#log.sealed.includes(this.#inherited)) await this.#flushSealed();
    return this.#keys.once(key, store);
  }

  /** Makes artifacts of every write that has been acknowledged. */
  async flush(): Promise<void> {
    await this.#log.seal();
    await this.#flushSealed();
  }

  /** What is left stays in the log for the next start. */
  async close(): Promise<void> {
    this.#stop.abort();
    await this.#worker.close();
    await this.#running;
    await this.#flushing.run(() => this.#log.seal());
  }

  #run(signal: AbortSignal): Promise<void> {
    const { loops, system } = this.node;
    const ageMs = this.settings.flush_age ?? timing[this.node.role].ageMs;
    const retryMs: [number, number] = [500, longestRetryMs];
    const loop = { job: "flush buffered writes", everyMs: 0, wakeup: this.#wakeup, retryMs, isReported: true };
    const dueMs = (): number =>
      this.#log.sealed.length > 0 ? 0 : (this.#log.openedAt ?? Infinity) + ageMs - system.clock.elapsed();
    return loops.repeat(loop, signal, async () => {
      if (dueMs() > 0) return dueMs();
      if (this.#log.sealed.length === 0) await this.#log.seal();
      await this.#flushSealed();
      return dueMs();
    });
  }

  /** Flushes the segments that are sealed now. Later ones wait, or a steady writer could hold up a `sync` for ever. */
  async #flushSealed(): Promise<void> {
    const { sealed } = this.#log;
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
          // Segments go in order, and the one before this is durably gone. Other replicas' marks must stay.
          const marks = trx.deleteFrom("ingest_flushed");
          await (this.node.coordination.hasPeers ? marks.where("segment", "=", this.#lastFlushed) : marks).execute();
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
