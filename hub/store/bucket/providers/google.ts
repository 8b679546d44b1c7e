import { createHash, createHmac } from "node:crypto";
import fs from "node:fs";
import { Readable } from "node:stream";
import { PutObjectCommand, type S3ClientConfig } from "@aws-sdk/client-s3";
import { sha256 } from "../../../../protocol/crypto.js";
import { readBlocks } from "../../../../src/platform/system/hash-file.js";
import type { Address } from "../address.js";
import {
  failureAt,
  type LargeFile,
  type Provider,
  ProviderError,
  type ProviderNode,
  proven,
  rotating,
} from "../provider.js";
import type { Transport } from "../transport.js";
import { failed, S3, statusOf } from "./s3.js";
import { type Keys, keysOf, queryOf, type SdkRequest, s3Client } from "./s3-client.js";

const algorithm = "GOOG4-HMAC-SHA256";

/**
 * Google ignores If-None-Match on a write, and refuses its own condition beside any x-amz header. So a request is put
 * into its words, and gets its form of the V4 signature.
 */
function signed(request: SdkRequest, keys: Keys, now: number): SdkRequest {
  const { "x-id": _, ...query } = request.query ?? {};
  const { body = "" } = request;
  const time = new Date(now).toISOString().replace(/[-:]|\.\d+/g, "");
  const payload = body instanceof Readable ? "UNSIGNED-PAYLOAD" : sha256(body);
  const headers: SdkRequest["headers"] = { "x-goog-date": time, "x-goog-content-sha256": payload };
  for (const [given, value] of Object.entries(request.headers)) {
    const name = given.toLowerCase();
    if (name === "if-none-match") headers["x-goog-if-generation-match"] = "0";
    else if (!/^(x-)?amz-/.test(name)) headers[name] = value;
  }
  const names = Object.keys(headers)
    .filter((name) => /^(host$|content-(md5|type)$|x-goog-)/.test(name))
    .sort();
  const lines = names.map((name) => `${name}:${headers[name]}\n`).join("");
  const canonical = [request.method, request.path, queryOf({ ...request, query }), lines, names.join(";"), payload];
  const scope = [time.slice(0, 8), "auto", "storage", "goog4_request"];
  const statement = [algorithm, time, scope.join("/"), sha256(canonical.join("\n"))].join("\n");
  const signature = [...scope, statement].reduce(
    (key: Buffer, text) => createHmac("sha256", key).update(text).digest(),
    Buffer.from(`GOOG4${keys.secretAccessKey}`),
  );
  const credential = [keys.accessKeyId, ...scope].join("/");
  headers.authorization = `${algorithm} Credential=${credential}, SignedHeaders=${names.join(";")}, Signature=${signature.toString("hex")}`;
  return { ...request, query, headers };
}

/** Google Cloud Storage, through the XML API that it shares with S3. */
class Google extends S3 {
  override readonly advice = "the HMAC key in the secrets s3_access_key_id and s3_secret_access_key";

  override takes(key: string): boolean {
    return super.takes(key) && !/[\r\n]/.test(key);
  }

  protected override async removeTogether(): Promise<string[]> {
    return [];
  }

  /** Its multipart uploads take no condition, and would overwrite. One PUT takes an object of any size. */
  protected override async createLarge(key: string, { file, size }: LargeFile): Promise<boolean> {
    const hash = createHash("md5");
    for await (const block of readBlocks(file)) hash.update(block);
    const Body = fs.createReadStream(file, { highWaterMark: 1 << 20 });
    const checks = { ContentLength: size, ContentMD5: hash.digest("base64"), IfNoneMatch: "*" };
    try {
      const reply = await this.client().send(new PutObjectCommand({ Bucket: this.bucket, Key: key, Body, ...checks }));
      return Boolean(proven(reply.ETag));
    } catch (error) {
      if (statusOf(error) === 412) return false;
      // The SDK cannot send a stream twice.
      if (failureAt(statusOf(error)) === "away") throw new ProviderError("unfinished", error);
      return failed(error);
    } finally {
      Body.destroy();
    }
  }
}

export async function open(node: ProviderNode, address: Address, transport: Transport): Promise<Provider> {
  const { endpoint = "https://storage.googleapis.com", bucket, scheme } = address;
  const client = rotating(
    node,
    () => keysOf(node) ?? { accessKeyId: node.secrets.require("s3_access_key_id"), secretAccessKey: "" },
    (keys) => {
      const signer = { sign: async (request: SdkRequest) => signed(request, keys, node.system.clock.now()) };
      const config = { endpoint, region: "auto", credentials: { ...keys }, signer };
      return s3Client(transport, config as S3ClientConfig);
    },
  );
  return new Google(client, bucket, scheme);
}
