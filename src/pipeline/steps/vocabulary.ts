import type { Vocabulary } from "../definition/compile.js";
import type { PipelineOptions } from "../step.js";
import { onFile } from "./on-file.js";
import { outputs } from "./outputs.js";
import { readTable, sources } from "./sources.js";
import { transforms } from "./transforms.js";

/** The steps and triggers that every node has, with those that its role adds. */
export function vocabulary({ steps = [], triggers = [], tableFiles }: PipelineOptions): Vocabulary {
  return {
    steps: new Map(
      [...sources, ...(tableFiles ? [readTable(tableFiles)] : []), ...transforms, ...outputs, ...steps].map((step) => [
        step.name,
        step,
      ]),
    ),
    triggers: new Map([onFile, ...triggers].map((trigger) => [trigger.name, trigger])),
  };
}
