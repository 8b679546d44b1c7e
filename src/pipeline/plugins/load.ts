import fs from "node:fs";
import { register } from "node:module";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { resolve } from "import-meta-resolve";
import { z } from "zod";
import { Fault, messageOf, parseOr } from "../../../protocol/fault.js";
import { defineFormat, type FormatDefinition } from "../../table/formats/format.js";
import { registerFormat } from "../../table/formats/registry.js";
import type { StepDefinition } from "../step.js";
import { vocabulary } from "../steps/vocabulary.js";
import type { PluginStep, Schemas } from "./plugin-step.js";

const schemas: Schemas = {
  ...{ array: z.array, boolean: z.boolean, enum: z.enum, int: z.int, literal: z.literal, number: z.number },
  ...{ object: z.object, record: z.record, strictObject: z.strictObject, string: z.string },
  ...{ union: z.union, unknown: z.unknown, url: z.url },
};

const aFunction = z.custom((value) => typeof value === "function", "must be a function");
const stepShape = z.object({
  name: z
    .string()
    .regex(/^(?!id$|from$)[a-z][a-z\d_]*$/, "must be lower-case letters, digits and _, and not id or from"),
  summary: z.string(),
  inputs: z.literal([0, 1, 2, "many"]),
  options: aFunction,
  open: aFunction,
});

let isHooked = false;

/** The hook costs a thread, so it is left out for a plugin that finds the package by itself. */
function provideHubward(plugin: string): void {
  try {
    resolve("hubward", plugin);
  } catch {
    if (!isHooked) register(new URL("./resolve-hook.js", import.meta.url).href);
    isHooked = true;
  }
}

/** A plugin's default export, as a list. */
export async function definitionsIn(url: string): Promise<(PluginStep | FormatDefinition)[]> {
  provideHubward(url);
  const found = [(await import(url)).default].flat();
  if (found.length > 0 && found.every((one) => typeof one?.name === "string" && typeof one === "object")) return found;
  throw new Error("its default export must be the result of defineStep or defineFormat, or a list of them");
}

export const isStep = (one: PluginStep | FormatDefinition): one is PluginStep => "open" in one || "inputs" in one;

function locate(name: string, dir: string): string {
  const file = path.resolve(dir, name);
  if (fs.statSync(file, { throwIfNoEntry: false })?.isFile()) return pathToFileURL(file).href;
  if (/^[./]/.test(name)) throw new Error(`there is no file ${file}`);
  return resolve(name, pathToFileURL(path.join(dir, "hubward.yaml")).href);
}

function definitionOf(step: PluginStep, url: string): StepDefinition {
  parseOr(stepShape, step, (problem) => new Fault("usage", "bad_plugin", `step ${step.name}: ${problem}`, ""));
  const { name, summary, inputs, output, shorthand, reaches, claims } = step;
  const options = step.options(schemas);
  if (typeof options?.safeParse !== "function") throw new Error(`step ${name}: options must return a schema`);
  return {
    name,
    summary,
    inputs,
    output,
    shorthand,
    reaches,
    claims,
    options,
    implementation: new URL(`#${name}`, url),
  };
}

/** Registers the formats of the plugins that a node's settings name, and returns their steps. It can be repeated. */
export async function loadPlugins(
  dir: string,
  names: string[],
  roleSteps: Pick<StepDefinition, "name">[] = [],
): Promise<StepDefinition[]> {
  const taken = new Set([...vocabulary({}).steps.keys(), ...roleSteps.map(({ name }) => name)]);
  const steps: StepDefinition[] = [];
  for (const name of new Set(names)) {
    try {
      const url = locate(name, dir);
      for (const one of await definitionsIn(url)) {
        if (!isStep(one)) registerFormat(defineFormat(one));
        else if (taken.has(one.name)) throw new Error(`there are two steps called ${one.name}`);
        else {
          steps.push(definitionOf(one, url));
          taken.add(one.name);
        }
      }
    } catch (cause) {
      const message = `The plugin ${name} cannot be loaded: ${messageOf(cause).replace(/\.$/, "")}.`;
      const remedy = `Correct it, install it in ${dir}, or take it out of the \`plugins\` setting.`;
      throw new Fault("usage", "bad_plugin", message, remedy, { cause });
    }
  }
  return steps;
}
