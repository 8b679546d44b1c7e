import { setImmediate } from "node:timers/promises";
import { chainHash, isSignedHead } from "../../protocol/ledger.js";
import type { Report } from "../../src/http/progress.js";
import type { Finding } from "../../src/node/module.js";
import { fileProblem } from "../../src/system/hash-file.js";
import type { HubNode } from "../node.js";

interface Verified {
  count: number;
  problems: Finding[];
}

const remedy = "Put it back from a backup.";

/** Recomputes each stored segment's chain and checks it against the spoke's signature. */
export async function verifyLedgers({ tables: db, id: hub }: HubNode): Promise<Verified> {
  const result: Verified = { count: 0, problems: [] };
  for (const { spoke_id: spoke, epoch, public_key } of await db.selectFrom("epochs").selectAll().execute()) {
    const segments = db.selectFrom("segments").selectAll().where("spoke_id", "=", spoke).where("epoch", "=", epoch);
    const entries = db.selectFrom("entries").selectAll().where("spoke_id", "=", spoke).where("epoch", "=", epoch);
    let reached = { seq: 0, hash: "" };
    for (const { first, last, previous, signature } of await segments.orderBy("first").execute()) {
      let hash = previous;
      let intact = first !== reached.seq + 1 || first === 1 || previous === reached.hash;
      for (const entry of await entries.where("seq", ">=", first).where("seq", "<=", last).orderBy("seq").execute()) {
        hash = chainHash(hash, entry.seq, entry.text);
        intact &&= hash === entry.hash;
        if (entry.seq > reached.seq) result.count++;
      }
      if (!intact || !isSignedHead(public_key, signature, { spoke, hub, epoch }, last, hash)) {
        const problem = `Entries ${first} to ${last} do not match the spoke's signature.`;
        result.problems.push({ subject: `ledger of ${spoke}, epoch ${epoch}`, problem, remedy });
      }
      if (last > reached.seq) reached = { seq: last, hash };
      await setImmediate();
    }
  }
  return result;
}

/** Hashes every stored artifact again. */
export async function verifyArtifacts({ tables: db, store }: HubNode, report: Report): Promise<Verified> {
  const result: Verified = { count: 0, problems: [] };
  const stored = db.selectFrom("artifacts").where("location", "is not", null);
  const { total } = await stored.select(({ fn }) => fn.sum<number>("size").as("total")).executeTakeFirstOrThrow();
  let done = 0;
  const onBytes = (count: number): void => {
    done += count;
    report({ label: "Verifying", done, total });
  };
  for (let after = 0; ; ) {
    const page = await stored.selectAll().where("id", ">", after).orderBy("id").limit(500).execute();
    if (page.length === 0) return result;
    for (const { id, location, sha256 } of page) {
      after = id;
      if (location === null) continue;
      const problem = await fileProblem(await store.localFile(location), sha256, onBytes);
      result.count++;
      // Compaction may have taken the file since the page was read.
      const stillThere = stored.select("id").where("id", "=", id).where("location", "=", location);
      if (problem && (await stillThere.executeTakeFirst()))
        result.problems.push({ subject: location, problem, remedy });
    }
  }
}
