import { createHash } from "node:crypto";
import fs from "node:fs";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { sha256 } from "../../../protocol/crypto.js";
import { Fault } from "../../../protocol/fault.js";
import { inChunks } from "../../../src/platform/state/state.js";
import type { ByteRange, Content, Digest } from "../store.js";
import { type Reply, S3Client, type S3Node, type S3Place } from "./client.js";
import { elementsIn, tag, tagsIn } from "./xml.js";

// S3's own limits. A part other than the last must also have 5 MiB.
const longestKeyBytes = 1024;
const mostParts = 10_000;
const mostDeletes = 1000;
const partBytes = 16 << 20;

export const partSizeFor = (size: number): number => Math.max(partBytes, Math.ceil(size / mostParts));

const unlessTaken = { headers: { "if-none-match": "*" }, expect: [412] };

/** The objects under one prefix of a bucket, by location. */
export class Bucket {
  readonly client: S3Client;
  readonly #prefix: string;

  constructor(
    node: S3Node,
    private readonly place: S3Place,
  ) {
    this.client = new S3Client(node, place);
    this.#prefix = place.url.replace(/^s3:\/\/[^/]+\/?/, "").replace(/.$/, "$&/");
  }

  /** A location that is too long for a key, or that XML cannot spell, is kept under its hash. */
  keyOf(location: string): string {
    const key = this.#prefix + location;
    const fits = Buffer.byteLength(key) <= longestKeyBytes && !/[\ufffe\uffff]/.test(key);
    return fits ? key : `${this.#prefix}long/${sha256(location)}`;
  }

  uriOf(location: string): string {
    return `s3://${new URL(this.place.url).host}/${this.keyOf(location)}`;
  }

  /** Never overwrites: `created` is false if the location has an object, which may be from an attempt of its own. */
  async create(location: string, content: Content): Promise<Digest & { created: boolean }> {
    const key = this.keyOf(location);
    if ("file" in content && fs.statSync(content.file).size > partBytes) return this.#createInParts(key, content.file);
    const body = "file" in content ? await fs.promises.readFile(content.file) : content.bytes;
    const { status } = await this.client.call({ method: "PUT", key, body, ...unlessTaken });
    return { created: status !== 412, sha256: sha256(body), size: body.length };
  }

  /** `undefined` if there is no such object. */
  get<T>(location: string, read: (reply: Reply) => Promise<T>, range?: ByteRange): Promise<T | undefined> {
    const headers = range && { range: `bytes=${range.start}-${range.end}` };
    return this.client.send({ method: "GET", key: this.keyOf(location), headers, expect: [404] }, async (reply) => {
      if (reply.status !== 404) return read(reply);
      // A missing bucket must not pass for the loss of every file.
      const xml = await text(reply.body);
      if (tagsIn(xml, "Code")[0] !== "NoSuchKey") throw this.client.refusal(xml || tag("Code", "status 404"));
      return undefined;
    });
  }

  /** Hashes an object, and copies it to `file` if that is given. */
  download(location: string, file?: string): Promise<(Digest & { modifiedAt: number }) | undefined> {
    return this.get(location, async ({ body, headers }) => {
      const hash = createHash("sha256");
      let size = 0;
      async function* hashed(): AsyncGenerator<Buffer> {
        for await (const chunk of body) {
          hash.update(chunk);
          size += chunk.length;
          yield chunk;
        }
      }
      if (file) await pipeline(hashed(), fs.createWriteStream(file));
      else for await (const _ of hashed());
      return { sha256: hash.digest("hex"), size, modifiedAt: Date.parse(headers["last-modified"] ?? "") };
    });
  }

  async remove(locations: string[]): Promise<void> {
    for (const some of inChunks(locations, mostDeletes)) {
      const objects = some.map((location) => `<Object>${tag("Key", this.keyOf(location))}</Object>`);
      const body = Buffer.from(`<Delete>${tag("Quiet", "true")}${objects.join("")}</Delete>`);
      const { xml } = await this.client.call({ method: "POST", query: { delete: "" }, body });
      if (elementsIn(xml, "Error").length > 0) throw this.client.refusal(xml);
    }
  }

  async *list(folder: string, pageSize = 1000): AsyncGenerator<{ location: string; modifiedAt: number }[]> {
    const query: Record<string, string> = {
      "list-type": "2",
      prefix: this.#prefix + folder,
      "max-keys": `${pageSize}`,
    };
    for (;;) {
      const { xml } = await this.client.call({ method: "GET", query });
      yield elementsIn(xml, "Contents").map((object) => ({
        location: tagsIn(object, "Key")[0]?.slice(this.#prefix.length) ?? "",
        modifiedAt: Date.parse(tagsIn(object, "LastModified")[0] ?? ""),
      }));
      const [next] = tagsIn(xml, "NextContinuationToken");
      if (!next || tagsIn(xml, "IsTruncated")[0] !== "true") return;
      query["continuation-token"] = next;
    }
  }

  async #createInParts(key: string, file: string): Promise<Digest & { created: boolean }> {
    const { client } = this;
    const { size } = fs.statSync(file);
    const begun = await client.call({ method: "POST", key, query: { uploads: "" }, body: Buffer.alloc(0) });
    const query = { uploadId: tagsIn(begun.xml, "UploadId")[0] ?? "" };
    const hash = createHash("sha256");
    const parts: string[] = [];
    let created = false;
    try {
      for await (const body of fs.createReadStream(file, { highWaterMark: partSizeFor(size) })) {
        const partNumber = `${parts.length + 1}`;
        const { headers } = await client.call({ method: "PUT", key, query: { ...query, partNumber }, body });
        parts.push(`<Part>${tag("PartNumber", partNumber)}${tag("ETag", headers.etag ?? "")}</Part>`);
        hash.update(body);
      }
      const body = Buffer.from(`<CompleteMultipartUpload>${parts.join("")}</CompleteMultipartUpload>`);
      // After a completion whose reply was lost, the retry finds no such upload.
      const { status } = await client.call({ method: "POST", key, query, body, ...unlessTaken, expect: [404, 412] });
      created = status < 300;
      return { created, sha256: hash.digest("hex"), size };
    } finally {
      if (!created) await client.call({ method: "DELETE", key, query, expect: [404] }).catch(Fault.from);
    }
  }
}
