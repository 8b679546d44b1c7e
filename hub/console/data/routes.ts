import { z } from "zod";
import { epochId, runRecord } from "../../../protocol/ledger.js";
import { fleetRoute, requireSpoke } from "../../fleet/health/module.js";
import { whyPathWaits } from "../../query/completeness/waits.js";
import { gapPage, ledgerPage, sourceGapPage } from "../../records/pages.js";
import { runPage } from "../../records/run-page.js";
import type { Engine } from "../../tables/engine.js";
import { coverageMap } from "./coverage.js";
import { rangeNames } from "./time-axis.js";

export const coverageRoute = "/api/v1/coverage";

const whole = z.coerce.number().int();
const time = whole.min(-8.64e15).max(8.64e15);
const limit = whole.min(1).max(200).default(50);
export const offset = whole.min(0).default(0);
const table = z.string().max(600).optional();

export const coverageQuery = z.object({
  table,
  range: z.enum(rangeNames).optional(),
  q: z.string().max(200).default(""),
  offset,
  limit,
});
export const ledgerQuery = z.object({
  epoch: epochId.optional(),
  kind: z.string().max(32).optional(),
  before: whole.optional(),
  limit,
});
export const runQuery = ledgerQuery.omit({ kind: true }).extend({
  status: runRecord.shape.status.optional(),
  pipeline: z.string().max(600).optional(),
});
export const gapQuery = z.object({ table, from: time.optional(), to: time.optional(), offset, limit });

/** What the console shows that no other route gives. Scripts may use them too. */
export function addRecordRoutes(engine: Engine): void {
  const { node, catalog, db } = engine;
  const { api } = node;
  const reading = { access: "read", scoped: true } as const;

  const mapping = {
    ...reading,
    summary: "What each spoke has in a table, and lacks, over time.",
    query: coverageQuery,
  };
  api.get(coverageRoute, mapping, async ({ query, caller }) => {
    await engine.pipelines?.recent();
    await catalog.catchUp();
    return coverageMap(engine, query, caller.scope ?? {});
  });

  const listing = { ...reading, summary: "The hub's copy of a spoke's ledger, newest first.", query: ledgerQuery };
  api.get(`${fleetRoute}/:id/ledger`, listing, ({ query, caller, param }) => {
    requireSpoke(caller.scope, param("id"));
    return ledgerPage(db, param("id"), query);
  });

  const running = { ...reading, summary: "A spoke's runs on all its devices, newest first.", query: runQuery };
  api.get(`${fleetRoute}/:id/runs`, running, ({ query, caller, param }) => {
    requireSpoke(caller.scope, param("id"));
    return runPage(db, param("id"), query);
  });

  const losing = { ...reading, summary: "When a spoke's sources lost rows.", query: gapQuery };
  api.get(`${fleetRoute}/:id/source-gaps`, losing, ({ query, caller, param }) => {
    requireSpoke(caller.scope, param("id"));
    return sourceGapPage(db, param("id"), query);
  });

  const lacking = { ...reading, summary: "What a spoke has declared and no table has.", query: gapQuery };
  api.get(`${fleetRoute}/:id/gaps`, lacking, async ({ query, caller, param }) => {
    requireSpoke(caller.scope, param("id"));
    const page = await gapPage(db, param("id"), query);
    const { holds = [] } = (await node.registry.find(param("id"))) ?? {};
    for (const gap of page.gaps) if (gap.state === "missing") gap.reason ??= whyPathWaits(holds, gap.path) ?? null;
    return page;
  });
}
