import { z } from "zod";
import { duration } from "../../../../platform/settings/units.js";
import { scalarText, someOf } from "../../../definition/options.js";
import { portOptions } from "../read-serial/options.js";
import { encoding, reading } from "../reading-options.js";
import { registerOf, tables, types } from "./registers.js";

// The return types of these schemas are the schemas themselves, so they are left to inference.
const unitId = () => z.int().min(0).max(255);
const order = () => z.enum(["big", "little"]).optional();

export const registerOptions = () =>
  z.strictObject({
    address: z.int().min(0),
    table: z.enum(tables).optional(),
    type: z.enum(types).optional().describe("uint16 by default, and bool for a coil or a discrete input"),
    bit: z.int().min(0).max(63).optional().describe("Takes one bit, where 0 is the lowest"),
    scale: z.number().optional(),
    offset: z.number().optional().describe("Added after `scale`"),
    word_order: order(),
    byte_order: order(),
    unit: scalarText.optional().describe("The unit of measure"),
    unit_id: unitId().optional(),
  });
export type RegisterOptions = z.output<ReturnType<typeof registerOptions>>;

const url = z
  .string()
  .regex(/^tcp:\/\/[^/@?#]+\/?$/i, "must be like tcp://192.168.1.10:502. For a serial line, give `device`")
  .refine(URL.canParse, "is not an address")
  .transform((text) => (new URL(text).port ? text : `${text.replace(/:?\/?$/, "")}:502`));

const fields = () =>
  z.strictObject({
    url: url.optional().describe("A Modbus TCP device or gateway"),
    framing: z.enum(["tcp", "rtu"]).optional().describe("`rtu` for a serial server that passes bytes on as they are"),
    ...z.object(portOptions()).partial().shape,
    unit_id: z
      .union([unitId(), z.array(unitId()).min(1)])
      .optional()
      .describe("1 by default. A list reads the same registers from each"),
    every: duration.pipe(z.number().min(10, "must be at least 10ms")).default(1000),
    timeout: duration.pipe(z.number().min(10, "must be at least 10ms")).default(1000),
    registers: someOf(
      z.preprocess((given) => (typeof given === "number" ? { address: given } : given), registerOptions()),
    ).optional(),
    map: z.string().min(1).optional().describe("A CSV file of registers"),
    encoding: encoding().optional().describe("The map's, if it is not UTF-8"),
    addresses: z.enum(["from_0", "from_1", "modicon"]).optional().describe("With modicon, 40001 is holding register 0"),
    table: z.enum(tables).optional().describe("holding by default"),
    word_order: order().describe("big, the default, has the high word first"),
    byte_order: order().describe("big, the default, has each word's high byte first"),
    max_registers: z.int().min(1).max(125).optional().describe("The most that one request asks for"),
    units: reading().units,
    null_values: reading().null_values,
  });
export type ModbusOptions = z.output<ReturnType<typeof fields>>;

function check(given: ModbusOptions, context: z.RefinementCtx): void {
  const report = (message: string, ...path: string[]): void => context.addIssue({ code: "custom", path, message });
  if (!given.url === !given.device) report("needs either `url`, for TCP, or `device`, for a serial line");
  if (!given.registers && !given.map) report("needs `registers`, or a `map` of them");
  const needs = {
    baud: "device",
    data_bits: "device",
    parity: "device",
    stop_bits: "device",
    framing: "url",
    encoding: "map",
  };
  for (const [key, needed] of Object.entries(needs) as [keyof ModbusOptions, keyof ModbusOptions][])
    if (given[key] !== undefined && given[needed] === undefined) report(`does nothing without \`${needed}\``, key);
  const names = new Set<string>();
  for (const [name, register] of Object.entries(given.registers ?? {})) {
    const result = registerOf(name, register, given, names);
    if (typeof result === "string") report(result, "registers", name);
  }
}

export const options = z.lazy(() => fields().superRefine(check));
