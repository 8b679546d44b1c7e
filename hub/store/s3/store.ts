import path from "node:path";
import { text } from "node:stream/consumers";
import { Fault } from "../../../protocol/fault.js";
import { workFolder } from "../../../src/platform/folders.js";
import type { BaseNode, Check, Metric } from "../../../src/platform/module.js";
import { isPostgres } from "../../../src/platform/state/dialect.js";
import { eachAtOnce } from "../../../src/platform/system/at-once.js";
import { Copies } from "../../records/copies.js";
import type { ByteRange, Content, Loan, Store, StoredFile } from "../store.js";
import { Bucket } from "./bucket.js";
import { Cache } from "./cache.js";
import type { S3Place } from "./client.js";
import { S3Staging } from "./staging.js";

type BucketNode = Pick<BaseNode, "dir" | "db" | "system" | "secrets" | "log">;

const uploadsAtOnce = 16;
const timeToOpenMs = 10_000;
const readyLastsMs = 1000;
/** Another replica may be about to commit an object that is younger than this. */
const unclaimedAfterMs = 60_000;

/** The store in a bucket, which any number of replicas can share. */
export class S3Store implements Store {
  readonly bucket: Bucket;
  readonly staging: S3Staging;
  readonly folders: string[];
  readonly #cache: Cache;
  readonly #scratch: string;
  #probe?: { at: number; result: Promise<unknown> };
  readonly service = { ready: () => this.#ready(), doctor: () => this.#doctor(), metrics: async () => this.#metrics() };

  private constructor(
    private readonly node: BucketNode,
    private readonly place: S3Place & { cache: number },
  ) {
    this.bucket = new Bucket(node, place);
    this.#cache = new Cache(this.bucket, path.join(workFolder(node.dir), "cache"), place.cache);
    this.#scratch = path.join(workFolder(node.dir), "pieces");
    this.folders = [this.#cache.folder];
    this.staging = new S3Staging(node, this.bucket, this.#cache, this.#scratch);
  }

  static async open(node: BucketNode, place: S3Place & { cache: number }): Promise<S3Store> {
    const store = new S3Store(node, place);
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

  read({ location, size }: Omit<StoredFile, "sha256">, range?: ByteRange): ReturnType<Store["read"]> {
    return this.bucket.get(
      location,
      async ({ headers, body }) => {
        if (Number(range ? headers["content-range"]?.split("/")[1] : headers["content-length"]) === size) return body;
        for await (const _ of body) break;
        return undefined;
      },
      range,
    );
  }

  async remove(locations: string[]): Promise<void> {
    await this.bucket.remove(locations);
    for (const location of locations) this.#cache.forget(location);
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
      this.#probe = { at: now, result: this.bucket.get("probes/ready", ({ body }) => text(body)) };
    }
    await this.#probe.result;
  }

  async #doctor(): Promise<Check[]> {
    const location = `probes/${this.node.system.random(8).toString("hex")}`;
    const subject = "storage";
    try {
      for (const word of ["first", "second"]) await this.bucket.create(location, { bytes: Buffer.from(word) });
      const kept = await this.bucket.get(location, ({ body }) => text(body));
      await this.bucket.remove([location]);
      if (kept === "first") return [{ subject, ok: true, message: `${this.place.url} takes conditional writes.` }];
      const remedy = "Use a service that honours If-None-Match on PUT.";
      return [{ subject, ok: false, message: `${this.place.url} let an object be overwritten.`, remedy }];
    } catch (error) {
      const { message, remedy } = Fault.from(error);
      return [{ subject, ok: false, message, remedy }];
    }
  }

  #metrics(): Metric[] {
    const samples = [...this.bucket.client.requests].map(([method, value]) => ({ value, labels: { method } }));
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
