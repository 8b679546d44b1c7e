import fs from "node:fs";
import path from "node:path";
import { z } from "zod";
import { Fault, parseJsonOr } from "../../protocol/fault.js";
import { inChunks } from "../../src/platform/state/state.js";
import { free } from "../../src/platform/system/buffers.js";
import { unlessAbsent, writeDurably } from "../../src/platform/system/disk.js";
import { Mutex } from "../../src/platform/system/mutex.js";
import type { System } from "../../src/platform/system/system.js";

const listing = z.array(z.tuple([z.string(), z.int()]));
/** Long enough for the questions that follow a backlog's arrival. */
const quietMs = 5000;
const mostPendingBytes = 256 << 20;

interface Batch {
  name: string;
  locations: string[];
  bytes: number;
}

/**
 * Makes many small files durable with one sync: a copy of them all in one file. Each is synced by itself later,
 * when the hub is quiet, and then the copy goes. After a crash the copies put back whatever was lost.
 */
export class Journal {
  readonly #pending: Batch[] = [];
  readonly #retiring = new Mutex();
  #number = 0;
  #addedAt = 0;

  /** `root` is what locations are relative to. */
  private constructor(
    private readonly system: System,
    private readonly root: string,
    private readonly folder: string,
  ) {}

  static async open(system: System, root: string, folder: string): Promise<Journal> {
    const journal = new Journal(system, root, folder);
    system.disk.makeFolder(folder);
    await system.disk.sync(path.dirname(folder));
    for (const name of fs.readdirSync(folder).sort()) {
      if (name.startsWith(".")) await system.disk.remove(path.join(folder, name));
      else await journal.#replay(name);
    }
    return journal;
  }

  /** Call it once the files are written. When it returns they are durable. */
  async add(files: { location: string; bytes: Buffer }[]): Promise<void> {
    const name = String(++this.#number).padStart(12, "0");
    const header = `${JSON.stringify(files.map(({ location, bytes }) => [location, bytes.length]))}\n`;
    const copy = Buffer.concat([Buffer.from(header), ...files.map(({ bytes }) => bytes)]);
    await writeDurably(this.system.disk, path.join(this.folder, name), copy);
    this.#pending.push({ name, locations: files.map(({ location }) => location), bytes: copy.length });
    this.#addedAt = this.system.clock.elapsed();
    free(copy);
  }

  /** Retires batches, oldest first, for as long as `wanted` says. */
  retire(wanted: () => boolean): Promise<void> {
    return this.#retiring.run(async () => {
      const { disk } = this.system;
      for (let batch = this.#pending[0]; batch && wanted(); batch = this.#pending[0]) {
        const targets = new Set<string>();
        for (const location of batch.locations) {
          for (let named = location; named !== "."; named = path.dirname(named)) targets.add(named);
        }
        // Three at a time leaves one of Node's four threads for everything else.
        for (const some of inChunks([...targets, "."], 3)) {
          await Promise.all(some.map((target) => unlessAbsent(disk.sync(path.join(this.root, target)))));
        }
        await disk.remove(path.join(this.folder, batch.name));
        await disk.sync(this.folder);
        this.#pending.shift();
      }
    });
  }

  /** Makes sure that no replay will bring these locations back. */
  forget(locations: string[]): Promise<void> {
    const gone = new Set(locations);
    return this.retire(() => this.#pending.some((batch) => batch.locations.some((location) => gone.has(location))));
  }

  isDue(): boolean {
    const bytes = this.#pending.reduce((sum, batch) => sum + batch.bytes, 0);
    return (
      this.system.clock.elapsed() - this.#addedAt > quietMs || bytes > mostPendingBytes || this.#pending.length > 2000
    );
  }

  async #replay(name: string): Promise<void> {
    const { disk } = this.system;
    const source = path.join(this.folder, name);
    const copy = fs.readFileSync(source);
    let offset = copy.indexOf("\n") + 1;
    const files = parseJsonOr(listing, copy.toString("utf8", 0, offset), (problem) => {
      const remedy = "Remove that file, then run `hubward verify` to see what it should have held.";
      return new Fault("integrity", "damaged_journal", `${source} is damaged: ${problem}.`, remedy);
    });
    for (const [location, size] of files) {
      const file = path.join(this.root, location);
      const bytes = copy.subarray(offset, offset + size);
      offset += size;
      if (fs.existsSync(file) && fs.readFileSync(file).equals(bytes)) continue;
      await disk.remove(file);
      disk.makeFolder(path.dirname(file));
      disk.create(file, bytes);
    }
    this.#pending.push({ name, locations: files.map(([location]) => location), bytes: copy.length });
    this.#number = Number(name);
  }
}
