import fs from "node:fs";
import path from "node:path";
import { setImmediate } from "node:timers/promises";
import { z } from "zod";
import { sha256 } from "../../protocol/crypto.js";
import type { Hold } from "../../protocol/declaration.js";
import { messageOf } from "../../protocol/fault.js";
import { isClutter, pathProblem, tableOf } from "../../protocol/names.js";
import type { Delivery } from "../../src/delivery/delivery.js";
import { fingerprintOf, readSmallFile, smallReadBytes } from "../../src/delivery/files.js";
import type { NewArtifact } from "../../src/delivery/outbox.js";
import { duration } from "../../src/platform/settings/units.js";
import { isAbsent } from "../../src/platform/system/disk.js";
import { hashFile } from "../../src/platform/system/hash-file.js";
import { Mutex } from "../../src/platform/system/mutex.js";
import { byPath, declare } from "./declare.js";
import { FolderIndex } from "./folders.js";

export const discoverySettings = z
  .strictObject({ settle: duration.prefault("5s"), interval: duration.prefault("1s") })
  .prefault({});

/** Files that are too fresh to trust, with when each will have been still for long enough. */
type Settling = Map<string, { fingerprint: string; readyAt: number; since: number }>;

/** A scan's first files go soon. Later ones wait longer, so that a slow device too makes few, full packs. */
const batch = { files: 500, firstMs: 400, mostMs: 5000 };
/** A rewrite in place leaves its folder unchanged, so each scan also looks at this many known files, in turn. */
const revisits = { background: 100, asked: 10_000 };
/** Sending shares the thread, and needs many short turns. */
const turnMs = 2;
const largeBytes = 64 << 20;
const mostProblems = 100;
/** A declaration waits this long for a scan, and then goes by the one before. */
const promptScanMs = 250;

/** Loaded for the first Parquet file. */
let footers: typeof import("../../src/table/writers/footer.js") | undefined;

const isUnfinished = (name: string): boolean => /\.(part|tmp)$/i.test(name);
const folderOf = (file: string): string => file.slice(0, Math.max(0, file.lastIndexOf("/")));

/** Finds complete files that others put in `data/`, hashes each once, and queues them in batches as it goes. */
export class Discovery {
  /** Files that cannot be shipped, with the reason. */
  readonly problems = new Map<string, string>();
  #settling: Settling = new Map();
  #found: NewArtifact[] = [];
  #foundAt = 0;
  #batchMs = batch.firstMs;
  #yieldedAt = 0;
  #revisitBelow = Number.MAX_SAFE_INTEGER;
  /** When the last whole scan began, by the monotonic clock, and the files that it left to settle. */
  #scanned?: { at: number; tookMs: number; settling: Settling };
  #scans = 0;
  readonly #mutex = new Mutex();

  private constructor(
    private readonly delivery: Delivery,
    private readonly settings: z.infer<typeof discoverySettings>,
    private readonly folders: FolderIndex,
  ) {
    delivery.files.events.on("replaced", (file) => folders.set(folderOf(file), null));
  }

  static async open(delivery: Delivery, settings: z.infer<typeof discoverySettings>): Promise<Discovery> {
    const { node, files } = delivery;
    return new Discovery(delivery, settings, await FolderIndex.open(node.db, files, node.system.clock));
  }

  get settling(): number {
    return this.#settling.size;
  }

  run(signal: AbortSignal): Promise<void> {
    const { loops, system } = this.delivery.node;
    const everyMs = Math.max(this.settings.interval, 50);
    return loops.repeat({ job: "scan data/", everyMs }, signal, async () => {
      const start = system.clock.elapsed();
      const { added } = this.delivery.outbox.tally;
      await this.#scan(signal, revisits.background);
      // However many folders there are, looking for nothing takes a small share of a core.
      const isIdle = added === this.delivery.outbox.tally.added;
      return Math.max(everyMs, isIdle ? Math.min(30_000, (system.clock.elapsed() - start) * 30) : 0);
    });
  }

  /** Finds all that is there now, waiting once for fresh files to settle. One that is still growing is left. */
  async findAll(signal: AbortSignal): Promise<void> {
    const { clock } = this.delivery.node.system;
    await this.#scan(signal, revisits.asked);
    if (this.#settling.size === 0) return;
    let readyAt = 0;
    for (const file of this.#settling.values()) readyAt = Math.max(readyAt, file.readyAt);
    await clock.sleep(readyAt - clock.elapsed() + 5, signal);
    await this.#scan(signal, 0);
  }

  /** What is in `data/` and not in the ledger. Files that came since the last scan began may be of any table. */
  async holds(): Promise<Hold[]> {
    const { clock } = this.delivery.node.system;
    const askedAt = clock.elapsed();
    if (this.#scans === 0 && (this.#scanned?.tookMs ?? 0) < promptScanMs / 5) {
      const done = new AbortController();
      void this.#scan(new AbortController().signal, 0)
        .catch(() => {})
        .finally(() => done.abort());
      await clock.sleep(promptScanMs, done.signal);
    }
    const { at = Number.NEGATIVE_INFINITY, settling = [] } = this.#scanned ?? {};
    const holds: Hold[] =
      at >= askedAt ? [] : [{ reason: "scanning", since: Math.max(0, clock.now() - (clock.elapsed() - at)) }];
    const earliest = new Map<string, Hold>();
    for (const [name, { since }] of settling) {
      const table = tableOf(name);
      if (table && since < (earliest.get(table)?.since ?? Infinity))
        earliest.set(table, { reason: "settling", name, tables: [table], since });
    }
    for (const [name, detail] of this.problems) {
      // A folder may hold any table's files, or one table's.
      const table = tableOf(name) ?? tableOf(`${name}/_.parquet`);
      holds.push({ reason: "unshippable", name: `data/${name}`, tables: table ? [table] : undefined, detail });
    }
    return [...holds, ...earliest.values()];
  }

  /** Has the next scan list every folder. */
  distrustFolders(): void {
    this.folders.distrustAll();
  }

  #scan(signal: AbortSignal, revisitCount: number): Promise<void> {
    const { clock } = this.delivery.node.system;
    this.#scans++;
    return this.#mutex.run(async () => {
      const at = clock.elapsed();
      const before = this.#settling;
      this.#settling = new Map();
      this.#batchMs = batch.firstMs;
      this.#foundAt = this.delivery.node.system.clock.elapsed();
      try {
        await this.#revisit(revisitCount);
        // Taken from the end, which in a layout by date is the newest.
        const todo = await this.folders.changed(revisitCount !== revisits.background);
        for (let folder = todo.pop(); folder !== undefined && !signal.aborted; folder = todo.pop()) {
          for (const added of (await this.#list(folder, before, signal)).sort()) todo.push(added);
        }
        await this.#commit();
        if (!signal.aborted) this.#scanned = { at, tookMs: clock.elapsed() - at, settling: this.#settling };
      } catch (error) {
        this.#found = [];
        this.folders.distrustUnsaved();
        throw error;
      } finally {
        this.#scans--;
      }
    });
  }

  async #revisit(count: number): Promise<void> {
    const { outbox, files, node } = this.delivery;
    const present = outbox.db.selectFrom("outbox").where("fingerprint", "is not", null).orderBy("seq", "desc");
    const start = this.#revisitBelow;
    for (let left = count, wrapped = false; left > 0; await setImmediate()) {
      const below = present.select(["seq", "path", "fingerprint"]).where("seq", "<", this.#revisitBelow);
      const page = await below
        .where("seq", ">=", wrapped ? start : 0)
        .limit(Math.min(left, 1000))
        .execute();
      this.#revisitBelow = page.at(-1)?.seq ?? Number.MAX_SAFE_INTEGER;
      if (page.length === 0 && wrapped) return;
      wrapped ||= page.length === 0;
      left -= page.length;
      const changed = page.filter((row) => !files.isUnchanged(row)).map((row) => row.path);
      for (const row of await outbox.onPaths(node.db, changed)) {
        if (row.fingerprint === null) continue;
        if (!row.generated && fs.existsSync(files.fileOf(row.path))) this.folders.set(folderOf(row.path), null);
        else if (row.state !== "exported") await files.recheck(row);
      }
    }
  }

  /** Looks at each file in a folder, and returns the folders in it that are new. */
  async #list(folder: string, before: Settling, signal: AbortSignal): Promise<string[]> {
    const { files, node } = this.delivery;
    for (const file of this.problems.keys())
      if (file === folder || folderOf(file) === folder) this.problems.delete(file);
    const added: string[] = [];
    let names: string[] = [];
    let complete = true;
    let directory: fs.Dir;
    let changedAt: number;
    try {
      changedAt = fs.statSync(files.fileOf(folder)).ctimeMs;
      directory = fs.opendirSync(files.fileOf(folder), { bufferSize: 256 });
    } catch (error) {
      if (!isAbsent(error)) this.#note(folder, `It cannot be read: ${messageOf(error)}.`);
      this.folders.set(folder, isAbsent(error) && folder !== "" ? undefined : null);
      return added;
    }
    const startedAt = node.system.clock.now();
    let count = 0;
    try {
      for (let entry = directory.readSync(); entry && !signal.aborted; entry = directory.readSync()) {
        count++;
        if (isClutter(entry.name) || isUnfinished(entry.name)) continue;
        const child = path.posix.join(folder, entry.name);
        const problem = pathProblem(child);
        if (problem || !(entry.isFile() || entry.isDirectory())) {
          this.#note(child, problem ? `Its path ${problem}.` : "It is not a plain file; links are not followed.");
          complete = false;
        } else if (entry.isFile()) names.push(child);
        else if (!this.folders.has(child)) {
          this.folders.set(child, null);
          added.push(child);
        }
        if (names.length < batch.files) continue;
        complete = (await this.#look(names, before)) && complete;
        names = [];
      }
    } finally {
      directory.closeSync();
    }
    complete = (await this.#look(names, before)) && complete;
    if (complete && !signal.aborted) this.folders.listed(folder, { changedAt, startedAt, files: count });
    else this.folders.set(folder, null);
    return added;
  }

  /** Hashes the files that are new or changed. False if some must be looked at again. */
  async #look(paths: string[], before: Settling): Promise<boolean> {
    const { outbox, files, node } = this.delivery;
    const { clock } = node.system;
    const known = byPath(await outbox.onPaths(node.db, paths));
    let complete = true;
    for (const artifactPath of paths.sort().reverse()) {
      const file = files.fileOf(artifactPath);
      const current = known.get(artifactPath)?.find((row) => row.fingerprint !== null);
      if (current?.generated) continue;
      let found: NewArtifact | undefined;
      try {
        const stat = fs.lstatSync(file);
        const fingerprint = fingerprintOf(stat);
        if (current?.fingerprint === fingerprint) continue;
        if (this.#hasSettled(artifactPath, stat, before)) {
          const created_at = Math.floor(Math.min(stat.mtimeMs, clock.now()));
          // The small files before a large one should not wait for its hash.
          if (stat.size > largeBytes) await this.#commit();
          const mayBeHeld = known.has(artifactPath) || created_at <= (this.delivery.ledger.rebuiltAt ?? -Infinity);
          const bytes = stat.size > smallReadBytes ? undefined : readSmallFile(file, stat.size);
          let hash = bytes && sha256(bytes);
          if (stat.size > largeBytes && !mayBeHeld)
            hash = await files.hashInTheOpen({ path: artifactPath, size: stat.size, fingerprint });
          hash ??= (await hashFile(file)).sha256;
          found = { path: artifactPath, sha256: hash, size: stat.size, fingerprint, created_at, generated: 0 };
          if (tableOf(artifactPath)) {
            footers ??= await import("../../src/table/writers/footer.js");
            const footer = footers.footerOf({ file, size: stat.size, bytes });
            [found.rows, found.time] = [footer?.rows, footer && footers.timeRangeOf(footer)];
          }
        }
      } catch (error) {
        if (!isSystemError(error)) throw error;
        if (!isAbsent(error)) this.#note(artifactPath, `It cannot be read: ${messageOf(error)}.`);
        else if (artifactPath.includes("\uFFFD")) this.#note(artifactPath, "Its name is not UTF-8.");
      }
      // A file that changed while it was hashed is not complete after all.
      if (found && files.isUnchanged(found)) this.#found.push(found);
      else {
        complete = false;
        if (found) this.#settling.set(artifactPath, { fingerprint: "", readyAt: 0, since: found.created_at });
      }
      if (clock.elapsed() - this.#yieldedAt > turnMs) {
        await setImmediate();
        this.#yieldedAt = clock.elapsed();
      }
      if (this.#found.length >= batch.files || clock.elapsed() - this.#foundAt > this.#batchMs) await this.#commit();
    }
    return complete;
  }

  /** By its modification time or, where that is in the future, by having been seen unchanged for long enough. */
  #hasSettled(file: string, stat: fs.Stats, before: Settling): boolean {
    const { clock } = this.delivery.node.system;
    const fingerprint = fingerprintOf(stat);
    const seen = before.get(file);
    const byAge = clock.elapsed() + this.settings.settle - Math.max(0, clock.now() - stat.mtimeMs);
    const readyAt = Math.min(byAge, seen?.fingerprint === fingerprint ? seen.readyAt : byAge);
    const since = seen?.since ?? Math.floor(Math.min(stat.birthtimeMs || 0, stat.mtimeMs, clock.now()));
    if (readyAt > clock.elapsed()) this.#settling.set(file, { fingerprint, readyAt, since });
    return !this.#settling.has(file);
  }

  async #commit(): Promise<void> {
    const { outbox, node } = this.delivery;
    const found = this.#found;
    this.#found = [];
    if (found.length > 0) this.#batchMs = Math.min(batch.mostMs, this.#batchMs * 2);
    if (found.length > 0 || !this.folders.isSaved) {
      const [fresh, saved] = await node.db
        .transaction()
        .execute(async (trx) => [await declare(trx, outbox, found), await this.folders.save(trx)] as const);
      saved();
      if (found.length > 0) outbox.announce(fresh);
    }
    await setImmediate();
    this.#foundAt = node.system.clock.elapsed();
  }

  #note(file: string, problem: string): void {
    if (this.problems.size < mostProblems) this.problems.set(file, problem);
  }
}

function isSystemError(error: unknown): boolean {
  return error instanceof Error && "syscall" in error;
}
