// Reads a pipeline that is meant for spokes. The hub's own secrets and environment play no part.
import { Fault } from "../../../protocol/fault.js";
import { type Compiled, compile, type RunInputs } from "../../../src/pipeline/definition/compile.js";
import type { Problem } from "../../../src/pipeline/definition/plan.js";
import { isRecord, type SourceText } from "../../../src/pipeline/definition/source-text.js";
import type { Executor } from "../../../src/pipeline/engine/task.js";
import { usePlugins } from "../../../src/pipeline/plugins/plugins.js";
import { vocabulary } from "../../../src/pipeline/steps/vocabulary.js";
import { checkDefinition } from "../../fleet/orders/check.js";
import { kindOf, withDefaults } from "../../fleet/orders/definition.js";
import type { HubNode } from "../../receive/node.js";

/** A text, with the values that one spoke would be given for its parameters. */
export interface Trial {
  name: string;
  text: string;
  params: Record<string, string>;
}

export interface Examined {
  problems: Problem[];
  /** Those of a known kind, each with the line where it starts and how many mistakes it has. */
  steps: { id: string; kind: string; from: string[]; line: number; problems: number }[];
}

const blanks = { env: new Proxy({}, { get: () => "" }), secret: () => "" };

export async function compileForSpokes(node: HubNode, name: string, text: string, run?: RunInputs): Promise<Compiled> {
  return compile(name, text, vocabulary({ steps: await usePlugins(node.dir, node.settings.plugins) }), blanks, run);
}

/** Filling in values moves lines, so the mistakes that remain after it are shown where the written text has them. */
async function withValues(node: HubNode, { name, text, params }: Trial, source: SourceText): Promise<Problem[]> {
  if (Object.keys(params).length === 0 || !isRecord(source.value)) return source.problems;
  try {
    const filled = (await compileForSpokes(node, name, withDefaults(text, params))).source.problems;
    const isIn = (all: Problem[], { message }: Problem): boolean => all.some((one) => one.message === message);
    const fresh = filled.filter((problem) => !isIn(source.problems, problem));
    return [
      ...source.problems.filter((problem) => isIn(filled, problem)),
      ...fresh.map((problem) => ({ ...problem, line: source.lineOf(["params"]), column: 1 })),
    ];
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    source.report(["params"], error.message, error.remedy);
    return source.problems;
  }
}

/** Priorities and settings are deployed from the same editor. */
async function otherProblems({ dir, settings }: HubNode, { name, text, params }: Trial): Promise<Problem[]> {
  try {
    await checkDefinition(name, text, { shared: params, own: {} }, [""], { dir, names: settings.plugins });
    return [];
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    const { message, remedy } = error;
    return [{ file: name, line: Number(/^\S+?:(\d+):/.exec(message)?.[1] ?? 1), column: 1, message, remedy }];
  }
}

/** The mistakes that a deploy would be refused for, with the graph as far as it can be read. */
export async function examine(node: HubNode, trial: Trial, execute: Executor): Promise<Examined> {
  const { name, text } = trial;
  if (kindOf(text) !== "pipeline") return { problems: await otherProblems(node, trial), steps: [] };
  const { source, steps, outline } = await compileForSpokes(node, name, text);
  const written = [...(await withValues(node, trial, source))];
  const known = source.problems.length;
  const found = steps.length > 0 ? await execute({ kind: "check", steps, joinsOthers: true }) : [];
  for (const [at, { index, kind }] of steps.entries()) {
    for (const { path, message, remedy } of found[at] ?? [])
      source.report(["steps", index, kind, ...path], message, remedy);
  }
  const lines = text.split("\n");
  const problems = [...written, ...source.problems.slice(known)]
    .filter(({ line }) => !/\$\{\s*(env|secret)\./.test(lines[line - 1] ?? ""))
    .sort((a, b) => a.line - b.line || a.column - b.column);
  return {
    problems,
    steps: outline.map(({ id, kind, from, index }) => {
      const [line, next] = [source.lineOf(["steps", index]), source.lineOf(["steps", index + 1])];
      const own = problems.filter((problem) => problem.line >= line && (problem.line < next || next <= line));
      return { id, kind, from, line, problems: own.length };
    }),
  };
}
