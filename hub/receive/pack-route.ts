import { compactQuery } from "../../protocol/compact/envelope.js";
import { codeOf } from "../../protocol/fault.js";
import { everything } from "../../protocol/ranges.js";
import { digestOf, signedReceipt } from "../../protocol/receipt.js";
import { packRoute } from "../../protocol/request.js";
import type { ApiContext } from "../../src/platform/http/context.js";
import { freeIfWhole } from "../../src/platform/system/buffers.js";
import { lacksConflictCopy } from "../records/damage.js";
import { holdingsOf } from "../records/ledger/epochs.js";
import { newReception, type Reception } from "./admission.js";
import { forkCode } from "./commit.js";
import { compactRequest } from "./compact-request.js";
import { PackReceiver } from "./pack-receiver.js";
import type { PackRequest } from "./pack-request.js";
import { plainRequest } from "./plain-request.js";
import { receiptFor } from "./receipts.js";
import type { Receiving } from "./receiving.js";

export function addPackRoute(receiving: Receiving): void {
  const summary = "Takes a pack, or an empty body, and answers with a signed receipt.";
  const isCompact = (c: ApiContext): boolean => !!receiving.writers && c.req.query(compactQuery) !== undefined;
  receiving.node.api.post(packRoute, { summary, access: "sync", provesItself: isCompact }, async ({ c, caller }) => {
    const request = await (isCompact(c) ? compactRequest(receiving, c) : plainRequest(receiving, c, caller));
    return answer(receiving, request).finally(request.close);
  });
}

async function answer(
  { node, admission, maxArtifactBytes, openParcels, rebuilder }: Receiving,
  request: PackRequest,
): Promise<Response> {
  const { claim, secret, keys } = request;
  const { spoke, nonce } = claim.stamp;
  const { key, epoch, head, clock, digest, early, compact: _, ...greeting } = request.contact;
  const isContact = !request.hasPack;
  // A spoke asks what the hub has only when it has given up on all its other requests.
  if (isContact && digest) await admission.abortUploads(spoke);
  const disagrees = digest !== undefined && !digestOf(await holdingsOf(node.db, { spoke, epoch })).startsWith(digest);
  const differs = disagrees || (digest !== undefined && (await lacksConflictCopy(node.db, spoke)));
  let current = newReception();
  const startedAt = node.system.clock.elapsed();
  const onWork = (): void => void current.activity++;
  const receiver = new PackReceiver(
    node,
    { spoke, publicKey: key, epoch, head },
    { route: "link", maxArtifactBytes, onWork, rebuilder, spent: freeIfWhole },
  );
  const take = async (reception: Reception): Promise<void> => {
    current = reception;
    await receiver.take(request.members(reception));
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
  // Or a spoke would take a busy hub for a slow link, and spend its own processor on compressing.
  const ownMs = isContact ? 0 : node.system.clock.elapsed() - startedAt - current.waitedMs;
  const extras = {
    refused: receiver.refused,
    fork,
    repeat_holds: !isNoted || undefined,
    receiving: elsewhere ? { ...elsewhere, ...here } : here,
    busy_ms: Math.round(Math.max(receiver.busyMs, ownMs)),
    compact: request.offer,
    early: (early !== undefined && (await receiver.takesEarly(early))) || undefined,
  };
  const news = await node.notices.newsFor({ spoke, epoch, greeting, credentials: claim.credentials, secret });
  return request.reply(signedReceipt.write(keys.signing, { ...receipt, ...extras, ...news }), receiver.segments);
}
