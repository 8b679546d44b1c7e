// Which of the hub's tables are made from which.
import { type Plan, type PlanStep, stateKey } from "../../../src/pipeline/definition/plan.js";
import type { State } from "../../../src/platform/state/state.js";
import { fold } from "../../../src/sql/quote.js";
import type { Wanted } from "../../tables/catalog/queue.js";
import { digestOf, type RollupOptions } from "./intervals.js";
import { type Derivation, storedDerivations } from "./schema.js";

/** Whether each row that a step gives has the time of the one row that it comes from. */
function keepsTime({ kind, options }: PlanStep): boolean {
  if (["filter", "select", "drop", "sort", "union", "check", "write"].includes(kind)) return true;
  if (!["derive", "cast", "rename"].includes(kind)) return false;
  return !Object.entries(options as object).some((pair) => pair.some((name) => fold(String(name)) === "time"));
}

/** The tables that a step's rows reach, each with whether they keep their time on every way there. */
export function tablesAfter(plan: Plan, step: PlanStep): Map<string, boolean> {
  const tables = new Map<string, boolean>();
  function visit({ id, kind, options }: PlanStep, isTimed: boolean): void {
    const table = ["write", "rollup"].includes(kind) && fold((options as { table: string }).table);
    if (table) tables.set(table, isTimed && (tables.get(table) ?? true));
    for (const next of plan.steps) if (next.from.includes(id)) visit(next, isTimed && keepsTime(next));
  }
  visit(step, true);
  return tables;
}

/** What a definition alone tells. Only its run tells which tables a query reads. */
export function plannedDerivations(plan: Plan): Derivation[] {
  return plan.steps.flatMap((step) => {
    const isMapped = step.kind === "map";
    const { kind, options } = isMapped ? (step.options as { step: PlanStep }).step : step;
    if (!["rollup", "read_table", "sql"].includes(kind)) return [];
    return [...tablesAfter(plan, step)].map(([table, isTimed]): Derivation => {
      const link = { pipeline: plan.name, step: stateKey(step), table };
      if (kind === "sql") return { ...link, kind: "unknown", source: "" };
      const rollup = options as RollupOptions;
      const source = kind === "rollup" ? rollup.source : rollup.table;
      if (step.lookup || isMapped) return { ...link, kind: "lookup", source };
      if (kind === "read_table") return { ...link, kind, source, every: isTimed ? 1 : undefined, skipped: [] };
      const query = table === fold(rollup.table) ? rollup.query : undefined;
      return {
        ...link,
        kind: "rollup",
        source,
        every: isTimed ? rollup.every : undefined,
        digest: digestOf(rollup),
        query,
      };
    });
  });
}

export const identityOf = ({ kind, step, table, source, spokes }: Derivation): string =>
  JSON.stringify([kind, step, table, fold(source), spokes?.toSorted()]);

/** What runs have recorded, and what the definitions of pipelines add to that. */
export async function listDerivations(db: State, plans: Plan[]): Promise<Derivation[]> {
  const stored = await storedDerivations(db);
  const all = [...stored.values()].flat();
  for (const plan of plans) {
    const known = stored.get(plan.name);
    for (const planned of plannedDerivations(plan)) {
      const same = known?.find((one) => identityOf(one) === identityOf(planned));
      if (same?.kind === "rollup" && planned.kind === "rollup")
        Object.assign(same, { digest: planned.digest, query: planned.query });
      if (!same && !(known && planned.kind === "unknown")) all.push(planned);
    }
  }
  return all;
}

/** Adds the tables that the wanted ones are made from, whose newest files say whether those have caught up. */
export function withSources(wanted: Wanted, derivations: Derivation[]): Wanted {
  const sources = new Set<string>();
  const isWanted: Wanted = (table) => sources.has(table) || wanted(table);
  for (let before = -1; sources.size > before; ) {
    before = sources.size;
    for (const { table, source } of derivations) if (isWanted(table)) sources.add(fold(source));
  }
  return isWanted;
}
