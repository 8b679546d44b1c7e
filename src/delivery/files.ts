import { EventEmitter } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { messageOf } from "../../protocol/fault.js";
import type { LedgerSegment } from "../../protocol/ledger.js";
import type { OutgoingMember } from "../../protocol/pack.js";
import { dataFolder } from "../platform/folders.js";
import type { BaseNode } from "../platform/module.js";
import { isAbsent } from "../platform/system/disk.js";
import { hashFile, readBlocks } from "../platform/system/hash-file.js";
import { Mutex } from "../platform/system/mutex.js";
import { Hashing } from "./hashing.js";
import type { Outbox } from "./outbox.js";
import type { OutboxRow } from "./schema.js";

/** Some or all of an artifact's bytes. */
export interface Part {
  row: OutboxRow;
  offset: number;
  length: number;
}

/** Up to this size, a blocking read is cheaper than a trip to the thread pool. */
export const smallReadBytes = 128 << 10;

/** Reads a file whose size is known, in the fewest system calls. */
export function readSmallFile(file: string, size: number): Buffer {
  const bytes = Buffer.allocUnsafe(size);
  const descriptor = fs.openSync(file, "r");
  try {
    return bytes.subarray(0, fs.readSync(descriptor, bytes, 0, size, 0));
  } finally {
    fs.closeSync(descriptor);
  }
}

/** The change time catches a rewrite that keeps the length and puts the modification time back. */
export function fingerprintOf({ size, mtimeMs, ctimeMs }: fs.Stats): string {
  return `${size}:${mtimeMs}:${ctimeMs}`;
}

/** The files behind the outbox's rows. */
export class ArtifactFiles {
  /**
   * `replaced`: a path has new content, which is an artifact of its own.
   * `touched`: this node has itself added or removed a file, which moved its folder's change time.
   */
  readonly events = new EventEmitter<{
    replaced: [path: string];
    touched: [folder: string, from: number, to: number];
  }>();
  /** Held between a commit and the move of its files into `data/`, when they would seem to have vanished. */
  readonly publishing = new Mutex();
  readonly #root: string;
  #hashing?: Hashing;

  constructor(
    private readonly node: BaseNode,
    private readonly outbox: Outbox,
  ) {
    this.#root = dataFolder(node.dir);
  }

  fileOf(artifactPath: string): string {
    return `${this.#root}${path.sep}${artifactPath}`;
  }

  changeTimeOf(folder: string): number | undefined {
    try {
      return fs.statSync(this.fileOf(folder)).ctimeMs;
    } catch {
      return undefined;
    }
  }

  /** Adds or removes one of the node's own files, so that discovery need not list its folder. Hold `publishing`. */
  async touch(artifactPath: string, change: (file: string) => void | Promise<void>): Promise<void> {
    const folder = artifactPath.slice(0, Math.max(0, artifactPath.lastIndexOf("/")));
    const from = this.changeTimeOf(folder);
    await change(this.fileOf(artifactPath));
    const to = this.changeTimeOf(folder);
    if (from !== undefined && to !== undefined) this.events.emit("touched", folder, from, to);
  }

  /** Hashes a large file that the hub cannot have yet, and lets a link send its start meanwhile. */
  hashInTheOpen(file: Pick<OutboxRow, "path" | "size" | "fingerprint">): Promise<string> {
    this.#hashing = new Hashing(file.path, file.size, this.fileOf(file.path));
    this.outbox.events.emit("work");
    return this.#hashing.run(() => this.isUnchanged(file));
  }

  /** The file that is being hashed, if a link that carries this priority could start on it. */
  hashingUpTo(lowest: number): Hashing | undefined {
    const hashing = this.#hashing;
    const isFree = hashing && !hashing.isOver && !hashing.isTaken;
    return isFree && this.outbox.rankOf(hashing.path, null) <= lowest ? hashing : undefined;
  }

  /** Whether the file still looks as it did when it was hashed. Any doubt is settled by `recheck`. */
  isUnchanged(row: Pick<OutboxRow, "path" | "fingerprint">): boolean {
    try {
      return fingerprintOf(fs.lstatSync(this.fileOf(row.path))) === row.fingerprint;
    } catch {
      return false;
    }
  }

  /** Whether the artifact can be sent. If it cannot, the outbox and the ledger now say why. */
  async isIntact(row: OutboxRow): Promise<boolean> {
    // A file that was found damaged keeps the damage's fingerprint, and may be wanted again.
    const hasItsLength = row.fingerprint?.startsWith(`${row.size}:`);
    return (hasItsLength && this.isUnchanged(row)) || this.recheck(row);
  }

  /** Hashes the file again. */
  async recheck(row: OutboxRow): Promise<boolean> {
    const file = this.fileOf(row.path);
    let fingerprint: string;
    let sha256: string | undefined;
    try {
      const stat = await this.publishing.run(() => fs.promises.lstat(file));
      fingerprint = fingerprintOf(stat);
      if (stat.isFile() && stat.size === row.size) ({ sha256 } = await hashFile(file));
    } catch (error) {
      if (isAbsent(error) && !(await this.#awaitsMove(row)))
        await this.#lose(row, null, "The file vanished before it was delivered.");
      else await this.#failUnreadable(row, error);
      return false;
    }
    if (sha256 === row.sha256) {
      await this.outbox.setFingerprint(this.node.db, row.seq, fingerprint);
      row.fingerprint = fingerprint;
    } else if (row.generated || fingerprint === row.fingerprint) {
      // Keeping the fingerprint stops discovery from shipping the damage as a new version.
      await this.#lose(row, fingerprint, "The file was damaged before it was delivered.");
    } else {
      await this.#lose(row, null, "The file was replaced before it was delivered.");
      this.events.emit("replaced", row.path);
    }
    return sha256 === row.sha256;
  }

  /** A part's bytes, or nothing if the artifact turns out not to be sendable. A chunk is valid until the next. */
  async open({ row, offset, length }: Part): Promise<Iterable<Buffer> | AsyncIterable<Buffer> | undefined> {
    if (!(await this.isIntact(row))) return undefined;
    const file = this.fileOf(row.path);
    if (row.size > smallReadBytes) return this.#stream(row, readBlocks(file, offset, offset + length));
    try {
      return [readSmallFile(file, row.size).subarray(offset, offset + length)];
    } catch {
      await this.recheck(row);
      return undefined;
    }
  }

  /** The members of a pack. Parts that cannot be sent are left out. */
  async *members(segments: LedgerSegment[], parts: Part[]): AsyncGenerator<OutgoingMember> {
    for (const segment of segments) yield { segment };
    for (const part of parts) {
      const body = await this.open(part);
      if (body) yield { seq: part.row.seq, offset: part.offset, length: part.length, body };
    }
  }

  async *#stream(row: OutboxRow, blocks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    try {
      yield* blocks;
    } catch (error) {
      // Or the same file would break every request after this one.
      await this.recheck(row);
      throw error;
    }
  }

  /** A committed file has no fingerprint until it is in `data/`. The row in hand may be from before that move. */
  async #awaitsMove(row: OutboxRow): Promise<boolean> {
    const now = await this.outbox.onPaths(this.node.db, [row.path]);
    return now.some(({ seq, fingerprint }) => seq === row.seq && fingerprint === "");
  }

  async #failUnreadable(row: OutboxRow, error: unknown): Promise<void> {
    await this.outbox.fail(this.node.db, row.seq, `The file cannot be read: ${messageOf(error)}.`);
  }

  async #lose(row: OutboxRow, fingerprint: string | null, reason: string): Promise<void> {
    const lost = await this.node.db.transaction().execute(async (trx) => {
      await this.outbox.setFingerprint(trx, row.seq, fingerprint);
      return this.outbox.skip(trx, [row], reason);
    });
    if (lost === 0) return;
    this.node.log.warn({ path: row.path }, reason);
    this.outbox.events.emit("work");
  }
}
