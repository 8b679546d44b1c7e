import { promisify } from "node:util";
import zlib from "node:zlib";
import { z } from "zod";
import {
  fileHeaders,
  fileMac,
  fileRoute,
  maxReconcileEntries,
  type ReconcileReply,
  reconcileMac,
  reconcileRequest,
  reconcileRoute,
} from "../../protocol/arc.js";
import { sha256 } from "../../protocol/crypto.js";
import { codeOf, Fault, parseJsonOr } from "../../protocol/fault.js";
import { arcPath, sha256Hex } from "../../protocol/names.js";
import { badRequest } from "../../src/platform/http/api.js";
import { bodyOf, readBody, tooLarge } from "../../src/platform/http/body.js";
import type { ApiContext } from "../../src/platform/http/context.js";
import { recordToldConflicts, type ToldConflict } from "../records/conflicts.js";
import { Copies } from "../records/copies.js";
import type { Content, Upload } from "../store/store.js";
import { type Claim, header, wholeNumber } from "./gate.js";
import type { HubNode } from "./node.js";
import type { Receiving } from "./receiving.js";
import { admitUpload } from "./room.js";

const maxReconcileBytes = 256 * maxReconcileEntries;
const byteCount = wholeNumber.refine((count) => count >= 0, "must not be negative");

function tooManyEntries(): Fault {
  const message = `A reconcile request holds at most ${maxReconcileEntries} entries and ${maxReconcileBytes} bytes.`;
  const details = { max_entries: maxReconcileEntries };
  return new Fault("too_large", "too_many_entries", message, "Send it in smaller pages.", { details });
}

async function reconcileBody(c: ApiContext): Promise<Buffer> {
  try {
    const body = await readBody(c, maxReconcileBytes);
    if (c.req.header("content-encoding") !== "gzip") return body;
    return await promisify(zlib.gunzip)(body, { maxOutputLength: maxReconcileBytes });
  } catch (error) {
    if (codeOf(error) === tooLarge(0).code || codeOf(error) === "ERR_BUFFER_TOO_LARGE") throw tooManyEntries();
    throw error instanceof Fault ? error : badRequest("its gzip is damaged");
  }
}

async function noteArcContact(node: HubNode, { stamp, credentials, arrivedAt }: Claim): Promise<void> {
  if (credentials.publicKey) {
    const message = `Spoke ${stamp.spoke} has a signing key, so a MAC alone no longer speaks for it.`;
    throw new Fault("unauthenticated", "signature_required", message, "Set hub.protocol to hubward on the spoke.");
  }
  const skewMs = stamp.timestamp * 1000 - arrivedAt;
  await node.registry.seen(stamp.spoke, { route: "arc", heardThrough: arrivedAt, skewMs });
}

async function reconcile(node: HubNode, spoke: string, body: Buffer): Promise<ReconcileReply> {
  const { entries } = parseJsonOr(reconcileRequest, body.toString(), badRequest);
  if (entries.length > maxReconcileEntries) throw tooManyEntries();
  const paths = new Set(entries.map(({ path }) => path));
  if (paths.size < entries.length) throw badRequest("a path is listed twice");
  const copies = await Copies.of(node.db, spoke, paths);
  const reply: ReconcileReply = { missing: [], present: [], conflicts: [] };
  const told: ToldConflict[] = [];
  for (const entry of entries) {
    const owner = copies.ownerOf(entry.path);
    if (owner === undefined || copies.find(entry)?.damage) reply.missing.push(entry.path);
    else if (owner === entry.sha256 || copies.stateOf(entry) === "superseded") reply.present.push(entry.path);
    else {
      reply.conflicts.push({ Path: entry.path, TheirSHA256: owner });
      told.push({ spoke_id: spoke, path: entry.path, sha256: entry.sha256, told_at: node.system.clock.now() });
    }
  }
  await recordToldConflicts(node.db, told);
  return reply;
}

function conflict(path: string, theirs: string): Fault {
  const details = { outcome: "conflict", their_sha256: theirs };
  const remedy = "Settle it with `hubward conflicts` on the hub, or send it under another path.";
  return new Fault("conflict", "conflict", `The hub holds ${path} with other content.`, remedy, { details });
}

/** Arc's wire ignores whatever a body holds past the file's end. */
async function* firstBytes(chunks: AsyncIterable<Buffer>, length: number): AsyncGenerator<Buffer> {
  let left = length;
  if (left === 0) return;
  for await (const chunk of chunks) {
    yield chunk.subarray(0, left);
    left -= chunk.length;
    if (left <= 0) return;
  }
}

async function receiveFile(
  node: HubNode,
  c: ApiContext,
  upload: Upload,
  size: number,
  offset: number,
): Promise<Response> {
  const { staging } = node.store;
  const { spoke, path } = upload;
  const copies = await Copies.of(node.db, spoke, [path]);
  const state = copies.stateOf(upload);
  const owner = copies.find(upload)?.damage ? undefined : copies.ownerOf(path);
  if (state === "held" || state === "superseded") return c.json({ outcome: "already_present", bytes_accepted: size });
  if (owner && !state) {
    await recordToldConflicts(node.db, [
      { spoke_id: spoke, path, sha256: upload.sha256, told_at: node.system.clock.now() },
    ]);
  }
  if (owner && (state || offset > 0)) throw conflict(path, owner);

  await admitUpload(node, upload, offset, size - offset);
  if (offset === 0) await staging.discard(upload);
  if (offset === (await staging.length(upload)))
    await staging.write(upload, offset, firstBytes(bodyOf(c), size - offset));
  const content: Content | "mismatch" | undefined =
    size === 0 ? emptyContent(upload) : await staging.finish(upload, size);
  // Arc's spoke stops at a conflict, so its copy can be kept only if it came whole.
  if (owner && typeof content !== "object") {
    await staging.discard(upload);
    throw conflict(path, owner);
  }
  if (!content) return c.json({ outcome: "partial", bytes_accepted: await staging.length(upload) }, 206);
  if (content === "mismatch") {
    const message = `The bytes of ${path} do not match its SHA-256.`;
    const details = { outcome: "checksum_mismatch" };
    throw new Fault("integrity", "checksum_mismatch", message, "Hash it again, and send it from the start.", {
      details,
    });
  }
  const [result] = await node.committer.commit({ spoke, route: "arc", arrivals: [{ ...upload, size, content }] });
  if (result?.outcome === "conflict") throw conflict(path, result.their_sha256);
  if (result?.outcome === "refused") throw badRequest(result.fault.message);
  return c.json({ outcome: result?.outcome, bytes_accepted: size });
}

function emptyContent(upload: Upload): Content | "mismatch" {
  return upload.sha256 === sha256("") ? { bytes: Buffer.alloc(0) } : "mismatch";
}

/** Arc's two sync routes, for spokes that speak only its wire. */
export function addArcRoutes({ node, gate, admission, maxArtifactBytes }: Receiving): void {
  const access = "sync";

  node.api.post(reconcileRoute, { summary: "Says which files the hub has.", access }, async ({ c, caller }) => {
    const claim = await gate.claimOf(c, caller);
    // This MAC covers the body, which is why the token comes first and the body is small.
    const body = await reconcileBody(c);
    await gate.admit(claim, (secret) => reconcileMac(secret, claim.stamp, body));
    await noteArcContact(node, claim);
    return reconcile(node, claim.stamp.spoke, body);
  });

  node.api.post(fileRoute, { summary: "Takes a file, or the next slice of one.", access }, async ({ c, caller }) => {
    const claim = await gate.claimOf(c, caller);
    const { spoke, nonce } = claim.stamp;
    const upload = {
      spoke,
      path: header(c, fileHeaders.path, arcPath),
      sha256: header(c, fileHeaders.sha256, sha256Hex),
    };
    const size = header(c, fileHeaders.size, byteCount);
    const offset = header(c, fileHeaders.offset, z.optional(byteCount)) ?? 0;
    if (offset > size) throw badRequest(`the offset ${offset} is past the size ${size}`);
    await gate.admit(claim, (secret) => fileMac(secret, claim.stamp, upload.path, upload.sha256));
    await noteArcContact(node, claim);
    if (size > maxArtifactBytes) throw tooLarge(maxArtifactBytes);
    return admission.during(spoke, nonce, () => receiveFile(node, c, upload, size, offset));
  });
}
