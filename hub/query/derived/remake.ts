// `read_table` only adds rows. When a rerun changes what it has read, its pipeline goes back to before that, and its
// new rows take the place of those that it has written since, as a rerun of the hub's own.
import { Fault } from "../../../protocol/fault.js";
import { type Ranges, rangesOf } from "../../../protocol/ranges.js";
import { asRerunPath } from "../../../protocol/reruns.js";
import { type Plan, type PlanStep, sourcesOf, stateKey } from "../../../src/pipeline/definition/plan.js";
import { isAboutColumns } from "../../../src/pipeline/engine/step-state.js";
import type { Commit, RunTask } from "../../../src/pipeline/engine/task.js";
import type { RunFollower } from "../../../src/pipeline/role-options.js";
import { suspendReplaced } from "../../../src/pipeline/runs/quarantine.js";
import { stepState } from "../../../src/pipeline/runs/step-states.js";
import type { RunFacts } from "../../../src/pipeline/step.js";
import { cursorKey, passedOverKey } from "../../../src/pipeline/steps/sources/read-table/definition.js";
import type { State } from "../../../src/platform/state/state.js";
import { fold } from "../../../src/sql/quote.js";
import { recordOwnRerun } from "../../records/reruns/record.js";
import { lastSwap, swappedSince } from "../../records/reruns/reruns.js";
import { hasLostRows } from "../../tables/catalog/contents.js";
import type { Engine } from "../../tables/engine.js";
import { derivedParts } from "./schema.js";

type States = RunTask["state"];
/** A `read_table` step. */
type Reader = { step: string; table: string };

/** In the first reader's state: the last swap that the pipeline has dealt with. */
const swapKey = "last swap";
const keptParts = 100_000;

const readersOf = (plan: Plan): Reader[] =>
  sourcesOf(plan)
    .filter(({ kind }) => kind === "read_table")
    .map((step) => ({ step: stateKey(step), table: (step.options as { table: string }).table }));

export const cursorIn = (states: States, { step, table }: Reader): number =>
  Number(JSON.parse(states.get(step)?.get(cursorKey(table)) ?? "0"));

/** The artifacts that a reader leaves out. Its table is behind for want of them. */
export async function passedOver({ db }: Engine, states: States, { step }: Reader): Promise<Ranges> {
  const reruns: string[] = JSON.parse(states.get(step)?.get(passedOverKey) ?? "[]");
  const swapped = reruns.length > 0 ? await swappedSince(db, 0) : [];
  return rangesOf(swapped.filter(({ madeBy = "" }) => reruns.includes(madeBy)).map(({ id }) => id));
}

/** Whether a rerun has been swapped in or out since the pipeline last ran. */
export async function hasSwapToFollow({ node }: Engine, plan: Plan): Promise<boolean> {
  const [first] = readersOf(plan);
  if (!first) return false;
  return (await lastSwap(node.db)) > Number((await stepState(node.db, plan.name, first.step, swapKey)) ?? 0);
}

export class Remaker implements RunFollower {
  commitsOnce = false;
  /** What it has changed in the state before the run, for the first commit. */
  readonly #changes: Commit["state"] = [];
  #remake?: { id: string; from: number };
  #swap = 0;
  /** Before the next commit. */
  #before!: { cursors: Record<string, number>; remembers: boolean };

  private constructor(
    private readonly engine: Engine,
    private readonly plan: Plan,
    private readonly run: RunFacts,
    private readonly states: States,
    private readonly readers: Reader[],
  ) {}

  /** It may set `states` back. */
  static async begin(engine: Engine, plan: Plan, run: RunFacts, states: States): Promise<Remaker | undefined> {
    const readers = readersOf(plan);
    if (readers.length === 0 || run.trigger === "backfill") return undefined;
    const remaker = new Remaker(engine, plan, run, states, readers);
    if (run.trigger !== "replay") await remaker.#followSwaps();
    const cursors = Object.fromEntries(readers.map((one) => [JSON.stringify(one), cursorIn(states, one)]));
    remaker.#before = { cursors, remembers: remaker.#remembered().length > 0 };
    return remaker;
  }

  async #followSwaps(): Promise<void> {
    const { db, catalog, node } = this.engine;
    const { step } = this.readers[0] as Reader;
    const seen = Number(this.states.get(step)?.get(swapKey) ?? 0);
    const isRead = (table: string): boolean => this.readers.some((one) => fold(one.table) === table);
    this.#swap = await catalog.current(() => lastSwap(db), isRead);
    if (this.#swap === seen) return;
    this.#set(step, swapKey, this.#swap);
    const changed = await swappedSince(db, seen);
    const within = ({ table }: Reader): typeof changed => changed.filter((one) => one.table === fold(table));
    const firstOf = (reader: Reader): number => within(reader).reduce((least, { id }) => Math.min(least, id), Infinity);
    if (this.readers.every((reader) => firstOf(reader) > cursorIn(this.states, reader))) return;
    if (await this.#goBack(firstOf)) return;
    node.log.warn(
      { pipeline: this.plan.name },
      "cannot take back the rows that it made of those which a rerun replaces",
    );
    for (const reader of this.readers) {
      const before: string[] = JSON.parse(this.states.get(reader.step)?.get(passedOverKey) ?? "[]");
      this.#set(reader.step, passedOverKey, [
        ...new Set([...before, ...within(reader).flatMap(({ madeBy }) => madeBy ?? [])]),
      ]);
    }
  }

  /** False if the rows could not all be made again, or would then be somewhere twice. */
  async #goBack(firstChanged: (reader: Reader) => number): Promise<boolean> {
    const { engine, plan, readers, states } = this;
    for (const step of plan.steps) if (!(await this.#canRepeat(step))) return false;
    const own = derivedParts(engine.node.db).selectFrom("derived_parts").where("pipeline", "=", plan.name);
    const parts = await own.select(["seq", "cursors", "is_start", "is_replay"]).orderBy("seq", "desc").execute();
    let mustReachFirst = false;
    for (const { seq, is_start, is_replay, ...part } of parts) {
      const cursors: Record<string, number> = JSON.parse(part.cursors);
      const at = (reader: Reader): number => cursors[JSON.stringify(reader)] ?? Infinity;
      // Replayed rows may have been quarantined at any time before.
      mustReachFirst ||= is_replay === 1;
      if (Object.keys(cursors).length !== readers.length) return false;
      if (!is_start || readers.some((one) => at(one) >= (mustReachFirst ? 1 : firstChanged(one)))) continue;
      for (const one of readers)
        if (await hasLostRows(engine.db, one.table, [at(one) + 1, cursorIn(states, one)])) return false;
      for (const one of readers) this.#set(one.step, cursorKey(one.table), String(at(one)));
      for (const [step, key] of this.#remembered()) this.#set(step, key, undefined);
      this.#remake = { id: engine.node.system.random(8).toString("hex"), from: seq };
      this.commitsOnce = true;
      return true;
    }
    return false;
  }

  async #canRepeat({ kind, options, from, lookup }: PlanStep): Promise<boolean> {
    if (from.length === 0) return lookup || kind === "read_table";
    if (kind === "write_database") return (options as { key?: unknown }).key !== undefined;
    return kind === "write" || kind === "notify" || !(await this.engine.pipelines?.step(kind))?.output;
  }

  /** The keys under which steps remember rows. */
  #remembered(): [step: string, key: string][] {
    return [...this.states]
      .filter(([step]) => !this.readers.some((reader) => reader.step === step))
      .flatMap(([step, state]) =>
        [...state.keys()].filter((key) => !isAboutColumns(key)).map((key): [string, string] => [step, key]),
      );
  }

  #set(step: string, key: string, given: unknown): void {
    const value = given === undefined ? null : JSON.stringify(given);
    if (value === null) this.states.get(step)?.delete(key);
    else this.states.get(step)?.set(key, value);
    this.#changes.push({ step, key, value });
  }

  prepare(commit: Commit): void {
    const isOwn = ({ step, key }: Commit["state"][number]): boolean =>
      !commit.state.some((other) => other.step === step && other.key === key);
    commit.state.push(...this.#changes.splice(0).filter(isOwn));
    if (!this.#remake) return;
    for (const file of commit.files) file.path = asRerunPath(file.path, this.#remake.id);
    // People have been told of these rows once.
    commit.messages.length = 0;
  }

  async commit(trx: State, { files, state }: Commit): Promise<void> {
    const { plan, run, readers } = this;
    const { node } = this.engine;
    const db = derivedParts(trx);
    if (run.trigger !== "replay" && (await lastSwap(trx)) !== this.#swap)
      throw new Fault("unavailable", "displaced", "A rerun has changed the tables meanwhile.", "The run starts again.");
    const own = db.deleteFrom("derived_parts").where("pipeline", "=", plan.name);
    const adds = files.map(({ path }) => path);
    const { cursors, remembers } = this.#before;
    if (this.#remake) {
      const old = await own.where("seq", ">=", this.#remake.from).returning("paths").execute();
      const replaces = old.flatMap(({ paths }): string[] => JSON.parse(paths));
      await recordOwnRerun(
        trx,
        node.id,
        { id: this.#remake.id, pipeline: plan.name, adds, replaces },
        node.system.clock.now(),
      );
      await suspendReplaced(trx, replaces);
    }
    const moved = readers.flatMap((one) => {
      const change = state.find(({ step, key }) => step === one.step && key === cursorKey(one.table));
      return change ? [[JSON.stringify(one), Number(JSON.parse(change.value ?? "0"))]] : [];
    });
    if (moved.length + adds.length === 0) return;
    const newest = db.selectFrom("derived_parts").select("seq").where("pipeline", "=", plan.name);
    const seq = ((await newest.orderBy("seq", "desc").limit(1).executeTakeFirst())?.seq ?? 0) + 1;
    const kinds = {
      is_start: Number(!remembers && run.trigger !== "replay"),
      is_replay: Number(run.trigger === "replay"),
    };
    await db
      .insertInto("derived_parts")
      .values({ pipeline: plan.name, seq, cursors: JSON.stringify(cursors), paths: JSON.stringify(adds), ...kinds })
      .execute();
    if (seq > keptParts) await own.where("seq", "<=", seq - keptParts).execute();
    const isMemory = ({ step, key }: Commit["state"][number]): boolean =>
      !isAboutColumns(key) && !readers.some((reader) => reader.step === step);
    this.#before = {
      cursors: { ...cursors, ...Object.fromEntries(moved) },
      remembers: remembers || state.some(isMemory),
    };
  }

  end(): void {
    const { node } = this.engine;
    if (this.#remake) node.events.emit("artifacts", { spoke: node.id, paths: [] });
  }
}
