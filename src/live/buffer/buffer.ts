import fs from "node:fs/promises";
import path from "node:path";
import { Fault } from "../../../protocol/fault.js";
import { workFolder } from "../../platform/folders.js";
import type { Node, OutputFile } from "../../platform/module.js";
import { Pulse } from "../../platform/pulse.js";
import { Wakeup } from "../../platform/system/clock.js";
import { Mutex } from "../../platform/system/mutex.js";
import type { Rows } from "../../table/rows/rows.js";
import { maxSmallWeight } from "../../table/writers/small.js";
import { Converter } from "../converter/converter.js";
import type { IngestDb, IngestTables } from "../schema.js";
import type { IngestSettings } from "../settings.js";
import { contentOf, damageIn, type Flushed, flushSmall } from "./flush.js";
import { bufferFolder, originOf, segmentsIn } from "./folder.js";
import { Keys } from "./keys.js";
import { Log } from "./log.js";
import { Names } from "./names.js";
import { encodeEntry, type Segment, type WriteKey } from "./segment.js";
import { dropParts, finishParts, writeParts } from "./split.js";
import { FlushTiming } from "./timing.js";
import { Waiting } from "./waiting.js";

const converterLingerMs = { hub: 600_000, spoke: 2000 };
const longestRetryMs = 30_000;

/** Rows between their acknowledgement and their artifact. */
export class WriteBuffer {
  /** Why the last flush failed, until one succeeds. */
  trouble?: Fault;
  readonly totals = { accepted: 0, flushed: 0 };
  /** By table, since this start. */
  readonly pulses = new Map<string, Pulse>();
  readonly #db: IngestDb;
  readonly #folder: string;
  readonly #sealed: Segment[];
  /** Urgent writes have a log of their own, so that flushing them does not cut the others into small files. */
  readonly #logs: { usual: Log; urgent: Log };
  /** The tables in the usual log, since one of them may become urgent. */
  readonly #usualTables = new Set<string>();
  readonly #timing: FlushTiming;
  readonly #waiting: Waiting;
  readonly #keys: Keys;
  readonly #converter: Converter;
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
    this.#waiting = new Waiting(node.loops.items, settings.max_buffer);
    this.#keys = new Keys(this.#db, node.coordination);
    this.#converter = new Converter(converterLingerMs[node.role]);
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
      for (const { table } of tables) this.#waiting.checkRoom(table);
      const entry = encodeEntry({ tables, key });
      await this.node.storage.admit(entry.reduce((sum, { length }) => sum + length, this.#bytes));
      if (this.node.role === "hub" && this.#bytes > maxSmallWeight) this.#converter.warm();
      const log = this.#timing.isUrgent(tables) ? this.#logs.urgent : this.#logs.usual;
      const before = log.openedAt;
      await log.append(entry).finally(() => {
        if (log === this.#logs.usual) for (const { table } of tables) this.#usualTables.add(table);
        if (before === undefined || before !== log.openedAt) this.#wakeup.wake();
      });
      for (const { table, count } of tables) {
        this.totals.accepted += count;
        if (!this.pulses.has(table)) this.pulses.set(table, new Pulse());
        this.pulses.get(table)?.note(this.node.system.clock.now());
      }
    };
    if (!key) return store();
    if (this.#inherited && this.#sealed.includes(this.#inherited)) await this.#flushSealed();
    return this.#keys.once(key, store);
  }

  /** Makes artifacts of every write that has been acknowledged, but for the tables that are set aside. */
  async flush(): Promise<void> {
    await this.#seal();
    await this.#retryWaiting(true);
    await this.#flushSealed();
  }

  /** Copies the rows that are no artifacts yet to Parquet files in `folder`. No flush commits until `alongside` ends. */
  copyTo(folder: string, alongside: () => Promise<void>): Promise<OutputFile[]> {
    return this.#flushing.run(async () => {
      const open = Object.values(this.#logs).flatMap((log) => log.open ?? []);
      const files: OutputFile[] = [];
      for (const segment of [...this.#waiting.segments, ...this.#sealed, ...open]) {
        if (!(await this.#isMarked(segment))) files.push(...(await this.#encodeTo(folder, segment)).files);
      }
      await alongside();
      return files;
    });
  }

  /** Why a table is set aside, if one is. */
  get setAside(): Fault | undefined {
    return this.#waiting.fault;
  }

  /** What is left stays in the log for the next start. */
  async close(): Promise<void> {
    this.#stop.abort();
    await this.#converter.close();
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
    const loop = {
      job: "flush buffered writes",
      everyMs: 0,
      wakeup: this.#wakeup,
      retryMs,
      waitsOutRetries: true,
      isReported: true,
    };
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
      if (this.#waiting.retryMs === 0) await this.#retryWaiting(false);
      if (this.#sealed.length === 0) return Math.min(dueMs("usual"), dueMs("urgent"), this.#waiting.retryMs);
      await this.#flushSealed();
      return 0;
    });
  }

  /** Flushes the segments that are sealed now. Later ones wait, or a steady writer could hold up a `sync` for ever. */
  async #flushSealed(): Promise<void> {
    const sealed = this.#sealed;
    const due = new Set(sealed.map(({ name }) => originOf(name)));
    while (sealed[0] && due.has(originOf(sealed[0].name))) {
      const segment = sealed[0];
      await this.#flushing.run(async () => {
        if (sealed[0] !== segment) return;
        try {
          await this.#flushSegment(segment).catch((error: unknown) => this.#setAside(segment, Fault.from(error)));
        } catch (error) {
          this.trouble = Fault.from(error);
          throw this.trouble;
        }
        this.trouble = undefined;
        sealed.shift();
      });
    }
  }

  #retryWaiting(isAsked: boolean): Promise<void> {
    return this.#flushing.run(() => this.#waiting.retry((segment) => this.#flushSegment(segment), isAsked));
  }

  /** Lets a segment of one table wait, and splits any other. A trouble of the whole node is thrown again. */
  async #setAside(segment: Segment, fault: Fault): Promise<void> {
    if (fault.kind === "unavailable" || (await this.#isMarked(segment))) throw fault;
    const { name, size } = segment;
    const file = path.join(this.#folder, name);
    const { tables, keys, damaged } = contentOf(file, (await fs.readFile(file)).subarray(0, size));
    const [table] = tables.keys();
    if (table === undefined) throw fault;
    if (name !== originOf(name) || (tables.size === 1 && keys.length === 0 && !damaged)) {
      await this.#waiting.add(table, segment, fault);
      return this.#wakeup.wake();
    }
    await this.#flushSegment(segment, async () => {
      await writeParts(this.node.system.disk, this.#folder, name, tables);
      return { files: [], keys, damaged };
    });
  }

  async #isMarked({ name }: Segment): Promise<boolean> {
    return !!(await this.#db.selectFrom("ingest_flushed").selectAll().where("segment", "=", name).executeTakeFirst());
  }

  async #encode(segment: Segment): Promise<Flushed> {
    const { disk } = this.node.system;
    const folder = path.join(workFolder(this.node.dir), "ingest");
    // The folder itself stays, since making it anew for each flush would wear the flash.
    disk.makeFolder(folder);
    for (const left of await fs.readdir(folder)) await disk.remove(path.join(folder, left));
    return this.#encodeTo(folder, segment);
  }

  async #encodeTo(folder: string, { name, size }: Segment): Promise<Flushed> {
    const partition = this.node.protocol === "arc" ? "hour" : "none";
    const job = { file: path.join(this.#folder, name), size, folder, partition } as const;
    return (await flushSmall(job, this.node.system.disk)) ?? (await this.#converter.call("flush", job));
  }

  async #flushSegment(segment: Segment, convert = (): Promise<Flushed> => this.#encode(segment)): Promise<void> {
    const { disk } = this.node.system;
    const { name } = segment;
    const file = path.join(this.#folder, name);
    // Its parts come next, before any later writes.
    const found = (part: Segment): unknown => this.#sealed.splice(1, 0, part);
    if (!(await this.#isMarked(segment))) {
      await dropParts(disk, this.#folder, name);
      const { files, keys, damaged } = await convert();
      await this.node.commit({
        files,
        gaps: damaged ? [damageIn(name, files, this.node.system.clock.now())] : undefined,
        admitted: true,
        alongside: async (state) => {
          const trx = state.withTables<IngestTables>();
          // A mark must outlast its segment's file. Other replicas' marks must stay.
          const marks = this.node.coordination.hasPeers
            ? [{ segment: this.#lastFlushed }]
            : await trx.selectFrom("ingest_flushed").selectAll().execute();
          for (const { segment } of marks) {
            if ([...this.#sealed, ...this.#waiting.segments].some((one) => one.name === segment)) continue;
            await trx.deleteFrom("ingest_flushed").where("segment", "=", segment).execute();
          }
          await trx.insertInto("ingest_flushed").values({ segment: name }).execute();
          await this.#keys.save(trx, keys);
        },
      });
      this.#keys.forget(keys);
      for (const { rows = 0 } of files) this.totals.flushed += rows;
      if (damaged) {
        await finishParts(disk, this.#folder, name, found);
        this.node.log.error({ file }, "part of the write-ahead log was damaged, and its rows are lost");
        await disk.rename(file, file.replace(/wal$/, "damaged"));
      }
    }
    await finishParts(disk, this.#folder, name, found);
    await disk.remove(file);
    await disk.sync(this.#folder);
    this.#lastFlushed = name;
  }
}
