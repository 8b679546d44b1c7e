import { z } from "zod";
import { checkLineOptions, lineOptions } from "../../../listening/line-options.js";

const url = z
  .string()
  .transform((text) => text.replace(/^(udp|tcp):\/\/(?=:)/i, "$&127.0.0.1"))
  .refine(
    (text) => /^(udp|tcp):\/\/[^/@?#]+:\d+\/?$/i.test(text) && URL.canParse(text),
    "must be like udp://127.0.0.1:10110 or tcp://192.168.1.20:4001",
  );

export const options = z.lazy(() =>
  z
    .strictObject({
      url: url.describe("Where to listen, or for TCP where to connect. With no host it is this machine's loopback"),
      listen: z.boolean().optional().describe("For TCP: wait for senders, and do not connect"),
      interface: z.string().optional().describe("For a multicast group: the address of the interface to join it on"),
      ...lineOptions(),
    })
    .superRefine((given, context) => {
      checkLineOptions(given, context);
      if (given.listen !== undefined && /^udp/i.test(given.url))
        context.addIssue({ code: "custom", path: ["listen"], message: "does nothing for UDP, which always listens" });
    }),
);
export type SocketOptions = z.output<typeof options>;
