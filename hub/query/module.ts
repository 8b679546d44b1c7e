import { messageOf } from "../../protocol/fault.js";
import { tableOf } from "../../protocol/names.js";
import { defineModule, Part } from "../../src/platform/module.js";
import type { Finding } from "../../src/platform/service.js";
import { Wakeup } from "../../src/platform/system/clock.js";
import { addQueryRoutes } from "../../src/sql/answer/routes.js";
import type { Answer } from "../../src/sql/answer/running.js";
import { querySettings } from "../../src/sql/settings.js";
import type { HubNode } from "../receive/node.js";
import { countFiles, fileName, hiddenArtifacts, selectFiles } from "../tables/catalog/files.js";
import { catalogMigrations } from "../tables/catalog/schema.js";
import { hasTables } from "../tables/catalog/tables.js";
import { type Engine, enginePart, openEngine } from "../tables/engine.js";
import { readsListener } from "./derived/follow.js";
import { type Query, runQuery } from "./run.js";

export const hubQuerySettings = querySettings({ memory: "1GB", spill: "20GB", concurrency: 4 });

/** Indexing waits for a lull, so that it does not compete with a burst of arrivals. A query never waits for this. */
const lullMs = 500;
const longestDelayMs = 10_000;
const backlogFiles = 100;
const recheckMs = 600_000;

/** Reads the unreadable files again, since they may have been put right. Returns those that still cannot be read. */
async function recheckUnreadable({ db, catalog }: Engine): Promise<Finding[]> {
  const hidden = await hiddenArtifacts(db);
  const findings: Finding[] = [];
  for (const file of await selectFiles(db).where("problem", "is not", null).execute()) {
    const problem =
      file.path !== null && hidden.has(file.id) ? undefined : await catalog.recheck(file).catch(messageOf);
    const remedy = "Put back a whole copy, or take it out of its table with `hubward retract`.";
    if (problem)
      findings.push({ subject: fileName(file), problem: `It cannot be read as Parquet: ${problem}.`, remedy });
  }
  return findings;
}

async function keepIndexed(engine: Engine, signal: AbortSignal): Promise<void> {
  const { node, db, pool, catalog } = engine;
  const { clock } = node.system;
  const wakeup = new Wakeup(clock);
  node.events.on("artifacts", ({ paths }) => {
    // The SQL process starts while a backlog is still coming in.
    if (paths.length >= backlogFiles && paths.some(tableOf)) pool.warm();
    wakeup.wake();
  });
  let checkedAt = clock.elapsed();
  let isFirst = true;
  await node.loops.repeat({ job: "index new files", everyMs: recheckMs, wakeup }, signal, async () => {
    const deadline = clock.elapsed() + (isFirst ? 0 : longestDelayMs);
    isFirst = false;
    while (clock.elapsed() < deadline && (await wakeup.wait(lullMs, signal)));
    if (signal.aborted) return;
    await catalog.catchUp();
    if (await hasTables(db)) pool.warm();
    if (clock.elapsed() - checkedAt >= recheckMs) {
      checkedAt = clock.elapsed();
      await recheckUnreadable(engine);
    }
    return Math.min(recheckMs, catalog.retryMs());
  });
}

/** Runs a client's query, and counts it. */
export type Ask = (query: Query) => Promise<Answer>;
export const askPart = new Part<Ask>("clients' queries");

export const query = defineModule({
  name: "catalog",
  migrations: catalogMigrations,
  settings: hubQuerySettings,
  provides: { engine: enginePart, ask: askPart },
  async open(node: HubNode, settings) {
    const engine = await openEngine(node, settings.query);
    const counts = { answered: 0, failed: 0 };
    const ask: Ask = (question) => {
      const running = runQuery(engine, question);
      running.then(
        () => counts.answered++,
        () => counts.failed++,
      );
      return running;
    };
    addQueryRoutes(node, (question, c) => {
      const step = new URLSearchParams(c.env?.local ? c.req.header("hubward-step") : undefined);
      const onReads = readsListener(engine, step.get("pipeline") ?? "", step.get("id") ?? "");
      return ask({ ...question, onReads });
    });
    return {
      provided: { engine, ask },
      run: (signal) => keepIndexed(engine, signal),
      close: () => engine.pool.close(),
      async verify() {
        await engine.catalog.catchUp();
        return { checked: {}, problems: await recheckUnreadable(engine) };
      },
      async metrics() {
        const { files, rows, unreadable } = await countFiles(engine.db);
        const samples = Object.entries(counts).map(([outcome, value]) => ({ value, labels: { outcome } }));
        const gauges = [
          ["hubward_queries_running", "Queries that are running.", engine.slots.running],
          ["hubward_table_files", "Files that the tables are read from.", files],
          ["hubward_table_rows", "Rows in those files.", rows],
          ["hubward_table_files_unreadable", "Files that cannot be read as Parquet.", unreadable],
        ] as const;
        return [
          { name: "hubward_queries_total", help: "Queries, by how they began to answer.", type: "counter", samples },
          ...gauges.map(([name, help, n]) => ({ name, help, type: "gauge" as const, samples: [{ value: Number(n) }] })),
        ];
      },
    };
  },
});
