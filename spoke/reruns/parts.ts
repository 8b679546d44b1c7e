// Notes, with each commit of a run, how to do it again.
import { sql } from "kysely";
import { type RerunReport, rerunOfPath } from "../../protocol/reruns.js";
import { type Plan, type PlanStep, sourcesOf, stateKey } from "../../src/pipeline/definition/plan.js";
import type { Commit } from "../../src/pipeline/engine/task.js";
import type { RunFollower } from "../../src/pipeline/role-options.js";
import { tablesOf } from "../../src/pipeline/runs/schema.js";
import type { Read, RunFacts } from "../../src/pipeline/step.js";
import type { Node } from "../../src/platform/module.js";
import type { State } from "../../src/platform/state/state.js";
import { applyChanges, keepMemories, pruneMemories, type States } from "./memories.js";
import { type PartRow, rerunTables } from "./schema.js";

export type Obstacle = RerunReport["left"][number];
export type Inputs = Pick<RunFacts, "params" | "interval" | "reset">;
/** Of a source that is asked about the run's interval, and so can be asked the same again. */
export type IntervalMark = { answered: number };

/** For each pipeline: five weeks, if it runs every minute. */
export const keptParts = 50_000;
const pruneEvery = 500;
/** How far back a run looks for the part that it continues. */
const nearParts = 1000;

/** It keeps no place in its source, so what it gives depends on its options alone. */
export function isQuestion({ kind, options }: PlanStep): boolean {
  const { since, page, cursor, changes } = options as { page?: { resume?: boolean } } & Record<string, unknown>;
  return ["read_http", "read_database", "command"].includes(kind) && !(since || page?.resume || cursor || changes);
}

function obstacleIn({ id, kind, options, isLive }: PlanStep): Obstacle {
  const source = `step ${id}`;
  if (isLive) return { source, reason: `what ${kind} hears is not kept once it is stored` };
  if ((options as { changes?: unknown }).changes) return { source, reason: "a database gives its changes only once" };
  return { source, reason: `${kind} cannot ask it for the same rows again` };
}

export class PartRecorder implements RunFollower {
  private constructor(
    private readonly node: Node,
    private readonly plan: Plan,
    private readonly run: RunFacts,
    private readonly version: number | undefined,
    /** What the steps remember before the next commit, with those that this version lacks and a later may have again. */
    private readonly memory: States,
    /** Of the next commit: it is a reset's first, or there were runs before it. */
    private start: "reset" | "resumed" | undefined,
  ) {}

  static async begin(node: Node, plan: Plan, run: RunFacts, state: States, version?: number): Promise<PartRecorder> {
    const hasState = [...state.values()].some(({ size }) => size > 0);
    const start = hasState ? "resumed" : run.reset ? "reset" : undefined;
    const memory: States = new Map();
    if (start !== "reset" && !run.isLive) {
      const all = tablesOf(node.db).selectFrom("pipeline_state").selectAll().where("pipeline", "=", plan.name);
      applyChanges(memory, await all.where("step", "not in", sourcesOf(plan).map(stateKey)).execute());
    }
    return new PartRecorder(node, plan, run, version, memory, start);
  }

  end(): void {}

  async commit(trx: State, commit: Commit): Promise<void> {
    await this.#record(trx, commit);
    if (this.run.isLive) return;
    const sources = sourcesOf(this.plan).map(stateKey);
    applyChanges(
      this.memory,
      commit.state.filter(({ step }) => !sources.includes(step)),
    );
  }

  async #record(trx: State, commit: Commit): Promise<void> {
    const { plan, run, version } = this;
    const db = rerunTables(trx);
    // What `ship` sends has no rows, and is the same under any version.
    const artifacts = commit.files.filter(({ rows }) => rows !== undefined).map(({ path }) => path);
    let { reads, obstacle } = this.#readsOf(commit);
    if (reads.length + artifacts.length === 0 && !obstacle) return;

    const own = db.selectFrom("run_parts").where("pipeline", "=", plan.name);
    const last = await own
      .select(["seq", "digest", "versions", "obstacle"])
      .orderBy("seq", "desc")
      .limit(1)
      .executeTakeFirst();
    const at = Math.floor(this.node.system.clock.now());
    const bare = { pipeline: plan.name, digest: plan.digest, ...noPart };
    if (!last && this.start === "resumed") {
      const versions = JSON.stringify(Array.from({ length: version ?? 0 }, (_, before) => before + 1));
      const unnoted = JSON.stringify(whole(plan.name, "this device has no note of what they read"));
      await db
        .insertInto("run_parts")
        .values({ ...bare, seq: 0, at: 0, versions, obstacle: unnoted })
        .execute();
    }
    const seq = (last?.seq ?? 0) + 1;
    const versions = JSON.stringify(version === undefined ? [] : [version]);
    const origins = await this.#origins(trx, reads, seq);
    if (!origins)
      obstacle ??= { source: "replayed rows", reason: "the run that quarantined them cannot be read again" };
    const { params, interval } = run;
    const inputs = JSON.stringify({ params, interval, reset: this.start === "reset" || undefined } satisfies Inputs);
    const part = { ...bare, seq, at, versions, inputs };
    if (!obstacle) {
      const isFirst = last?.digest !== plan.digest || last.obstacle !== null;
      const memory =
        run.trigger !== "backfill" && (await keepMemories(trx, { pipeline: plan.name, at, isFirst }, this.memory));
      const noted = { reads: JSON.stringify(reads), artifacts: JSON.stringify(artifacts) };
      const bound_to = origins?.length ? origins.reduce((a, b) => Math.min(a, b)) : null;
      await db
        .insertInto("run_parts")
        .values({ ...part, ...noted, memory: memory ? JSON.stringify(memory) : null, bound_to })
        .execute();
    } else if (last?.obstacle !== JSON.stringify(obstacle) || last.versions !== versions || this.start === "reset") {
      await db
        .insertInto("run_parts")
        .values({ ...part, obstacle: JSON.stringify(obstacle) })
        .execute();
    } else if (!run.isLive) {
      const update = db.updateTable("run_parts").set((row) => ({ count: row("count", "+", 1) }));
      await update.where((row) => row.and({ pipeline: plan.name, seq: last.seq })).execute();
    }
    this.start = undefined;
    if (seq % pruneEvery === 0) await pruneParts(trx, plan.name, seq - keptParts);
  }

  #readsOf({ reads: noted, tally }: Commit): { reads: Read[]; obstacle?: Obstacle } {
    const { plan, run } = this;
    const reads = [...noted];
    const live = plan.steps.find(({ isLive }) => isLive);
    if (live) return { reads: [], obstacle: obstacleIn(live) };
    for (const step of run.trigger === "replay" ? [] : sourcesOf(plan)) {
      const { id, kind } = step;
      if (noted.some((read) => read.step === id) || !plan.steps.some(({ from }) => from.includes(id))) continue;
      const { rows_out = 0, rejected = 0 } = tally.steps.find((one) => one.id === id) ?? {};
      const mark: IntervalMark = { answered: rows_out + rejected };
      const key = `interval ${run.interval.from} ${run.interval.to}`;
      if (plan.usesInterval && isQuestion(step))
        reads.push({ step: id, kind, source: `step ${id}`, key, relation: "continues", mark });
      else if (mark.answered > 0) return { reads: [], obstacle: obstacleIn(step) };
    }
    return { reads };
  }

  /** The earlier parts whose rows this one's belong with. Unset if replayed rows come from one that is not noted. */
  async #origins(trx: State, reads: Read[], seq: number): Promise<number[] | undefined> {
    const db = rerunTables(trx);
    const own = db.selectFrom("run_parts").select("seq").where("pipeline", "=", this.plan.name).limit(1);
    const naming = (column: "reads" | "artifacts", text: string): typeof own =>
      own.where(sql`instr(${sql.ref(column)}, ${text})`, ">", 0);
    const keyed = (key: string): typeof own => naming("reads", `"key":${JSON.stringify(key)}`);
    const origins: (number | undefined)[] = [];
    const search = async (query: typeof own): Promise<unknown> => origins.push((await query.executeTakeFirst())?.seq);
    for (const artifact of this.run.replays ?? [])
      await search(naming("artifacts", JSON.stringify(artifact)).orderBy("seq", "desc"));
    if (origins.includes(undefined)) return undefined;
    const met = new Set<string>();
    for (const { key, relation } of reads) {
      if (met.has(key)) continue;
      met.add(key);
      if (relation === "restarts") await search(keyed(key).orderBy("seq"));
      if (relation === "continues")
        await search(
          keyed(key)
            .where("seq", ">", seq - nearParts)
            .orderBy("seq", "desc"),
        );
    }
    // A table's reader has had the rows that these take the place of.
    for (const id of new Set(reads.flatMap(({ kind, key }) => (kind === "read_table" && rerunOfPath(key)) || []))) {
      const { rows } = await sql<{ seq: number | null }>`select min(seq) as seq from run_parts, json_each(reads) as read
        where pipeline = ${this.plan.name} and read.value ->> 'key' in
        (select path.value from reruns, json_each(replaces) as path where reruns.id = ${id})`.execute(trx);
      origins.push(rows[0]?.seq ?? undefined);
    }
    return origins.filter((origin) => origin !== undefined);
  }
}

const noPart = { inputs: "{}", reads: "[]", artifacts: "[]", memory: "{}", bound_to: null, obstacle: null, count: 1 };

export const whole = (pipeline: string, reason: string): Obstacle => ({
  source: `earlier runs of ${pipeline}`,
  reason,
});

/** Folds the parts up to `through` into one that cannot be read again, so that a rerun can still say what it leaves. */
export async function pruneParts(trx: State, pipeline: string, through: number): Promise<void> {
  const db = rerunTables(trx);
  await pruneMemories(trx, pipeline);
  const old = await db
    .deleteFrom("run_parts")
    .where("pipeline", "=", pipeline)
    .where("seq", "<=", through)
    .returning(["seq", "at", "versions", "count"])
    .execute();
  if (old.length === 0) return;
  const folded: PartRow = {
    ...{ ...noPart, pipeline, digest: "", seq: Math.max(...old.map(({ seq }) => seq)) },
    at: Math.min(...old.map(({ at }) => at)),
    versions: JSON.stringify([...new Set(old.flatMap(({ versions }): number[] => JSON.parse(versions)))]),
    count: old.reduce((sum, { count }) => sum + count, 0),
    obstacle: JSON.stringify(whole(pipeline, "the notes of what they read have been dropped for their age")),
  };
  await db.insertInto("run_parts").values(folded).execute();
}
