import { sql } from "kysely";
import { z } from "zod";
import type { Ranges } from "../../protocol/ranges.js";
import { countOf, includes, intersect, ranges, rangesOf, subtract, union } from "../../protocol/ranges.js";
import { Fact } from "../../src/delivery/fact.js";
import type { State } from "../../src/platform/state/state.js";
import type { SpokeNode } from "../node.js";

/** The entries that the hub had at `since`, and once they have waited their time, the checkpoint that announces them. */
const roundFact = new Fact(
  "prune_round",
  z.object({ epoch: z.string(), entries: ranges, since: z.number(), checkpoint: z.number().optional() }),
);

/** Fewer are not worth a range in every later checkpoint. This also keeps checkpoints from feeding on each other. */
const fewestEntries = 8;
/** A checkpoint repeats every pruned range, and must fit one entry. */
const mostRanges = 5000;

/** Without the entries of artifacts that are still on disk or still owed. */
async function unneeded(db: State, entries: Ranges): Promise<Ranges> {
  const { rows } = await sql<{ first: number; last: number }>`
    select min(seq) as first, max(seq) as last from (
      select seq, seq - row_number() over (order by seq) as run from outbox
      where seq <= ${entries.at(-1)?.[1] ?? 0} and (fingerprint is not null or state not in ('synced', 'skipped')))
    group by run`.execute(db);
  return subtract(entries, union(rows.map(({ first, last }) => [first, last])));
}

/**
 * Keeps the state bounded. Entries that the hub has had for `keepMs` are announced in a checkpoint, and dropped with
 * their outbox rows once the hub has that too. `now` is on the retention clock. True while some are waiting.
 */
export async function pruneLedger(node: SpokeNode, now: number, keepMs: number): Promise<boolean> {
  const { ledger, db, outbox } = node;
  const { epoch } = ledger;
  const told = node.delivery.receipts.known.entries;
  const stored = await roundFact.read(db);
  const round = stored?.epoch === epoch && stored.entries.length > 0 ? stored : undefined;

  if (round?.checkpoint !== undefined) {
    if (!includes(told, round.checkpoint)) return true;
    await ledger.prune(async (trx) => {
      const free = await unneeded(trx, round.entries);
      await outbox.forget(trx, free);
      await roundFact.write(trx, { epoch, entries: [], since: now });
      return free;
    });
    return false;
  }
  if (round) {
    if (now - round.since < keepMs) return true;
    // A hub that is restored from a backup needs the forks to make sense of the rest.
    const forks = rangesOf((await ledger.ofKind("fork")).map(({ seq }) => seq));
    const free = subtract(await unneeded(db, intersect(round.entries, told)), forks);
    const entries = subtract(
      union(ledger.pruned, free).filter((range) => countOf([range]) >= fewestEntries),
      ledger.pruned,
    );
    const pruned = union(ledger.pruned, entries);
    if (countOf(entries) >= fewestEntries && pruned.length <= mostRanges) {
      await db.transaction().execute(async (trx) => {
        const checkpoint = await ledger.append(trx, [{ kind: "checkpoint", at: node.system.clock.now(), pruned }]);
        await roundFact.write(trx, { ...round, entries, checkpoint });
      });
      outbox.events.emit("work");
      return true;
    }
  }
  const entries = subtract(told, ledger.pruned);
  if (countOf(entries) < fewestEntries) return false;
  await roundFact.write(db, { epoch, entries, since: now });
  return true;
}
