import fs from "node:fs";
import path from "node:path";
import { arcLimits, isArcAckOf, peekArcAck } from "../../protocol/bundle/arc.js";
import { type BundleFormat, badBundle, idInName, layouts } from "../../protocol/bundle/layout.js";
import { Seal } from "../../protocol/bundle/seal.js";
import { Fault, type FaultBody } from "../../protocol/fault.js";
import { includes, rangesOf } from "../../protocol/ranges.js";
import { maxReceiptBytes, type Receipt, signedReceipt } from "../../protocol/receipt.js";
import { type Found, findBundles, inFolder, readSmall } from "../../src/delivery/drives/drive.js";
import type { OutboxRow } from "../../src/delivery/schema.js";
import { isoTime } from "../../src/platform/text/format.js";
import { artifactsIn, type Bundle } from "./bundles.js";
import type { Courier } from "./courier.js";
import { takeOrderFiles } from "./order-files.js";

interface Applied {
  bundle_id: string;
  imported_at?: string;
  synced: number;
  conflicts: { path: string; their_sha256: string }[];
  warnings: string[];
}

/** The totals of all acks, and the ID and time of the last. */
export interface AckResult extends Omit<Applied, "bundle_id"> {
  applied: boolean;
  reason?: string;
  bundle_id?: string;
  hub_id: string;
  /** The bundles whose acks were applied. */
  bundles: string[];
  /** Acks for this spoke that did not verify. */
  refused: FaultBody[];
}

/** An ack on a drive. */
interface Candidate {
  folder: string;
  name: string;
  format: BundleFormat;
  /** The bundle that its folder is named after, if that is this spoke's. */
  bundle?: Bundle;
  /** It must be this spoke's, so failing that is an error rather than a sign that it is another's. */
  expected: boolean;
}

const importAgain = "Import the bundle again on the hub, which writes a fresh ack.";
const badAck = (name: string, problem: string): Fault => badBundle(name, problem, importAgain, "bad_ack");

async function unsealed(
  { bundles }: Courier,
  { bundle }: Candidate,
  sealed: Buffer,
): Promise<{ bytes?: Buffer; seal?: Seal }> {
  for (const key of bundle?.key ? [bundle.key] : await bundles.sealKeys()) {
    const seal = new Seal(Buffer.from(key, "hex"));
    const bytes = seal.open("ack", sealed);
    if (bytes) return { bytes, seal };
  }
  return {};
}

/** The verified receipt and the key that signed it, or nothing if the ack is another spoke's. */
async function receiptIn(
  courier: Courier,
  ack: Candidate,
): Promise<{ receipt: Receipt; signer: string; seal?: Seal } | undefined> {
  const { spoke, hub } = courier.node.delivery.identity;
  const raw = await readSmall(ack.folder, ack.name, maxReceiptBytes);
  const { bytes, seal } = ack.format === "sealed" ? await unsealed(courier, ack, raw) : { bytes: raw };
  if (!bytes && ack.expected) throw badAck(ack.name, "it is damaged, or answers no sealed bundle of this spoke.");
  if (!bytes) return undefined;
  const named = signedReceipt.peek(bytes, "it");
  if (named.spoke !== spoke || named.hub !== hub.id || hub.protocol === "arc") {
    if (ack.expected) throw badAck(ack.name, `it is for spoke ${named.spoke} of hub ${named.hub}.`);
    return undefined;
  }
  ack.expected = true;
  // The hub's key may have been rotated while the drive was away.
  const then = (await courier.bundles.get(named.answers))?.hub_key;
  const signer = then && signedReceipt.isSignedBy(then, bytes) ? then : hub.publicKey;
  return { receipt: signedReceipt.read(signer, bytes, "it"), signer, seal };
}

async function applyReceipt({ node, bundles }: Courier, receipt: Receipt): Promise<Applied> {
  const { receipts, outbox, files, ledger } = node.delivery;
  const bundle = await bundles.get(receipt.answers);
  const { synced, reopened, forked } = await receipts.apply(receipt, bundle?.before ?? { entries: [], settled: [] });
  const applied: Applied = {
    bundle_id: receipt.answers,
    imported_at: isoTime(receipt.time),
    synced,
    conflicts: [],
    warnings: [],
  };
  if (forked) {
    const stale = (await bundles.inStates(["exported"])).filter(({ epoch }) => epoch !== ledger.epoch);
    for (const one of stale) await bundles.close(one, "reverted");
    const warning =
      "The hub has another history of this spoke (a clone, or a restored image). It goes on in a new epoch.";
    return { ...applied, warnings: stale.length > 0 ? [warning] : [] };
  }
  if (reopened > 0) applied.warnings.push(`The hub has lost ${reopened} that it had. They go again.`);
  const refusals = new Map((bundle?.before ? receipt.refused : []).map((refusal) => [refusal.seq, refusal]));
  for await (const row of bundles.rows(rangesOf([...refusals.keys()]))) {
    const { code, message = "" } = refusals.get(row.seq) ?? {};
    if (code === "checksum_mismatch") await files.recheck(row);
    else await outbox.fail(node.db, row.seq, message);
    applied.warnings.push(message);
  }
  for await (const row of bundles.rows(rangesOf(receipt.conflicts.map(({ seq }) => seq)))) {
    if (row.state === "failed" && row.their_sha256)
      applied.conflicts.push({ path: row.path, their_sha256: row.their_sha256 });
  }
  if (bundle) await bundles.close(bundle, "answered", receipt);
  return applied;
}

async function applyArcAck({ node, bundles }: Courier, candidate: Candidate): Promise<Applied | undefined> {
  const { identity, outbox } = node.delivery;
  const { folder, name } = candidate;
  const ack = peekArcAck(await readSmall(folder, name, arcLimits.ackBytes));
  if (ack.spoke_id !== identity.spoke || ack.hub_id !== identity.hub.id) {
    if (candidate.expected) throw badAck(name, `it is for spoke ${ack.spoke_id} of hub ${ack.hub_id}.`);
    return undefined;
  }
  candidate.expected = true;
  if (!isArcAckOf(identity.secret, ack))
    throw badAck(name, "its MAC does not match its content and this spoke's secret.");
  const bundle = await bundles.get(ack.bundle_id);
  if (node.protocol !== "arc" && bundle?.format !== "arc") {
    throw badAck(name, "it has only a MAC, and answers no bundle that this spoke wrote in Arc's form.");
  }
  // It names paths and no hashes, so it can speak only for the version that the bundle carried, or the only one.
  const carried = artifactsIn(bundle?.packs ?? []);
  const rowsOn = async (paths: string[]): Promise<OutboxRow[]> => {
    const rows = await outbox.onPaths(node.db, paths);
    const versions = new Map<string, number>();
    for (const row of rows) versions.set(row.path, (versions.get(row.path) ?? 0) + 1);
    return rows.filter(
      (row) => includes(carried, row.seq) || (node.protocol === "arc" && versions.get(row.path) === 1),
    );
  };
  const held = rangesOf((await rowsOn(ack.paths ?? [])).map(({ seq }) => seq));
  const theirs = new Map(ack.conflicts?.map((conflict) => [conflict.Path, conflict.TheirSHA256]));
  const contested = await rowsOn([...theirs.keys()]);
  const synced = await node.db.transaction().execute(async (trx) => {
    for (const row of contested) await outbox.conflict(trx, row.seq, theirs.get(row.path) ?? "");
    return outbox.markSynced(trx, held);
  });
  if (bundle) await bundles.close(bundle, "answered");
  const conflicts = [...theirs].map(([path, their_sha256]) => ({ path, their_sha256 }));
  return { bundle_id: ack.bundle_id, imported_at: isoTime(ack.imported_at * 1000), synced, conflicts, warnings: [] };
}

async function applyOne(courier: Courier, ack: Candidate): Promise<Applied | undefined> {
  if (ack.format === "arc") return applyArcAck(courier, ack);
  const verified = await receiptIn(courier, ack);
  if (!verified) return undefined;
  const applied = await applyReceipt(courier, verified.receipt);
  await courier.node.delivery.notices.take(verified.receipt, verified.signer);
  applied.warnings.push(...(await takeOrderFiles(courier.node.delivery.notices.downloads, ack.folder, verified.seal)));
  return applied;
}

/** Applies this spoke's acks and passes over others'. One that does not verify changes nothing, and stops no other. */
export async function applyAcks(
  courier: Courier,
  found: (Found & { name?: string })[],
  named: boolean,
): Promise<AckResult> {
  const all: Applied[] = [];
  const refused: FaultBody[] = [];
  for (const { folder, id, ack: format, name = format && layouts[format].ack } of found) {
    if (!format || !name) continue;
    const bundle = await courier.bundles.get(id);
    const ack = { folder, name, format, bundle, expected: named || bundle !== undefined };
    try {
      const applied = await applyOne(courier, ack);
      if (applied) all.push(applied);
    } catch (error) {
      const { kind, message, details } = Fault.from(error);
      if (kind !== "integrity") throw error;
      const problem = details.file === undefined ? message : message.slice(`${details.file}: `.length);
      if (ack.expected) refused.push(inFolder(folder, badAck(name, problem)).toJSON());
    }
  }
  await courier.node.delivery.notices.settled();
  const conflicts = new Map(all.flatMap((one) => one.conflicts).map((conflict) => [conflict.path, conflict]));
  return {
    applied: all.length > 0,
    reason: all.length > 0 ? undefined : "no ack for this spoke",
    bundle_id: all.at(-1)?.bundle_id,
    hub_id: courier.node.delivery.identity.hub.id,
    imported_at: all.at(-1)?.imported_at,
    synced: all.reduce((sum, { synced }) => sum + synced, 0),
    conflicts: [...conflicts.values()],
    warnings: all.flatMap(({ warnings }) => warnings),
    bundles: all.map(({ bundle_id }) => bundle_id),
    refused,
  };
}

/** `target` is a drive, a bundle, or an ack's own file under any name with its extension. */
export async function applyAcksAt(courier: Courier, target: string): Promise<AckResult> {
  const { allowed, bundles, settings } = courier;
  const real = await allowed.existing(target);
  const extensions: Record<string, BundleFormat> = { ".json": "arc", ".sealed": "sealed" };
  const [folder, name] = [path.dirname(real), path.basename(real)];
  const isFolder = fs.statSync(real).isDirectory();
  const found = isFolder
    ? await findBundles(real, allowed.isOwn)
    : [
        {
          folder,
          name,
          id: idInName(path.basename(folder)),
          ack: extensions[path.extname(name).toLowerCase()] ?? "plain",
        },
      ];
  const result = await applyAcks(courier, found, !isFolder || found[0]?.folder === real);
  await bundles.review(settings.reoffer_after);
  return result;
}
