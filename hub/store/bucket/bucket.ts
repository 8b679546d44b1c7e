import { createHash } from "node:crypto";
import fs from "node:fs";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { sha256 } from "../../../protocol/crypto.js";
import { Fault } from "../../../protocol/fault.js";
import { driver } from "../../../src/platform/driver.js";
import { hashFile } from "../../../src/platform/system/hash-file.js";
import { jitter } from "../../../src/platform/system/system.js";
import type { ByteRange, Content, Digest } from "../store.js";
import { type Address, addressOf, type BucketPlace } from "./address.js";
import { type Found, failureOf, type Provider, ProviderError, type ProviderNode, partBytes } from "./provider.js";
import { Transport } from "./transport.js";

const attempts = 3;
/** An object that only shows whether the bucket answers. */
export const probe = "probes/ready";

type Maker = { open(node: ProviderNode, address: Address, transport: Transport): Promise<Provider> };

function loadMaker({ scheme, endpoint }: Address): Promise<Maker> {
  if (scheme === "azure") return driver("@azure/storage-blob", import("./providers/azure.js"));
  const isGoogle = scheme === "gs" || (endpoint && new URL(endpoint).hostname.endsWith(".googleapis.com"));
  return driver<Maker>("@aws-sdk/client-s3", isGoogle ? import("./providers/google.js") : import("./providers/s3.js"));
}

/** Whether a bucket's fault came of a permission that the hub's keys lack. */
export const isDenied = (fault: unknown): boolean => fault instanceof Fault && failureOf(fault.cause) === "denied";

/** The objects under one prefix of a bucket, by location, whoever provides it. */
export class Bucket {
  private constructor(
    private readonly node: ProviderNode,
    private readonly address: Address,
    private readonly provider: Provider,
    readonly transport: Transport,
  ) {}

  static async open(node: ProviderNode, place: BucketPlace): Promise<Bucket> {
    const [address, transport] = [addressOf(place), new Transport(node.system.network)];
    const { open } = await loadMaker(address);
    return new Bucket(node, address, await open(node, address, transport), transport);
  }

  /** A location that cannot be a key is kept under its hash. */
  keyOf(location: string): string {
    const { prefix } = this.address;
    return this.provider.takes(prefix + location) ? prefix + location : `${prefix}long/${sha256(location)}`;
  }

  uriOf(location: string): string {
    return `${this.provider.uri}/${this.keyOf(location)}`;
  }

  /** Never overwrites: `created` is false if the location has an object, which may be from an attempt of its own. */
  async create(location: string, content: Content): Promise<Digest & { created: boolean }> {
    const key = this.keyOf(location);
    if ("file" in content && fs.statSync(content.file).size > partBytes) {
      const digest = await hashFile(content.file);
      const large = { file: content.file, size: digest.size };
      return { ...digest, created: await this.#ask(() => this.provider.create(key, large)) };
    }
    const body = "file" in content ? await fs.promises.readFile(content.file) : content.bytes;
    return { sha256: sha256(body), size: body.length, created: await this.#ask(() => this.provider.create(key, body)) };
  }

  /** `undefined` if there is no such object. The body is whole, or it throws. */
  async get(location: string, range?: ByteRange): Promise<Found | undefined> {
    const key = this.keyOf(location);
    const found = await this.#ask(() => this.provider.get(key, range)).catch(async (fault: unknown) => {
      if (!(await this.#meansAbsent(location, fault))) throw fault;
    });
    return found ? { ...found, body: this.#resuming(key, found, range) } : undefined;
  }

  /** For small objects. */
  async text(location: string): Promise<string | undefined> {
    const found = await this.get(location);
    return found && (await buffer(found.body)).toString();
  }

  /** Hashes an object, and copies it to `file` if that is given. */
  async download(location: string, file?: string): Promise<(Digest & { modifiedAt: number }) | undefined> {
    const found = await this.get(location);
    if (!found) return undefined;
    const { body, size, modifiedAt } = found;
    const hash = createHash("sha256");
    async function* hashed(): AsyncGenerator<Buffer> {
      for await (const chunk of body) {
        hash.update(chunk);
        yield chunk;
      }
    }
    if (file) await pipeline(hashed(), fs.createWriteStream(file));
    else for await (const _ of hashed());
    return { sha256: hash.digest("hex"), size, modifiedAt };
  }

  remove(locations: string[]): Promise<void> {
    return this.#ask(() => this.provider.remove(locations.map((location) => this.keyOf(location))));
  }

  async *list(folder: string, pageSize = 1000): AsyncGenerator<{ location: string; modifiedAt: number }[]> {
    const { prefix } = this.address;
    let start: string | undefined;
    do {
      const { objects, next } = await this.#ask(() => this.provider.list(prefix + folder, pageSize, start));
      yield objects.map(({ key, modifiedAt }) => ({ location: key.slice(prefix.length), modifiedAt }));
      start = next;
    } while (start);
  }

  /** The first object whose location starts so, if any does. `denied` if the hub may not list them. */
  async firstUnder(start: string): Promise<{ key?: string } | "denied"> {
    try {
      return (await this.#ask(() => this.provider.list(this.keyOf(start), 1))).objects[0] ?? {};
    } catch (fault) {
      if (isDenied(fault)) return "denied";
      throw fault;
    }
  }

  /**
   * S3 tells only those who may list the whole bucket that an object is missing, and denies the rest. Keys that have
   * lost their right to read must not pass for the loss of every file, so they have to read an object that is there.
   */
  async #meansAbsent(location: string, fault: unknown): Promise<boolean> {
    if (!isDenied(fault) || /perform: (?!s3:ListBucket)/.test((fault as Fault).message)) return false;
    const listed = await this.firstUnder(location);
    if (listed !== "denied") return listed.key !== this.keyOf(location);
    await this.create(probe, { bytes: Buffer.from("ready") });
    const found = await this.#ask(() => this.provider.get(this.keyOf(probe)));
    if (found) await buffer(this.#resuming(this.keyOf(probe), found));
    return found !== undefined;
  }

  /** Asks for the rest of a body that is cut, for as long as that brings more. */
  async *#resuming(key: string, first: Found, range?: ByteRange): AsyncGenerator<Buffer> {
    const end = Math.min(range?.end ?? first.size, first.size - 1);
    let [start, { body }] = [range?.start ?? 0, first];
    for (let attempt = 1; ; attempt++) {
      let cause: unknown = "its reply was cut short";
      try {
        for await (const chunk of body) {
          [start, attempt] = [start + chunk.length, 0];
          yield chunk;
        }
      } catch (error) {
        cause = error;
      }
      if (start > end) return;
      if (attempt === attempts) throw this.#fault(new ProviderError("away", cause));
      const rest = await this.#ask(() => this.provider.get(key, { start, end }));
      if (rest?.etag !== first.etag) {
        for await (const _ of rest?.body ?? []) break;
        throw this.#fault(new ProviderError("away", `${key} changed while it was read`));
      }
      body = rest.body;
    }
  }

  /** The SDKs try each request again. This does so for work that has to start from its beginning. */
  async #ask<T>(work: () => Promise<T>): Promise<T> {
    const { system } = this.node;
    for (let attempt = 1; ; attempt++) {
      try {
        return await work();
      } catch (error) {
        if (!(error instanceof ProviderError)) throw error;
        if (error.failure !== "unfinished" || attempt === attempts) throw this.#fault(error);
      }
      await system.clock.sleep(jitter(system, 100 * 3 ** attempt));
    }
  }

  /** Whatever is wrong with the bucket, a spoke should try again later. */
  #fault(cause: ProviderError): Fault {
    const remedy = ["denied", "refused"].includes(cause.failure)
      ? `Check the storage settings, that the bucket exists, the permissions in docs/tasks/scaling.md, and ${this.provider.advice}.`
      : "Check the storage service. The hub carries on by itself when it is back.";
    const message = `The hub's storage at ${this.address.url} cannot be used: ${cause.message}.`;
    const details = { reason: "hub_unavailable", retry_after: 5 };
    return new Fault("unavailable", "storage_unavailable", message, remedy, { cause, details });
  }
}
