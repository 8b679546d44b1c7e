// Where an alarm's rows end up, and how they read there.
import { z } from "zod";
import type { PlanStep } from "./plan.js";

/** Each is a column's name in the table, after any step that renames it. */
export const alarmTable = z.object({
  table: z.string(),
  /** The columns that tell its series apart: its `by`, and constants that later steps add to name it. */
  by: z.array(z.string()),
  /** Set if it has such a constant. */
  named: z.boolean().optional(),
  /** Set if a column of its `by` does not reach the table. */
  blurred: z.boolean().optional(),
});
export type AlarmTable = z.infer<typeof alarmTable>;

const isSame = (a: string, b: string): boolean => a.toLowerCase() === b.toLowerCase();
const constant = /^\s*('([^']|'')*'|-?[\d.]+)\s*$/;

/** What a column is called after a step. Unset if it is gone. */
function nameAfter({ kind, options }: PlanStep, name: string): string | undefined {
  const isNamed = (other: string): boolean => isSame(other, name);
  if (kind === "select") return (options as string[]).find(isNamed);
  if (kind === "drop") return (options as string[]).some(isNamed) ? undefined : name;
  if (kind === "rename") return Object.entries(options as object).find(([old]) => isNamed(old))?.[1] ?? name;
  return ["aggregate", "window", "alarm", "map"].includes(kind) ? undefined : name;
}

/** The tables that get an alarm's rows with their `state`. */
export function alarmTables(steps: PlanStep[], alarm: PlanStep): AlarmTable[] {
  const found = new Map<string, AlarmTable>();
  const visited = new Set<string>();
  function follow(from: PlanStep, by: (string | undefined)[], labels: string[]): void {
    for (const step of steps.filter((next) => next.from.includes(from.id) && !visited.has(next.id))) {
      visited.add(step.id);
      if (!isSame(nameAfter(step, "state") ?? "", "state")) continue;
      const derived = Object.entries(step.kind === "derive" ? (step.options as object) : {});
      const added = derived.flatMap(([name, text]) => (constant.test(text) ? name : []));
      const keys = by.map((name) => name && nameAfter(step, name));
      const named = [...labels.flatMap((name) => nameAfter(step, name) ?? []), ...added];
      if (step.kind === "write") {
        const { table } = step.options as { table: string };
        const kept = [...new Set([...keys.flatMap((name) => name ?? []), ...named])];
        found.set(table, {
          table,
          by: kept,
          named: named.length > 0 || undefined,
          blurred: keys.includes(undefined) || undefined,
        });
      }
      follow(step, keys, named);
    }
  }
  follow(alarm, (alarm.options as { by?: string[] }).by ?? [], []);
  return [...found.values()];
}
