import { z } from "zod";
import { lengthPrefixed, sha256 } from "./crypto.js";
import { epochId, sequenceNumber, wallTime } from "./ledger.js";
import { hubId, sha256Hex, spokeId } from "./names.js";
import { news } from "./notices.js";
import { intersect, type Ranges, ranges } from "./ranges.js";
import { SignedDocument } from "./signed.js";

export const receiptType = "application/vnd.hubward.receipt";
export const maxReceiptBytes = 32 << 20;
/** A receipt that names this many conflicts may have left others out. */
export const mostConflicts = 10_000;

/** The code in `refused` for an artifact that the hub could not make from its recipe. */
export const recipeRefused = "recipe_refused";

export const receipt = news.extend({
  hub: hubId,
  spoke: spokeId,
  epoch: epochId,
  /** The nonce of the request, or the ID of the bundle, that this answers. */
  answers: z.string(),
  time: wallTime,
  /** The entries that this receipt speaks of. Within them, whatever it does not name the hub does not have. */
  scope: ranges,
  /** Ledger entries held. Each range has the chain's hash at its end, which fixes every entry's content. */
  entries: z.array(z.tuple([sequenceNumber, sequenceNumber, sha256Hex])),
  /** Entries that need nothing more. For an artifact's entry: its bytes are verified and durable. */
  settled: ranges,
  /** Artifacts kept outside the tables, since their path has other content. */
  conflicts: z.array(z.object({ seq: sequenceNumber, their_sha256: sha256Hex })),
  /** Artifacts of this delivery that were not taken. */
  refused: z.array(z.object({ seq: sequenceNumber, code: z.string(), message: z.string() })),
  /** Byte offsets held of unfinished uploads, by `uploadId`. */
  staged: z.record(sha256Hex, ranges),
  /** The delivery's entries contradict those that the hub has under this epoch. */
  fork: z.boolean().optional(),
  /** For each of the spoke's other open requests, by nonce, a number that grows while the hub works on it. */
  receiving: z.record(z.string(), z.number()).optional(),
  /** Time that the request spent on the hub's own work, which says nothing about the link's speed. */
  busy_ms: z.number().optional(),
  /** The hub takes the compact wire from this spoke, and recipes of these writers. */
  compact: z.array(z.int()).max(256).optional(),
  /** The hub takes the early bytes that the contact asked about. */
  early: z.boolean().optional(),
});
export type Receipt = z.infer<typeof receipt>;

export const signedReceipt = new SignedDocument("hubward-receipt", receipt);

/** Sent with a refusal for a stale timestamp, so that a spoke with a wrong clock can try again. */
export const signedTime = new SignedDocument("hubward-time", z.object({ answers: z.string(), time: wallTime }));

/** What the hub has of one epoch, as either side knows it. */
export interface Holdings {
  entries: Ranges;
  settled: Ranges;
}

export function digestOf({ entries, settled }: Holdings): string {
  return sha256(JSON.stringify([entries, intersect(settled, entries)]));
}

export function uploadId(artifact: { path: string; sha256: string }): string {
  return sha256(lengthPrefixed(artifact.path, artifact.sha256));
}
