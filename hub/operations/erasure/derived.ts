// Where the hub's pipelines have taken a table's rows, and whether a condition on them can be asked there too.

import { Fault } from "../../../protocol/fault.js";
import { type Plan, type PlanStep, stateKey } from "../../../src/pipeline/definition/plan.js";
import { provenanceColumns } from "../../../src/sql/files/fields.js";
import { fold } from "../../../src/sql/quote.js";
import { storedName } from "../../query/derived/intervals.js";
import { listDerivations } from "../../query/derived/lineage.js";
import type { Derivation } from "../../query/derived/schema.js";
import { listViews, sourcesOf } from "../../query/views/saved.js";
import { tableName } from "../../tables/catalog/tables.js";
import type { Engine } from "../../tables/engine.js";

/** A table that is made from one that loses rows. */
export interface Derived {
  /** In lower case. */
  table: string;
  /** The pipelines that write to it. */
  writers: string[];
  /** Set if they are all rollups that can compute it again. */
  isRollup: boolean;
  /** What it calls the condition's columns. Unset unless they reach it unchanged by every way. */
  columns?: string[];
  /** Set for a pipeline's quarantine, which has each row as JSON. */
  isQuarantine?: boolean;
}

type Names = string[] | undefined;

const keepingAll = ["filter", "sort", "union", "check", "dedupe", "deadband", "write", "write_database", "notify"];

/** The one answer that all give. */
const agreed = (all: Names[]): Names =>
  all.every((one) => JSON.stringify(one) === JSON.stringify(all[0])) ? all[0] : undefined;

/** What a step's rows call these columns of its input or `source`, if it changes none of their values. */
async function through({ pool }: Engine, { kind, options }: PlanStep, source: string, names: string[]): Promise<Names> {
  const unless = (isChanged: boolean): Names => (isChanged ? undefined : names);
  const keeps = (kept: string[] = []): Names => unless(names.some((name) => !kept.map(fold).includes(name)));
  const spares = (changed: string[]): Names => unless(changed.some((name) => names.includes(fold(name))));
  if (keepingAll.includes(kind)) return names;
  // It puts its own `_spoke` and `_artifact` in the place of those that a file has.
  if (kind === "read_table") return spares(provenanceColumns.map(storedName));
  if (kind === "select") return keeps(options as string[]);
  if (kind === "aggregate" || kind === "window") return keeps((options as { by?: string[] }).by);
  if (kind === "drop") return spares(options as string[]);
  if (kind === "derive" || kind === "cast") return spares(Object.keys(options as object));
  if (kind === "rename") {
    const pairs = new Map(Object.entries(options as object).map(([from, to]) => [fold(from), fold(to)]));
    return spares([...pairs.values()])?.map((name) => pairs.get(name) ?? name);
  }
  if (kind !== "sql" && kind !== "rollup") return undefined;
  const { query } = options as { query: string };
  const outputs = await pool.call("followColumns", query, source, names).catch((error: unknown) => {
    if (!["bad_sql", "sql_not_allowed"].includes(Fault.from(error).code)) throw error;
  });
  if (!outputs) return undefined;
  return kind === "rollup" ? outputs.map(storedName) : outputs;
}

/** The names that columns have after this step and after each that follows it, once for each way there. */
async function trail(
  engine: Engine,
  plan: Plan,
  step: PlanStep,
  source: string,
  before: Names,
): Promise<[PlanStep, Names][]> {
  const names = before && (await through(engine, step, source, before));
  const found: [PlanStep, Names][] = [[step, names]];
  for (const next of plan.steps.filter(({ from }) => from.includes(step.id)))
    found.push(...(await trail(engine, plan, next, source, names)));
  return found;
}

/** A query is taken to read each table whose name it has. */
function reads({ kind, options }: PlanStep, table: string): boolean {
  const { table: own = "", source = "", query = "", step } = Object(options) as Record<string, never>;
  if (kind === "map") return reads(step as never, table);
  const named = { read_table: own, rollup: source }[kind] ?? "";
  const isQuery = kind === "sql" || kind === "rollup";
  return (
    fold(named) === table ||
    (isQuery &&
      fold(query)
        .replaceAll('"', "")
        .split(/[^\w.-]+/)
        .includes(table))
  );
}

/** The pipelines that read these tables, or views of them. */
export async function readersOf({ db }: Engine, plans: Plan[], tables: string[]): Promise<Plan[]> {
  const [views, keys] = [await listViews(db), new Set(tables.map((table) => table.replace(".", "/")))];
  for (const key of keys) for (const view of views) if (sourcesOf(view).includes(key)) keys.add(view.key);
  const seen = views.filter(({ key }) => keys.has(key)).flatMap((view) => [tableName(view), view.name].map(fold));
  const names = [...tables, ...seen];
  return plans.filter(({ steps }) => steps.some((step) => names.some((name) => reads(step, name))));
}

class Tracing {
  /** Each comes after those that it is made from. */
  readonly derived: Derived[] = [];
  readonly #names = new Map<string, Names>();
  readonly #met = new Set<string>();

  constructor(
    private readonly engine: Engine,
    private readonly plans: Plan[],
    private readonly links: Derivation[],
    roots: string[],
    names: string[],
  ) {
    for (const root of roots) this.#names.set(root, names);
  }

  /** The tables that lose rows. */
  get tables(): string[] {
    return [...this.#names.keys()];
  }

  async visit(table: string): Promise<void> {
    if (this.#met.has(table)) return;
    this.#met.add(table);
    const links = this.links.filter((link) => link.table === table);
    for (const { source } of links) await this.visit(fold(source));
    const isReached = ({ kind, source }: Derivation): boolean => kind === "unknown" || this.#names.has(fold(source));
    if (!links.some(isReached)) return;
    const ways: Names[] = [];
    for (const link of links) ways.push(...(await this.#waysOf(link)));
    const isLive = ({ kind, pipeline, source }: Derivation): boolean =>
      kind === "rollup" && this.#names.has(fold(source)) && this.plans.some(({ name }) => name === pipeline);
    const isOwn = (link: Derivation): boolean => this.#stepOf(link)?.[1].kind === "rollup" && this.#writes(link);
    const isRollup = links.filter(isReached).every((link) => isLive(link) && isOwn(link));
    const columns = agreed(ways);
    this.derived.push({ table, writers: [...new Set(links.map(({ pipeline }) => pipeline))], isRollup, columns });
    this.#names.set(table, columns);
  }

  /** A row is set aside with the names that it has at that step, so they must be the same at each. */
  async visitQuarantine(plan: Plan): Promise<void> {
    const [source, ...others] = plan.steps.filter(({ from }) => from.length === 0) as [PlanStep];
    const [table = "", ...more] = this.tables.filter((one) => reads(source, one));
    const steps = await trail(this.engine, plan, source, table, this.#names.get(table));
    const columns = others.length + more.length > 0 ? undefined : agreed(steps.map(([, names]) => names));
    const own = { table: fold(`quarantine.${plan.name}`), writers: [plan.name] };
    this.derived.push({ ...own, isRollup: false, columns, isQuarantine: true });
  }

  #stepOf({ pipeline, step: key }: Derivation): [Plan, PlanStep] | undefined {
    const plan = this.plans.find(({ name }) => name === pipeline);
    const step = plan?.steps.find((one) => stateKey(one) === key);
    return plan && step && [plan, step];
  }

  #writes(link: Derivation, step = this.#stepOf(link)?.[1]): boolean {
    const isOutput = step?.kind === "write" || step?.kind === "rollup";
    return isOutput && fold((step.options as { table: string }).table) === link.table;
  }

  async #waysOf(link: Derivation): Promise<Names[]> {
    const start = this.#stepOf(link);
    if (!start || link.kind === "lookup") return [undefined];
    const steps = await trail(this.engine, ...start, link.source, this.#names.get(fold(link.source)));
    const ends = steps.filter(([step]) => this.#writes(link, step));
    return ends.length > 0 ? ends.map(([, names]) => names?.map(storedName)) : [undefined];
  }
}

/** All that is made from some tables, sources first. `names` are the columns of a condition on those. */
export async function derivedFrom(engine: Engine, plans: Plan[], roots: string[], names: string[]): Promise<Derived[]> {
  const links = await listDerivations(engine.node.db, plans);
  const tracing = new Tracing(engine, plans, links, roots.map(fold), names);
  for (const { table } of links) await tracing.visit(table);
  for (const plan of await readersOf(engine, plans, tracing.tables)) await tracing.visitQuarantine(plan);
  return tracing.derived;
}
