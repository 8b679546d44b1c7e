import { liveImplementation } from "../../../listening/source.js";
import type { StepDefinition } from "../../../step.js";
import { options, type SocketOptions } from "./options.js";

export const readSocket: StepDefinition<SocketOptions> = {
  name: "read_socket",
  summary: "Takes lines from UDP or TCP, without pause.",
  inputs: 0,
  shorthand: "url",
  options,
  implementation: liveImplementation,
  reaches: ({ url }) => [{ url }],
  claims: ({ url, listen }) => (listen || /^udp/i.test(url) ? [`The address ${url}`] : []),
  live: {
    listener: () => import("./listen.js"),
    connection: (given) => [given.url, given.listen, given.interface, given.format === "syslog"],
  },
};
