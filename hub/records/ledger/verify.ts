import { setImmediate } from "node:timers/promises";
import { chainHash, isSignedHead } from "../../../protocol/ledger.js";
import type { Finding } from "../../../src/platform/module.js";
import type { HubNode } from "../../node.js";
import { chainOf } from "../../relay/origins.js";

interface Verified {
  count: number;
  problems: Finding[];
}

const remedy = "Put it back from a backup.";

/** Recomputes each stored segment's chain and checks it against the spoke's signature. */
export async function verifyLedgers(node: HubNode): Promise<Verified> {
  const db = node.tables;
  const result: Verified = { count: 0, problems: [] };
  for (const { spoke_id: spoke, epoch, public_key } of await db.selectFrom("epochs").selectAll().execute()) {
    const segments = db.selectFrom("segments").selectAll().where("spoke_id", "=", spoke).where("epoch", "=", epoch);
    const entries = db.selectFrom("entries").selectAll().where("spoke_id", "=", spoke).where("epoch", "=", epoch);
    const chain = await chainOf(node, { spoke, epoch });
    let reached = { seq: 0, hash: "" };
    for (const { first, last, previous, signature } of await segments.orderBy("first").execute()) {
      let hash = previous;
      let intact = first !== reached.seq + 1 || first === 1 || previous === reached.hash;
      for (const entry of await entries.where("seq", ">=", first).where("seq", "<=", last).orderBy("seq").execute()) {
        hash = chainHash(hash, entry.seq, entry.text);
        intact &&= hash === entry.hash;
        if (entry.seq > reached.seq) result.count++;
      }
      if (!intact || !isSignedHead(public_key, signature, chain, last, hash)) {
        const problem = `Entries ${first} to ${last} do not match the spoke's signature.`;
        result.problems.push({ subject: `ledger of ${spoke}, epoch ${epoch}`, problem, remedy });
      }
      if (last > reached.seq) reached = { seq: last, hash };
      await setImmediate();
    }
  }
  return result;
}
