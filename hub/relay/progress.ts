import { isParcelPath } from "../../protocol/parcel.js";
import type { Ranges } from "../../protocol/ranges.js";
import type { Holdings } from "../../protocol/receipt.js";
import type { HubNode } from "../node.js";
import { type EpochName, parseHoldings } from "../records/ledger/epochs.js";
import type { HubTables } from "../records/schema.js";
import { discardOriginals } from "../tables/catalog/removal.js";
import type { CatalogTables } from "../tables/catalog/schema.js";
import { type RelayDb, type RelayTables, relayDb } from "./schema.js";

type Row = RelayTables["relay_progress"];
export type Progress = Holdings & Pick<Row, "note" | "heard_through">;

export async function progressOf(db: RelayDb, job: Row["job"], { spoke, epoch }: EpochName): Promise<Progress> {
  const rows = db.selectFrom("relay_progress").selectAll().where("job", "=", job);
  const row = await rows.where("spoke_id", "=", spoke).where("epoch", "=", epoch).executeTakeFirst();
  return { ...parseHoldings(row), note: row?.note ?? null, heard_through: row?.heard_through ?? null };
}

export async function saveProgress(db: RelayDb, job: Row["job"], name: EpochName, progress: Progress): Promise<void> {
  const values = { ...progress, entries: JSON.stringify(progress.entries), settled: JSON.stringify(progress.settled) };
  await db
    .insertInto("relay_progress")
    .values({ job, spoke_id: name.spoke, epoch: name.epoch, ...values })
    .onConflict((conflict) => conflict.columns(["job", "spoke_id", "epoch"]).doUpdateSet(values))
    .execute();
}

export type Stored = Pick<HubTables["artifacts"], "path" | "sha256" | "size" | "received_at"> & {
  id: number;
  seq: number;
  location: string;
};

/** The files that came under these entries, in order. After a fork, a file belongs to the epoch that brought it. */
export async function* storedUnder(db: RelayDb, name: EpochName, seqs: Ranges): AsyncGenerator<Stored> {
  const entries = db
    .selectFrom("entries")
    .select(["seq", "text"])
    .where("spoke_id", "=", name.spoke)
    .where("epoch", "=", name.epoch)
    .where("kind", "=", "artifact");
  const files = db.selectFrom("artifacts").selectAll().where("spoke_id", "=", name.spoke);
  for (let [first, last] of seqs) {
    for (;;) {
      const page = await entries.where("seq", ">=", first).where("seq", "<=", last).orderBy("seq").limit(200).execute();
      if (page.length === 0) break;
      const declared = page.map(({ seq, text }): { seq: number; path: string; sha256: string } => ({
        ...JSON.parse(text),
        seq,
      }));
      const found = await files
        .where(
          "path",
          "in",
          declared.map(({ path }) => path),
        )
        .execute();
      const byIdentity = new Map(found.map((file) => [`${file.sha256}/${file.path}`, file]));
      for (const { seq, path, sha256 } of declared) {
        const file = byIdentity.get(`${sha256}/${path}`);
        if (file?.location && (file.epoch ?? name.epoch) === name.epoch)
          yield { ...file, seq, location: file.location };
        first = seq + 1;
      }
    }
  }
}

/** Deletes a relay's parcels, whose content the hub now has under its own names. */
export async function discardParcels(node: HubNode, name: EpochName, seqs: Ranges): Promise<void> {
  const ids: number[] = [];
  for await (const { id, path } of storedUnder(relayDb(node.db), name, seqs)) if (isParcelPath(path)) ids.push(id);
  await node.db.transaction().execute((trx) => discardOriginals(trx.withTables<CatalogTables>(), ids));
}
