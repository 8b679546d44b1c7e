import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { S3Client, type S3ClientConfig } from "@aws-sdk/client-s3";
import { md5, type ProviderNode } from "../provider.js";
import type { Transport } from "../transport.js";

/** A request as the SDK has built it. */
export interface SdkRequest {
  method: string;
  protocol: string;
  hostname: string;
  port?: number;
  path: string;
  query?: Record<string, string | string[] | null>;
  headers: Record<string, string>;
  body?: string | Buffer | Readable;
}

export interface Keys {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
}

const encode = (part: string): string =>
  encodeURIComponent(part).replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);

/** Sorted and escaped as a signature has it. */
export const queryOf = ({ query = {} }: SdkRequest): string =>
  Object.keys(query)
    .sort()
    .map((name) => `${encode(name)}=${encode(String(query[name] ?? ""))}`)
    .join("&");

/** The node's own keys, if it has any. Half a pair is a mistake. */
export function keysOf({ secrets, system }: ProviderNode): Keys | undefined {
  const find = (name: string): string | undefined =>
    secrets.find(`s3_${name}`) ?? system.env[`AWS_${name.toUpperCase()}`];
  const [id, secret] = [find("access_key_id"), find("secret_access_key")];
  if (!id && !secret) return undefined;
  return {
    accessKeyId: id || secrets.require("s3_access_key_id"),
    secretAccessKey: secret || secrets.require("s3_secret_access_key"),
    sessionToken: find("session_token"),
  };
}

/** Amazon's SDK, kept to what other makers' services take too. */
export function s3Client(transport: Transport, config: S3ClientConfig): S3Client {
  // It would warn, outside the log, that its later versions need Node 22. package.json keeps to one that does not.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  async function handle(request: SdkRequest): Promise<unknown> {
    const { method, protocol, hostname, port, path, headers } = request;
    const url = new URL(`${protocol}//${hostname}${port ? `:${port}` : ""}${path}`);
    url.search = queryOf(request);
    const { status, ...reply } = await transport.send(method, url, headers, request.body);
    // The SDK leaves some replies unread, and each would keep its connection.
    const body = method === "GET" ? reply.body : Readable.from([await buffer(reply.body)]);
    return { response: { statusCode: status, headers: reply.headers, body } };
  }
  const client = new S3Client({
    requestHandler: { handle } as S3ClientConfig["requestHandler"],
    forcePathStyle: config.endpoint !== undefined,
    // What is set on this machine for other programs must not move the hub's files.
    ignoreConfiguredEndpointUrls: true,
    ...(config.endpoint && { useFipsEndpoint: false, useDualstackEndpoint: false }),
    defaultsMode: "standard",
    maxAttempts: 4,
    // It would print outside the log what it also throws.
    logger: { debug() {}, info() {}, warn() {}, error() {} },
    expectContinueHeader: false,
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
    ...config,
  });
  // Every service checks a body's MD5, and many refuse the checksums that the SDK has put in its place.
  client.middlewareStack.add(
    (next) => (args) => {
      const { headers, body } = args.request as SdkRequest;
      for (const name of Object.keys(headers)) if (/^x-amz-(sdk-)?checksum-/.test(name)) delete headers[name];
      if (body !== undefined && !(body instanceof Readable)) headers["content-md5"] = md5(body).toString("base64");
      return next(args);
    },
    { step: "build", priority: "low" },
  );
  return client;
}
