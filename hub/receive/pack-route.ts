import { pipeline, Readable } from "node:stream";
import zlib from "node:zlib";
import { z } from "zod";
import { isSignedBy, mac, signatureText } from "../../protocol/crypto.js";
import { codeOf, Fault, messageOf, parseJsonOr } from "../../protocol/fault.js";
import { badPack, readPack } from "../../protocol/pack.js";
import { everything } from "../../protocol/ranges.js";
import { digestOf, receiptType, signedReceipt } from "../../protocol/receipt.js";
import { contact as contactSchema, packFields, packHeaders, packRoute } from "../../protocol/request.js";
import { badRequest } from "../../src/platform/http/api.js";
import { bodyOf } from "../../src/platform/http/body.js";
import type { ApiContext } from "../../src/platform/http/context.js";
import { lacksConflictCopy } from "../records/damage.js";
import { holdingsOf } from "../records/ledger/epochs.js";
import { type Admission, newReception, type Reception } from "./admission.js";
import { forkCode } from "./commit.js";
import { type Gate, header } from "./gate.js";
import type { HubNode } from "./node.js";
import { PackReceiver } from "./pack-receiver.js";
import type { OpenParcels } from "./parts.js";
import { receiptFor } from "./receipts.js";

export interface Receiving {
  node: HubNode;
  gate: Gate;
  admission: Admission;
  maxArtifactBytes: number;
  openParcels: OpenParcels;
}

/** When the input is cut, everything that it did carry comes out before the error. */
async function* decompressed(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let cut: unknown;
  async function* untilCut(): AsyncGenerator<Buffer> {
    try {
      yield* chunks;
    } catch (error) {
      cut = error;
    }
  }
  const options = { finishFlush: zlib.constants.BROTLI_OPERATION_FLUSH, chunkSize: 128 << 10 };
  try {
    yield* pipeline(Readable.from(untilCut(), { objectMode: false }), zlib.createBrotliDecompress(options), () => {});
  } catch (error) {
    throw badPack(`its compression is damaged (${messageOf(error)})`);
  }
  if (cut) throw cut;
}

function packBytes(c: ApiContext, reception: Reception): AsyncIterable<Buffer> {
  async function* counted(): AsyncGenerator<Buffer> {
    for await (const chunk of bodyOf(c, reception.abandoned.signal)) {
      reception.activity += chunk.length;
      yield chunk;
    }
  }
  const encoding = header(c, "content-encoding", z.enum(["br", "identity"]).optional());
  return encoding === "br" ? decompressed(counted()) : counted();
}

export function addPackRoute({ node, gate, admission, maxArtifactBytes, openParcels }: Receiving): void {
  const summary = "Takes a pack, or an empty body, and answers with a signed receipt.";
  node.api.post(packRoute, { summary, access: "sync" }, async ({ c, caller }) => {
    const claim = await gate.claimOf(c, caller);
    const { spoke, nonce } = claim.stamp;
    const contactText = header(c, packHeaders.contact, z.string());
    const fields = packFields(claim.stamp, contactText);
    const { key, epoch, head, clock, digest, ...greeting } = parseJsonOr(contactSchema, contactText, badRequest);
    const { secret, keys } = await gate.admit(claim, (one) => mac(one, ...fields), greeting.hub_key);
    if (!isSignedBy(key, header(c, packHeaders.signature, signatureText), ...fields)) {
      const message = "The request's signature does not match the key that it names.";
      throw new Fault("unauthenticated", "bad_request_signature", message, "Sign it with the spoke's own key.");
    }
    if (claim.credentials.publicKey !== key) await node.registry.bindKey(spoke, key);

    const isContact = c.req.header("content-length") === "0";
    // A spoke asks what the hub has only when it has given up on all its other requests.
    if (isContact && digest) await admission.abortUploads(spoke);
    const disagrees = digest !== undefined && digest !== digestOf(await holdingsOf(node.db, { spoke, epoch }));
    const differs = disagrees || (digest !== undefined && (await lacksConflictCopy(node.db, spoke)));
    let current = newReception();
    const onWork = (): void => void current.activity++;
    const receiver = new PackReceiver(
      node,
      { spoke, publicKey: key, epoch, head },
      { route: "link", maxArtifactBytes, onWork },
    );
    const take = async (reception: Reception): Promise<void> => {
      current = reception;
      await receiver.take(readPack(packBytes(c, reception)));
      if (receiver.counts.committed > 0) await openParcels(spoke, onWork);
    };
    let fork: true | undefined;
    let [isWhole, isNoted] = [false, false];
    try {
      // An empty request costs next to nothing, and a spoke needs it answered to learn that the hub is only busy.
      if (isContact) await take(current);
      else await admission.during(spoke, nonce, (one) => node.coordination.showActivity(spoke, nonce, one, take(one)));
      isWhole = true;
    } catch (error) {
      if (codeOf(error) !== forkCode) throw error;
      fork = true;
    } finally {
      // A spoke that was rolled back may mean other entries by `head` than the hub has, until the two have compared.
      const isSure = !greeting.declared || (isWhole && !disagrees);
      isNoted = await node.registry.seen(spoke, {
        route: "link",
        heardThrough: isSure ? claim.arrivedAt : undefined,
        skewMs: clock - claim.arrivedAt,
        greeting,
      });
    }

    const receipt = await receiptFor(node, { spoke, epoch }, nonce, differs ? everything : receiver.scope);
    const here = admission.activityOf(spoke);
    const elsewhere = isContact ? await node.coordination.activityElsewhere(spoke) : undefined;
    const extras = {
      refused: receiver.refused,
      fork,
      repeat_holds: !isNoted || undefined,
      receiving: elsewhere ? { ...elsewhere, ...here } : here,
      busy_ms: Math.round(receiver.busyMs),
    };
    const news = await node.notices.newsFor({ spoke, greeting, credentials: claim.credentials, secret });
    const signed = signedReceipt.write(keys.signing, { ...receipt, ...extras, ...news });
    return c.body(signed.toString(), 200, { "content-type": receiptType });
  });
}
