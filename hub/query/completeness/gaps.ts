// The one computation of what a table lacks.

import type { Gap } from "../../../src/sql/answer/completeness.js";
import { spanOf } from "../../../src/sql/answer/spans.js";
import { allTime, type Filter, touches } from "../../../src/sql/files/filter.js";
import { type HoldRow, listHolds } from "../../identity/holds.js";
import { originFinder } from "../../identity/origins.js";
import { conflictTotals } from "../../records/conflicts.js";
import { gapTotals, lackingParcels } from "../../records/gaps.js";
import { absentEntries } from "../../records/ledger/absent.js";
import { type SourceGap, sourceGaps } from "../../records/source-gaps.js";
import { artifactName, type CatalogFile, fileName } from "../../tables/catalog/files.js";
import type { CatalogDb } from "../../tables/catalog/schema.js";
import { waitReasons, whyWaiting } from "./waits.js";

/** Says why a spoke's missing artifacts of a table wait, if the spoke has told. */
export async function waitReader(
  db: CatalogDb,
  table?: string,
): Promise<(spoke: string, table: string) => string | undefined> {
  const bySpoke = new Map<string, HoldRow[]>();
  for (const hold of await listHolds(db, { tables: table === undefined ? undefined : [table], reasons: waitReasons })) {
    bySpoke.set(hold.spoke_id, [...(bySpoke.get(hold.spoke_id) ?? []), hold]);
  }
  return (spoke, name) => whyWaiting(bySpoke.get(spoke) ?? [], name);
}

/** The stretches in which a table's sources lost rows, or may have, that the filters touch. */
export async function lossesAtSource(db: CatalogDb, table: string, filters: Filter[]): Promise<SourceGap[]> {
  const earliest = Math.min(...filters.map(({ from = allTime.min_time }) => from));
  return (await sourceGaps(db, table, earliest)).filter((gap) => touches(filters, gap));
}

/** What a table lacks of the rows that pass any of the filters, apart from what `ledgerGaps` gives. */
export async function tableGaps(
  db: CatalogDb,
  table: string,
  filters: Filter[],
  { unreadable, losses }: { unreadable: CatalogFile[]; losses: SourceGap[] },
): Promise<Gap[]> {
  const declared = (await gapTotals(db, table, filters)).filter(({ state }) => state !== "conflict");
  const why = declared.some(({ state }) => state === "missing") ? await waitReader(db, table) : undefined;
  return [
    ...unreadable.map((file): Gap => {
      const example = `${fileName(file)} (${file.problem})`;
      return { table, spoke: file.spoke_id, kind: "unreadable", count: 1, example };
    }),
    ...declared.map((total): Gap => {
      const { spoke_id: spoke, state: kind, count, bytes, min_time, max_time, covered_ms } = total;
      const reason = total.reason ?? why?.(spoke, table);
      const partly = (count > 1 && covered_ms < (max_time - min_time) / 2) || undefined;
      const rows = total.rows ?? undefined;
      return { table, spoke, kind, count, ...spanOf(total), partly, rows, bytes, reason, example: artifactName(total) };
    }),
    ...(await conflictTotals(db, table, filters)).map((total): Gap => {
      const { spoke_id: spoke, count } = total;
      return { table, spoke, kind: "conflict", count, ...spanOf(total), example: artifactName(total) };
    }),
    ...losses
      .filter(({ certain }) => certain)
      .map((gap): Gap => {
        const [rows, reason] = [gap.rows ?? undefined, `${gap.source}: ${gap.reason}`];
        return { table, spoke: gap.spoke_id, kind: "lost_at_source", count: 1, ...spanOf(gap), rows, reason };
      }),
  ];
}

/** Ledger entries that the hub lacks, on a spoke or in a relay's parcel. They count against every table and time. */
export async function ledgerGaps(db: CatalogDb): Promise<Gap[]> {
  const gaps: Gap[] = [];
  for (const [spoke, absent] of await absentEntries(db)) {
    for (const kind of ["unseen", "lost"] as const) {
      if (absent[kind] > 0) gaps.push({ table: null, spoke, kind, count: absent[kind] });
    }
  }
  const parcels = new Map<string, Gap>();
  for (const parcel of await lackingParcels(db)) {
    // A relay makes a parcel again if it has lost it.
    if (parcel.state === "missing") {
      const key = `${parcel.spoke_id}/${parcel.path.split("/")[1]}`;
      const gap = parcels.get(key) ?? {
        table: null,
        spoke: "",
        kind: "missing",
        count: 0,
        example: artifactName(parcel),
      };
      parcels.set(key, { ...gap, count: gap.count + 1 });
    }
  }
  if (parcels.size === 0) return gaps;
  const spokesOf = await originFinder(db);
  for (const [key, gap] of parcels) {
    const [relay = "", origin = ""] = key.split("/");
    for (const spoke of spokesOf(relay, origin)) gaps.push({ ...gap, spoke, reason: `waiting at the relay ${relay}` });
  }
  return gaps;
}
