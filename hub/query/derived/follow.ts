// Records, with each commit of a run, what its tables were made from.
import { intersect, type Ranges, subtract, union } from "../../../protocol/ranges.js";
import { type Plan, stateKey } from "../../../src/pipeline/definition/plan.js";
import type { Commit, RunTask } from "../../../src/pipeline/engine/task.js";
import type { RunFollower } from "../../../src/pipeline/role-options.js";
import type { RunFacts } from "../../../src/pipeline/step.js";
import type { State } from "../../../src/platform/state/state.js";
import type { Filter } from "../../../src/sql/files/filter.js";
import { fold } from "../../../src/sql/quote.js";
import { lastArtifact, type Progress, unusedArtifacts } from "../../tables/catalog/late.js";
import type { CatalogDb, CatalogTables } from "../../tables/catalog/schema.js";
import { tableNamed } from "../../tables/catalog/tables.js";
import type { Engine } from "../../tables/engine.js";
import { findingsOf } from "../completeness/assess.js";
import type { TableRead } from "../completeness/shape.js";
import { behindSpans, cursorOf } from "./behind.js";
import { always, few } from "./intervals.js";
import { identityOf, listDerivations, plannedDerivations, tablesAfter, withSources } from "./lineage.js";
import { cursorIn, passedOver, Remaker } from "./remake.js";
import { type Derivation, storeDerivations, storedDerivations } from "./schema.js";

type Queried = Extract<Derivation, { kind: "sql" }>;

const rangesOf = ({ from = always[0], to = always[1] }: Filter): Ranges => (from <= to ? [[from, to]] : []);

const followers = new WeakMap<Engine, Map<string, Follower>>();

/** For a query that a step of a running pipeline asks. It is called while the catalog stands still. */
export function readsListener(
  engine: Engine,
  pipeline: string,
  step: string,
): ((reads: TableRead[]) => Promise<void>) | undefined {
  const follower = followers.get(engine)?.get(pipeline);
  return follower && ((reads) => follower.noteReads(step, reads));
}

export class Follower implements RunFollower {
  /** By identity: what the definition tells, and what this run's queries have read. */
  readonly #links = new Map<string, Derivation>();
  /** Where each `read_table` stood when the run began, and what it would have skipped then. */
  readonly #starts = new Map<string, Progress>();

  private constructor(
    private readonly engine: Engine,
    private readonly plan: Plan,
    private readonly run: RunFacts,
    private readonly remaker: Remaker | undefined,
  ) {}

  get commitsOnce(): boolean | undefined {
    return this.remaker?.commitsOnce;
  }

  static async begin(
    engine: Engine,
    plan: Plan,
    run: RunFacts,
    states: RunTask["state"],
  ): Promise<RunFollower | undefined> {
    const planned = plannedDerivations(plan);
    const remaker = await Remaker.begin(engine, plan, run, states);
    if (planned.length === 0) return remaker;
    const follower = new Follower(engine, plan, run, remaker);
    await engine.catalog.catchUp(
      withSources(
        (table) => planned.some(({ source }) => fold(source) === table),
        await listDerivations(engine.node.db, [plan]),
      ),
    );
    for (const link of planned.filter(({ kind }) => kind !== "unknown")) {
      if (link.kind === "lookup") link.lacked = await follower.#hasGaps(link.source, [{}]);
      if (link.kind === "read_table") {
        const reader = { step: link.step, table: link.source };
        const after = run.trigger === "backfill" ? await cursorOf(engine.db, link) : cursorIn(states, reader);
        const skipped = union(await unusedIn(engine.db, link.source), await passedOver(engine, states, reader));
        follower.#starts.set(identityOf(link), { after, skipped });
      }
      follower.#links.set(identityOf(link), link);
    }
    followers.set(engine, (followers.get(engine) ?? new Map()).set(plan.name, follower));
    return follower;
  }

  prepare(commit: Commit): void {
    this.remaker?.prepare(commit);
  }

  end(): void {
    this.remaker?.end();
    const running = followers.get(this.engine);
    if (running?.get(this.plan.name) === this) running.delete(this.plan.name);
  }

  async #hasGaps(table: string, filters: Filter[]): Promise<boolean> {
    return (await findingsOf(this.engine, [{ table, filters, warnings: [] }], {})).gaps.length > 0;
  }

  async noteReads(id: string, reads: TableRead[]): Promise<void> {
    const { plan, engine } = this;
    const step = plan.steps.find((one) => one.id === id);
    if (!step) return;
    const own = step.kind === "rollup" ? (step.options as { source: string; table: string }) : undefined;
    for (const { table: source, filters } of reads) {
      if (own && [own.source, own.table].some((name) => fold(name) === fold(source))) continue;
      const id = (await tableNamed(engine.db, source))?.id ?? 0;
      const progress = { after: await lastArtifact(engine.db, id, 0), skipped: await unusedArtifacts(engine.db, id) };
      for (const filter of filters) {
        for (const table of tablesAfter(plan, step).keys()) {
          const base = { pipeline: plan.name, step: stateKey(step), table, source, spokes: filter.spokes };
          const link: Derivation =
            own || step.lookup
              ? { ...base, kind: "lookup", lacked: await this.#hasGaps(source, [filter]) }
              : { ...base, kind: "sql", read: rangesOf(filter), stale: [], ...progress };
          // Of several reads in one run, the first has had the least.
          const first = this.#links.get(identityOf(link)) ?? link;
          if (first.kind === "sql" && link.kind === "sql") first.read = union(first.read, link.read);
          first.lacked ||= link.lacked;
          this.#links.set(identityOf(link), first);
        }
      }
    }
  }

  async commit(trx: State, commit: Commit): Promise<void> {
    await this.remaker?.commit(trx, commit);
    const { last } = commit;
    const db = trx.withTables<CatalogTables>();
    const { name } = this.plan;
    const stored = await storedDerivations(trx);
    const before = new Map(stored.get(name)?.map((link) => [identityOf(link), link]));
    const next = new Map(before);
    const isDone = last?.problems.length === 0 && this.run.trigger !== "replay";
    // An edited pipeline no longer answers for the sources that it had, once it has run.
    if (isDone) for (const [key, link] of before) if (this.#isReplaced(link)) next.delete(key);
    for (const [key, link] of this.#links) {
      const old = before.get(key);
      const leftOut = last?.problems.some(({ left_out_of }) => left_out_of === link.source);
      const isAnew = isDone && (this.run.reset || this.#isRebuilt(link, before));
      const lacked = link.lacked || leftOut || (old?.lacked && !isAnew) || undefined;
      next.set(key, { ...(await this.#advanced(db, link, old)), lacked });
    }
    await storeDerivations(trx, name, [...next.values()]);
    if (!isDone) return;
    // A table that this pipeline writes is no longer behind one whose file is gone.
    const written = new Set([...next.values()].map(({ table }) => table));
    for (const [other, links] of stored) {
      const kept = links.filter(({ table }) => !written.has(table));
      const isGone = other !== name && !this.engine.pipelines?.loaded().some((plan) => plan.name === other);
      if (isGone && kept.length < links.length) await storeDerivations(trx, other, kept);
    }
  }

  #isReplaced(link: Derivation): boolean {
    const now = [...this.#links.values()].filter(({ table }) => table === link.table);
    // A rollup that had nothing to compute has joined nothing in.
    const isKept = link.kind === "lookup" && now.some(({ kind, step }) => kind === "rollup" && step === link.step);
    const isEdited = link.kind === "sql" && link.definition !== this.plan.digest;
    if (this.#links.has(identityOf(link)) || now.length === 0) return false;
    return isKept ? !!this.run.reset : link.kind !== "sql" || isEdited;
  }

  /** A rollup whose options have changed computes everything again. */
  #isRebuilt({ step }: Derivation, before: Map<string, Derivation>): boolean {
    return [...this.#links].some(([key, link]) => {
      const old = before.get(key);
      return link.step === step && link.kind === "rollup" && old?.kind === "rollup" && old.digest !== link.digest;
    });
  }

  async #advanced(db: CatalogDb, link: Derivation, old: Derivation | undefined): Promise<Derivation> {
    if (link.kind === "sql") {
      const { read = [] } = (old ?? {}) as Partial<Queried>;
      const stale = old ? subtract(await behindSpans(db, old, read), link.read) : [];
      return { ...link, definition: this.plan.digest, read: few(union(read, link.read)), stale: few(stale) };
    }
    const start = this.#starts.get(identityOf(link));
    if (link.kind !== "read_table" || !start) return link;
    const cursor = await cursorOf(db, link);
    const passed: Ranges = cursor > start.after ? [[start.after + 1, cursor]] : [];
    const skipped = intersect(union(start.skipped, await unusedIn(db, link.source)), passed);
    const earlier = old?.kind === "read_table" ? intersect(old.skipped, [[0, start.after]]) : [];
    return { ...link, skipped: union(earlier, skipped) };
  }
}

async function unusedIn(db: CatalogDb, name: string): Promise<Ranges> {
  return unusedArtifacts(db, (await tableNamed(db, name))?.id ?? 0);
}
