import { liveImplementation } from "../../../listening/source.js";
import type { StepDefinition } from "../../../step.js";
import { type OpcuaOptions, options } from "./options.js";

export const readOpcua: StepDefinition<OpcuaOptions> = {
  name: "read_opcua",
  summary: "Subscribes to the values of an OPC UA server.",
  inputs: 0,
  shorthand: "url",
  options,
  implementation: liveImplementation,
  reaches: ({ url }) => [{ url }],
  live: {
    listener: () => import("./listen.js"),
    connection: ({ units: _units, null_values: _markers, ...rest }) => rest,
  },
};
