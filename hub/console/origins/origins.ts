// Which pipeline and source each column of a table comes from, as far as the hub can tell.
import type { PlanStep } from "../../../src/pipeline/definition/plan.js";
import type { Caller } from "../../../src/platform/auth/caller.js";
import { isLimited } from "../../../src/platform/auth/scope.js";
import { fold, identifier } from "../../../src/sql/quote.js";
import { listDerivations } from "../../query/derived/lineage.js";
import { keyOf, listViews, sourcesOf, type ViewRow } from "../../query/views/saved.js";
import { columnsOf, layoutsOf, requireTable, type Table, tableName } from "../../tables/catalog/tables.js";
import type { Engine } from "../../tables/engine.js";
import { rowsOf } from "../data/rows.js";
import { definitionFinder } from "./deployed.js";
import { type Root, tracer } from "./trace.js";
import type { RecordedStep, Writer, Writers } from "./writers.js";

/** One way in which rows reach a table. */
export interface Origin {
  /** As a `Writer`'s, and `hub_pipeline` or `view`. */
  kind: Writer["kind"] | "hub_pipeline" | "view";
  pipeline?: string;
  /** Set if the hub deployed it, and so has its text: the versions with that text. */
  versions?: number[];
  spokes: string[];
  /** Some of what its newest run read. */
  read: string[];
  /** The tables that it reads. */
  tables: string[];
  sql?: string;
}

export interface TableOrigins {
  table: string;
  origins: Origin[];
  /** `origin` is a place in `origins`. `roots` is empty where the source is not known. */
  columns: { name: string; type: string; unit?: string; from: { origin: number; roots: Root[] }[] }[];
  /** How many artifacts were looked at, of how many. */
  looked: number;
  total: number;
}

interface Found extends Origin {
  /** In lower case. Unset if it is not known which it brings. */
  columns?: Set<string>;
  rootsOf(column: string): Promise<Root[]>;
}

const unknown = async (): Promise<Root[]> => [];

/** Traces back from the steps that write the table. */
function byDefinition(steps: PlanStep[], table: string): Found["rootsOf"] {
  const trace = tracer(steps);
  const writers = steps.filter(({ kind, options }) => {
    const { table: written = "" } = (options ?? {}) as { table?: string };
    return kind === "ship" || (["write", "rollup"].includes(kind) && fold(written) === fold(table));
  });
  const rowWriters = writers.filter(({ kind }) => kind !== "ship");
  return async (column) =>
    (await Promise.all((rowWriters.length > 0 ? rowWriters : writers).map(({ id }) => trace(id, column)))).flat();
}

/** A run's record names its steps, and not their options. So it tells the source only where there is just one. */
function byRecord(steps: RecordedStep[]): Found["rootsOf"] {
  const sources = steps.filter(({ from }) => from.length === 0);
  const maybe = sources.length > 1 || undefined;
  return async () => sources.map(({ id, kind }) => ({ step: id, kind, through: [], maybe }));
}

export class Origins {
  constructor(
    private readonly engine: Engine,
    private readonly writers: Writers,
  ) {}

  async tables(caller: Caller, signal: AbortSignal): Promise<string[]> {
    const sql = "SELECT database || '.' || name AS name FROM hubward.tables";
    const { rows } = await rowsOf(this.engine, sql, caller, signal);
    return rows.map(({ name }) => String(name)).sort();
  }

  async of(name: string, caller: Caller, signal: AbortSignal): Promise<TableOrigins> {
    const { db, catalog } = this.engine;
    const view = (await listViews(db, caller.scope)).find((one) => fold(tableName(one)) === fold(name));
    if (view) return this.#ofView(view, caller, signal);
    await catalog.catchUp((other) => other === fold(name), signal);
    const table = await requireTable(db, name);
    const { found, ...counts } = await this.#find(table, caller);
    const columns: TableOrigins["columns"] = [];
    for (const { name, type, unit, clash_of } of await columnsOf(db, table.id)) {
      const from: TableOrigins["columns"][number]["from"] = [];
      const written = name === "_nanos" ? "time" : (clash_of ?? name);
      for (const [origin, one] of found.entries()) {
        if (one.columns && !one.columns.has(fold(clash_of ?? name))) continue;
        const roots = await one.rootsOf(written);
        if (roots.length > 0 || one.kind !== "hub_pipeline") from.push({ origin, roots });
      }
      // What the hub wrote is put down to its pipelines where they explain it.
      const isExplained = from.some(({ origin }) => found[origin]?.kind === "hub_pipeline");
      const own = from.filter(({ origin }) => !isExplained || found[origin]?.kind !== "hub");
      columns.push({ name, type, unit: unit ?? undefined, from: own });
    }
    const origins = found.map(({ columns: _, rootsOf: __, ...origin }) => origin);
    return { table: tableName(table), origins, columns, ...counts };
  }

  async #find(table: Table, caller: Caller): Promise<{ found: Found[]; looked: number; total: number }> {
    const { db, node } = this.engine;
    const { artifacts, total } = await this.writers.of(table, caller.scope ?? {});
    const layouts = await layoutsOf(
      db,
      artifacts.flatMap(({ layout_id }) => layout_id ?? []),
    );
    const definitionOf = definitionFinder(node);
    const found = new Map<string, Found>();
    const seen = new Set<string>();
    for (const { writer, layout_id } of artifacts) {
      const ran = writer.kind === "pipeline" ? writer : undefined;
      const mark = JSON.stringify([writer.kind, writer.spoke, ran?.pipeline, ran?.digest, layout_id]);
      if (seen.has(mark)) continue;
      seen.add(mark);
      const definition = ran && (await definitionOf(ran));
      const key = JSON.stringify([writer.kind, ran?.pipeline, definition?.versions ?? ran?.digest]);
      const origin: Found = found.get(key) ?? {
        ...{ kind: writer.kind, pipeline: ran?.pipeline, versions: definition?.versions, read: ran?.read ?? [] },
        ...{ spokes: [], tables: [], columns: new Set() },
        rootsOf: definition ? byDefinition(definition.steps, tableName(table)) : ran ? byRecord(ran.steps) : unknown,
      };
      found.set(key, origin);
      if (!origin.spokes.includes(writer.spoke)) origin.spokes.push(writer.spoke);
      const fields = layouts.get(layout_id ?? -1)?.fields;
      if (!fields) origin.columns = undefined;
      for (const { name } of fields ?? []) origin.columns?.add(fold(name));
    }
    const hub = [...found.values()].find(({ kind }) => kind === "hub");
    const own = hub && !isLimited(caller.scope) ? await this.#hubPipelines(tableName(table), hub) : [];
    return { found: [...own, ...found.values()], looked: artifacts.length, total };
  }

  /** The hub keeps no ledger of its own runs, so these are the pipelines that write the table now, or once did. */
  async #hubPipelines(table: string, { spokes, columns }: Found): Promise<Found[]> {
    const { node, pipelines } = this.engine;
    const plans = (await pipelines?.recent()) ?? [];
    const links = (await listDerivations(node.db, plans)).filter((link) => link.table === fold(table));
    const writes = ({ kind, options }: PlanStep): boolean =>
      ["write", "rollup"].includes(kind) && fold((options as { table: string }).table) === fold(table);
    const present = plans.filter(({ steps }) => steps.some(writes));
    return [...new Set([...present.map(({ name }) => name), ...links.map(({ pipeline }) => pipeline)])].map((name) => {
      const plan = present.find((one) => one.name === name);
      const tables = links.flatMap(({ pipeline, source }) => (pipeline === name && source) || []);
      const rootsOf = plan ? byDefinition(plan.steps, table) : unknown;
      return { kind: "hub_pipeline", pipeline: name, spokes, columns, read: [], tables: [...new Set(tables)], rootsOf };
    });
  }

  async #ofView(view: ViewRow, caller: Caller, signal: AbortSignal): Promise<TableOrigins> {
    const sql = `DESCRIBE FROM ${identifier(view.database)}.${identifier(view.name)}`;
    const { rows } = await rowsOf(this.engine, sql, caller, signal);
    const tables = sourcesOf(view)
      .filter((key) => key !== keyOf(view))
      .map((key) => key.replace("/", "."));
    return {
      table: tableName(view),
      origins: [{ kind: "view", spokes: [], read: [], tables, sql: view.sql }],
      columns: rows.map((row) => ({
        name: String(row.column_name),
        type: String(row.column_type),
        from: [{ origin: 0, roots: [] }],
      })),
      looked: 0,
      total: 0,
    };
  }
}
