import { expressionBuilder, sql } from "kysely";
import { inChunks } from "../../src/platform/state/state.js";
import type { Artifact } from "./artifacts.js";
import { Copies } from "./copies.js";
import type { Db } from "./db.js";
import { addHoldings } from "./holdings.js";
import { reviewGaps } from "./ledger/record.js";
import { reopenArtifacts } from "./ledger/reopen.js";
import type { RecordTables } from "./schema.js";
import { recordTables } from "./schema.js";

const damagedIds = expressionBuilder<RecordTables, never>()
  .selectFrom("artifacts")
  .select("id")
  .where("damage", "is not", null);

async function setDamage(trx: Db, artifacts: Artifact[], damage: string | null): Promise<void> {
  for (const some of inChunks(artifacts.map(({ id }) => id))) {
    await recordTables(trx).updateTable("artifacts").set({ damage }).where("id", "in", some).execute();
  }
}

/** Counts a spoke's artifacts as gaps again. They are grouped by what is wrong with them. */
export async function recordDamage(
  trx: Db,
  spoke: string,
  found: { problem: string; artifacts: Artifact[] }[],
): Promise<void> {
  const all = found.flatMap(({ artifacts }) => artifacts);
  if (all.length === 0) return;
  for (const { artifacts, problem } of found) await setDamage(trx, artifacts, problem);
  await addHoldings(trx, spoke, all, -1);
  await reopenArtifacts(trx, spoke, all);
}

/** For damaged artifacts whose bytes are whole again. */
export async function clearDamage(trx: Db, spoke: string, artifacts: Artifact[]): Promise<void> {
  await setDamage(trx, artifacts, null);
  await addHoldings(trx, spoke, artifacts);
  const paths = artifacts.map(({ path }) => path);
  await reviewGaps(trx, spoke, paths, (await Copies.of(trx, spoke, paths)).stateOf);
}

/** How many damaged artifacts a spoke can still send again. */
export async function countAwaitedRepairs(db: Db): Promise<number> {
  const { awaited } = await recordTables(db)
    .selectFrom("artifacts")
    .innerJoin("gaps", (join) =>
      join.onRef("gaps.spoke_id", "=", "artifacts.spoke_id").onRef("gaps.path", "=", "artifacts.path"),
    )
    .select(({ fn }) => fn.count<number>("id").distinct().as("awaited"))
    .where("id", "in", damagedIds)
    .where("gaps.state", "=", "missing")
    .executeTakeFirstOrThrow();
  return awaited;
}

/** A spoke's digest does not show which copies in conflict the hub has, so the loss of one must be told unasked. */
export async function lacksConflictCopy(db: Db, spoke: string): Promise<boolean> {
  const copies = recordTables(db)
    .selectFrom("artifacts")
    .select("id")
    .where("id", "in", damagedIds)
    .where("state", "=", "conflict");
  return (await copies.where(sql<string>`spoke_id || ''`, "=", spoke).limit(1).executeTakeFirst()) !== undefined;
}
