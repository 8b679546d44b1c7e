import type { Fault } from "../../protocol/fault.js";
import type { Ranges } from "../../protocol/ranges.js";
import type { Loops } from "../../src/platform/loops.js";
import type { BaseNode } from "../../src/platform/module.js";
import type { Service } from "../../src/platform/service.js";
import type { Disk } from "../../src/platform/system/disk.js";

/** Bytes whose hash has been checked: in memory, or in a synced file under `work/` that publishing takes away. */
export type Content = { bytes: Buffer } | { file: string; settle?(isDone: boolean): Promise<void> };

/** Ends the use of content. If the work on it is not done, the staging that it came from keeps its bytes. */
export async function release(disk: Disk, content: Content, isDone: boolean): Promise<void> {
  if (!("file" in content)) return;
  // Whatever this leaves staged is swept in time.
  await content.settle?.(isDone).catch(() => {});
  await disk.remove(content.file);
}

export interface Digest {
  sha256: string;
  size: number;
}

export interface StoredFile extends Digest {
  location: string;
}

/** Both ends count. */
export interface ByteRange {
  start: number;
  end: number;
}

/** Gives borrowed files back. */
export type Loan = () => void;

/** Partial bytes are kept under the hash of the whole, so two versions of a path can never mix. */
export interface Upload {
  spoke: string;
  path: string;
  sha256: string;
}

/** May be told of a chunk that is no longer needed. */
export type Spent = (chunk: Buffer) => void;

/** Uploads that are not whole yet. They outlive a restart, and their slices may arrive in any order. */
export interface Staging {
  /** The byte offsets that it has of each of a spoke's uploads, by `uploadId`. */
  list(spoke: string): Promise<Record<string, Ranges>>;
  /** How many bytes it has from the start, with no hole. */
  length(upload: Upload): Promise<number>;
  /** Keeps `chunks` from `offset` on, durably, including those that came before the stream threw. */
  write(upload: Upload, offset: number, chunks: AsyncIterable<Buffer> | Iterable<Buffer>, spent?: Spent): Promise<void>;
  /**
   * Keeps the start of an upload that `name` gives only after the last chunk. Nothing is kept if it gives none, or
   * the stream throws. A bucket's staging lacks this, since it cannot rename.
   */
  writeEarly?(chunks: AsyncIterable<Buffer>, name: () => Promise<Upload | undefined>, spent?: Spent): Promise<void>;
  /** How many bytes it has, of all spokes. */
  bytes(): Promise<number>;
  /**
   * Checks a complete upload's hash. Its staging ends at a mismatch, or when the content is released as done.
   * `undefined` while bytes are missing. `onBytes` hears of the work, since a large file takes a while.
   */
  finish(upload: Upload, size: number, onBytes?: (count: number) => void): Promise<Content | "mismatch" | undefined>;
  discard(upload: Upload): Promise<void>;
  /** Discards uploads that nothing has been added to since the given wall time. Returns how many. */
  sweep(untouchedSince: number): Promise<number>;
}

/** Where the hub keeps files. A location is a relative name, such as `data/<spoke>/<path>`. */
export interface Store {
  staging: Staging;
  /** Makes the files durable at their locations. One that cannot have its location gets a fault; the rest go on. */
  publish(files: { location: string; content: Content }[]): Promise<(Fault | undefined)[]>;
  /** A local path with the bytes that a location has now, to be opened at once. A bucket's are fetched each time. */
  localFile(location: string): Promise<string>;
  /**
   * Makes files readable at `pathOf` until the loan is given back. With `onlyIfRoom` it refuses what would overfill
   * a cache. A file that the store has lost is then absent.
   */
  lend(files: StoredFile[], onlyIfRoom?: boolean): Promise<Loan>;
  pathOf(location: string): string;
  /** The folders that `pathOf` points into. */
  folders: string[];
  /** `undefined` unless the store has a file of that size there. */
  read(file: Omit<StoredFile, "sha256">, range?: ByteRange): Promise<AsyncIterable<Buffer> | undefined>;
  /** What other programs call a location. */
  uriOf(location: string): string;
  /** Once it returns, neither a power cut nor this process's cache has the files. */
  remove(locations: string[]): Promise<void>;
  /** The locations of the files that were moved out of the way, each `orphans/<random>/<where it was>`. */
  orphans(): Promise<string[]>;
  /** Deletes the local copies of a shared store's files, since another replica may have removed some. */
  dropCache?(): void;
  /** Background work, until `signal` aborts. */
  run(loops: Loops, signal: AbortSignal): Promise<void>;
  close(): Promise<void>;
  /** For a store that depends on something outside the hub. */
  service?: Pick<Service, "ready" | "doctor" | "metrics">;
}

/** A hub, as far as it keeps files. */
export interface StoreNode extends BaseNode {
  store: Store;
}
