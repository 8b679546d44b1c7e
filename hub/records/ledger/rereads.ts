import type { RunRecord } from "../../../protocol/ledger.js";
import type { Range } from "../../../protocol/ranges.js";
import type { Db } from "../db.js";
import { recordTables } from "../schema.js";
import { entriesBetween, piecesBackwards } from "./entries.js";
import type { EpochName } from "./epochs.js";

/** A part of a source that a run read, and that a run on the other side of a fork had read too. */
export interface Reread {
  pipeline: string;
  run: string;
  earlier_run: string;
  source: string;
  from?: string;
  to?: string;
}

type Source = RunRecord["sources"][number];

/** Bounds the work of each delivery. A second reading comes right after the fork, where the cursor went back. */
const limits = { runs: 2000, entries: 20_000, kept: 100 };

/** Offsets and keys compare as numbers, log positions as hex, and anything else, such as a time, as text. */
function isBefore(a: string, b: string): boolean {
  const ordinal = (text: string): bigint | string => {
    const [, high, low] = /^([0-9A-F]+)\/([0-9A-F]+)$/.exec(text) ?? [];
    if (low) return (BigInt(`0x${high}`) << 32n) + BigInt(`0x${low}`);
    return /^-?\d{1,40}$/.test(text) ? BigInt(text) : text;
  };
  const [left, right] = [ordinal(a), ordinal(b)];
  return typeof left === typeof right ? left < right : a < b;
}

/** A source with no range, such as a command, gives new rows each time. */
function overlapOf(a: Source, b: Source): Pick<Reread, "from" | "to"> | undefined {
  if (a.to === undefined || b.to === undefined) return undefined;
  const from = a.from === undefined || (b.from !== undefined && isBefore(a.from, b.from)) ? b.from : a.from;
  const to = isBefore(a.to, b.to) ? a.to : b.to;
  return from === undefined || isBefore(from, to) ? { from, to } : undefined;
}

/** The runs after entry `shared` that only this side of a fork has. */
async function ownRuns(
  db: Db,
  own: EpochName,
  other: string,
  shared: number,
  order: "asc" | "desc",
): Promise<RunRecord[]> {
  const pieces: Range[] = [];
  for await (const piece of piecesBackwards(db, own, [shared + 1, Number.MAX_SAFE_INTEGER])) pieces.push(piece);
  const runs: RunRecord[] = [];
  for (const piece of order === "asc" ? pieces.reverse() : pieces) {
    const rows = await entriesBetween(db, own, piece, ["run"]);
    const others = rows.length > 0 ? await entriesBetween(db, { ...own, epoch: other }, piece, ["run"]) : [];
    const repeated = new Map(others.map(({ seq, text }) => [seq, text]));
    for (const { seq, text } of order === "asc" ? rows : rows.reverse()) {
      if (repeated.get(seq) !== text && runs.push(JSON.parse(text).run) === limits.runs) return runs;
    }
  }
  return runs;
}

function rereadsAmong(later: RunRecord[], earlier: RunRecord[]): Reread[] {
  const readers = new Map<string, { id: string; read: Source }[]>();
  for (const { id, pipeline, sources } of earlier) {
    for (const read of sources) {
      const key = `${pipeline}\n${read.source}`;
      readers
        .set(key, readers.get(key) ?? [])
        .get(key)
        ?.push({ id, read });
    }
  }
  const found: Reread[] = [];
  for (const { id: run, pipeline, sources } of later) {
    for (const read of sources) {
      for (const first of readers.get(`${pipeline}\n${read.source}`) ?? []) {
        const overlap = first.id === run ? undefined : overlapOf(read, first.read);
        if (overlap) found.push({ pipeline, run, earlier_run: first.id, source: read.source, ...overlap });
        if (found.length === limits.kept) return found;
      }
    }
  }
  return found;
}

/** Looks again at the open forks that an epoch is a side of, now that it has gained entries from `lowest` on. */
export async function findRereads(trx: Db, { spoke, epoch }: EpochName, lowest: number): Promise<void> {
  const open = recordTables(trx)
    .selectFrom("forks")
    .selectAll()
    .where("spoke_id", "=", spoke)
    .where("dismissed", "=", 0);
  const near = open.where((row) => row.or({ epoch, parent: epoch })).where("seq", ">", lowest - limits.entries);
  for (const fork of await near.where("epoch", "!=", "").execute()) {
    const later = await ownRuns(trx, { spoke, epoch: fork.epoch }, fork.parent, fork.shared, "asc");
    // A spoke that lost its cursors reads again whatever its sources still have, which is the newest.
    const order = fork.cause === "rebuilt" ? "desc" : "asc";
    const earlier = await ownRuns(trx, { spoke, epoch: fork.parent }, fork.epoch, fork.shared, order);
    await recordTables(trx)
      .updateTable("forks")
      .set({ rereads: JSON.stringify(rereadsAmong(later, earlier)) })
      .where((row) => row.and({ spoke_id: spoke, parent: fork.parent, epoch: fork.epoch }))
      .execute();
  }
}
