import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { compactFields, type ReceivedHead, readHead, shortMac, writeReply } from "../../protocol/compact/envelope.js";
import { forgotten, type Memory, readFrames } from "../../protocol/compact/frames.js";
import { mac, sameMac, sharedSecret } from "../../protocol/crypto.js";
import { Fault, parseJsonOr } from "../../protocol/fault.js";
import { spokeId } from "../../protocol/names.js";
import { type Member, Reader } from "../../protocol/pack.js";
import { contact as contactSchema } from "../../protocol/request.js";
import { badRequest } from "../../src/platform/http/api.js";
import { bodyOf } from "../../src/platform/http/body.js";
import type { ApiContext } from "../../src/platform/http/context.js";
import type { KeySet } from "../identity/keys.js";
import type { Credentials } from "../identity/registry.js";
import { entriesBetween } from "../records/ledger/entries.js";
import { noted, type Reception } from "./admission.js";
import type { PackRequest } from "./pack-request.js";
import type { Receiving } from "./receiving.js";

/** As long as HTTP's own headers may take. */
const headMs = 60_000;

/** The same for every cause, since a caller with no token must not learn which spokes exist. */
function stranger(): Fault {
  const remedy = "Make a contact on the plain wire, whose answer says why.";
  return new Fault("unauthenticated", "bad_mac", "The request is not from a spoke that this hub knows.", remedy);
}

/** Finds the spoke, and the generation of the hub's keys that it made its MAC with. */
async function senderOf(
  { node, memos }: Receiving,
  head: ReceivedHead,
): Promise<{ credentials: Credentials; keys: KeySet; macWith(secret: string): string }> {
  if (!spokeId.safeParse(head.spoke).success) throw stranger();
  const credentials = await node.registry.credentials(head.spoke).catch((error: unknown) => {
    throw error instanceof Fault && error.kind === "unauthenticated" ? stranger() : error;
  });
  const boxKey = credentials.publicKey && (await memos.boxKeyOf(head.spoke, credentials.publicKey));
  if (!boxKey) throw stranger();
  for (const keys of await node.keys.all()) {
    let shared: string;
    try {
      shared = sharedSecret(keys.sealing.secretKey, boxKey);
    } catch {
      // Some 32 bytes are no usable key.
      break;
    }
    const macWith = (secret: string): string => shortMac(mac(secret, ...compactFields(node.id, shared, head.bytes)));
    const secrets = [credentials.secret, ...credentials.outgoingSecrets];
    if (secrets.some((secret) => sameMac(head.mac, macWith(secret)))) return { credentials, keys, macWith };
  }
  throw stranger();
}

/** Sends no header but the length. The usual ones would be a third of an idle contact, and HTTP/1.1 needs none of them. */
function bareResponse({ env }: ApiContext, body: Buffer): Response {
  const outgoing = env?.outgoing;
  if (!outgoing) return new Response(new Uint8Array(body));
  outgoing.sendDate = false;
  if (outgoing.shouldKeepAlive && outgoing.req.httpVersion === "1.1") outgoing.removeHeader("connection");
  outgoing.writeHead(200, { "content-length": body.length }).end(body);
  return RESPONSE_ALREADY_SENT;
}

/** A request that says who it is at the start of its body, and leaves out what the hub has. */
export async function compactRequest(receiving: Receiving, c: ApiContext): Promise<PackRequest> {
  const { node, gate, memos, writers } = receiving;
  const arrivedAt = await gate.arrival();
  const hurry = new AbortController();
  let reception: Reception | undefined;
  const reader = new Reader(noted(bodyOf(c, hurry.signal), node.system.clock, () => reception));
  try {
    const deadline = setTimeout(() => hurry.abort(), headMs);
    const head = await readHead(reader).finally(() => clearTimeout(deadline));
    const { spoke, nonce, timestamp, hasPack } = head;
    const { credentials, macWith, keys } = await senderOf(receiving, head);
    const claim = { stamp: { spoke, hub: node.id, nonce, timestamp }, mac: head.mac, credentials, arrivedAt };
    const { secret } = await gate.admit(claim, macWith, keys.tag);
    const memo = head.memo === undefined ? undefined : await memos.recall(spoke, head.memo);
    if (head.memo && !memo) throw forgotten("an earlier contact");
    const contactText = head.contactText(memo);
    const contact = parseJsonOr(contactSchema, contactText, badRequest);
    if (contact.key !== credentials.publicKey) throw stranger();
    if (head.remember) await memos.remember(spoke, Buffer.from(contactText));
    if (!hasPack) await reader.close();

    const chain = { spoke, hub: node.id, epoch: contact.epoch };
    const memory: Memory = {
      entries: (range) => entriesBetween(node.db, chain, range),
      recall: (id) => memos.recall(spoke, id),
      remember: (text) => memos.remember(spoke, text),
    };
    return {
      ...{ claim, contact, secret, keys, hasPack },
      offer: `${contact.compact}` === `${writers}` ? undefined : writers,
      async *members(admitted): AsyncGenerator<Member> {
        reception = admitted;
        admitted.abandoned.signal.addEventListener("abort", () => hurry.abort());
        if (hasPack) yield* readFrames(reader, chain, memory);
      },
      reply: (signed, segments) =>
        bareResponse(c, writeReply({ ...claim.stamp, epoch: chain.epoch, segments }, signed)),
      close: () => reader.close(),
    };
  } catch (error) {
    await reader.close();
    throw error;
  }
}
