import { z } from "zod";
import { withProgress } from "../../../src/platform/http/progress.js";
import { defineModule, type SettingsOf, type ValuesOf } from "../../../src/platform/module.js";
import type { Service } from "../../../src/platform/service.js";
import { duration } from "../../../src/platform/settings/units.js";
import type { Lease } from "../../../src/platform/state/coordination.js";
import { shrink } from "../../../src/platform/state/state.js";
import type { HubNode } from "../../receive/node.js";
import { foldingJob, foldLedgers } from "../../records/ledger/fold.js";
import { foldChanges } from "../catalog/changes.js";
import { listTables, requireTable } from "../catalog/tables.js";
import { type Engine, enginePart } from "../engine.js";
import { sweepPatienceMs, withFilesLease } from "../files-lease.js";
import { compact, compactionJob, icebergJob, planningJob, publishTables } from "./compact.js";
import { expire, expiryJob } from "./expire.js";
import { freeThroughPart, keepUpPart, publishPart } from "./parts.js";

const period = z.union(
  [z.literal("forever").transform(() => Number.POSITIVE_INFINITY), duration.refine((ms) => ms > 0)],
  {
    error: "must be a period such as 90d, or forever",
  },
);

const compactingSettings = {
  compaction: z
    .strictObject({
      every: duration.prefault("1h"),
      min_age: duration.prefault("6h"),
      keep_originals: z.boolean().default(false),
    })
    .prefault({}),
  retention: z
    .strictObject({
      tables: z
        .record(z.string().regex(/^\*$|^[^*]+\.(\*|[^*]+)$/), period, {
          error: (issue) => (issue.code === "invalid_key" ? "must be database.table, database.* or *" : undefined),
        })
        .prefault({}),
      grace: duration.prefault("7d"),
    })
    .prefault({}),
};
type Settings = SettingsOf<typeof compactingSettings>;

const hourMs = 3_600_000;

/**
 * The time that expiry goes by. It follows the wall clock, but at most a quarter faster than time really passes,
 * so a clock that jumps to 2099 expires nothing.
 */
async function steadyTime({ db, node }: Engine, passedMs: number): Promise<number> {
  const now = node.system.clock.now();
  const { steady_time } = await db.selectFrom("catalog_progress").select("steady_time").executeTakeFirstOrThrow();
  const steady = Math.min(now, steady_time === null ? now : steady_time + Math.round(passedMs * 1.25));
  if (steady > (steady_time ?? 0)) await db.updateTable("catalog_progress").set({ steady_time: steady }).execute();
  return steady;
}

const needs = { engine: enginePart, publish: publishPart, keepUp: keepUpPart, freeThrough: freeThroughPart };

function open(
  node: HubNode,
  { compaction, retention }: Settings,
  { engine, publish, keepUp, freeThrough }: ValuesOf<typeof needs>,
): Service {
  const { clock } = node.system;
  const keepOriginals = compaction.keep_originals;

  async function foldRecords({ signal }: Lease, isAsked: boolean): Promise<string[]> {
    const problems = await foldLedgers(node, { signal, isAsked });
    for (const { id } of await listTables(engine.db)) await foldChanges(engine.db, id);
    return problems;
  }

  const compactBody = z.strictObject({ table: z.string().optional() });
  node.api.post(
    "/api/v1/compact",
    { summary: "Merges small files now.", access: "admin", body: compactBody },
    ({ c, body }) =>
      withProgress(c, (report, signal) =>
        withFilesLease(engine, signal, async (lease) => {
          const tables =
            body.table === undefined ? await listTables(engine.db) : [await requireTable(engine.db, body.table)];
          const arrivedBy = await freeThrough();
          const result = await compact(engine, tables, {
            eager: true,
            arrivedBy,
            partitionsBy: arrivedBy,
            keepOriginals,
            publish,
            keepUp,
            lease,
            report,
          });
          result.problems.push(...(await foldRecords(lease, true)));
          await engine.garbage.sweep(sweepPatienceMs);
          await shrink(node.db, node.system.disk.space(node.dir).free);
          return result;
        }),
      ),
  );

  const expireBody = z.strictObject({ dry_run: z.boolean().default(false) });
  node.api.post(
    "/api/v1/expire",
    { summary: "Deletes rows that are past their table's retention.", access: "admin", body: expireBody },
    ({ c, body }) =>
      withFilesLease(engine, c.req.raw.signal, async (lease) => {
        const options = {
          periods: retention.tables,
          now: clock.now(),
          arrivedBy: await freeThrough(),
          eager: true,
        };
        const tables = await expire(engine, { ...options, dryRun: body.dry_run, lease });
        if (!body.dry_run) await publishTables(engine, await listTables(engine.db), { publish, lease, isAsked: true });
        return { ...body, tables };
      }),
  );

  async function onSchedule(passedMs: number, lease: Lease): Promise<void> {
    const now = await steadyTime(engine, passedMs);
    await foldRecords(lease, false);
    const periods = retention.tables;
    for (const expired of await expire(engine, {
      periods,
      now,
      arrivedBy: Math.min(now - retention.grace, await freeThrough()),
      eager: false,
      dryRun: false,
      lease,
    })) {
      if (expired.artifacts > 0 || expired.problems) node.log.info(expired, "expired rows");
    }
    if (compaction.every === 0) {
      await publishTables(engine, await listTables(engine.db), { publish, lease, isAsked: false });
      return;
    }
    const partitionsBy = await freeThrough();
    const options = {
      eager: false,
      arrivedBy: Math.min(clock.now() - compaction.min_age, partitionsBy),
      partitionsBy,
      keepOriginals,
      publish,
      keepUp,
      lease,
    };
    const result = await compact(engine, await listTables(engine.db), options);
    if (result.files_before + result.problems.length > 0)
      node.log[result.problems.length > 0 ? "warn" : "info"](result, "compacted");
  }

  async function keepSchedule({ signal }: Lease): Promise<void> {
    let last = clock.elapsed();
    const everyMs = compaction.every || hourMs;
    // The first round comes early, or a hub that is restarted often would never have one.
    const loop = { job: "compact and expire", everyMs, firstMs: Math.min(everyMs, 300_000) };
    await node.loops.repeat(loop, signal, () => {
      const passedMs = clock.elapsed() - last;
      last += passedMs;
      return withFilesLease(engine, signal, (lease) => onSchedule(passedMs, lease));
    });
    // The replica that takes over reports what still fails.
    if (!node.coordination.hasPeers) return;
    for (const job of [compactionJob, planningJob, icebergJob, expiryJob, foldingJob])
      await node.loops.items.forget(job);
  }

  return {
    run(signal) {
      // A merge in progress is abandoned, so that the daemon stops at once.
      signal.addEventListener("abort", () => void engine.pool.close());
      return node.coordination.onOneReplica("upkeep schedule", signal, keepSchedule);
    },
  };
}

/** Compaction and retention. */
export const compacting = defineModule({ name: "upkeep", settings: compactingSettings, needs, open });
