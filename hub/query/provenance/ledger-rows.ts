import { sql } from "kysely";
import type { RunRecord } from "../../../protocol/ledger.js";
import { allowsArtifact, allowsSpoke, outOfScope, type Scope } from "../../../src/platform/auth/scope.js";
import { absentEntries } from "../../records/ledger/absent.js";
import type { HubDb } from "../../records/schema.js";
import { artifactName } from "../../tables/catalog/files.js";
import type { CatalogDb } from "../../tables/catalog/schema.js";
import type { SystemTable } from "./system-tables.js";

const [text, count, time] = ["VARCHAR", "BIGINT", "TIMESTAMPTZ"];
const pageRows = 2000;

const spokes: SystemTable = {
  columns: {
    ...{ spoke: text, name: text, labels: "MAP(VARCHAR, VARCHAR)", enabled: "BOOLEAN", registered_at: time },
    ...{ last_seen_at: time, heard_through: time, last_route: text, clock_skew_ms: count, unseen: count },
  },
  async *pages(db, scope) {
    const absent = await absentEntries(db as unknown as HubDb);
    const rows = await db
      .selectFrom("spokes")
      .select(["id as spoke", "name", "labels", "enabled", "registered_at", "last_seen_at", "heard_through"])
      .select(["last_route", "clock_skew_ms"])
      .orderBy("id")
      .execute();
    yield rows
      .filter(({ spoke }) => allowsSpoke(scope, spoke))
      .map((row) => ({
        ...row,
        labels: JSON.parse(row.labels),
        enabled: row.enabled === 1,
        unseen: absent.get(row.spoke)?.unseen ?? 0,
      }));
  },
};

type Run = RunRecord & { spoke: string; finished_at: number };

/** Each run once, although a fork repeats it under another epoch. */
async function* runPages(db: CatalogDb, scope: Scope): AsyncGenerator<Run[]> {
  if (scope.databases) throw outOfScope("The record of runs, which spans databases,");
  let after = { spoke_id: "", epoch: "", seq: 0 };
  let seen = new Set<string>();
  for (;;) {
    const page = await db
      .selectFrom("entries")
      .select(["spoke_id", "epoch", "seq", "text"])
      .where(sql<boolean>`(spoke_id, epoch, seq) > (${after.spoke_id}, ${after.epoch}, ${after.seq})`)
      .where("kind", "=", "run")
      .orderBy(sql`spoke_id, epoch, seq`)
      .limit(pageRows)
      .execute();
    if (page.length === 0) return;
    const runs: Run[] = [];
    for (const row of page) {
      if (row.spoke_id !== after.spoke_id) seen = new Set();
      after = row;
      const { at, run }: { at: number; run: RunRecord } = JSON.parse(row.text);
      if (allowsSpoke(scope, row.spoke_id) && !seen.has(run.id))
        runs.push({ ...run, spoke: row.spoke_id, finished_at: at });
      seen.add(run.id);
    }
    yield runs;
  }
}

const runs: SystemTable = {
  columns: {
    ...{ spoke: text, run: text, pipeline: text, digest: text, status: text, started_at: time, finished_at: time },
    error: text,
    steps: "STRUCT(id VARCHAR, rows_in BIGINT, rows_out BIGINT, rejected BIGINT)[]",
    sources: 'STRUCT(source VARCHAR, "from" VARCHAR, "to" VARCHAR)[]',
  },
  async *pages(db, scope) {
    for await (const page of runPages(db, scope)) yield page.map((run) => ({ ...run, run: run.id }));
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
  async *pages(db, scope) {
    for await (const page of runPages(db, scope)) {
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
    async *pages(db, scope) {
      let after = { spoke_id: "", path: "", sha256: "" };
      for (;;) {
        const page = await db
          .selectFrom("gaps")
          .leftJoin("entries", (join) =>
            join
              .onRef("entries.spoke_id", "=", "gaps.spoke_id")
              .onRef("entries.epoch", "=", "gaps.epoch")
              .onRef("entries.seq", "=", "gaps.seq"),
          )
          .selectAll("gaps")
          .select("entries.text")
          .where(sql<boolean>`(gaps.spoke_id, path, sha256) > (${after.spoke_id}, ${after.path}, ${after.sha256})`)
          .where("state", "in", states)
          .orderBy(sql`gaps.spoke_id, path, sha256`)
          .limit(pageRows)
          .execute();
        if (page.length === 0) return;
        const distinct = new Map(page.map((gap) => [artifactName(gap) + gap.sha256, gap]));
        yield [...distinct.values()]
          .filter((gap) => allowsArtifact(scope, gap))
          .map(({ text: entry, ...gap }) => {
            const { at, rows } = JSON.parse(entry ?? "{}");
            return { ...gap, artifact: artifactName(gap), spoke: gap.spoke_id, rows, declared_at: at };
          });
        after = page.at(-1) ?? after;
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
