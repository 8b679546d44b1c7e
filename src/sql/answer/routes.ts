import { z } from "zod";
import { badRequest, type Call } from "../../platform/http/api.js";
import type { ApiContext } from "../../platform/http/context.js";
import type { BaseNode } from "../../platform/module.js";
import { duration, instant } from "../../platform/settings/units.js";
import { type Format, formats } from "../results/formats.js";
import type { Answer, Question } from "./running.js";

const value = z.union([
  z.string(),
  z.boolean(),
  z.null(),
  z
    .number()
    .refine(
      (n) => !Number.isInteger(n) || Number.isSafeInteger(n),
      "is too long for a JSON number: send it as a string",
    ),
]);

export const sqlText = z
  .string()
  .max(256 * 1024)
  .refine((sql) => !sql.includes("\0"), "must not hold a NUL character");

const request = z.strictObject({
  sql: sqlText,
  params: z.union([z.array(value), z.record(z.string(), value)]).optional(),
  format: z.enum(formats).optional(),
  spreadsheet: z.boolean().optional(),
  durations: z.boolean().optional(),
  require_complete: z.boolean().optional(),
  through: z
    .union([instant.transform((at) => ({ at })), duration.transform((ago) => ({ ago }))], {
      error: "must be a time such as 2026-03-01T12:00:00Z, or an age such as 2h",
    })
    .optional(),
  labels: z.record(z.string(), z.string()).optional(),
});
type Request = z.output<typeof request>;

export function addQueryRoutes(
  { api, system }: BaseNode,
  run: (question: Question, c: ApiContext) => Promise<Answer>,
): void {
  async function answer({ c, caller, body }: Call<Request, unknown>, format: Format): Promise<Response> {
    const startedAt = system.clock.elapsed();
    const { sql, params, spreadsheet, durations, labels } = body;
    if (labels && !body.through) throw badRequest("labels choose the spokes for `through`, which is not set");
    if (spreadsheet && format !== "csv") throw badRequest("`spreadsheet` is for the csv format");
    if (durations && format !== "arrow" && format !== "parquet")
      throw badRequest("`durations` is for the arrow and parquet formats");
    if (body.format && body.format !== format) throw badRequest(`this route answers in the ${format} format`);
    const through = body.through && ("at" in body.through ? body.through.at : system.clock.now() - body.through.ago);
    const { reply } = await import("./reply.js");
    const question: Question = {
      sql,
      parameters: Array.isArray(params) ? Object.fromEntries(params.map((one, at) => [at + 1, one])) : params,
      // Node reads a header's bytes as Latin-1.
      database: Buffer.from(c.req.header("x-arc-database") ?? "", "latin1").toString() || undefined,
      format,
      style: { spreadsheet, durations },
      scope: caller.scope,
      client: caller.name,
      require: body.require_complete || through !== undefined ? { through, labels } : undefined,
      signal: c.req.raw.signal,
    };
    return reply(c, await run(question, c), format, system.clock, startedAt);
  }

  const spec = { access: "read", scoped: true, body: request, errorFields: { success: false } } as const;
  api.post("/api/v1/query", { ...spec, summary: "Runs one SELECT, and streams its answer." }, (call) =>
    answer(call, call.body.format ?? "json"),
  );
  api.post("/api/v1/query/arrow", { ...spec, summary: "Runs one SELECT, and streams Arrow IPC." }, (call) =>
    answer(call, "arrow"),
  );
}
