// What `import … from "hubward"` gives. A daemon loads this with each plugin, so all else loads on first use.
import type { PluginStep } from "../src/pipeline/plugins/plugin-step.js";
import type { FormatDefinition } from "../src/table/formats/format.js";
import type { Client, ConnectOptions, Spoke, SpokeOptions } from "./types.js";

export type { Fault } from "../protocol/fault.js";
export type { PluginContext, PluginStep, Schemas } from "../src/pipeline/plugins/plugin-step.js";
export type { Reach, Step, StepState } from "../src/pipeline/step-contract.js";
export type { FormatDefinition, LineParser, Row } from "../src/table/formats/format.js";
export type * from "./types.js";

/** A client of a hub or a spoke. Nothing is sent until its first call. */
export async function connect(options: ConnectOptions): Promise<Client> {
  return (await import("./connect.js")).clientOf(options);
}

/** Runs a spoke inside this program, until `close`. */
export async function openSpoke(options: SpokeOptions): Promise<Spoke> {
  return (await import("./open-spoke.js")).embedSpoke(options);
}

/** Gives a plugin's step its types. It is checked when the plugin is loaded. */
export function defineStep<Options>(step: PluginStep<Options>): PluginStep<Options> {
  return step;
}

/** Gives a plugin's format its types. It is checked when the plugin is loaded. */
export function defineFormat(format: FormatDefinition): FormatDefinition {
  return format;
}
