import { liveImplementation } from "../../../listening/source.js";
import type { StepDefinition } from "../../../step.js";
import { type ModbusOptions, options } from "./options.js";

export const readModbus: StepDefinition<ModbusOptions> = {
  name: "read_modbus",
  summary: "Polls the registers of Modbus devices, over TCP or a serial line.",
  inputs: 0,
  options,
  implementation: liveImplementation,
  reaches: ({ url, device, map }) => [
    ...(url ? [{ url }] : []),
    ...[device, map].flatMap((path) => (path ? { path } : [])),
  ],
  claims: ({ device }) => (device ? [`The serial port ${device}`] : []),
  live: {
    listener: () => import("./listen.js"),
    connection: ({ units: _units, null_values: _markers, ...rest }) => rest,
    graceMs: ({ every }) => every,
  },
};
