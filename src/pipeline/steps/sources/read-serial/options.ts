import { z } from "zod";
import { checkLineOptions, lineOptions } from "../../../listening/line-options.js";

/** A serial line's speed and framing. `openPort` has the defaults. */
// The return types of these schemas are the schemas themselves, so they are left to inference.
export const portOptions = () => ({
  device: z.string().min(1).describe("The serial port, such as /dev/ttyUSB0"),
  baud: z.int().min(50).max(4_000_000).optional().describe("9600 by default"),
  data_bits: z.literal([5, 6, 7, 8]).optional().describe("8 by default"),
  parity: z.enum(["none", "even", "odd"]).optional(),
  stop_bits: z.literal([1, 2]).optional().describe("1 by default"),
});
export type PortOptions = z.output<z.ZodObject<ReturnType<typeof portOptions>>>;

export const options = z.lazy(() => {
  const { sender: _, ...lines } = lineOptions();
  return z.strictObject({ ...portOptions(), ...lines }).superRefine(checkLineOptions);
});
export type SerialOptions = z.output<typeof options>;
