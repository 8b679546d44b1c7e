import { suggestion } from "../../platform/text/suggest.js";
import type { StepDefinition } from "../step.js";
import { stepLinks } from "./file-schema.js";
import type { PlanStep } from "./plan.js";
import { isRecord, type Path, type SourceText } from "./source-text.js";

/** Resolves the references in a part of the file. */
export type Fill = (value: unknown, path: Path, how?: { sql?: boolean; inMap?: boolean }) => unknown;
type Definitions = Map<string, StepDefinition>;

/** The step inside a `map`. */
export type InnerStep = Pick<PlanStep, "kind" | "options" | "implementation">;

function definitionOf(source: SourceText, keys: string[], path: Path, all: Definitions): StepDefinition | undefined {
  const kind = keys.find((key) => all.has(key));
  if (keys.length === 0)
    source.report(path, "This step does not say what it does.", "Write it like `- filter: value > 50`.");
  for (const key of keys.filter((other) => other !== kind)) {
    if (kind)
      source.report(
        [...path, key],
        `${key} stands beside ${kind} in one step.`,
        all.has(key) ? "Start each step with a dash." : `Indent it under ${kind}.`,
      );
    else
      source.report(
        [...path, key],
        `There is no step ${key}.`,
        suggestion(key, all.keys()) || `The steps are ${[...all.keys()].join(", ")}.`,
      );
  }
  return all.get(kind ?? "");
}

function optionsOf(
  source: SourceText,
  definition: StepDefinition,
  written: unknown,
  path: Path,
  fill: Fill,
  all: Definitions,
  inMap = false,
): unknown {
  const { shorthand, sql, options, name } = definition;
  const given = shorthand && written !== null && !isRecord(written) ? { [shorthand]: written } : (written ?? {});
  const fillEach = (record: Record<string, unknown>, base: Path): unknown => {
    const filled = (key: string, value: unknown): unknown =>
      name === "map" && key === "step"
        ? value
        : fill(value, [...base, key], { sql: sql === true || sql?.includes(key), inMap });
    return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, filled(key, value)]));
  };
  if (Array.isArray(given) && Array.isArray(sql)) {
    const items = given.map((item, index) => (isRecord(item) ? fillEach(item, [...path, index]) : item));
    return source.parse(options, items, path);
  }
  if (!isRecord(given)) return source.parse(options, fill(given, path, { sql: sql === true, inMap }), path);
  const parsed = source.parse(options, fillEach(given, path), path);
  if (name !== "map" || !isRecord(parsed) || !isRecord(parsed.step)) return parsed;
  const inner = definitionOf(source, Object.keys(parsed.step), [...path, "step"], all);
  if (!inner) return undefined;
  const at = [...path, "step", inner.name];
  if (inner.inputs !== 0)
    source.report(at, `map runs a source for each item, and ${inner.name} is not one.`, "Use it after the map.");
  if (inner.live) source.report(at, `${inner.name} never ends, so map cannot run it.`, "Give each its own pipeline.");
  const innerOptions = optionsOf(source, inner, parsed.step[inner.name], at, fill, all, true);
  const step: InnerStep = { kind: inner.name, options: innerOptions, implementation: inner.implementation.href };
  return innerOptions === undefined ? undefined : { ...parsed, step };
}

function checkInputs(source: SourceText, { inputs }: StepDefinition, step: PlanStep, earlier: string[]): void {
  const path = ["steps", step.index, "from"];
  for (const id of step.from.filter((other) => !earlier.includes(other))) {
    source.report(
      path,
      `No step above this one has the id ${id}.`,
      suggestion(id, earlier) || "Give that step an `id`, and put it first.",
    );
  }
  if (inputs === "many" ? step.from.length >= 2 : step.from.length === inputs) return;
  const wanted = {
    0: "is a source, and takes no input",
    1: "takes one input",
    2: "takes two inputs",
    many: "takes two inputs or more",
  };
  const remedy = {
    0: "Remove `from`.",
    1: "Put a source above it, or merge its inputs with union.",
    2: "Write `from: [left, right]`.",
    many: "List them in `from`.",
  };
  source.report(path, `${step.kind} ${wanted[inputs]}.`, remedy[inputs]);
}

/** Works back from the outputs, to find the steps that serve none and those that serve only as lookups. */
function traceUses(source: SourceText, steps: PlanStep[], all: Definitions): void {
  for (const step of steps.toReversed()) {
    const uses = steps.flatMap((next) =>
      next.from.flatMap((id, input) => (id === step.id ? [next.lookup || (next.kind === "join" && input === 1)] : [])),
    );
    if (all.get(step.kind)?.output) continue;
    step.lookup = uses.length > 0 && uses.every(Boolean);
    if (uses.length === 0 && step.kind !== "check") {
      source.report(
        ["steps", step.index],
        `Nothing uses the rows of ${step.id}.`,
        "Follow it with a step such as write, or name it in a `from`.",
      );
    }
  }
}

/** Returns the steps of known kinds, and reports their mistakes. One whose options are not valid has none. */
export function compileGraph(source: SourceText, written: unknown, all: Definitions, fill: Fill): PlanStep[] {
  if (!Array.isArray(written) || written.length === 0) {
    source.report(["steps"], "steps must be a list of steps.", "Start each with a dash, like `- read_files: …`.");
    return [];
  }
  const steps: PlanStep[] = [];
  const ids: string[] = [];
  const chosen = written.map((item) => (isRecord(item) ? item.id : undefined));
  written.forEach((item, index) => {
    const path = ["steps", index];
    const entry = isRecord(item) ? item : typeof item === "string" ? { [item]: null } : {};
    const { id: _, from: __, ...body } = entry;
    const links = source.parse(stepLinks, entry, path) ?? {};
    const definition = definitionOf(source, Object.keys(body), path, all);
    const kind = definition?.name ?? "step";
    // An ID comes from the kind and not the place, so that adding a step leaves the others' state theirs.
    let id = links.id ?? kind;
    for (let count = 2; !links.id && (ids.includes(id) || chosen.includes(id)); count++) id = `${kind}_${count}`;
    if (ids.includes(id)) source.report([...path, "id"], `Two steps have the id ${id}.`, "Rename one.");
    if (definition) {
      const from = links.from ?? (definition.inputs === 0 ? [] : ids.slice(-1));
      const options = optionsOf(source, definition, body[kind], [...path, kind], fill, all);
      const step: PlanStep = {
        id,
        kind,
        index,
        from,
        options,
        implementation: definition.implementation.href,
        lookup: false,
      };
      if (definition.live) step.isLive = true;
      checkInputs(source, definition, step, ids);
      steps.push(step);
    }
    ids.push(id);
  });
  if (steps.length === written.length) traceUses(source, steps, all);
  return steps;
}
