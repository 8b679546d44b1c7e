import { setImmediate } from "node:timers/promises";
import { Fault } from "../../../protocol/fault.js";
import { chainHash } from "../../../protocol/ledger.js";
import type { Job, RoundOptions } from "../../../src/platform/items.js";
import type { BaseNode } from "../../../src/platform/module.js";
import type { Db } from "../db.js";
import { recordTables } from "../schema.js";
import { entryAt, type HashedRow } from "./entries.js";
import { type EpochName, listEpochs } from "./epochs.js";
import { pack, unpack } from "./packs.js";
import type { SignedHead } from "./signatures.js";

const packEntries = 256;
const packBytes = 1e6;
/** Deliveries look at the newest entries, so those stay loose. */
const looseEntries = 256;
/** An entry packs best once its artifact is here, so it waits this long for it. */
const patienceMs = 7 * 86_400_000;
/** One signature in so many entries is kept. It proves all before it, and a proof holds the entries up to it. */
const signedEntries = 128;
const signedBytes = 128_000;

export const foldingJob: Job = {
  does: "fold the ledger of",
  limitMs: 1_800_000,
  retryMs: [3_600_000, 86_400_000],
  remedy: "Nothing is lost, but the hub's state grows faster. Run `hubward verify`.",
};

const keyOf = ({ spoke, epoch }: EpochName): { spoke_id: string; epoch: string } => ({ spoke_id: spoke, epoch });

/** The next loose entries that follow each other. Reports of orders are always loose too, for their index. */
async function nextRun(db: Db, name: EpochName, after: number): Promise<HashedRow[]> {
  const loose = recordTables(db)
    .selectFrom("entries")
    .select(["seq", "kind", "text", "hash"])
    .where((row) => row.and(keyOf(name)))
    .orderBy("seq");
  const start = await loose.where("seq", ">", after).where("kind", "!=", "deploy").limit(1).executeTakeFirst();
  if (!start) return [];
  let bytes = 0;
  const rows = (await loose.where("seq", ">=", start.seq).limit(packEntries).execute()).filter(({ seq, text }, at) => {
    bytes += text.length;
    return seq === start.seq + at && (at === 0 || bytes <= packBytes);
  });
  while (rows.at(-1)?.kind === "deploy") rows.pop();
  return rows;
}

/** Joins neighbouring signed heads. The later one's signature covers both, as the hashes form a chain. */
function thinned(heads: SignedHead[], rows: HashedRow[]): SignedHead[] {
  const start = rows[0]?.seq ?? 0;
  const isSmall = (first: number, last: number): boolean =>
    last - first < signedEntries &&
    rows.slice(first - start, last - start + 1).reduce((sum, { text }) => sum + text.length, 0) <= signedBytes;
  const kept: SignedHead[] = [];
  for (const head of heads) {
    const open = kept.at(-1);
    if (open && head.last <= open.last) continue;
    if (open && head.first <= open.last + 1 && isSmall(open.first, head.last)) {
      Object.assign(open, { last: head.last, signature: head.signature });
    } else kept.push({ ...head });
  }
  return kept;
}

/** One transaction swaps the pack for the rows, and only after they have been read back from it. */
async function foldRun(trx: Db, name: EpochName, rows: HashedRow[]): Promise<void> {
  const [db, key] = [recordTables(trx), keyOf(name)];
  const [first, last] = [(rows[0] as HashedRow).seq, (rows.at(-1) as HashedRow).seq];
  const heads = await db
    .selectFrom("segments")
    .select(["first", "last", "previous", "signature"])
    .where((row) => row.and(key))
    .where((row) => row.between("first", first, last))
    .orderBy("first")
    .orderBy("last")
    .execute();
  const previous = heads[0]?.first === first ? heads[0].previous : ((await entryAt(trx, name, first - 1))?.hash ?? "");
  const packed = { ...key, first, last, previous, ...(await pack(trx, name.spoke, rows)) };
  let hash = previous;
  for (const [at, { seq, text }] of (await unpack(trx, packed)).entries()) {
    hash = chainHash(hash, seq, text);
    if (hash !== rows[at]?.hash) throw new Error(`Entry ${seq} does not match its hash.`);
  }
  await db.insertInto("entry_packs").values(packed).execute();
  await db
    .deleteFrom("entries")
    .where((row) => row.and([row.and(key), row.between("seq", first, last), row("kind", "!=", "deploy")]))
    .execute();

  const within = heads.filter((head) => head.last <= last);
  const kept = thinned(within, rows);
  if (kept.length === within.length) return;
  await db
    .deleteFrom("segments")
    .where((row) => row.and([row.and(key), row.between("first", first, last), row("last", "<=", last)]))
    .execute();
  await db
    .insertInto("segments")
    .values(kept.map((head) => ({ ...key, ...head })))
    .execute();
}

async function awaitsArtifacts(db: Db, name: EpochName, rows: HashedRow[], now: number): Promise<boolean> {
  const [first, last] = [rows[0] as HashedRow, rows.at(-1) as HashedRow];
  if (!(Math.abs(now - JSON.parse(last.text).at) < patienceMs)) return false;
  const missing = recordTables(db)
    .selectFrom("gaps")
    .select("seq")
    .where((row) => row.and([row.and(keyOf(name)), row.between("seq", first.seq, last.seq)]));
  return !!(await missing.where("state", "=", "missing").limit(1).executeTakeFirst());
}

/** Folds all but each ledger's newest entries into packs. The caller makes sure that only one replica does. */
export async function foldLedgers({ db, loops, system }: BaseNode, options: RoundOptions): Promise<string[]> {
  const round = loops.items.round(foldingJob, options);
  const problems: string[] = [];
  for (const chain of await listEpochs(db)) {
    const through = (chain.held.entries.at(-1)?.[1] ?? 0) - looseEntries;
    if (through <= 0) continue;
    const name = `${chain.spoke}, epoch ${chain.epoch}`;
    const failure = await round.attempt({ name }, async (signal) => {
      for (let after = 0; ; await setImmediate()) {
        signal.throwIfAborted();
        const rows = await nextRun(db, chain, after);
        after = rows.at(-1)?.seq ?? Number.POSITIVE_INFINITY;
        if (after > through) return;
        if (await awaitsArtifacts(db, chain, rows, system.clock.now())) continue;
        await db.transaction().execute((trx) => foldRun(trx, chain, rows));
      }
    });
    if (failure instanceof Fault) problems.push(`The ledger of ${name} stays unfolded: ${failure.message}`);
  }
  await round.end();
  return problems;
}
