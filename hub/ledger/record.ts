import type { VerifiedSegment } from "../../protocol/ledger.js";
import { tableOf } from "../../protocol/names.js";
import { includes, intersect, type Range, type Ranges, rangesOf, union } from "../../protocol/ranges.js";
import { inChunks, insertRows } from "../../src/state/state.js";
import type { HubDb, HubTables } from "../schema.js";
import { type EpochName, holdingsOf } from "./epochs.js";

/** A spoke's ledger as one delivery shows it. */
export interface LedgerNews {
  epoch: string;
  publicKey: string;
  /** The spoke's last entry, which the segments need not include. */
  head: number;
  segments: VerifiedSegment[];
}

export interface Identity {
  path: string;
  sha256: string;
}

/** The state of the hub's copy of an artifact, if it has one. */
export type StateOf = (artifact: Identity) => HubTables["artifacts"]["state"] | undefined;

type Gap = HubTables["gaps"];

async function extend(db: HubDb, name: EpochName, entries: Range[], settled: Ranges): Promise<void> {
  const before = await holdingsOf(db, name);
  const all = union(before.entries, entries);
  await db
    .updateTable("epochs")
    .set({ entries: JSON.stringify(all), settled: JSON.stringify(intersect(union(before.settled, settled), all)) })
    .where("spoke_id", "=", name.spoke)
    .where("epoch", "=", name.epoch)
    .execute();
}

/** Stores new entries, and a gap for each artifact that they declare and no table has. */
export async function recordLedger(trx: HubDb, spoke: string, news: LedgerNews, stateOf: StateOf): Promise<void> {
  const { epoch, segments } = news;
  const key = { spoke_id: spoke, epoch };
  const head = Math.max(news.head, segments.at(-1)?.last ?? 0);
  await trx
    .insertInto("epochs")
    .values({ ...key, public_key: news.publicKey, head_seq: head, entries: "[]", settled: "[]", superseded: 0 })
    .onConflict((conflict) =>
      conflict
        .columns(["spoke_id", "epoch"])
        .doUpdateSet({ head_seq: head, superseded: 0 })
        .where("epochs.head_seq", "<", head),
    )
    .execute();
  const held = (await holdingsOf(trx, { spoke, epoch })).entries;
  const fresh = segments.flatMap((segment) => segment.entries).filter(({ seq }) => !includes(held, seq));
  if (fresh.length === 0) return;

  const heads = segments.map(({ first, last, previous, signature }) => ({ ...key, first, last, previous, signature }));
  for (const rows of inChunks(heads)) {
    await trx
      .insertInto("segments")
      .values(rows)
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }
  const rows = fresh.map(({ seq, text, hash, entry }) => ({
    spoke_id: spoke,
    epoch,
    seq,
    kind: entry?.kind ?? "unknown",
    text,
    hash,
  }));
  await insertRows(trx, "entries", rows);

  const settled: number[] = [];
  const gaps = new Map<number, Gap>();
  const gapOf = ({ path, sha256, size }: Identity & { size: number }): Omit<Gap, "seq" | "state"> => ({
    ...key,
    path,
    sha256,
    size,
    table_name: tableOf(path),
    reason: null,
  });
  for (const { seq, entry } of fresh) {
    if (entry?.kind === "artifact") {
      const state = stateOf(entry);
      if (state === "held" || state === "superseded") settled.push(seq);
      else gaps.set(seq, { ...gapOf(entry), seq, state: state ?? "missing" });
      continue;
    }
    settled.push(seq);
    if (entry?.kind === "loss" && !stateOf(entry)) {
      gaps.set(entry.of, { ...gapOf(entry), seq: entry.of, state: "lost", reason: entry.reason });
    } else if (entry?.kind === "fork") {
      const parent = trx.updateTable("epochs").where("spoke_id", "=", spoke).where("epoch", "=", entry.parent);
      await parent.set({ superseded: 1 }).execute();
    }
  }
  for (const rows of inChunks([...gaps.values()])) {
    await trx
      .insertInto("gaps")
      .values(rows)
      // A loss may arrive before or after the entry that it is about.
      .onConflict((conflict) =>
        conflict
          .columns(["spoke_id", "epoch", "seq"])
          .doUpdateSet((row) => ({ state: "lost", reason: row.ref("excluded.reason") }))
          .where("excluded.state", "=", "lost"),
      )
      .execute();
  }
  const spans = segments.map(({ first, last }): Range => [first, last]);
  await extend(trx, { spoke, epoch }, spans, rangesOf(settled));
}

/** Brings the gaps on these paths, in every epoch, in line with what the hub now has. */
export async function reviewGaps(trx: HubDb, spoke: string, paths: string[], stateOf: StateOf): Promise<void> {
  const settled = new Map<string, number[]>();
  for (const some of inChunks(paths)) {
    const onPaths = trx.selectFrom("gaps").select(["epoch", "seq", "path", "sha256"]).where("spoke_id", "=", spoke);
    for (const gap of await onPaths.where("path", "in", some).execute()) {
      const state = stateOf(gap);
      if (state === "conflict") {
        const row = trx.updateTable("gaps").where("spoke_id", "=", spoke).where("epoch", "=", gap.epoch);
        await row.where("seq", "=", gap.seq).set({ state, reason: null }).execute();
      } else if (state) {
        const seqs = settled.get(gap.epoch) ?? [];
        settled.set(gap.epoch, seqs);
        seqs.push(gap.seq);
      }
    }
  }
  for (const [epoch, seqs] of settled) {
    const inEpoch = trx.deleteFrom("gaps").where("spoke_id", "=", spoke).where("epoch", "=", epoch);
    for (const some of inChunks(seqs)) await inEpoch.where("seq", "in", some).execute();
    await extend(trx, { spoke, epoch }, [], rangesOf(seqs));
  }
}

/** Gives up on a spoke's device: whatever it declared and never delivered is lost. */
export async function abandonLedgers(trx: HubDb, spoke: string, reason: string): Promise<void> {
  await trx.updateTable("epochs").set({ abandoned: 1 }).where("spoke_id", "=", spoke).execute();
  const missing = trx.updateTable("gaps").where("spoke_id", "=", spoke).where("state", "=", "missing");
  await missing.set({ state: "lost", reason }).execute();
}
