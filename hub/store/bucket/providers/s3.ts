import type { Readable } from "node:stream";
import {
  AbortMultipartUploadCommand,
  type CompletedPart,
  CompleteMultipartUploadCommand,
  CreateMultipartUploadCommand,
  DeleteObjectCommand,
  DeleteObjectsCommand,
  GetObjectCommand,
  ListObjectsV2Command,
  PutObjectCommand,
  type S3Client,
  type S3ServiceException,
  UploadPartCommand,
} from "@aws-sdk/client-s3";
import { Fault, messageOf } from "../../../../protocol/fault.js";
import { inChunks } from "../../../../src/platform/state/state.js";
import { eachAtOnce } from "../../../../src/platform/system/at-once.js";
import type { ByteRange } from "../../store.js";
import type { Address } from "../address.js";
import type { Found, LargeFile, Page, Provider, ProviderNode } from "../provider.js";
import { failureAt, ProviderError, partsOf, proven, rotating, sizeIn } from "../provider.js";
import type { Transport } from "../transport.js";
import { keysOf, s3Client } from "./s3-client.js";

const longestKeyBytes = 1024;
const mostDeletes = 1000;
/** Codes with a status of 4xx that ask for the work to be done again. */
const startAgain = ["ConditionalRequestConflict", "OperationAborted", "RequestTimeout", "BadDigest"];

export const statusOf = (error: unknown): number | undefined =>
  (error as Partial<S3ServiceException>).$metadata?.httpStatusCode;

export function failed(error: unknown): never {
  if (error instanceof ProviderError || error instanceof Fault) throw error;
  const [status, { name, message }] = [statusOf(error), error as Error];
  if (status === undefined) throw new ProviderError("away", error);
  const failure = name === "AccessDenied" ? "denied" : startAgain.includes(name) ? "unfinished" : failureAt(status);
  throw new ProviderError(failure, error, `${name} (${message.split("\n")[0]})`);
}

/** Gives `undefined` for an error with one of these codes or statuses. */
const unless =
  (...answers: (string | number)[]) =>
  (error: Error): undefined =>
    answers.some((one) => one === error.name || one === statusOf(error)) ? undefined : failed(error);

/** Amazon S3, and the services that copy it. */
export class S3 implements Provider {
  readonly uri: string;
  readonly advice: string = "the secrets s3_access_key_id and s3_secret_access_key, or the role";

  constructor(
    protected readonly client: () => S3Client,
    protected readonly bucket: string,
    scheme = "s3",
  ) {
    this.uri = `${scheme}://${bucket}`;
  }

  /** Listings are XML, which cannot spell two characters. */
  takes(key: string): boolean {
    return Buffer.byteLength(key) <= longestKeyBytes && !/[\ufffe\uffff]/.test(key);
  }

  async create(key: string, body: Buffer | LargeFile): Promise<boolean> {
    if ("file" in body) return this.createLarge(key, body);
    const put = new PutObjectCommand({ Bucket: this.bucket, Key: key, Body: body, IfNoneMatch: "*" });
    const reply = await this.client().send(put).catch(unless(412));
    return reply !== undefined && Boolean(proven(reply.ETag));
  }

  async get(key: string, range?: ByteRange): Promise<Found | undefined> {
    const get = new GetObjectCommand({
      Bucket: this.bucket,
      Key: key,
      Range: range && `bytes=${range.start}-${range.end}`,
    });
    const reply = await this.client().send(get).catch(unless("NoSuchKey", 416));
    if (!reply) return undefined;
    const body = reply.Body as Readable;
    try {
      const size = sizeIn(range ? proven(reply.ContentRange) : undefined, reply.ContentLength);
      return { size, etag: proven(reply.ETag), modifiedAt: Number(reply.LastModified), body };
    } catch (error) {
      body.destroy();
      throw error;
    }
  }

  async remove(keys: string[]): Promise<void> {
    for (const some of inChunks(keys, mostDeletes)) {
      const gone = new Set(some.length > 1 ? await this.removeTogether(some) : []);
      // Asked alone, an object that is left either goes or gives its reason.
      await eachAtOnce(
        some.filter((key) => !gone.has(key)),
        (Key) =>
          this.client()
            .send(new DeleteObjectCommand({ Bucket: this.bucket, Key }))
            .catch(unless("NoSuchKey")),
      );
    }
  }

  async list(prefix: string, size: number, start?: string): Promise<Page> {
    const list = new ListObjectsV2Command({
      Bucket: this.bucket,
      Prefix: prefix,
      MaxKeys: size,
      ContinuationToken: start,
    });
    const { Contents = [], IsTruncated, NextContinuationToken } = await this.client().send(list).catch(failed);
    return {
      objects: Contents.map(({ Key, LastModified }) => ({ key: proven(Key), modifiedAt: Number(LastModified) })),
      next: proven(IsTruncated) ? proven(NextContinuationToken) : undefined,
    };
  }

  /** Returns the keys that it says are gone. Not every service has this request. */
  protected async removeTogether(keys: string[]): Promise<(string | undefined)[]> {
    const remove = new DeleteObjectsCommand({ Bucket: this.bucket, Delete: { Objects: keys.map((Key) => ({ Key })) } });
    const reply = await this.client()
      .send(remove)
      .catch(unless(400, 405, 501));
    return reply?.Deleted?.map(({ Key }) => Key) ?? [];
  }

  protected async createLarge(key: string, large: LargeFile): Promise<boolean> {
    const object = { Bucket: this.bucket, Key: key };
    const begun = await this.client().send(new CreateMultipartUploadCommand(object)).catch(failed);
    const upload = { ...object, UploadId: proven(begun.UploadId) };
    const Parts: CompletedPart[] = [];
    let created = false;
    try {
      for await (const Body of partsOf(large)) {
        const PartNumber = Parts.length + 1;
        const part = new UploadPartCommand({ ...upload, PartNumber, Body });
        Parts.push({ PartNumber, ETag: proven((await this.client().send(part).catch(failed)).ETag) });
      }
      const complete = new CompleteMultipartUploadCommand({ ...upload, MultipartUpload: { Parts }, IfNoneMatch: "*" });
      const reply = await this.client()
        .send(complete)
        .catch((error: Error) => {
          // The upload is gone if an attempt whose reply was lost completed it, and also if it was aborted.
          if (error.name === "NoSuchUpload") throw new ProviderError("unfinished", error);
          return unless(412)(error);
        });
      created = reply !== undefined && Boolean(proven(reply.ETag));
      return created;
    } finally {
      if (!created) await this.client().send(new AbortMultipartUploadCommand(upload)).catch(Fault.from);
    }
  }
}

/** With no keys of the node's own, the SDK looks for a role, and renews its credentials before they expire. */
export async function open(node: ProviderNode, address: Address, transport: Transport): Promise<Provider> {
  const { endpoint, region } = address;
  const client = rotating(
    node,
    () => keysOf(node),
    // The SDK writes in the object that it is given, which would look like a change of keys.
    (keys) => s3Client(transport, { endpoint, region, credentials: keys && { ...keys } }),
  );
  await client()
    .config.credentials()
    .catch((cause: unknown) => {
      const message = `The secret s3_access_key_id is missing, and no role was found: ${messageOf(cause)}.`;
      const remedy = `Put s3_access_key_id and s3_secret_access_key in ${node.secrets.file}, or give the hub an AWS role.`;
      throw new Fault("usage", "missing_secret", message, remedy, { cause });
    });
  return new S3(client, address.bucket);
}
