import fs from "node:fs";
import path from "node:path";
import { Writable } from "node:stream";
import { finished } from "node:stream/promises";
import { type Range, type Ranges, union } from "../../protocol/ranges.js";
import { uploadId } from "../../protocol/receipt.js";
import { moveDurably, unlessAbsent } from "../../src/platform/system/disk.js";
import { readBlocks } from "../../src/platform/system/hash-file.js";
import { Mutex } from "../../src/platform/system/mutex.js";
import type { System } from "../../src/platform/system/system.js";
import { GrowingFile } from "./growing-file.js";
import type { Content, Spent, Staging, Upload } from "./store.js";

const writeAheadBytes = 2 << 20;

/** One upload's parts, by the offset that each starts at. Part 0 becomes the file. */
interface Session {
  parts: Map<number, GrowingFile>;
  /** Parts that a stream is writing, once for each stream. */
  busy: GrowingFile[];
  mutex: Mutex;
}

const namesIn = async (folder: string): Promise<string[]> => (await unlessAbsent(fs.promises.readdir(folder))) ?? [];

/** Writes each chunk at once when the disk is idle, and in batches when it is not. */
async function pour(
  chunks: AsyncIterable<Buffer> | Iterable<Buffer>,
  part: GrowingFile,
  start: number,
  spent?: Spent,
): Promise<void> {
  let offset = start;
  const sink = new Writable({
    highWaterMark: writeAheadBytes,
    writev(batch, done) {
      const buffers: Buffer[] = batch.map(({ chunk }) => chunk);
      const at = offset;
      for (const buffer of buffers) offset += buffer.length;
      part.offer(at, buffers).then(() => {
        for (const buffer of buffers) spent?.(buffer);
        done();
      }, done);
    },
  });
  const drained = finished(sink);
  drained.catch(() => {});
  try {
    for await (const chunk of chunks) {
      await new Promise<unknown>((resolve) => sink.write(chunk, resolve) && resolve(undefined));
      if (sink.errored) break;
    }
  } finally {
    sink.end();
    await drained;
  }
}

/**
 * Staging as `<spoke>/<upload>/<offset>` files. Their lengths are the only record, so every byte written outlives
 * a kill. A tail that a power cut damaged fails the final hash, and the upload starts again.
 */
export class LocalStaging implements Staging {
  readonly #sessions = new Map<string, Session>();
  /** Uploads that have no name yet. */
  readonly #early = new Set<GrowingFile>();
  #hasAllSessions = false;

  /** `ready` holds what need not outlive a restart: early bytes, and finished uploads on their way to being published. */
  constructor(
    private readonly system: System,
    private readonly root: string,
    private readonly ready: string,
  ) {}

  async list(spoke: string): Promise<Record<string, Ranges>> {
    const all: Record<string, Ranges> = {};
    for (const id of await namesIn(path.join(this.root, spoke))) {
      const folder = path.join(this.root, spoke, id);
      const parts = [...(this.#sessions.get(folder)?.parts ?? this.#partsOnDisk(folder))];
      all[id] = union(
        parts.flatMap(([start, { length }]): Range[] => (length > 0 ? [[start, start + length - 1]] : [])),
      );
    }
    return all;
  }

  async bytes(): Promise<number> {
    if (!this.#hasAllSessions) for await (const folder of this.#folders()) await this.#within(folder, async () => {});
    this.#hasAllSessions = true;
    const parts = [...this.#sessions.values()].flatMap(({ parts }) => [...parts.values()]);
    return [...parts, ...this.#early].reduce((sum, { length }) => sum + length, 0);
  }

  async length(upload: Upload): Promise<number> {
    const folder = this.#folderOf(upload);
    return (this.#sessions.get(folder)?.parts ?? this.#partsOnDisk(folder)).get(0)?.length ?? 0;
  }

  async write(
    upload: Upload,
    offset: number,
    chunks: AsyncIterable<Buffer> | Iterable<Buffer>,
    spent?: Spent,
  ): Promise<void> {
    const { disk } = this.system;
    const folder = this.#folderOf(upload);
    const { session, start, part, changed } = await this.#within(folder, async (session) => {
      const changed = disk.makeFolder(folder);
      const reaching = [...session.parts].filter(([start, { length }]) => start <= offset && offset <= start + length);
      const [start, part] = reaching.sort((a, b) => a[0] - b[0])[0] ?? [
        offset,
        new GrowingFile(disk, path.join(folder, String(offset))),
      ];
      session.parts.set(start, part);
      session.busy.push(part);
      return { session, start, part, changed };
    });
    try {
      await pour(chunks, part, offset - start, spent);
    } finally {
      session.busy.splice(session.busy.indexOf(part), 1);
      await part.rest();
      await session.mutex.run(() => this.#absorb(session));
      await Promise.all([folder, ...changed].map((named) => unlessAbsent(disk.sync(named))));
    }
  }

  async writeEarly(
    chunks: AsyncIterable<Buffer>,
    name: () => Promise<Upload | undefined>,
    spent?: Spent,
  ): Promise<void> {
    const file = this.#readyFile();
    const part = new GrowingFile(this.system.disk, file);
    this.#early.add(part);
    try {
      await pour(chunks, part, 0, spent).finally(() => part.rest());
      const upload = await name();
      if (!upload || part.length === 0) return;
      const folder = this.#folderOf(upload);
      await this.#within(folder, async ({ parts }) => {
        if (parts.has(0)) return;
        await part.moveTo(path.join(folder, "0"));
        parts.set(0, part);
      });
    } finally {
      this.#early.delete(part);
      await this.system.disk.remove(file);
    }
  }

  finish(upload: Upload, size: number, onBytes?: (count: number) => void): Promise<Content | "mismatch" | undefined> {
    const folder = this.#folderOf(upload);
    return this.#within(folder, async (session) => {
      await this.#absorb(session, onBytes);
      const whole = session.parts.get(0);
      if (!whole || whole.length < size) return undefined;
      await whole.end();
      const matches = whole.length === size && (await whole.digest(onBytes)) === upload.sha256;
      const file = this.#readyFile();
      if (matches) {
        // Bytes from before a kill were never synced.
        await this.system.disk.sync(whole.file);
        await this.system.disk.rename(whole.file, file);
      }
      await this.#drop(folder, session);
      return matches
        ? { file, settle: async (isDone) => (isDone ? undefined : this.#takeBack(folder, file)) }
        : "mismatch";
    });
  }

  discard(upload: Upload): Promise<void> {
    const folder = this.#folderOf(upload);
    return this.#within(folder, (session) => this.#drop(folder, session));
  }

  async sweep(untouchedSince: number): Promise<number> {
    let swept = 0;
    for await (const folder of this.#folders()) {
      await this.#within(folder, async (session) => {
        const times = [...session.parts.values()].map(({ file }) => fs.statSync(file, { throwIfNoEntry: false }));
        if (session.busy.length > 0 || times.some((stat) => stat && stat.mtimeMs >= untouchedSince)) return;
        await this.#drop(folder, session);
        swept++;
      });
    }
    return swept;
  }

  async *#folders(): AsyncGenerator<string> {
    for (const spoke of await namesIn(this.root)) {
      for (const id of await namesIn(path.join(this.root, spoke))) yield path.join(this.root, spoke, id);
    }
  }

  #readyFile(): string {
    return path.join(this.ready, this.system.random(12).toString("hex"));
  }

  /** A file that could not be published becomes the upload's first part again. */
  #takeBack(folder: string, file: string): Promise<void> {
    const { disk } = this.system;
    return this.#within(folder, async ({ parts }) => {
      if (parts.size > 0 || !fs.existsSync(file)) return;
      const first = path.join(folder, "0");
      await moveDurably(disk, file, first);
      parts.set(0, new GrowingFile(disk, first));
    });
  }

  #folderOf(upload: Upload): string {
    return path.join(this.root, upload.spoke, uploadId(upload));
  }

  #partsOnDisk(folder: string): Session["parts"] {
    const names = fs.existsSync(folder) ? fs.readdirSync(folder).filter((name) => /^\d+$/.test(name)) : [];
    return new Map(names.map((name) => [Number(name), new GrowingFile(this.system.disk, path.join(folder, name))]));
  }

  async #within<T>(folder: string, work: (session: Session) => Promise<T>): Promise<T> {
    const session = this.#sessions.get(folder) ?? { parts: this.#partsOnDisk(folder), busy: [], mutex: new Mutex() };
    this.#sessions.set(folder, session);
    const done = await session.mutex.run(async () => {
      if (this.#sessions.get(folder) !== session) return undefined;
      try {
        return { result: await work(session) };
      } finally {
        if (session.parts.size === 0) this.#sessions.delete(folder);
      }
    });
    // The session ended while this waited its turn.
    return done ? done.result : this.#within(folder, work);
  }

  /** Moves the parts that part 0 has reached into it. */
  async #absorb({ parts, busy }: Session, onBytes?: (count: number) => void): Promise<void> {
    const whole = parts.get(0);
    for (const [start, part] of [...parts].sort((a, b) => a[0] - b[0])) {
      if (!whole || part === whole || start > whole.length || part.length === 0) continue;
      let offset = whole.length;
      for await (const block of readBlocks(part.file, offset - start, part.length)) {
        await whole.offer(offset, [block]);
        offset += block.length;
        onBytes?.(block.length);
      }
      await whole.rest();
      if (busy.includes(part) || start + part.length > whole.length) continue;
      parts.delete(start);
      await this.system.disk.remove(part.file);
    }
  }

  async #drop(folder: string, { parts }: Session): Promise<void> {
    await Promise.allSettled([...parts.values()].map((part) => part.end()));
    parts.clear();
    await this.system.disk.remove(folder);
  }
}
