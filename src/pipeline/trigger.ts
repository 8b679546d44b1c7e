import type { z } from "zod";
import type { Node } from "../platform/module.js";
import type { Reach } from "./step.js";

/** A way to start runs, under its own top-level key of a pipeline file. */
export interface TriggerDefinition<Options = unknown, N extends Node = Node> {
  name: string;
  summary: string;
  options: z.ZodType<Options>;
  /** As for a step. */
  reaches?(options: Options): Reach[];
  /** Watches until `signal` aborts. `fire` queues a run unless one waits already, or every source is idle. */
  watch(options: Options, fire: () => void, node: N, signal: AbortSignal): unknown;
}
