import { setImmediate } from "node:timers/promises";
import { codeOf } from "../../../protocol/fault.js";
import type { Chain } from "../../../protocol/ledger.js";
import { chainHash, isSignedHead } from "../../../protocol/ledger.js";
import type { Finding } from "../../../src/platform/service.js";
import type { Db } from "../db.js";
import { entriesBetween } from "./entries.js";
import type { EpochName } from "./epochs.js";
import { listEpochs } from "./epochs.js";
import { listHeads } from "./signatures.js";

interface Verified {
  count: number;
  problems: Finding[];
}

const remedy = "Put it back from a backup.";

/** Recomputes each stored segment's chain and checks it against the spoke's signature. */
export async function verifyLedgers(db: Db, chainOf: (name: EpochName) => Promise<Chain>): Promise<Verified> {
  const result: Verified = { count: 0, problems: [] };
  for (const name of await listEpochs(db)) {
    const { spoke, epoch, publicKey } = name;
    const chain = await chainOf(name);
    let reached = { seq: 0, hash: "" };
    for (const { first, last, previous, signature } of await listHeads(db, name)) {
      let hash = previous;
      let intact = first !== reached.seq + 1 || first === 1 || previous === reached.hash;
      // A pack that cannot be opened leaves the chain short of what was signed.
      const entries = await entriesBetween(db, name, [first, last]).catch((error: unknown) =>
        codeOf(error) === "damaged_state" ? [] : Promise.reject(error),
      );
      for (const entry of entries) {
        hash = chainHash(hash, entry.seq, entry.text);
        intact &&= hash === entry.hash;
        if (entry.seq > reached.seq) result.count++;
      }
      if (!intact || !isSignedHead(publicKey, signature, chain, last, hash)) {
        const problem = `Entries ${first} to ${last} do not match the spoke's signature.`;
        result.problems.push({ subject: `ledger of ${spoke}, epoch ${epoch}`, problem, remedy });
      }
      if (last > reached.seq) reached = { seq: last, hash };
      await setImmediate();
    }
  }
  return result;
}
