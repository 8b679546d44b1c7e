import type { OutboxRow } from "../src/delivery/schema.js";
import type { Report } from "../src/http/progress.js";
import type { Finding } from "../src/node/module.js";
import { fileProblem } from "../src/system/hash-file.js";
import type { SpokeNode } from "./node.js";

/** Recomputes the ledger's chain, and hashes every artifact that should still be in `data/`. */
export async function verifySpoke(
  { ledger, outbox, delivery }: SpokeNode,
  report: Report,
): Promise<{ checked: Record<string, number>; problems: Finding[] }> {
  const { count: ledger_entries, problems } = await ledger.verify();
  const present = outbox.db.selectFrom("outbox").where("fingerprint", "is not", null);
  const { total } = await present.select(({ fn }) => fn.sum<number>("size").as("total")).executeTakeFirstOrThrow();
  let [artifacts, done] = [0, 0];
  const onBytes = (count: number): void => {
    done += count;
    report({ label: "Verifying", done, total });
  };
  for (let after: number | undefined = 0; after !== undefined; ) {
    const page: OutboxRow[] = await present.selectAll().where("seq", ">", after).orderBy("seq").limit(500).execute();
    for (const { path, sha256, state } of page) {
      const problem = await fileProblem(delivery.files.fileOf(path), sha256, onBytes);
      const remedy =
        state === "synced" ? "The hub has a good copy." : "Put the file back, or it will be recorded as lost.";
      if (problem) problems.push({ subject: `data/${path}`, problem, remedy });
      artifacts++;
    }
    after = page.at(-1)?.seq;
  }
  return { checked: { ledger_entries, artifacts }, problems };
}
