import { isParcelPath } from "../../protocol/parcel.js";
import type { Ranges } from "../../protocol/ranges.js";
import type { Holdings } from "../../protocol/receipt.js";
import type { BaseNode } from "../../src/platform/module.js";
import { originalsUnder } from "../records/artifacts.js";
import { type EpochName, parseHoldings } from "../records/ledger/epochs.js";
import { discardOriginals } from "../tables/catalog/removal.js";
import type { CatalogTables } from "../tables/catalog/schema.js";
import type { RelayDb, RelayTables } from "./schema.js";

type Row = RelayTables["relay_progress"];
export type RelayProgress = Holdings & Pick<Row, "note" | "heard_through">;

export async function progressOf(db: RelayDb, job: Row["job"], { spoke, epoch }: EpochName): Promise<RelayProgress> {
  const rows = db.selectFrom("relay_progress").selectAll().where("job", "=", job);
  const row = await rows.where("spoke_id", "=", spoke).where("epoch", "=", epoch).executeTakeFirst();
  return { ...parseHoldings(row), note: row?.note ?? null, heard_through: row?.heard_through ?? null };
}

export async function saveProgress(
  db: RelayDb,
  job: Row["job"],
  name: EpochName,
  progress: RelayProgress,
): Promise<void> {
  const values = { ...progress, entries: JSON.stringify(progress.entries), settled: JSON.stringify(progress.settled) };
  await db
    .insertInto("relay_progress")
    .values({ job, spoke_id: name.spoke, epoch: name.epoch, ...values })
    .onConflict((conflict) => conflict.columns(["job", "spoke_id", "epoch"]).doUpdateSet(values))
    .execute();
}

/** Deletes a relay's parcels, whose content the hub now has under its own names. */
export async function discardParcels(node: BaseNode, name: EpochName, seqs: Ranges): Promise<void> {
  const ids: number[] = [];
  for await (const { id, path } of originalsUnder(node.db, name, seqs)) if (isParcelPath(path)) ids.push(id);
  await node.db.transaction().execute((trx) => discardOriginals(trx.withTables<CatalogTables>(), ids));
}
