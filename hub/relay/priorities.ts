import { priorities } from "../../protocol/names.js";
import { type Ranges, rangesOf, union } from "../../protocol/ranges.js";
import type { Outbox } from "../../src/delivery/outbox.js";
import type { Db } from "../records/db.js";
import { entryPages } from "../records/ledger/entries.js";
import type { EpochName } from "../records/ledger/epochs.js";

/**
 * The artifacts among these entries, for each of `priorities`. An artifact keeps the priority that its spoke gave it,
 * unless a rule of the relay's own names it.
 */
export async function artifactsByPriority(db: Db, name: EpochName, seqs: Ranges, outbox: Outbox): Promise<Ranges[]> {
  let all = priorities.map((): Ranges => []);
  for await (const page of entryPages(db, name, ["artifact"], seqs)) {
    const ranked = page.map(({ seq, entry }) => {
      const own = priorities.indexOf(entry.priority ?? "normal");
      return { seq, rank: outbox.rankOf(entry.path, own < 0 ? null : own) };
    });
    all = all.map((some, rank) => union(some, rangesOf(ranked.flatMap((one) => (one.rank === rank ? one.seq : [])))));
  }
  return all;
}
