// A mock of Google Cloud Storage's XML API, written from its documentation. It is strict where that differs from S3's.
import { createHash, createHmac, randomBytes } from "node:crypto";
import type http from "node:http";
import { buffer } from "node:stream/consumers";
import { sha256 } from "../../protocol/crypto.js";
import type { Site } from "../harness/site.js";

export interface GoogleServer {
  endpoint: string;
  keys: { id: string; secret: string };
  /** The settings and secrets that put a hub's files in a fresh prefix of its bucket. */
  environment(): NodeJS.ProcessEnv;
}

type Answer = [status: number, body?: string | Buffer, headers?: http.OutgoingHttpHeaders];
type Stored = { bytes: Buffer; modified: Date };

const tag = (name: string, text: unknown): string =>
  `<${name}>${String(text).replace(/[&<>]/g, (mark) => `&#${mark.charCodeAt(0)};`)}</${name}>`;
const refusal = (status: number, code: string): Answer => [
  status,
  `<?xml version='1.0' encoding='UTF-8'?><Error>${tag("Code", code)}${tag("Message", "See the code.")}</Error>`,
];
const md5 = (bytes: Buffer): Buffer => createHash("md5").update(bytes).digest();
const etagOf = (bytes: Buffer): string => `"${md5(bytes).toString("hex")}"`;

/** Takes both forms of the V4 signature: Amazon's and Google's own. */
function isSigned({ method, url = "", headers }: http.IncomingMessage, body: Buffer, secret: string): boolean {
  const form = /^(AWS4|GOOG4)-HMAC-SHA256 Credential=\w+\/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)$/;
  const [, maker, scope = "", names = "", signature] = form.exec(headers.authorization ?? "") ?? [];
  const family = maker === "AWS4" ? "x-amz-" : "x-goog-";
  const signed = names.split(";");
  if (Object.keys(headers).some((name) => /^(host$|x-goog-)/.test(name) && !signed.includes(name))) return false;
  const payload = headers[`${family}content-sha256`] ?? sha256(body);
  if (payload !== "UNSIGNED-PAYLOAD" && payload !== sha256(body)) return false;
  const [path, query = ""] = url.split("?");
  const lines = [method, path, query.split("&").sort().join("&"), ...signed.map((name) => `${name}:${headers[name]}`)];
  const digest = sha256([...lines, "", names, payload].join("\n"));
  let key = Buffer.from(maker + secret);
  for (const part of scope.split("/")) key = createHmac("sha256", key).update(part).digest();
  const statement = `${maker}-HMAC-SHA256\n${headers[`${family}date`]}\n${scope}\n${digest}`;
  return createHmac("sha256", key).update(statement).digest("hex") === signature;
}

function listing(objects: Map<string, Stored>, query: URLSearchParams): Answer {
  const [prefix, after] = [query.get("prefix") ?? "", query.get("continuation-token") ?? ""];
  const keys = [...objects.keys()].filter((key) => key.startsWith(prefix) && key > after).sort();
  const page = keys.slice(0, Number(query.get("max-keys") ?? 1000));
  const entryOf = (key: string): string =>
    `<Contents>${tag("Key", key)}${tag("LastModified", objects.get(key)?.modified.toISOString())}</Contents>`;
  const isCut = page.length < keys.length;
  const head = tag("IsTruncated", isCut) + (isCut ? tag("NextContinuationToken", page.at(-1)) : "");
  const space = "http://doc.s3.amazonaws.com/2006-03-01";
  return [200, `<ListBucketResult xmlns='${space}'>${head}${page.map(entryOf).join("")}</ListBucketResult>`];
}

function reading({ bytes, modified }: Stored, range = ""): Answer {
  const headers = { etag: etagOf(bytes), "last-modified": modified.toUTCString() };
  const [, first, last] = (/^bytes=(\d+)-(\d+)$/.exec(range) ?? []).map(Number);
  if (first === undefined || last === undefined) return [200, bytes, headers];
  if (first >= bytes.length) return refusal(416, "InvalidRange");
  const part = bytes.subarray(first, last + 1);
  return [206, part, { ...headers, "content-range": `bytes ${first}-${first + part.length - 1}/${bytes.length}` }];
}

/** With the bucket `fleet`, in memory. */
export async function startGoogleMock(site: Site): Promise<GoogleServer> {
  const keys = { id: "GOOG1TEST", secret: randomBytes(30).toString("base64") };
  const objects = new Map<string, Stored>();

  function answer(request: http.IncomingMessage, body: Buffer): Answer {
    const { method, headers } = request;
    const { pathname, searchParams: query } = new URL(request.url ?? "", "http://mock");
    const [, bucket, ...rest] = pathname.split("/");
    const key = decodeURIComponent(rest.join("/"));
    const has = (start: string): boolean => Object.keys(headers).some((name) => name.startsWith(start));
    if (has("x-amz-") && has("x-goog-")) return refusal(400, "ExcessHeaderValues");
    if (has("x-amz-checksum-") || !isSigned(request, body, keys.secret)) return refusal(403, "SignatureDoesNotMatch");
    if (bucket !== "fleet") return refusal(404, "NoSuchBucket");
    // It has no DeleteObjects. It does have multipart uploads, but they take no condition, so none may be begun here.
    if (method === "POST") return refusal(501, "NotImplemented");
    if (!key) return listing(objects, query);
    const stored = objects.get(key);
    if (method === "PUT") {
      if (headers["content-md5"] && headers["content-md5"] !== md5(body).toString("base64"))
        return refusal(400, "BadDigest");
      // If-None-Match counts only on a read.
      if (stored && headers["x-goog-if-generation-match"] === "0") return refusal(412, "PreconditionFailed");
      objects.set(key, { bytes: body, modified: new Date() });
      return [200, "", { etag: etagOf(body) }];
    }
    // S3 would say that it had deleted it.
    if (!stored) return refusal(404, "NoSuchKey");
    if (method === "GET") return reading(stored, headers.range);
    objects.delete(key);
    return [204];
  }

  const endpoint = await site.http(async (request, response) => {
    const body = await buffer(request).catch(() => undefined);
    if (!body) return;
    const [status, content = "", headers] = answer(request, body);
    response.writeHead(status, { ...headers, "content-length": Buffer.byteLength(content) }).end(content);
  });
  const environment = (): NodeJS.ProcessEnv => ({
    HUBWARD_SECRET_S3_ACCESS_KEY_ID: keys.id,
    HUBWARD_SECRET_S3_SECRET_ACCESS_KEY: keys.secret,
    HUBWARD_STORAGE_URL: `gs://fleet/${randomBytes(4).toString("hex")}`,
    HUBWARD_STORAGE_ENDPOINT: endpoint,
  });
  return { endpoint, keys, environment };
}
