import { z } from "zod";
import { fingerprint, keyText } from "../../../protocol/crypto.js";
import { Fault, parseJsonOr } from "../../../protocol/fault.js";
import { type ArtifactEntry, type RunRecord, readSegment } from "../../../protocol/ledger.js";
import { includes } from "../../../protocol/ranges.js";
import { signedReceipt } from "../../../protocol/receipt.js";

/** That a spoke made an artifact and a hub held it, in a form that needs neither of them to check. */
export const proof = z.strictObject({
  hubward_proof: z.literal(1),
  spoke_key: keyText,
  hub_key: keyText,
  /** A signed ledger segment that starts with the artifact's entry. */
  artifact: z.string(),
  /** One that starts with the entry of the run that made it. */
  run: z.string().optional(),
  /** The hub's signed receipt for the artifact's entry. */
  receipt: z.string(),
});
export type Proof = z.infer<typeof proof>;

export interface Proven {
  spoke: string;
  artifact: ArtifactEntry;
  run: RunRecord | undefined;
  hub: string;
  hub_fingerprint: string;
  /** When the hub said that it held the artifact. */
  receipt_time: number;
}

export function badProof(problem: string): Fault {
  const remedy = "It is damaged, altered or about something else. Write it again with `hubward trace --proof`.";
  return new Fault("integrity", "bad_proof", `The proof is not valid: ${problem}.`, remedy);
}

/** Everything that it returns was read from what is signed. */
export function checkProof(text: string, spokeFingerprint: string): Proven {
  const { spoke_key, hub_key, ...parts } = parseJsonOr(proof, text, badProof);
  if (fingerprint(spoke_key) !== spokeFingerprint.toLowerCase()) {
    throw badProof(`it is signed with the key ${fingerprint(spoke_key)}, not ${spokeFingerprint}`);
  }
  const { spoke, epoch, entries } = readSegment(Buffer.from(parts.artifact), spoke_key);
  const [first] = entries;
  if (first?.entry?.kind !== "artifact") throw badProof("it does not start with an artifact's entry");
  const made = parts.run === undefined ? undefined : readSegment(Buffer.from(parts.run), spoke_key).entries[0]?.entry;
  const run = made?.kind === "run" ? made.run : undefined;
  if (parts.run !== undefined && (!run || run.id !== first.entry.run))
    throw badProof("its run did not make its artifact");
  const receipt = signedReceipt.read(hub_key, Buffer.from(parts.receipt), "The proof's receipt");
  // The receipt may be from a hub above the spoke's own. The entry's hash fixes the spoke and its hub.
  const isOfChain = receipt.epoch === epoch;
  const isOfEntry = receipt.entries.some(([, last, hash]) => last === first.seq && hash === first.hash);
  if (!isOfChain || !isOfEntry || !includes(receipt.settled, first.seq))
    throw badProof("its receipt is not for its artifact");
  return {
    spoke,
    artifact: first.entry,
    run,
    hub: receipt.hub,
    hub_fingerprint: fingerprint(hub_key),
    receipt_time: receipt.time,
  };
}
