import { z } from "zod";
import { Mutex } from "../../../src/platform/system/mutex.js";
import { requireSpoke } from "../../fleet/health/module.js";
import type { Engine } from "../../tables/engine.js";
import { mostPreviewBytes, samples } from "../pipelines/samples.js";
import type { Workshop } from "./workshop.js";

export const checkRoute = "/api/v1/deploys/check";
export const previewRoute = "/api/v1/deploys/preview";
export const originsRoute = "/api/v1/origins";
export const alarmsRoute = "/api/v1/alarms";

const draft = z.strictObject({
  name: z.string().max(200).default("pipeline"),
  text: z.string(),
  params: z.record(z.string(), z.string()).default({}),
});
const whole = z.coerce.number().int().min(0);
const page = z.object({ offset: whole.max(100_000).default(0), limit: whole.min(1).max(200).default(50) });

/** What the pages of pipelines and operations need. Scripts may use them too. It returns what closes them. */
export function addPipelineRoutes(engine: Engine): () => Promise<void> {
  const { api } = engine.node;
  let opened: Promise<Workshop> | undefined;
  const workshop = (): Promise<Workshop> => {
    opened ??= import("./workshop.js").then(({ Workshop }) => new Workshop(engine));
    return opened;
  };
  const trying = { access: "admin", changesNothing: true } as const;
  const reading = { access: "read", scoped: true } as const;

  api.post(
    checkRoute,
    { ...trying, summary: "Finds the mistakes in a text for spokes, and gives its graph.", body: draft },
    async ({ body }) => (await workshop()).examine(body),
  );

  const previews = new Mutex();
  const previewing = { ...trying, summary: "Runs a spoke's pipeline over samples, storing nothing." };
  api.post(
    previewRoute,
    { ...previewing, body: draft.extend({ samples }), maxBodyBytes: mostPreviewBytes },
    ({ c, body }) => previews.run(async () => (await workshop()).preview(body, c.req.raw.signal)),
  );

  const query = z.object({ table: z.string().min(1).max(600) });
  const tracing = { ...reading, summary: "Which pipeline and source each column of a table comes from.", query };
  api.get(originsRoute, tracing, async ({ c, query, caller }) => {
    requireSpoke(caller.scope);
    return (await workshop()).origins.of(query.table, caller, c.req.raw.signal);
  });

  const naming = { ...reading, summary: "The tables and views whose origins can be asked for." };
  api.get(`${originsRoute}/tables`, naming, async ({ c, caller }) => {
    requireSpoke(caller.scope);
    return { tables: await (await workshop()).origins.tables(caller, c.req.raw.signal) };
  });

  const listing = { ...reading, summary: "The alarms that are raised and not cleared, newest first.", query: page };
  api.get(alarmsRoute, listing, async ({ c, query, caller }) =>
    (await workshop()).alarms.open(caller, query, c.req.raw.signal),
  );

  return async () => (await opened)?.close();
}
