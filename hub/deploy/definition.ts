import YAML from "yaml";
import type { Order } from "../../protocol/deploy.js";
import { Fault } from "../../protocol/fault.js";
import { paramDeclarations } from "../../src/pipeline/definition/file-schema.js";
import { suggestion } from "../../src/text/suggest.js";

type Values = Record<string, string>;

export interface DeployParams {
  shared: Values;
  /** By spoke. They go before the shared ones. */
  own: Record<string, Values>;
}

export const valuesFor = ({ shared, own }: DeployParams, spoke: string): Values => ({
  ...shared,
  ...(Object.hasOwn(own, spoke) && own[spoke]),
});

export function kindOf(text: string): Order["kind"] {
  const document = YAML.parseDocument(text);
  return document.has("priorities") && !document.has("steps") ? "rules" : "pipeline";
}

/** The text with these values as its parameters' defaults, so that the spoke's scheduled runs use them. */
export function withDefaults(text: string, values: Values): string {
  const document = YAML.parseDocument(text);
  if (Object.keys(values).length === 0 || document.errors.length > 0) return text;
  const declared = paramDeclarations.safeParse(document.toJS()?.params ?? {}).data;
  if (!declared) return text;
  const names = Object.keys(declared);
  for (const [given, value] of Object.entries(values)) {
    // A spreadsheet's headings come in any letter case.
    const name = names.find((one) => one === given) ?? names.find((one) => one.toLowerCase() === given.toLowerCase());
    if (name === undefined) {
      const remedy = suggestion(given, names) || "Declare it under `params`, or leave it out.";
      throw new Fault("usage", "bad_parameter", `The file has no parameter ${given}.`, remedy);
    }
    document.setIn(
      ["params", name],
      document.createNode({ type: declared[name]?.type, default: value }, { flow: true }),
    );
  }
  return document.toString({ lineWidth: 0 });
}
