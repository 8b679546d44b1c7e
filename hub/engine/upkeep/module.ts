import { z } from "zod";
import { Fault } from "../../../protocol/fault.js";
import { duration } from "../../../src/config/units.js";
import { type Report, withProgress } from "../../../src/http/progress.js";
import type { Finding, Module, Service, SettingsOf } from "../../../src/node/module.js";
import { fileProblem } from "../../../src/system/hash-file.js";
import { Mutex } from "../../../src/system/mutex.js";
import type { HubNode } from "../../node.js";
import { originalsFreeThrough } from "../../relay/relay.js";
import { listTables, requireTable } from "../catalog/tables.js";
import { type Engine, engineOf } from "../engine.js";
import { compact } from "./compact.js";
import { expire } from "./expire.js";

const period = z.union(
  [z.literal("forever").transform(() => Number.POSITIVE_INFINITY), duration.refine((ms) => ms > 0)],
  {
    error: "must be a period such as 90d, or forever",
  },
);

const upkeepSettings = {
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
type Settings = SettingsOf<typeof upkeepSettings>;

const hourMs = 3_600_000;
const sweepPatienceMs = 5000;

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

async function verifyMerged(
  { db, node, garbage }: Engine,
  report: Report,
): Promise<{ count: number; problems: Finding[] }> {
  const release = garbage.hold();
  try {
    const files = await db
      .selectFrom("catalog_files")
      .select(["location", "sha256", "size"])
      .where("location", "is not", null)
      .$narrowType<{ location: string; sha256: string }>()
      .execute();
    const progress = {
      label: "Verifying merged files",
      done: 0,
      total: files.reduce((sum, { size }) => sum + size, 0),
    };
    const problems: Finding[] = [];
    for (const { location, sha256 } of files) {
      const problem = await fileProblem(await node.store.localFile(location), sha256, (bytes) => {
        progress.done += bytes;
        report(progress);
      });
      if (problem) problems.push({ subject: location, problem, remedy: "Put it back from a backup." });
    }
    return { count: files.length, problems };
  } finally {
    release();
  }
}

function open(node: HubNode, { compaction, retention }: Settings): Service {
  const engine = engineOf(node);
  const { clock } = node.system;
  const keepOriginals = compaction.keep_originals;
  const mutex = new Mutex();

  const alone = <T>(work: () => Promise<T>): Promise<T> =>
    mutex.run(async () => {
      await engine.catalog.catchUp();
      const result = await work();
      await engine.garbage.sweep(sweepPatienceMs);
      return result;
    });

  const compactBody = z.strictObject({ table: z.string().optional() });
  node.api.post(
    "/api/v1/compact",
    { summary: "Merges small files now.", access: "admin", body: compactBody },
    ({ c, body }) =>
      withProgress(c, (report, signal) =>
        alone(async () => {
          const tables =
            body.table === undefined ? await listTables(engine.db) : [await requireTable(engine.db, body.table)];
          return compact(engine, tables, {
            eager: true,
            arrivedBy: await originalsFreeThrough(node),
            keepOriginals,
            signal,
            report,
          });
        }),
      ),
  );

  const expireBody = z.strictObject({ dry_run: z.boolean().default(false) });
  node.api.post(
    "/api/v1/expire",
    { summary: "Deletes rows that are past their table's retention.", access: "admin", body: expireBody },
    ({ c, body }) =>
      alone(async () => {
        const options = {
          periods: retention.tables,
          now: clock.now(),
          arrivedBy: await originalsFreeThrough(node),
          eager: true,
        };
        return {
          ...body,
          tables: await expire(engine, { ...options, dryRun: body.dry_run, signal: c.req.raw.signal }),
        };
      }),
  );

  async function onSchedule(passedMs: number, signal: AbortSignal): Promise<void> {
    const now = await steadyTime(engine, passedMs);
    const periods = retention.tables;
    for (const expired of await expire(engine, {
      periods,
      now,
      arrivedBy: Math.min(now - retention.grace, await originalsFreeThrough(node)),
      eager: false,
      dryRun: false,
      signal,
    })) {
      if (expired.artifacts > 0) node.log.info(expired, "expired rows");
    }
    if (compaction.every === 0) return;
    const options = {
      eager: false,
      arrivedBy: Math.min(clock.now() - compaction.min_age, await originalsFreeThrough(node)),
      keepOriginals,
      signal,
    };
    const result = await compact(engine, await listTables(engine.db), options);
    if (result.files_before + result.problems.length > 0)
      node.log[result.problems.length > 0 ? "warn" : "info"](result, "compacted");
  }

  return {
    async run(signal) {
      // A merge in progress is abandoned, so that the daemon stops at once.
      signal.addEventListener("abort", () => void engine.workers.close());
      let last = clock.elapsed();
      // The first round comes early, or a hub that is restarted often would never have one.
      for (let wait = Math.min(compaction.every || hourMs, 300_000); ; wait = compaction.every || hourMs) {
        await clock.sleep(wait, signal);
        if (signal.aborted) return;
        const passedMs = clock.elapsed() - last;
        last += passedMs;
        await alone(() => onSchedule(passedMs, signal)).catch((error: unknown) => {
          if (!signal.aborted)
            node.log.error({ code: Fault.from(error).code }, `upkeep failed: ${Fault.from(error).message}`);
        });
      }
    },
    async verify(report) {
      const { count, problems } = await verifyMerged(engine, report);
      return { checked: { merged_files: count }, problems };
    },
  };
}

/** Compaction and retention. */
export const upkeep: Module<HubNode, typeof upkeepSettings> = { name: "upkeep", settings: upkeepSettings, open };
