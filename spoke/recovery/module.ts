import path from "node:path";
import { messageOf } from "../../protocol/fault.js";
import type { OutboxRow } from "../../src/delivery/schema.js";
import type { Report } from "../../src/platform/http/progress.js";
import type { Module } from "../../src/platform/module.js";
import { moveDurably } from "../../src/platform/system/disk.js";
import { fileProblem } from "../../src/platform/system/hash-file.js";
import { plural } from "../../src/platform/text/format.js";
import type { SpokeNode } from "../node.js";
import { syncNow } from "../sync.js";

/** Hashes every artifact that should still be in `data/`, and yields each with what is wrong with it. */
async function* examine({ outbox, delivery }: SpokeNode, report?: Report): AsyncGenerator<[OutboxRow, string?]> {
  const present = outbox.db.selectFrom("outbox").where("fingerprint", "is not", null);
  const { total } = await present.select(({ fn }) => fn.sum<number>("size").as("total")).executeTakeFirstOrThrow();
  let done = 0;
  const onBytes = (count: number): void => {
    done += count;
    report?.({ label: "Verifying", done, total });
  };
  for (let after: number | undefined = 0; after !== undefined; ) {
    const page: OutboxRow[] = await present.selectAll().where("seq", ">", after).orderBy("seq").limit(500).execute();
    for (const row of page) yield [row, await fileProblem(delivery.files.fileOf(row.path), row.sha256, onBytes)];
    after = page.at(-1)?.seq;
  }
}

/** Records the loss, if it is one, and moves damaged bytes where they cannot be taken for a new version. */
async function giveUp(node: SpokeNode, row: OutboxRow): Promise<string | undefined> {
  const { outbox, delivery, system, db } = node;
  if (await delivery.files.recheck(row)) return undefined;
  const now = (await outbox.onPaths(db, [row.path])).find(({ seq }) => seq === row.seq);
  const fate = now?.state === "synced" ? "the hub has it" : "it is recorded as lost";
  if (!now?.fingerprint) return `data/${row.path} is gone or replaced; ${fate}.`;
  if (now.state === "failed") return undefined;
  const aside = path.join("damaged", String(row.seq), path.basename(row.path));
  await moveDurably(system.disk, delivery.files.fileOf(row.path), path.join(node.dir, aside));
  await outbox.setFingerprint(db, row.seq, null);
  return `Moved the damaged data/${row.path} to ${aside}; ${fate}.`;
}

async function repair(node: SpokeNode, signal: AbortSignal): Promise<string[]> {
  const done: (string | undefined)[] = [];
  for await (const [row, problem] of examine(node)) if (problem) done.push(await giveUp(node, row));
  const { added } = node.outbox.tally;
  node.discovery.distrustFolders();
  await node.gather(signal);
  const found = node.outbox.tally.added - added;
  if (found > 0) done.push(`Queued ${plural(found, "file")} that the state did not know.`);
  if (node.uplink.settings.enabled) {
    const told = await syncNow(node, () => {}, signal).then(
      ({ already_present, sent }) => `Compared with the hub: it had ${already_present} already, and was sent ${sent}.`,
      (error: unknown) => `The hub will be asked at the next contact. ${messageOf(error)}`,
    );
    done.push(told);
  }
  return done.flatMap((line) => line ?? []);
}

/** The spoke's part of `verify` and `verify --repair`. */
export const recovery: Module<SpokeNode> = {
  name: "recovery",
  open: (node) => ({
    repair: (signal) => repair(node, signal),
    async verify(report) {
      const { count: ledger_entries, problems } = await node.ledger.verify();
      let artifacts = 0;
      for await (const [{ path, state }, problem] of examine(node, report)) {
        const remedy =
          state === "synced"
            ? "The hub has a good copy. `hubward verify --repair` sets this one aside."
            : "Put the file back, or it will be recorded as lost.";
        if (problem) problems.push({ subject: `data/${path}`, problem, remedy });
        artifacts++;
      }
      return { checked: { ledger_entries, artifacts }, problems };
    },
  }),
};
