import { EventEmitter } from "node:events";
import fs from "node:fs";
import path from "node:path";
import type { OrderFile } from "../../protocol/orders.js";
import { workFolder } from "../platform/folders.js";
import type { BaseNode } from "../platform/module.js";
import { moveDurably, unlessAbsent, writeSynced } from "../platform/system/disk.js";
import { fileProblem } from "../platform/system/hash-file.js";
import { Mutex } from "../platform/system/mutex.js";

const postponedMs = 600_000;

async function* upTo(most: number, chunks: Iterable<Buffer> | AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let left = most;
  for await (const chunk of chunks) {
    yield chunk.subarray(0, left);
    left -= chunk.length;
    if (left <= 0) return;
  }
}

/** The files that orders wait for. Each is kept under its hash, and has that name only once it is whole and checked. */
export class Downloads {
  readonly events = new EventEmitter<{ arrived: [] }>();
  readonly #folder: string;
  readonly #mutex = new Mutex();
  readonly #notBefore = new Map<string, number>();
  #wanted: OrderFile[] = [];

  constructor(private readonly node: BaseNode) {
    this.#folder = path.join(workFolder(node.dir), "orders");
  }

  pathOf({ sha256 }: OrderFile): string {
    return path.join(this.#folder, sha256);
  }

  has(file: OrderFile): boolean {
    return fs.existsSync(this.pathOf(file));
  }

  /** How many of its bytes are here. */
  progressOf(file: OrderFile): number {
    return this.has(file) ? file.size : (fs.statSync(this.#partOf(file), { throwIfNoEntry: false })?.size ?? 0);
  }

  /** The smallest first, so that a large file holds up no other order. */
  get missing(): OrderFile[] {
    return this.#wanted.filter((file) => !this.has(file)).sort((a, b) => a.size - b.size);
  }

  /** The file to ask the hub for now. */
  get next(): OrderFile | undefined {
    const now = this.node.system.clock.elapsed();
    return this.missing.find(({ sha256 }) => (this.#notBefore.get(sha256) ?? 0) <= now);
  }

  /** Names all the files that are needed. Any other is deleted. */
  want(files: OrderFile[]): Promise<void> {
    return this.#mutex.run(async () => {
      this.#wanted = files;
      const isNeeded = (name: string): boolean => files.some(({ sha256 }) => name.startsWith(sha256));
      for (const name of this.#notBefore.keys()) if (!isNeeded(name)) this.#notBefore.delete(name);
      for (const name of (await unlessAbsent(fs.promises.readdir(this.#folder))) ?? []) {
        if (!isNeeded(name)) await this.node.system.disk.remove(path.join(this.#folder, name));
      }
    });
  }

  postpone({ sha256 }: OrderFile): void {
    this.#notBefore.set(sha256, this.node.system.clock.elapsed() + postponedMs);
  }

  /** Adds a slice from the link. A file that ends up with the wrong hash starts again, after a wait. */
  append(file: OrderFile, offset: number, bytes: Buffer): Promise<void> {
    return this.#whileMissing(file, async () => {
      if (offset !== this.progressOf(file)) return;
      await this.#write(this.#partOf(file), "a", [bytes], file.size - offset);
      if (offset + bytes.length >= file.size && !(await this.#accept(file, this.#partOf(file)))) this.postpone(file);
    });
  }

  /** Takes a whole copy from a drive or from this device. A bad one changes nothing. Returns whether the file is here. */
  async copy(file: OrderFile, chunks: Iterable<Buffer> | AsyncIterable<Buffer>): Promise<boolean> {
    await this.#whileMissing(file, async () => {
      const draft = `${this.pathOf(file)}.copy`;
      try {
        await this.#write(draft, "w", chunks, file.size);
        if (await this.#accept(file, draft)) await this.node.system.disk.remove(this.#partOf(file));
      } finally {
        await this.node.system.disk.remove(draft);
      }
    });
    return this.has(file);
  }

  #partOf(file: OrderFile): string {
    return `${this.pathOf(file)}.part`;
  }

  #whileMissing(file: OrderFile, work: () => Promise<void>): Promise<void> {
    return this.#mutex.run(async () => {
      if (this.missing.some(({ sha256 }) => sha256 === file.sha256)) await work();
    });
  }

  /** Synced each time, or a power cut could leave a part that is longer than its good bytes. */
  async #write(
    target: string,
    flags: "a" | "w",
    chunks: Iterable<Buffer> | AsyncIterable<Buffer>,
    most: number,
  ): Promise<void> {
    const { disk } = this.node.system;
    for (const changed of disk.makeFolder(this.#folder)) await disk.sync(changed);
    await writeSynced(disk, target, flags, upTo(most, chunks));
  }

  async #accept(file: OrderFile, draft: string): Promise<boolean> {
    const { system, log } = this.node;
    const problem = await fileProblem(draft, file.sha256);
    if (problem) {
      log.warn({ file: file.name, problem }, "a copy of an order's file is not the one that the hub signed");
      await system.disk.remove(draft);
      return false;
    }
    await moveDurably(system.disk, draft, this.pathOf(file));
    this.events.emit("arrived");
    return true;
  }
}
