import { z } from "zod";
import { isSignedBy, mac, signatureText } from "../../protocol/crypto.js";
import { decompressed } from "../../protocol/decompress.js";
import { Fault, parseJsonOr } from "../../protocol/fault.js";
import { readPack } from "../../protocol/pack.js";
import { receiptType } from "../../protocol/receipt.js";
import { contact as contactSchema, packFields, packHeaders } from "../../protocol/request.js";
import type { Caller } from "../../src/platform/auth/caller.js";
import { badRequest } from "../../src/platform/http/api.js";
import { bodyOf } from "../../src/platform/http/body.js";
import type { ApiContext } from "../../src/platform/http/context.js";
import type { Clock } from "../../src/platform/system/clock.js";
import { noted, type Reception } from "./admission.js";
import { header } from "./gate.js";
import type { PackRequest } from "./pack-request.js";
import type { Receiving } from "./receiving.js";

function packBytes(c: ApiContext, clock: Clock, reception: Reception): AsyncIterable<Buffer> {
  const body = noted(bodyOf(c, reception.abandoned.signal), clock, () => reception);
  const encoding = header(c, "content-encoding", z.enum(["br", "identity"]).optional());
  return encoding === "br" ? decompressed(body) : body;
}

/** A request that says who it is in its headers, and has a tar for a body. */
export async function plainRequest(
  { node, gate, memos, writers }: Receiving,
  c: ApiContext,
  caller: Caller,
): Promise<PackRequest> {
  const claim = await gate.claimOf(c, caller);
  const { spoke } = claim.stamp;
  const contactText = header(c, packHeaders.contact, z.string());
  const fields = packFields(claim.stamp, contactText);
  const contact = parseJsonOr(contactSchema, contactText, badRequest);
  const { key, box_key, compact } = contact;
  const { secret, keys } = await gate.admit(claim, (one) => mac(one, ...fields), contact.hub_key);
  if (!isSignedBy(key, header(c, packHeaders.signature, signatureText), ...fields)) {
    const message = "The request's signature does not match the key that it names.";
    throw new Fault("unauthenticated", "bad_request_signature", message, "Sign it with the spoke's own key.");
  }
  if (claim.credentials.publicKey !== key) await node.registry.bindKey(spoke, key);
  const offer = compact && box_key ? writers : undefined;
  if (offer && box_key) await memos.setBoxKey(spoke, key, box_key);
  return {
    ...{ claim, contact, secret, keys, offer },
    hasPack: c.req.header("content-length") !== "0",
    members: (reception) => readPack(packBytes(c, node.system.clock, reception)),
    reply: (signed) => c.body(signed.toString(), 200, { "content-type": receiptType }),
  };
}
