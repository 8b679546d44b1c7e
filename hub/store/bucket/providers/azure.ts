import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import {
  AnonymousCredential,
  ContainerClient,
  type HttpOperationResponse,
  RestError,
  StorageSharedKeyCredential,
  type WebResource,
} from "@azure/storage-blob";
import { Fault, messageOf } from "../../../../protocol/fault.js";
import { eachAtOnce } from "../../../../src/platform/system/at-once.js";
import type { ByteRange } from "../../store.js";
import type { Address } from "../address.js";
import type { Found, LargeFile, Page, Provider, ProviderNode } from "../provider.js";
import { failureAt, md5, ProviderError, partsOf, proven, rotating, sizeIn } from "../provider.js";
import type { Transport } from "../transport.js";

const longestKey = 1024;
const mostSegments = 254;
/** Another writer's commit drops this one's blocks, and a body may be damaged on the way. */
const startAgain = ["InvalidBlockList", "Md5Mismatch"];
const conditions = { ifNoneMatch: "*" };

/** Gives `undefined` for an error with one of these codes. */
const unless =
  (...answers: string[]) =>
  (error: unknown): undefined => {
    if (error instanceof ProviderError || error instanceof Fault) throw error;
    // The SDK itself throws others, at a reply that lacks what it should have.
    if (!(error instanceof RestError)) throw new ProviderError("unfinished", error);
    const { statusCode, message, response } = error;
    const code = response?.headers.get("x-ms-error-code") ?? error.code ?? `status ${statusCode}`;
    if (answers.includes(code)) return undefined;
    const failure = startAgain.includes(code) ? "unfinished" : failureAt(statusCode);
    // The error is not kept as a cause: it holds the request, and so the token.
    const reason = statusCode ? `${code} (${message.split("\n")[0]})` : message;
    throw new ProviderError(code === "AuthorizationPermissionMismatch" ? "denied" : failure, reason);
  };
const failed = unless() as (error: unknown) => never;
const unlessTaken = unless("BlobAlreadyExists", "ConditionNotMet");

/** A container of Azure Blob Storage. */
class Azure implements Provider {
  readonly advice = "the secret azure_storage_key or azure_sas_token";

  constructor(
    private readonly node: ProviderNode,
    private readonly container: () => ContainerClient,
    readonly uri: string,
  ) {}

  /** It reads a backslash as a slash, drops a dot that ends a segment, and refuses some characters. */
  takes(key: string): boolean {
    const isChanged = /\\|\.(\/|$)|[\p{Cc}\p{Co}\p{Noncharacter_Code_Point}\ufff0-\uffff]/u.test(key);
    return !isChanged && key.length <= longestKey && key.split("/").length <= mostSegments;
  }

  async create(key: string, body: Buffer | LargeFile): Promise<boolean> {
    if ("file" in body) return this.#createLarge(key, body);
    const options = { conditions, transactionalContentMD5: md5(body) };
    const reply = await this.container().getBlockBlobClient(key).upload(body, body.length, options).catch(unlessTaken);
    return reply !== undefined && Boolean(proven(reply.etag));
  }

  async get(key: string, range?: ByteRange): Promise<Found | undefined> {
    const reply = await this.container()
      .getBlobClient(key)
      .download(range?.start, range && range.end - range.start + 1, { maxRetryRequests: 0 })
      .catch(unless("BlobNotFound", "InvalidRange"));
    if (!reply) return undefined;
    const body = (reply.readableStreamBody as Readable).on("error", () => {});
    const size = sizeIn(reply.contentRange, reply.contentLength);
    return { size, etag: proven(reply.etag), modifiedAt: Number(reply.lastModified), body };
  }

  remove(keys: string[]): Promise<void> {
    const options = { deleteSnapshots: "include" } as const;
    return eachAtOnce(keys, (key) => this.container().deleteBlob(key, options).catch(unless("BlobNotFound")));
  }

  async list(prefix: string, size: number, start?: string): Promise<Page> {
    const pages = this.container().listBlobsFlat({ prefix }).byPage({ maxPageSize: size, continuationToken: start });
    const page = await pages.next().catch(failed);
    const { segment, continuationToken } = proven(page.done ? undefined : page.value);
    return {
      objects: segment.blobItems.map(({ name, properties }) => ({
        key: name,
        modifiedAt: Number(properties.lastModified),
      })),
      next: continuationToken || undefined,
    };
  }

  /** Azure drops blocks that are never committed after a week. */
  async #createLarge(key: string, large: LargeFile): Promise<boolean> {
    const blob = this.container().getBlockBlobClient(key);
    const ids: string[] = [];
    for await (const part of partsOf(large)) {
      // Writers of one key share its blocks, so that numbers would let one commit another's bytes.
      const id = this.node.system.random(18).toString("base64");
      const reply = await blob.stageBlock(id, part, part.length, { transactionalContentMD5: md5(part) }).catch(failed);
      proven(reply.requestId);
      ids.push(id);
    }
    const reply = await blob.commitBlockList(ids, { conditions }).catch(unlessTaken);
    return reply !== undefined && Boolean(proven(reply.etag));
  }
}

async function send(transport: Transport, request: WebResource): Promise<HttpOperationResponse> {
  try {
    const reply = await transport.send(request.method, new URL(request.url), request.headers.toJson(), request.body);
    const headers = request.headers.clone();
    for (const name of headers.headerNames()) headers.remove(name);
    for (const [name, value] of Object.entries(reply.headers)) headers.set(name, value);
    const { status, body } = reply;
    const isStream = request.streamResponseStatusCodes?.has(status);
    return {
      request,
      status,
      headers,
      ...(isStream ? { readableStreamBody: body } : { bodyAsText: await text(body) }),
    };
  } catch (error) {
    throw new RestError(messageOf(error), { code: RestError.REQUEST_SEND_ERROR });
  }
}

export async function open(node: ProviderNode, address: Address, transport: Transport): Promise<Provider> {
  const { account = "", bucket, endpoint = `https://${account}.blob.core.windows.net` } = address;
  const url = `${endpoint.replace(/\/+$/, "")}/${bucket}`;
  const options = {
    httpClient: { sendRequest: (request: WebResource) => send(transport, request) },
    retryOptions: { maxTries: 4, retryDelayInMs: 500 },
  };
  const container = rotating(
    node,
    () => {
      const token = node.secrets.find("azure_sas_token");
      return token ? { token } : { key: node.secrets.require("azure_storage_key") };
    },
    ({ token, key = "" }) =>
      token
        ? new ContainerClient(`${url}?${token.replace(/^\?/, "")}`, new AnonymousCredential(), options)
        : new ContainerClient(url, new StorageSharedKeyCredential(account, key), options),
  );
  const suffix = /\.blob\.([^/:]+)/.exec(endpoint)?.[1] ?? "core.windows.net";
  return new Azure(node, container, `abfss://${bucket}@${account}.dfs.${suffix}`);
}
