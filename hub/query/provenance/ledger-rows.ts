import { allowsArtifact, allowsSpoke, outOfScope, type Scope } from "../../../src/platform/auth/scope.js";
import type { Bounds } from "../../../src/sql/statement/filter-of.js";
import { listSpokes } from "../../identity/spokes.js";
import type { Db } from "../../records/db.js";
import { gapPages } from "../../records/gaps.js";
import { absentEntries } from "../../records/ledger/absent.js";
import type { SpokeRun } from "../../records/ledger/runs.js";
import { runPages } from "../../records/ledger/runs.js";
import { artifactName } from "../../tables/catalog/files.js";
import { count, placesIn, type SystemTable, text, time } from "./system-table.js";

const spokes: SystemTable = {
  columns: {
    ...{ spoke: text, name: text, labels: "MAP(VARCHAR, VARCHAR)", enabled: "BOOLEAN", registered_at: time },
    ...{ last_seen_at: time, heard_through: time, last_route: text, clock_skew_ms: count, unseen: count },
  },
  async *pages(db, scope) {
    const absent = await absentEntries(db);
    const rows = await listSpokes(db);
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

function gapTable(states: ("missing" | "conflict" | "lost")[], last: Record<string, string>): SystemTable {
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
    },
    async *pages(db, scope, bounds) {
      for await (const page of gapPages(db, states, placesIn(bounds))) {
        const distinct = new Map(page.map((gap) => [artifactName(gap) + gap.sha256, gap]));
        yield [...distinct.values()]
          .filter((gap) => allowsArtifact(scope, gap))
          .map(({ entry, ...gap }) => {
            const { at, rows } = JSON.parse(entry ?? "{}");
            return { ...gap, artifact: artifactName(gap), spoke: gap.spoke_id, rows, declared_at: at };
          });
      }
    },
  };
}

export const ledgerTables = {
  spokes,
  runs,
  checks,
  gaps: gapTable(["missing", "conflict"], { state: text }),
  losses: gapTable(["lost"], { reason: text }),
};
