import fs from "node:fs";
import path from "node:path";
import { sha256 } from "../../../protocol/crypto.js";
import { Fault } from "../../../protocol/fault.js";
import { eachAtOnce } from "../../../src/platform/system/at-once.js";
import { formatBytes } from "../../../src/platform/text/format.js";
import type { Content, Digest, Loan, StoredFile } from "../store.js";
import type { Bucket } from "./bucket.js";

interface Entry {
  size: number;
  /** Of what is on disk, once something is. */
  sha256?: string;
  loans: number;
  fetching?: Promise<void>;
  /** It goes when its last loan ends. */
  isUnwanted?: boolean;
}

const mostEntries = 200_000;
const downloadsAtOnce = 16;

/**
 * Local copies of a bucket's objects, since DuckDB reads only files. Those that have gone unused for longest make
 * room for new ones, and one that is on loan stays. It starts empty, so nothing in it needs to be durable.
 */
export class Cache {
  /** Least recently used first. */
  readonly #entries = new Map<string, Entry>();
  #lentBytes = 0;
  bytes = 0;

  constructor(
    private readonly bucket: Bucket,
    readonly folder: string,
    private readonly limit: number,
  ) {}

  pathOf(location: string): string {
    return path.join(this.folder, sha256(location));
  }

  async lend(files: StoredFile[], onlyIfRoom = false): Promise<Loan> {
    const distinct = [...new Map(files.map((file) => [file.location, file])).values()];
    if (onlyIfRoom) this.#checkRoom(distinct);
    const loan = this.#pin(distinct);
    const stale = distinct.filter(({ location, sha256 }) => this.#entries.get(location)?.sha256 !== sha256);
    await eachAtOnce(stale, ({ location }) => this.#fetch(location), downloadsAtOnce).catch((error: unknown) => {
      loan();
      throw error;
    });
    return loan;
  }

  /** Like `lend`, but with the bytes that the bucket has now. */
  async refresh(location: string): Promise<Loan> {
    const loan = this.#pin([{ location, size: 0 }]);
    await this.#fetch(location).catch((error: unknown) => {
      loan();
      throw error;
    });
    return loan;
  }

  /** Keeps what has just been uploaded, since it will soon be read. A file is moved here. */
  adopt(location: string, content: Content, digest: Digest): void {
    if (digest.size > this.limit - this.#lentBytes) return;
    const loan = this.#pin([{ location, size: digest.size }]);
    const draft = "file" in content ? content.file : this.#draft();
    try {
      if ("bytes" in content) fs.writeFileSync(draft, content.bytes);
      this.#place(location, draft, digest);
    } finally {
      loan();
    }
  }

  forget(location: string): void {
    const entry = this.#entries.get(location);
    if (!entry || entry.loans > 0) return;
    this.#entries.delete(location);
    this.bytes -= entry.size;
    fs.rmSync(this.pathOf(location), { force: true });
  }

  /** For an object that is gone from the bucket. Its copy goes even if it is on loan. */
  remove(location: string): void {
    this.forget(location);
    const entry = this.#entries.get(location);
    if (!entry) return;
    Object.assign(entry, { sha256: undefined, isUnwanted: true });
    fs.rmSync(this.pathOf(location), { force: true });
  }

  clear(): void {
    for (const [location, entry] of this.#entries) {
      entry.isUnwanted = true;
      this.forget(location);
    }
  }

  #checkRoom(files: StoredFile[]): void {
    const total = (some: StoredFile[]): number => some.reduce((sum, { size }) => sum + size, 0);
    if (total(files) > this.limit) {
      const message = `The query reads ${formatBytes(total(files))} of files, and storage.cache holds ${formatBytes(this.limit)}.`;
      const remedy = "Narrow it by time or spoke, raise storage.cache, or ask Trino or Spark through Iceberg.";
      throw new Fault("too_large", "cache_too_small", message, remedy);
    }
    if (this.#lentBytes + total(files.filter(({ location }) => !this.#entries.get(location)?.loans)) > this.limit) {
      const remedy = "Try again shortly, or raise storage.cache.";
      const details = { retry_after: 2 };
      throw new Fault("busy", "cache_full", "Other queries are using all of storage.cache.", remedy, { details });
    }
  }

  #pin(files: Omit<StoredFile, "sha256">[]): Loan {
    const pinned = files.map(({ location, size }) => {
      const entry = this.#entries.get(location) ?? { size, loans: 0 };
      if (!this.#entries.delete(location)) this.bytes += size;
      this.#entries.set(location, entry);
      if (entry.loans++ === 0) this.#lentBytes += entry.size;
      return { location, entry };
    });
    this.#trim();
    return () => {
      for (const { location, entry } of pinned.splice(0)) {
        if (--entry.loans === 0) this.#lentBytes -= entry.size;
        if (entry.isUnwanted) this.forget(location);
      }
      this.#trim();
    };
  }

  #trim(): void {
    for (const location of this.#entries.keys()) {
      if (this.bytes <= this.limit && this.#entries.size <= mostEntries) return;
      this.forget(location);
    }
  }

  #draft(): string {
    return path.join(this.folder, `${crypto.randomUUID()}.tmp`);
  }

  /** An object that is missing or damaged is so in the cache too, and its reader says so as it would of any file. */
  #fetch(location: string): Promise<void> {
    const entry = this.#entries.get(location) as Entry;
    const draft = this.#draft();
    entry.fetching ??= this.bucket
      .download(location, draft)
      .then((digest) => this.#place(location, draft, digest))
      .finally(() => {
        entry.fetching = undefined;
        fs.rmSync(draft, { force: true });
      });
    return entry.fetching;
  }

  /** For an entry that is on loan. */
  #place(location: string, draft: string, digest: Digest | undefined): void {
    const entry = this.#entries.get(location) as Entry;
    if (digest) fs.renameSync(draft, this.pathOf(location));
    else fs.rmSync(this.pathOf(location), { force: true });
    const growth = (digest?.size ?? 0) - entry.size;
    this.bytes += growth;
    this.#lentBytes += growth;
    Object.assign(entry, { size: digest?.size ?? 0, sha256: digest?.sha256 });
    this.#trim();
  }
}
