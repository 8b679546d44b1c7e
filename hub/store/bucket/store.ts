import path from "node:path";
import { Fault } from "../../../protocol/fault.js";
import { workFolder } from "../../../src/platform/folders.js";
import type { BaseNode } from "../../../src/platform/module.js";
import type { Check, Metric } from "../../../src/platform/service.js";
import { isPostgres } from "../../../src/platform/state/dialect.js";
import { eachAtOnce } from "../../../src/platform/system/at-once.js";
import { Copies } from "../../records/copies.js";
import type { ByteRange, Content, Loan, Store, StoredFile } from "../store.js";
import type { BucketPlace } from "./address.js";
import { Bucket, isDenied, probe } from "./bucket.js";
import { Cache } from "./cache.js";
import { BucketStaging } from "./staging.js";

type BucketNode = Pick<BaseNode, "dir" | "db" | "system" | "secrets" | "log">;

const uploadsAtOnce = 16;
const timeToOpenMs = 10_000;
const readyLastsMs = 1000;
/** Another replica may be about to commit an object that is younger than this. */
const unclaimedAfterMs = 60_000;

/** The store in a bucket, which any number of replicas can share. */
export class BucketStore implements Store {
  readonly staging: BucketStaging;
  readonly folders: string[];
  readonly #cache: Cache;
  readonly #scratch: string;
  #probe?: { at: number; result: Promise<unknown> };
  readonly service = { ready: () => this.#ready(), doctor: () => this.#doctor(), metrics: async () => this.#metrics() };

  private constructor(
    private readonly node: BucketNode,
    private readonly place: BucketPlace & { cache: number },
    readonly bucket: Bucket,
  ) {
    this.#cache = new Cache(this.bucket, path.join(workFolder(node.dir), "cache"), place.cache);
    this.#scratch = path.join(workFolder(node.dir), "pieces");
    this.folders = [this.#cache.folder];
    this.staging = new BucketStaging(node, this.bucket, this.#cache, this.#scratch);
  }

  static async open(node: BucketNode, place: BucketPlace & { cache: number }): Promise<BucketStore> {
    const store = new BucketStore(node, place, await Bucket.open(node, place));
    for (const folder of [...store.folders, store.#scratch]) {
      await node.system.disk.remove(folder);
      node.system.disk.makeFolder(folder);
    }
    return store;
  }

  async publish(files: { location: string; content: Content }[]): Promise<undefined[]> {
    await eachAtOnce(files, ({ location, content }) => this.#publish(location, content), uploadsAtOnce);
    return files.map(() => undefined);
  }

  async localFile(location: string): Promise<string> {
    setTimeout(await this.#cache.refresh(location), timeToOpenMs).unref();
    return this.pathOf(location);
  }

  lend(files: StoredFile[], onlyIfRoom?: boolean): Promise<Loan> {
    return this.#cache.lend(files, onlyIfRoom);
  }

  pathOf(location: string): string {
    return this.#cache.pathOf(location);
  }

  uriOf(location: string): string {
    return this.bucket.uriOf(location);
  }

  async read({ location, size }: Omit<StoredFile, "sha256">, range?: ByteRange): ReturnType<Store["read"]> {
    const found = await this.bucket.get(location, range);
    if (found?.size === size) return found.body;
    for await (const _ of found?.body ?? []) break;
    return undefined;
  }

  async remove(locations: string[]): Promise<void> {
    await this.bucket.remove(locations);
    for (const location of locations) this.#cache.remove(location);
  }

  async orphans(): Promise<string[]> {
    const locations: string[] = [];
    try {
      for await (const page of this.bucket.list("orphans/")) locations.push(...page.map(({ location }) => location));
    } catch (fault) {
      // `doctor` reports a bucket that may not be listed.
      if (!isDenied(fault)) throw fault;
    }
    return locations;
  }

  dropCache(): void {
    this.#cache.clear();
  }

  async run(): Promise<void> {}

  async close(): Promise<void> {
    for (const folder of [...this.folders, this.#scratch]) await this.node.system.disk.remove(folder);
  }

  async #publish(location: string, content: Content): Promise<void> {
    const { created, ...digest } = await this.bucket.create(location, content);
    if (!created && !(await this.#setAside(location, digest.sha256))) {
      if (!(await this.bucket.create(location, content)).created) throw contended(location);
    }
    if (/\.parquet$/i.test(location)) this.#cache.adopt(location, content, digest);
    else this.#cache.forget(location);
    if ("file" in content) await this.node.system.disk.remove(content.file);
  }

  /**
   * Makes way where an object is left by a crash before its commit, by a state restored from a backup, or by damage.
   * True if it has the wanted content, and can stay.
   */
  async #setAside(location: string, sha256: string): Promise<boolean> {
    const { db, system, log } = this.node;
    const file = path.join(this.#scratch, system.random(12).toString("hex"));
    try {
      const found = await this.bucket.download(location, file);
      if (!found || found.sha256 === sha256) return found !== undefined;
      // A replica that has lost its lock must not move what the next holder has put there.
      const [, spoke = "", ...rest] = location.split("/");
      const artifact = rest.join("/");
      const owner = (await Copies.of(db, spoke, [artifact])).on(artifact).find((copy) => copy.location === location);
      const isFresh = isPostgres(db) && system.clock.now() - found.modifiedAt < unclaimedAfterMs;
      if (owner ? owner.sha256 !== sha256 : isFresh && location.startsWith("data/")) throw contended(location);
      const aside = `orphans/${system.random(6).toString("hex")}/${location}`;
      await this.bucket.create(aside, { file });
      await this.bucket.remove([location]);
      log.warn({ location, aside }, "moved an unknown file out of the way");
      return false;
    } finally {
      await system.disk.remove(file);
    }
  }

  /** Anyone may ask /ready, and each request to a bucket is paid for. */
  async #ready(): Promise<void> {
    const now = this.node.system.clock.elapsed();
    if (!this.#probe || now - this.#probe.at > readyLastsMs) {
      this.#probe = { at: now, result: this.bucket.text(probe) };
    }
    await this.#probe.result;
  }

  async #doctor(): Promise<Check[]> {
    const location = `probes/${this.node.system.random(8).toString("hex")}`;
    const subject = "storage";
    const { url } = this.place;
    try {
      await this.bucket.text(probe);
      for (const word of ["first", "second"]) await this.bucket.create(location, { bytes: Buffer.from(word) });
      const kept = await this.bucket.text(location);
      await this.bucket.remove([location]);
      if (kept !== "first") {
        const remedy = "Use a service that honours If-None-Match on PUT.";
        return [{ subject, ok: false, message: `${url} let an object be overwritten.`, remedy }];
      }
      if ((await this.bucket.firstUnder("staging/")) !== "denied")
        return [{ subject, ok: true, message: `${url} takes conditional writes.` }];
      const message = `The hub may not list ${url}. It works, but cannot remove the pieces of uploads that a crash leaves.`;
      return [{ subject, ok: false, message, remedy: "Grant s3:ListBucket, or its like; see docs/tasks/scaling.md." }];
    } catch (error) {
      const { message, remedy } = Fault.from(error);
      return [{ subject, ok: false, message, remedy }];
    }
  }

  #metrics(): Metric[] {
    const samples = [...this.bucket.transport.requests].map(([method, value]) => ({ value, labels: { method } }));
    const cached = [{ value: this.#cache.bytes }];
    return [
      { name: "hubward_s3_requests_total", help: "Requests sent to the bucket.", type: "counter", samples },
      { name: "hubward_cache_bytes", help: "Local copies of the bucket's files.", type: "gauge", samples: cached },
    ];
  }
}

function contended(location: string): Fault {
  const message = `Another replica may be writing ${location}.`;
  return new Fault("unavailable", "storage_contended", message, "Try again shortly.", { details: { retry_after: 20 } });
}
