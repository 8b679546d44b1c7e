import { Fault, messageOf } from "../../../protocol/fault.js";
import { parseRules } from "../../../src/delivery/priorities.js";
import { parseOrderedSettings } from "../../../src/node/ordered-settings.js";
import { compile } from "../../../src/pipeline/definition/compile.js";
import { badPipeline } from "../../../src/pipeline/definition/plan.js";
import { typedParam } from "../../../src/pipeline/definition/references.js";
import { RunProcesses } from "../../../src/pipeline/engine/processes.js";
import type { Plugins } from "../../../src/pipeline/engine/run-process.js";
import { usePlugins } from "../../../src/pipeline/plugins/plugins.js";
import { vocabulary } from "../../../src/pipeline/steps/vocabulary.js";
import { realClock } from "../../../src/platform/system/clock.js";
import { parseYaml } from "../../../src/platform/text/yaml.js";
import { type DeployParams, kindOf, lackedBy, settingsOf, valuesFor, withDefaults } from "./definition.js";

function checkValues(text: string, { shared, own }: DeployParams): void {
  const document = parseYaml(text);
  for (const [spoke, values] of [["", shared] as const, ...Object.entries(own)]) {
    for (const { name, type, value } of settingsOf(document, values)) {
      try {
        typedParam(name, type, value);
      } catch (error) {
        const message = `${spoke && `${spoke}: `}${messageOf(error)}`;
        throw new Fault("usage", "bad_parameter", message, "Correct the value. Nothing has been deployed.");
      }
    }
  }
}

/** Throws the mistakes that the spokes would find. Their own secrets, files and settings are for them to check. */
export async function checkDefinition(
  name: string,
  file: string,
  params: DeployParams,
  spokes: string[],
  plugins: Plugins,
): Promise<void> {
  checkValues(file, params);
  // A spoke that lacks a value is named by `lackNote`, and holds up no other.
  const complete = spokes.filter((spoke) => lackedBy(file, params, spoke).every(({ value }) => value !== undefined));
  const distinct = new Map(
    (complete.length > 0 ? complete : spokes)
      .map((spoke) => valuesFor(params, spoke))
      .map((own) => [JSON.stringify(own), own]),
  );
  const texts = [...distinct.values()].map((own) => withDefaults(file, own));
  const [first = ""] = texts;
  if (kindOf(first) === "settings") return void parseOrderedSettings(name, first);
  if (kindOf(first) === "rules") return void parseRules(name, first);
  const language = vocabulary({ steps: await usePlugins(plugins.dir, plugins.names) });
  const surroundings = { env: new Proxy({}, { get: () => "" }), secret: () => "" };
  for (const text of texts) {
    const { source, steps } = compile(name, text, language, surroundings);
    // Parameters are values, so one look at the expressions serves for all.
    const found =
      text === first && steps.length > 0
        ? await new RunProcesses(plugins, realClock).execute({ kind: "check", steps })
        : [];
    for (const [at, { index, kind }] of steps.entries()) {
      for (const { path, message, remedy } of found[at] ?? [])
        source.report(["steps", index, kind, ...path], message, remedy);
    }
    const lines = text.split("\n");
    const problems = source.problems.filter(({ line }) => !/\$\{\s*(env|secret)\./.test(lines[line - 1] ?? ""));
    if (problems.length > 0) throw badPipeline(problems.map((problem) => ({ ...problem, file: `${name}.yaml` })));
  }
}
