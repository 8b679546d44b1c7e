// Follows a column back through a pipeline's steps, to the sources that its values come from.
import type { PlanStep } from "../../../src/pipeline/definition/plan.js";
import { isRecord } from "../../../src/pipeline/definition/source-text.js";
import { type Expression, parseExpression } from "../../../src/pipeline/expression/parse.js";
import { fold } from "../../../src/sql/quote.js";

export interface Root {
  /** The step where the values begin: a source, or one that makes them from no column. */
  step: string;
  kind: string;
  /** Their name there, if it is known. */
  column?: string;
  /** The steps that compute or rename it on the way, first to last. */
  through: string[];
  /** Set if the definition leaves it open, as for the two sides of a join. */
  maybe?: boolean;
}

/** What a step does for one of its output's columns: the columns that it reads for it, or that it has none such. */
type Making = { reads: string[]; changes?: boolean; maybe?: boolean } | "absent" | "opaque";

const passing = ["filter", "sort", "dedupe", "deadband", "check", "union", "write", "notify"];
const isSame = (a: string, b: string): boolean => fold(a) === fold(b);

function columnsIn(expression: Expression): string[] {
  if (expression.kind === "column") return [expression.name];
  if (expression.kind === "cast") return columnsIn(expression.argument);
  return expression.kind === "call" ? expression.args.flatMap(columnsIn) : [];
}

const readBy = async (text: string): Promise<string[]> => columnsIn(await parseExpression(text));

async function makingOf({ kind, options }: PlanStep, column: string): Promise<Making> {
  const isIt = (name: string): boolean => isSame(name, column);
  const kept = { reads: [column] };
  if (passing.includes(kind)) return kept;
  if (kind === "select" || kind === "drop")
    return (options as string[]).some(isIt) === (kind === "select") ? kept : "absent";
  if (kind === "alarm") {
    const { when, clear } = options as { when?: string; clear?: string };
    if (!isIt("state") && !isIt("reason")) return { reads: [column.replace(/^(state|reason)_original$/i, "$1")] };
    const reads = await Promise.all([when, clear].flatMap((text) => (text ? readBy(text) : [])));
    return { reads: reads.flat(), changes: true };
  }
  if (kind === "aggregate" || kind === "window") {
    const { by = [], values } = options as { by?: string[]; values: Record<string, string> };
    const [, text] = Object.entries(values).find(([name]) => isIt(name)) ?? [];
    if (text !== undefined) return { reads: await readBy(text), changes: true };
    return kind === "window" && isIt("time") ? { ...kept, changes: true } : by.some(isIt) ? kept : "absent";
  }
  const pairs = Object.entries(options as Record<string, string>);
  if (kind === "cast") return { ...kept, changes: pairs.some(([name]) => isIt(name)) };
  if (kind === "rename") {
    const [old] = pairs.find(([, name]) => isIt(name)) ?? [];
    return old ? { reads: [old], changes: true } : pairs.some(([name]) => isIt(name)) ? "absent" : kept;
  }
  if (kind !== "derive") return "opaque";
  // Each expression sees the columns that those above it have made.
  let reads = [column];
  for (const [name, text] of pairs.toReversed()) {
    if (reads.some((read) => isSame(read, name)))
      reads = [...reads.filter((read) => !isSame(read, name)), ...(await readBy(text))];
  }
  return { reads, changes: pairs.some(([name]) => isIt(name)) };
}

/** `time` is the only column that a source's own options rename. */
function namesAtSource({ options }: PlanStep, column: string): string[] {
  const { time } = (options ?? {}) as { time?: unknown };
  return time && isSame(column, "time") ? [time].flat().map(String) : [column];
}

/** Whether a source's own options name the column, so that it surely has it. */
function declares(step: PlanStep | undefined, column = ""): boolean {
  const { time, columns, units, header, file_column, registers } = (step?.options ?? {}) as Record<string, unknown>;
  const names = [time, columns, units, header, file_column, registers].flatMap((option) =>
    isRecord(option) ? Object.keys(option) : option,
  );
  return names.some((name) => typeof name === "string" && isSame(name, column));
}

const distinct = (roots: Root[]): Root[] => [
  ...new Map(roots.map((root) => [`${root.step}/${fold(root.column ?? "")}`, root])).values(),
];

/** Traces the columns of one definition. It gives no root for a column that the step cannot have. */
export function tracer(steps: PlanStep[]): (step: string, column: string) => Promise<Root[]> {
  const traced = new Map<string, Promise<Root[]>>();

  function trace(id: string, column: string): Promise<Root[]> {
    const key = `${id}/${fold(column)}`;
    const step = steps.find((one) => one.id === id);
    if (step && !traced.has(key)) traced.set(key, rootsOf(step, column).then(distinct));
    return traced.get(key) ?? Promise.resolve([]);
  }

  async function joined({ options, from: [left = "", right = ""] }: PlanStep, column: string): Promise<Root[]> {
    const { on } = options as { on: Record<string, string> };
    const isIn = (names: string[]): boolean => names.some((name) => isSame(name, column));
    if (isIn([...Object.keys(on), ...Object.values(on)])) return trace(left, column);
    const [own, looked] = [await trace(left, column), await trace(right, column.replace(/(_right)+$/, ""))];
    // The left side keeps a name that both have, and surely has a column that one of its steps made or names.
    const isSure = (root: Root): boolean =>
      root.through.length > 0 ||
      declares(
        steps.find(({ id }) => id === root.step),
        root.column,
      );
    if (looked.length === 0 || own.some(isSure)) return own;
    return own.length === 0 ? looked : [...own, ...looked].map((root) => ({ ...root, maybe: true }));
  }

  async function rootsOf(step: PlanStep, column: string): Promise<Root[]> {
    const here = { step: step.id, kind: step.kind, through: [] };
    if (step.kind === "rollup" || step.kind === "sql") return [here];
    if (step.from.length === 0 || step.kind === "map")
      return namesAtSource(step, column).map((name) => ({ ...here, column: name }));
    if (step.options === undefined) return [here];
    if (step.kind === "join") return joined(step, column);
    const making = await makingOf(step, column);
    if (making === "absent") return [];
    if (making === "opaque" || making.reads.length === 0) return [here];
    const roots: Root[] = [];
    for (const input of step.from) for (const read of making.reads) roots.push(...(await trace(input, read)));
    return roots.map((root) => ({
      ...root,
      through: making.changes ? [...root.through, step.id] : root.through,
      maybe: root.maybe || step.from.length > 1 || undefined,
    }));
  }

  return trace;
}
