import { X509Certificate } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import {
  type ClientSession,
  type ClientSessionPublishService,
  type ClientSessionRawSubscriptionService,
  type EndpointDescription,
  MessageSecurityMode,
  type NodeId,
  OPCUAClient,
  type OPCUAClientOptions,
  resolveNodeId,
  SecurityPolicy,
  UserTokenType,
} from "node-opcua-client";
import { Fault, messageOf } from "../../../../../../protocol/fault.js";
import { nodeIdForm, type OpcuaOptions } from "../options.js";
import { certificateFile, identityIn } from "./identity.js";

export const answerMs = 10_000;
const closeMs = 2000;
/** Small controllers refuse a request that names more nodes. */
const nodesPerRequest = 50;
const modes = {
  encrypt: MessageSecurityMode.SignAndEncrypt,
  sign: MessageSecurityMode.Sign,
  none: MessageSecurityMode.None,
};
/** The best first. Those that the standard has withdrawn rest on SHA-1, and are not used. */
const policies = [
  SecurityPolicy.Aes256_Sha256_RsaPss,
  SecurityPolicy.Aes128_Sha256_RsaOaep,
  SecurityPolicy.Basic256Sha256,
];

const trustUs = `Have the server trust this node's ${certificateFile}. Most list it as rejected by now.`;
const remedies: [RegExp, string][] = [
  [
    /BadUserAccessDenied|BadIdentityToken|user token policy/,
    "Check `username` and `password`, and that the server trusts this node.",
  ],
  [/BadCertificate|BadSecurityChecksFailed/, trustUs],
  [/BadTooMany/, "Close another client of the server, or raise its limits."],
];

type Session = ClientSession & ClientSessionRawSubscriptionService & ClientSessionPublishService;

/** One session with a server. It never connects again by itself, since the daemon must know of each break. */
export class Connection {
  session!: Session;
  #namespaces: string[] = [];
  #client?: OPCUAClient;
  #isClosed = false;
  /** Set while the server is judging this node's certificate. Many refuse it with no word of why. */
  #isIntroducing = false;

  constructor(
    private readonly options: OpcuaOptions,
    private readonly dir: string,
  ) {}

  async open(): Promise<void> {
    const { security, username, password = "" } = this.options;
    const identity = await identityIn(this.dir);
    let client = await this.#connect(identity);
    const endpoint = this.#choose(await client.getEndpoints());
    if (security !== "none") {
      await client.disconnect();
      const serverCertificate = this.#trusted(endpoint);
      const securityPolicy = endpoint.securityPolicyUri as SecurityPolicy;
      this.#isIntroducing = true;
      client = await this.#connect({ ...identity, securityMode: modes[security], securityPolicy, serverCertificate });
      this.#isIntroducing = false;
    }
    this.session = (await client.createSession(
      username === undefined
        ? { type: UserTokenType.Anonymous }
        : { type: UserTokenType.UserName, userName: username, password },
    )) as Session;
    await this.readNamespaces();
  }

  async readNamespaces(): Promise<void> {
    this.#namespaces = (await this.session.read({ nodeId: "i=2255" })).value.value ?? [];
  }

  /** Unset if the server has no such namespace. */
  nodeId(text: string): NodeId | undefined {
    const [, index = 0, uri, identifier] = nodeIdForm.exec(text) ?? [];
    const namespace = uri ? this.#namespaces.findIndex((one) => escaped(one) === uri) : Number(index);
    if (!identifier || namespace < 0 || namespace >= this.#namespaces.length) return undefined;
    return resolveNodeId(`ns=${namespace};${identifier}`);
  }

  /** It names the namespace by its URI, since a server may number them anew when it restarts. */
  textOf(id: NodeId): string {
    const uri = id.namespace > 0 && this.#namespaces[id.namespace];
    return uri ? id.toString().replace(/^ns=\d+/, () => `nsu=${escaped(uri)}`) : id.toString().replace(/^ns=0;/, "");
  }

  /** One result for each item. */
  async inParts<Item, Result>(items: Item[], ask: (part: Item[]) => Promise<Result[] | null>): Promise<Result[]> {
    const results: Result[] = [];
    for (let at = 0; at < items.length; at += nodesPerRequest)
      results.push(...((await ask(items.slice(at, at + nodesPerRequest))) ?? []));
    if (results.length !== items.length) throw new Error("it gave the wrong number of results");
    return results;
  }

  /** A controller has few sessions, and keeps one that was not closed for a minute. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.race([this.#client?.disconnect().catch(() => {}), setTimeout(closeMs)]);
  }

  faultOf(error: unknown): Fault {
    if (error instanceof Fault) return error;
    const text = messageOf(error);
    const [why = ""] = /\bBad[A-Z]\w+|\b(connect|getaddrinfo) E[A-Z_]+/.exec(text) ?? text.trim().split(/\s*\.?\n/);
    const otherwise = this.#isIntroducing ? trustUs : "Check the cable, the address and the server.";
    const remedy = remedies.find(([sign]) => sign.test(text))?.[1] ?? otherwise;
    return new Fault("unavailable", "source_down", `${this.options.url} cannot be read: ${why.slice(0, 200)}.`, remedy);
  }

  /** Always to `url`. The address that a server gives for itself is often wrong, and the fence has not seen it. */
  async #connect(options: OPCUAClientOptions): Promise<OPCUAClient> {
    if (this.#isClosed) throw new Error("it was stopped");
    this.#client = OPCUAClient.create({
      ...{ ...options, clientName: "Hubward", endpointMustExist: false, connectionStrategy: { maxRetry: 0 } },
      ...{ transportTimeout: 2 * answerMs, defaultTransactionTimeout: answerMs },
    });
    await this.#client.connect(this.options.url);
    return this.#client;
  }

  #choose(endpoints: EndpointDescription[]): EndpointDescription {
    const { security, url } = this.options;
    const best = (wanted: string, mode: MessageSecurityMode): EndpointDescription | undefined =>
      (wanted === "none" ? [SecurityPolicy.None] : policies)
        .map((policy) => endpoints.find((one) => one.securityMode === mode && one.securityPolicyUri === policy))
        .find(Boolean);
    const chosen = best(security, modes[security]);
    if (chosen) return chosen;
    const offered = Object.entries(modes).flatMap(([name, mode]) => (best(name, mode) ? name : []));
    const otherwise = offered.length > 0 ? `, or set \`security\` to ${offered.join(" or ")}` : "";
    const remedy = `Turn that on in the server, with Basic256Sha256 or a newer policy${otherwise}.`;
    throw new Fault("unavailable", "no_endpoint", `${url} does not offer \`security: ${security}\`.`, remedy);
  }

  /** The very bytes whose fingerprint is listed. Only the holder of their key can open the channel. */
  #trusted({ serverCertificate }: EndpointDescription): Buffer {
    const { url, fingerprint: listed } = this.options;
    const { raw, fingerprint256, fingerprint } = new X509Certificate(serverCertificate);
    const [sha256 = "", sha1] = [fingerprint256, fingerprint].map((one) => one.replaceAll(":", "").toLowerCase());
    if (listed?.includes(sha256)) return raw;
    throw new Fault(
      "forbidden",
      "server_untrusted",
      `${url} has ${listed ? "another certificate than the one in `fingerprint`" : "a certificate that is not trusted yet"}.`,
      `If the server itself shows the same (its SHA-1 thumbprint is ${sha1}), set \`fingerprint: ${sha256}\`.`,
    );
  }
}

const escaped = (uri: string): string => uri.replace(/[%;]/g, encodeURIComponent);
