import { createHash, type Hash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import type { VerifiedSegment } from "../../../protocol/ledger.js";
import { BlockWriter } from "../../../src/delivery/drives/block-writer.js";
import type { Disk } from "../../../src/platform/system/disk.js";
import { smallArtifactBytes } from "../pack-receiver.js";

export interface Declared {
  path: string;
  sha256: string;
  size: number;
  seq?: number;
}

export type Item = Declared &
  (
    | { kind: "small"; at: number }
    | { kind: "whole"; file: string }
    /** Bytes of an artifact that spans drives. Only the pack's hash vouches for them so far. */
    | { kind: "part"; file: string; offset: number; length: number }
  );

/** What one pack held. */
export interface SpoolBatch {
  segments: VerifiedSegment[];
  items: Item[];
}

/** Consecutive slices of an artifact, joined in one file. */
interface Run {
  artifact: Declared;
  file: string;
  offset: number;
  length: number;
  hash?: Hash;
}

/**
 * The hub's own copy of a bundle's artifacts, made while they are checked. Only this copy is committed, so a drive
 * that changes in between changes nothing. Its lists are on disk too: memory holds one pack's at a time.
 */
export class Spool {
  readonly #large: BlockWriter;
  readonly #small: BlockWriter;
  /** By the entry and offset that would come next. */
  readonly #runs = new Map<string, Run>();
  #items: Item[] = [];
  #batches = 0;
  #files = 0;

  private constructor(
    private readonly disk: Disk,
    private readonly folder: string,
  ) {
    [this.#large, this.#small] = [new BlockWriter(disk), new BlockWriter(disk)];
  }

  static async open(disk: Disk, folder: string): Promise<Spool> {
    await disk.remove(folder);
    disk.makeFolder(folder);
    const spool = new Spool(disk, folder);
    await spool.#small.open(spool.smallFile, "wx", false);
    return spool;
  }

  /** Small artifacts lie end to end in this file. */
  get smallFile(): string {
    return path.join(this.folder, "small");
  }

  /** Takes `length` bytes of an artifact. False if they complete it and its hash is wrong. */
  async add(artifact: Declared, offset: number, length: number, body: AsyncIterable<Buffer>): Promise<boolean> {
    if (length === artifact.size && length <= smallArtifactBytes) {
      const hash = createHash("sha256");
      const { path, sha256, size, seq } = artifact;
      this.#items.push({ path, sha256, size, seq, kind: "small", at: this.#small.length });
      await pour(body, this.#small, hash);
      return hash.digest("hex") === artifact.sha256;
    }
    const next = (at: number): string => `${artifact.seq}@${at}`;
    const run = this.#runs.get(next(offset)) ?? {
      ...{ artifact, offset, length: 0, file: path.join(this.folder, `artifact-${this.#files++}`) },
      hash: offset === 0 ? createHash("sha256") : undefined,
    };
    this.#runs.delete(next(offset));
    await this.#large.open(run.file, "a", offset === run.length);
    await pour(body, this.#large, run.hash);
    await this.#large.finish();
    run.length += length;
    if (run.length < artifact.size) {
      this.#runs.set(next(offset + length), run);
      return true;
    }
    this.#items.push({ ...artifact, kind: "whole", file: run.file });
    return run.hash?.digest("hex") === artifact.sha256;
  }

  endBatch(segments: VerifiedSegment[]): void {
    const batch: SpoolBatch = { segments, items: this.#items };
    this.disk.create(path.join(this.folder, `batch-${this.#batches++}`), Buffer.from(JSON.stringify(batch)));
    this.#items = [];
  }

  /** Once everything has been added. Parts come last, after the entries that declare them. */
  async *batches(): AsyncGenerator<SpoolBatch> {
    await this.#small.finish();
    for (let index = 0; index < this.#batches; index++) {
      yield JSON.parse(await fs.promises.readFile(path.join(this.folder, `batch-${index}`), "utf8"));
    }
    const parts = [...this.#runs.values()].map(
      ({ artifact, hash: _, ...run }): Item => ({ ...artifact, ...run, kind: "part" }),
    );
    yield { segments: [], items: parts };
  }

  async remove(): Promise<void> {
    await Promise.all([this.#large.abandon(), this.#small.abandon()]);
    await this.disk.remove(this.folder);
  }
}

async function pour(chunks: AsyncIterable<Buffer>, writer: BlockWriter, hash?: Hash): Promise<void> {
  for await (const chunk of chunks) {
    await writer.write(chunk);
    hash?.update(chunk);
  }
}
