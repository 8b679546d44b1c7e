import { parseRules } from "../../src/delivery/priorities.js";
import { ingestSteps } from "../../src/ingest/modules.js";
import { compile } from "../../src/pipeline/definition/compile.js";
import { badPipeline } from "../../src/pipeline/definition/plan.js";
import { inChildProcess } from "../../src/pipeline/engine/fork.js";
import { vocabulary } from "../../src/pipeline/steps/vocabulary.js";
import { kindOf } from "./definition.js";

/** Throws the mistakes that every spoke would find. Their own secrets, files and settings are for them to check. */
export async function checkDefinition(name: string, texts: string[]): Promise<void> {
  const [first = ""] = texts;
  if (kindOf(first) === "rules") return void parseRules(name, first);
  const language = vocabulary({ steps: ingestSteps, tableFiles: async () => [] });
  const surroundings = { env: new Proxy({}, { get: () => "" }), secret: () => "" };
  for (const text of texts) {
    const { source, steps } = compile(name, text, language, surroundings);
    // Parameters are values, so one look at the expressions serves for all.
    const found = text === first && steps.length > 0 ? await inChildProcess({ kind: "check", steps }) : [];
    for (const [at, { index, kind }] of steps.entries()) {
      for (const { path, message, remedy } of found[at] ?? [])
        source.report(["steps", index, kind, ...path], message, remedy);
    }
    const lines = text.split("\n");
    const problems = source.problems.filter(({ line }) => !/\$\{\s*(env|secret)\./.test(lines[line - 1] ?? ""));
    if (problems.length > 0) throw badPipeline(problems.map((problem) => ({ ...problem, file: `${name}.yaml` })));
  }
}
