import { z } from "zod";
import { priority } from "../../../protocol/names.js";
import { duration, size } from "../../platform/settings/units.js";
import { destination, listOf, name, timezone } from "./options.js";

const positive = duration.refine((ms) => ms > 0, "must be more than zero");
const hook = z
  .strictObject({ run: name.optional(), notify: destination.optional() })
  .refine((value) => value.run ?? value.notify, "needs `run` or `notify`");

/** A pipeline file's own keys, apart from `params`, `steps` and the triggers that a role adds. */
export const pipelineSettings = z.strictObject({
  description: z.string().optional(),
  schedule: z.string().optional().describe("A cron pattern, such as */5 * * * *"),
  timezone: timezone.optional().describe("The schedule's time zone; UTC by default"),
  every: duration
    .refine((ms) => ms >= 100, "must be 100ms or more")
    .optional()
    .describe("Run at this interval"),
  after: listOf(name).optional().describe("Run when one of these pipelines succeeds"),
  priority: priority.default("normal").describe("Its place in the queue of runs"),
  retries: z.int().min(0).max(100).default(3),
  backoff: positive.prefault("10s").describe("The wait before the first retry, which then doubles"),
  timeout: positive.prefault("1h"),
  memory: size.prefault("128MB").describe("How much its steps may hold at once"),
  on_failure: hook.optional(),
  on_recovery: hook.optional(),
});
export type PipelineSettings = z.output<typeof pipelineSettings>;

export const paramTypes = ["text", "integer", "number", "boolean", "timestamp"] as const;
export const paramValue = z.union([z.string(), z.number(), z.boolean()]);
export type ParamValue = z.infer<typeof paramValue>;

const typeOfDefault = (value: ParamValue): (typeof paramTypes)[number] =>
  typeof value === "string" ? "text" : typeof value === "boolean" ? "boolean" : "number";

export const paramDeclarations = z.record(
  z.string().regex(/^\w+$/),
  z.union([
    z.strictObject({ type: z.enum(paramTypes), default: paramValue.optional() }),
    paramValue.transform((value) => ({ type: typeOfDefault(value), default: value })),
  ]),
);
export type ParamDeclarations = z.output<typeof paramDeclarations>;

export const stepLinks = z.object({ id: name.optional(), from: listOf(name).optional() });
