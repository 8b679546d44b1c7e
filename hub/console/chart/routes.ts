import { z } from "zod";
import { instant } from "../../../src/platform/settings/units.js";
import { sqlText } from "../../../src/sql/answer/routes.js";
import type { Ask } from "../../query/module.js";
import type { Engine } from "../../tables/engine.js";

export const chartRoute = "/api/v1/chart";
export const schemaRoute = "/api/v1/schema";

const chartRequest = z
  .strictObject({
    sql: sqlText,
    width: z.int().min(10).max(2000).default(1000),
    from: instant.optional(),
    to: instant.optional(),
  })
  .refine(({ from = -Infinity, to = Infinity }) => from < to, "`to` must be later than `from`");

export function addChartRoutes(engine: Engine, ask: Ask): void {
  const { api } = engine.node;
  const reading = { access: "read", scoped: true } as const;

  const charting = { ...reading, summary: "Reduces all rows of one SELECT to a chart.", body: chartRequest };
  api.post(chartRoute, charting, async ({ c, caller, body }) => {
    const { chartOf } = await import("./reduce.js");
    return chartOf(engine, ask, { scope: caller.scope, client: caller.name, signal: c.req.raw.signal }, body);
  });

  const query = z.object({ spokes_of: z.string().max(600).optional() });
  api.get(schemaRoute, { ...reading, summary: "Lists tables, with their columns and units.", query }, async (call) => {
    const { schemaOf } = await import("./schema.js");
    return schemaOf(engine, call.caller.scope ?? {}, call.query.spokes_of);
  });
}
