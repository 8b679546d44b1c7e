import { liveImplementation } from "../../../listening/source.js";
import type { StepDefinition } from "../../../step.js";
import { options, type SerialOptions } from "./options.js";

export const readSerial: StepDefinition<SerialOptions> = {
  name: "read_serial",
  summary: "Takes lines from a serial port, without pause.",
  inputs: 0,
  shorthand: "device",
  options,
  implementation: liveImplementation,
  reaches: ({ device }) => [{ path: device }],
  claims: ({ device }) => [`The serial port ${device}`],
  live: {
    listener: () => import("./listen.js"),
    connection: ({ device, baud, data_bits, parity, stop_bits }) => [device, baud, data_bits, parity, stop_bits],
  },
};
