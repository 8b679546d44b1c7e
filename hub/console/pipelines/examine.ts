// Reads a pipeline that is meant for spokes. The hub's own secrets and environment play no part.
import { type Compiled, compile } from "../../../src/pipeline/definition/compile.js";
import type { Problem } from "../../../src/pipeline/definition/plan.js";
import type { Executor } from "../../../src/pipeline/engine/task.js";
import { usePlugins } from "../../../src/pipeline/plugins/plugins.js";
import { vocabulary } from "../../../src/pipeline/steps/vocabulary.js";
import type { HubNode } from "../../receive/node.js";

export interface Examined {
  problems: Problem[];
  /** Those of a known kind, each with the line where it starts and how many mistakes it has. */
  steps: { id: string; kind: string; from: string[]; line: number; problems: number }[];
}

const blanks = { env: new Proxy({}, { get: () => "" }), secret: () => "" };

export async function compileForSpokes(node: HubNode, name: string, text: string): Promise<Compiled> {
  return compile(name, text, vocabulary({ steps: await usePlugins(node.dir, node.settings.plugins) }), blanks);
}

/** The mistakes that a deploy would be refused for, with the graph as far as it can be read. */
export async function examine(node: HubNode, name: string, text: string, execute: Executor): Promise<Examined> {
  const { source, steps, outline } = await compileForSpokes(node, name, text);
  const found = steps.length > 0 ? await execute({ kind: "check", steps, joinsOthers: true }) : [];
  for (const [at, { index, kind }] of steps.entries()) {
    for (const { path, message, remedy } of found[at] ?? [])
      source.report(["steps", index, kind, ...path], message, remedy);
  }
  const lines = text.split("\n");
  const problems = source.problems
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
