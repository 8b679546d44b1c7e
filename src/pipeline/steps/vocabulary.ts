import type { Vocabulary } from "../definition/compile.js";
import type { PipelineOptions } from "../role-options.js";
import { onFile } from "./on-file.js";
import { outputs } from "./outputs.js";
import { sources } from "./sources.js";
import { transforms } from "./transforms.js";

/** The steps and triggers that every node has, with those that its role adds. */
export function vocabulary({ steps = [], triggers = [] }: Pick<PipelineOptions, "steps" | "triggers">): Vocabulary {
  return {
    steps: new Map([...sources, ...transforms, ...outputs, ...steps].map((step) => [step.name, step])),
    triggers: new Map([onFile, ...triggers].map((trigger) => [trigger.name, trigger])),
  };
}
