import type YAML from "yaml";
import { Fault } from "../../../protocol/fault.js";
import type { OrderKind } from "../../../protocol/orders.js";
import { type ParamDeclarations, paramDeclarations } from "../../../src/pipeline/definition/file-schema.js";
import { suggestion } from "../../../src/platform/text/suggest.js";
import { parseYaml } from "../../../src/platform/text/yaml.js";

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

export function kindOf(text: string): OrderKind {
  const document = parseYaml(text);
  if (document.has("steps")) return "pipeline";
  return document.has("settings") ? "settings" : document.has("priorities") ? "rules" : "pipeline";
}

interface Setting {
  name: string;
  type: ParamDeclarations[string]["type"];
  value: string;
}

/** Matches values to the parameters that the file declares. A file with mistakes has none. */
export function settingsOf(document: YAML.Document, values: Values): Setting[] {
  if (Object.keys(values).length === 0 || document.errors.length > 0) return [];
  const declared = paramDeclarations.safeParse(document.toJS()?.params ?? {}).data;
  if (!declared) return [];
  const all = Object.entries(declared);
  return Object.entries(values).map(([given, value]) => {
    // A spreadsheet's headings come in any letter case.
    const found = all.find(([one]) => one === given) ?? all.find(([one]) => one.toLowerCase() === given.toLowerCase());
    if (found) return { name: found[0], type: found[1].type, value };
    const remedy = suggestion(given, Object.keys(declared)) || "Declare it under `params`, or leave it out.";
    throw new Fault("usage", "bad_parameter", `The file has no parameter ${given}.`, remedy);
  });
}

/** The text with these values as its parameters' defaults, so that the spoke's scheduled runs use them. */
export function withDefaults(text: string, values: Values): string {
  const document = parseYaml(text);
  const settings = settingsOf(document, values);
  for (const { name, type, value } of settings) {
    document.setIn(["params", name], document.createNode({ type, default: value }, { flow: true }));
  }
  return settings.length > 0 ? document.toString({ lineWidth: 0 }) : text;
}

/** The parameters that other spokes have a value of their own for, and this one has not, with what it gets instead. */
export function lackedBy(text: string, params: DeployParams, spoke: string): { name: string; value?: string }[] {
  const columns = Object.assign({}, ...Object.values(params.own));
  const has = new Set(Object.keys(valuesFor(params, spoke)).map((name) => name.toLowerCase()));
  const lacking = Object.keys(columns).filter((name) => !has.has(name.toLowerCase()));
  if (lacking.length === 0) return [];
  const document = parseYaml(text);
  const declared = paramDeclarations.safeParse(document.toJS()?.params ?? {}).data ?? {};
  return settingsOf(document, Object.fromEntries(lacking.map((name) => [name, ""]))).map(({ name }) => {
    return { name, value: declared[name]?.default?.toString() };
  });
}

export function lackNote(text: string, params: DeployParams, spoke: string): string | undefined {
  const notes = lackedBy(text, params, spoke).map(({ name, value }) => {
    return `It has no value for ${name}, and ${value === undefined ? "cannot run without one" : `gets the default, ${value}`}.`;
  });
  return notes.join(" ") || undefined;
}
