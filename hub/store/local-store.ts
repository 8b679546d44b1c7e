import fs from "node:fs";
import path from "node:path";
import { setImmediate } from "node:timers/promises";
import { sha256 } from "../../protocol/crypto.js";
import { codeOf, Fault } from "../../protocol/fault.js";
import { stateFolder, workFolder } from "../../src/platform/folders.js";
import type { Loops } from "../../src/platform/loops.js";
import type { BaseNode } from "../../src/platform/module.js";
import { moveDurably, syncFoldersOf, unlessAbsent } from "../../src/platform/system/disk.js";
import { hashFile, readBlocks } from "../../src/platform/system/hash-file.js";
import { Journal } from "./journal.js";
import { LocalStaging } from "./local-staging.js";
import type { ByteRange, Content, Loan, Staging, Store, StoredFile } from "./store.js";

type BucketNode = Pick<BaseNode, "dir" | "system" | "log">;

const closingPatienceMs = 10_000;
const unusableLocation = new Set(["EEXIST", "ENOTDIR", "EISDIR", "ENAMETOOLONG", "EILSEQ", "EINVAL"]);

/** The store in the hub's own directory. */
export class LocalStore implements Store {
  #publishing = 0;

  private constructor(
    private readonly node: BucketNode,
    private readonly journal: Journal,
    readonly staging: Staging,
  ) {}

  static async open(node: BucketNode): Promise<LocalStore> {
    const { system, dir } = node;
    const ready = path.join(workFolder(dir), "received");
    await system.disk.remove(ready);
    system.disk.makeFolder(ready);
    const journal = await Journal.open(system, dir, path.join(stateFolder(dir), "journal"));
    return new LocalStore(node, journal, new LocalStaging(system, path.join(workFolder(dir), "staging"), ready));
  }

  publish(files: { location: string; content: Content }[]): Promise<(Fault | undefined)[]> {
    this.#publishing++;
    return this.#publish(files).finally(() => this.#publishing--);
  }

  async #publish(files: { location: string; content: Content }[]): Promise<(Fault | undefined)[]> {
    const { disk } = this.node.system;
    const faults: (Fault | undefined)[] = [];
    const small: { location: string; bytes: Buffer }[] = [];
    const folders = new Set<string>();
    for (const { location, content } of files) {
      const file = path.join(this.node.dir, location);
      const folder = path.dirname(file);
      try {
        if (fs.existsSync(file)) await this.#setAside(location, content);
        if ("file" in content) {
          await moveDurably(disk, content.file, file);
          // A folder that a small file made is not synced until its journal retires.
          await syncFoldersOf(disk, this.node.dir, [path.dirname(location)]);
        } else {
          if (!folders.has(folder)) disk.makeFolder(folder);
          folders.add(folder);
          disk.create(file, content.bytes);
          small.push({ location, bytes: content.bytes });
        }
        faults.push(undefined);
      } catch (cause) {
        if (!unusableLocation.has(codeOf(cause) ?? "")) throw cause;
        const message = `The hub cannot store ${location}: its name is unusable, or a file and a folder would share one.`;
        faults.push(new Fault("conflict", "path_unusable", message, "Give the file another path.", { cause }));
      }
      if (faults.length % 200 === 0) await setImmediate();
    }
    if (small.length > 0) await this.journal.add(small);
    return faults;
  }

  /** The copy that wins a conflict stays where it was put. */
  get folders(): string[] {
    return ["data", "conflicts", "tables"].map((folder) => this.pathOf(folder));
  }

  pathOf(location: string): string {
    return path.join(this.node.dir, location);
  }

  uriOf(location: string): string {
    return `file://${this.pathOf(location)}`;
  }

  async localFile(location: string): Promise<string> {
    return this.pathOf(location);
  }

  async lend(): Promise<Loan> {
    return () => {};
  }

  async read({ location, size }: Omit<StoredFile, "sha256">, range?: ByteRange): ReturnType<Store["read"]> {
    const file = this.pathOf(location);
    if ((await unlessAbsent(fs.promises.stat(file)))?.size !== size) return undefined;
    // Each block is copied, since the reader may keep it.
    return (async function* () {
      for await (const block of readBlocks(file, range?.start, range && range.end + 1)) yield Buffer.from(block);
    })();
  }

  async remove(locations: string[]): Promise<void> {
    await this.journal.forget(locations);
    for (const location of locations) await this.node.system.disk.remove(path.join(this.node.dir, location));
    // A publish under way may be about to fill a folder that is still empty.
    for (const start of new Set(locations.map((location) => path.dirname(location)))) {
      for (
        let folder = start;
        folder.includes("/") &&
        this.#publishing === 0 &&
        this.node.system.disk.removeIfEmpty(path.join(this.node.dir, folder));
      ) {
        folder = path.dirname(folder);
      }
    }
    await syncFoldersOf(this.node.system.disk, this.node.dir, locations);
  }

  async orphans(): Promise<string[]> {
    const listing = fs.promises.readdir(this.pathOf("orphans"), { recursive: true, withFileTypes: true });
    const files = ((await unlessAbsent(listing)) ?? []).filter((entry) => entry.isFile());
    return files.map(({ parentPath, name }) => path.relative(this.node.dir, path.join(parentPath, name)));
  }

  run(loops: Loops, signal: AbortSignal): Promise<void> {
    return loops.repeat({ job: "sync received files", everyMs: 1000 }, signal, () =>
      this.journal.retire(() => !signal.aborted && this.journal.isDue()),
    );
  }

  close(): Promise<void> {
    const { clock } = this.node.system;
    const deadline = clock.elapsed() + closingPatienceMs;
    return this.journal.retire(() => clock.elapsed() < deadline);
  }

  /** A file that the state does not know: left by a crash before its commit, or by a state restored from a backup. */
  async #setAside(location: string, content: Content): Promise<void> {
    const { dir, system, log } = this.node;
    const file = path.join(dir, location);
    if (fs.statSync(file).isDirectory()) throw Object.assign(new Error(`${file} is a folder`), { code: "EISDIR" });
    await this.journal.forget([location]);
    const size = "file" in content ? fs.statSync(content.file).size : content.bytes.length;
    const same = fs.statSync(file).size === size && (await digestOf({ file })) === (await digestOf(content));
    if (same) return system.disk.remove(file);
    const aside = path.join(dir, "orphans", system.random(6).toString("hex"), location);
    log.warn({ location, aside }, "moved an unknown file out of the way");
    await moveDurably(system.disk, file, aside);
  }
}

async function digestOf(content: Content): Promise<string> {
  return "file" in content ? (await hashFile(content.file)).sha256 : sha256(content.bytes);
}
