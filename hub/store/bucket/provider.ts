import { createHash } from "node:crypto";
import fs from "node:fs";
import { messageOf } from "../../../protocol/fault.js";
import type { BaseNode } from "../../../src/platform/module.js";
import type { ByteRange } from "../store.js";

export type ProviderNode = Pick<BaseNode, "system" | "secrets">;

/** A file that is too large to hold in memory. */
export interface LargeFile {
  file: string;
  size: number;
}

export interface Found {
  /** Of the whole object, whatever range was asked for. */
  size: number;
  modifiedAt: number;
  /** Changes whenever the content does. */
  etag: string;
  body: AsyncIterable<Buffer>;
}

export interface Page {
  objects: { key: string; modifiedAt: number }[];
  /** Where the next page starts, if there is one. */
  next?: string;
}

/** All that the hub asks of S3, Google Cloud Storage or Azure Blob. Every failure of theirs is a `ProviderError`. */
export interface Provider {
  /** What other programs put before a key. */
  readonly uri: string;
  /** Which secrets and permissions to check when it refuses. */
  readonly advice: string;
  /** False for a key that it would refuse or change. */
  takes(key: string): boolean;
  /** True once it has said that the object is stored. False if the key is taken, perhaps by an attempt of this call. */
  create(key: string, body: Buffer | LargeFile): Promise<boolean>;
  /** `undefined` if there is no such object, or it ends before the range. A missing bucket is an error. */
  get(key: string, range?: ByteRange): Promise<Found | undefined>;
  /** A key that has no object is no error. */
  remove(keys: string[]): Promise<void>;
  list(prefix: string, size: number, start?: string): Promise<Page>;
}

/**
 * `away`: the SDK has used up its retries. `unfinished`: the work has to start again, which the SDK cannot do, as when
 * a reply says 200 and no more. `denied`: the keys are good, and lack a permission. `refused`: any other lasting error.
 */
export type Failure = "away" | "unfinished" | "denied" | "refused";

export class ProviderError extends Error {
  constructor(
    readonly failure: Failure,
    cause: unknown,
    message = messageOf(cause),
  ) {
    super(message, { cause });
  }
}

export const failureOf = (error: unknown): Failure | undefined =>
  error instanceof ProviderError ? error.failure : undefined;

/** What a status means where its error code adds nothing. There is none if no reply came. */
export function failureAt(status = 503): Failure {
  if (status < 300) return "unfinished";
  return status >= 500 || status === 408 || status === 429 ? "away" : "refused";
}

/** A status of 200 proves nothing: S3 sends it before the work is done, and a proxy may send it for nothing. */
export function proven<T>(field: T | undefined): T {
  if (field !== undefined && field !== "") return field;
  throw new ProviderError("unfinished", "its reply was incomplete");
}

export const sizeIn = (contentRange: string | undefined, contentLength: number | undefined): number =>
  contentRange ? Number(contentRange.split("/")[1]) : proven(contentLength);

export const md5 = (bytes: Buffer | string): Buffer => createHash("md5").update(bytes).digest();

export const partBytes = 16 << 20;
/** S3's limit. Azure's is higher. */
const mostParts = 10_000;

export const partsOf = ({ file, size }: LargeFile): AsyncIterable<Buffer> =>
  fs.createReadStream(file, { highWaterMark: Math.max(partBytes, Math.ceil(size / mostParts)) });

const keysLastMs = 10_000;

/** Makes a client anew when its keys have changed, so that they can be rotated without a restart. */
export function rotating<Keys, Client>(
  { system: { clock } }: ProviderNode,
  read: () => Keys,
  make: (keys: Keys) => Client,
): () => Client {
  let [readAt, keys] = [clock.elapsed(), read()];
  let client = make(keys);
  return () => {
    if (clock.elapsed() - readAt <= keysLastMs) return client;
    const fresh = read();
    if (JSON.stringify(fresh) !== JSON.stringify(keys)) client = make(fresh);
    [readAt, keys] = [clock.elapsed(), fresh];
    return client;
  };
}
