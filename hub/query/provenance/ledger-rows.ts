import { tableOf } from "../../../protocol/names.js";
import {
  allowsArtifact,
  allowsDatabase,
  allowsSpoke,
  outOfScope,
  type Scope,
} from "../../../src/platform/auth/scope.js";
import { spanOf } from "../../../src/sql/answer/spans.js";
import type { Bounds } from "../../../src/sql/statement/filter-of.js";
import { listHolds } from "../../identity/holds.js";
import { listSpokes } from "../../identity/spokes.js";
import { toldConflicts } from "../../records/conflicts.js";
import type { Db } from "../../records/db.js";
import { gapPages } from "../../records/gaps.js";
import { absentEntries } from "../../records/ledger/absent.js";
import type { SpokeRun } from "../../records/ledger/runs.js";
import { runPages } from "../../records/ledger/runs.js";
import { sourceGaps } from "../../records/source-gaps.js";
import { artifactName } from "../../tables/catalog/files.js";
import { waitReader } from "../completeness/gaps.js";
import { count, placesIn, type SystemTable, text, time } from "./system-table.js";

const spokes: SystemTable = {
  columns: {
    ...{ spoke: text, name: text, labels: "MAP(VARCHAR, VARCHAR)", enabled: "BOOLEAN", registered_at: time },
    ...{ last_seen_at: time, heard_through: time, last_route: text, clock_skew_ms: count, unseen: count },
  },
  async *pages(db, scope, _, now) {
    const absent = await absentEntries(db);
    const rows = await listSpokes(db, now);
    yield rows
      .filter(({ id }) => allowsSpoke(scope, id))
      .map(({ id, ...row }) => ({
        ...row,
        spoke: id,
        enabled: row.enabled === 1,
        unseen: absent.get(id)?.unseen ?? 0,
      }));
  },
};

async function* runsIn(db: Db, scope: Scope, { spoke: spokes, run }: Bounds): AsyncGenerator<SpokeRun[]> {
  if (scope.databases) throw outOfScope("The record of runs, which spans databases,");
  for await (const page of runPages(db, { spokes: spokes?.is, runs: run?.is }))
    yield page.filter(({ spoke }) => allowsSpoke(scope, spoke));
}

const runs: SystemTable = {
  columns: {
    ...{ spoke: text, run: text, pipeline: text, digest: text, status: text, started_at: time, finished_at: time },
    error: text,
    steps: "STRUCT(id VARCHAR, rows_in BIGINT, rows_out BIGINT, rejected BIGINT)[]",
    sources: 'STRUCT(source VARCHAR, "from" VARCHAR, "to" VARCHAR)[]',
  },
  async *pages(db, scope, bounds) {
    for await (const page of runsIn(db, scope, bounds)) yield page.map((run) => ({ ...run, run: run.id }));
  },
};

const checks: SystemTable = {
  columns: {
    spoke: text,
    run: text,
    pipeline: text,
    finished_at: time,
    step: text,
    rule: text,
    action: text,
    failed: count,
  },
  async *pages(db, scope, bounds) {
    for await (const page of runsIn(db, scope, bounds)) {
      yield page.flatMap(({ spoke, id, pipeline, finished_at, checks = [] }) =>
        checks.map((check) => ({ ...check, rule: check.check, spoke, run: id, pipeline, finished_at })),
      );
    }
  },
};

function gapTable(
  states: ("missing" | "conflict" | "lost")[],
  last: Record<string, string>,
  others: (db: Db, scope: Scope) => Promise<object[]>,
): SystemTable {
  return {
    columns: {
      artifact: text,
      spoke: text,
      path: text,
      table_name: text,
      sha256: text,
      size: count,
      rows: count,
      declared_at: time,
      ...last,
      min_time: time,
      max_time: time,
    },
    async *pages(db, scope, bounds) {
      const why = await waitReader(db);
      for await (const page of gapPages(db, states, placesIn(bounds))) {
        const distinct = new Map(page.map((gap) => [artifactName(gap) + gap.sha256, gap]));
        yield [...distinct.values()]
          .filter((gap) => allowsArtifact(scope, gap))
          .map(({ entry, ...gap }) => {
            const { from, until } = spanOf(gap);
            const reason =
              gap.reason ?? (gap.state === "missing" ? why(gap.spoke_id, gap.table_name ?? "") : undefined);
            const told = { declared_at: JSON.parse(entry ?? "{}").at, min_time: from, max_time: until, reason };
            return { ...gap, artifact: artifactName(gap), spoke: gap.spoke_id, ...told };
          });
      }
      yield await others(db, scope);
    },
  };
}

/** Whether a scope covers a spoke's table. One that may be any table is told to all who may read the spoke. */
const allowsTable = (scope: Scope, { spoke_id, table_key }: { spoke_id: string; table_key: string }): boolean =>
  allowsSpoke(scope, spoke_id) && (table_key === "" || allowsDatabase(scope, table_key.split(".")[0] ?? ""));

async function onlyOnSpokes(db: Db, scope: Scope): Promise<object[]> {
  return (await toldConflicts(db))
    .filter((told) => allowsArtifact(scope, told))
    .map((told) => ({
      ...{ ...told, artifact: artifactName(told), spoke: told.spoke_id, table_name: tableOf(told.path) },
      ...{ declared_at: told.told_at, state: "conflict", reason: "this copy is only on its spoke" },
    }));
}

async function lostAtSources(db: Db, scope: Scope): Promise<object[]> {
  return (await sourceGaps(db))
    .filter((gap) => gap.certain && allowsTable(scope, gap))
    .map((gap) => ({
      ...{ spoke: gap.spoke_id, table_name: gap.table_key || null, rows: gap.rows, state: "lost_at_source" },
      ...{ min_time: spanOf(gap).from, max_time: gap.max_time, reason: `${gap.source}: ${gap.reason}` },
    }));
}

const holds: SystemTable = {
  columns: { spoke: text, table_name: text, reason: text, name: text, since: time, rows: count, detail: text },
  async *pages(db, scope) {
    yield (await listHolds(db, {}))
      .filter((hold) => allowsTable(scope, hold))
      .map((hold) => ({
        ...hold,
        spoke: hold.spoke_id,
        table_name: hold.table_key || null,
        since: hold.since || null,
      }));
  },
};

export const ledgerTables = {
  spokes,
  runs,
  checks,
  gaps: gapTable(["missing", "conflict"], { state: text, reason: text }, async (db, scope) => [
    ...(await onlyOnSpokes(db, scope)),
    ...(await lostAtSources(db, scope)),
  ]),
  losses: gapTable(["lost"], { reason: text }, lostAtSources),
  holds,
};
