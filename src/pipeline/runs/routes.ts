import { z } from "zod";
import { duration } from "../../platform/settings/units.js";
import { type Job, jobStatuses } from "../queue/queue.js";
import { type RunView, viewOf } from "./run-record.js";
import type { Runs } from "./runs.js";
import { pipelineStatuses } from "./status.js";

const requests = (): Promise<typeof import("./requests.js")> => import("./requests.js");
const authoring = (): Promise<typeof import("./authoring.js")> => import("./authoring.js");

/** Each body is built on first use, to keep an idle daemon small. */
function bodyOf<S extends z.ZodRawShape>(shape: () => S) {
  return z.lazy(() =>
    z.strictObject({
      params: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])).default({}),
      ...shape(),
    }),
  );
}
const interval = () => ({ from: z.string().optional(), to: z.string().optional() });
const wait = () => ({ wait: z.boolean().default(false) });

export function addPipelineRoutes(runs: Runs): void {
  const { api } = runs.node;
  const read = (summary: string) => ({ summary, access: "read" }) as const;
  const admin = (summary: string) => ({ summary, access: "admin" }) as const;
  const queued = async (job: Job, waits: boolean): Promise<RunView> => {
    (await runs.live.named(job.name))?.hurry();
    runs.runner.wake();
    return viewOf(waits ? await runs.attempted(job.id) : job);
  };

  api.get("/api/v1/pipelines", read("Lists the pipelines and how they stand."), async () => ({
    pipelines: await pipelineStatuses(runs),
  }));

  api.get("/api/v1/pipelines/schema", read("The JSON Schema of this node's pipeline files."), async () =>
    (await authoring()).jsonSchema(runs.definitions),
  );

  const checkBody = z.lazy(() => z.strictObject({ name: z.string().optional(), text: z.string().optional() }));
  api.post(
    "/api/v1/pipelines/check",
    { ...admin("Finds the mistakes in one pipeline, in a text, or in all."), body: checkBody },
    async ({ body }) => (await authoring()).check(runs.definitions, body),
  );

  const draftBody = z.lazy(() =>
    z.strictObject({
      file: z.string(),
      name: z.string().optional(),
      options: z.record(z.string(), z.unknown()).optional(),
    }),
  );
  api.post(
    "/api/v1/pipelines/draft",
    { ...admin("Writes a new pipeline from a sample file."), body: draftBody },
    async ({ body }) => (await authoring()).draft(runs, body),
  );

  const runBody = bodyOf(() => ({
    ...interval(),
    ...wait(),
    reprocess: z.string().min(1).optional(),
    reset: z.boolean().optional(),
  }));
  api.post("/api/v1/pipelines/:name/runs", { ...admin("Queues a run."), body: runBody }, async ({ param, body }) =>
    queued(await (await requests()).start(runs, param("name"), body), body.wait),
  );

  api.post(
    "/api/v1/pipelines/:name/preview",
    { ...admin("Shows each step's first rows, storing nothing."), body: bodyOf(interval) },
    async ({ c, param, body }) => (await requests()).preview(runs, param("name"), body, c.req.raw.signal),
  );

  const browseBody = z.lazy(() => z.strictObject({ node: z.string().min(1).optional() }));
  api.post(
    "/api/v1/pipelines/:name/browse",
    { ...admin("Lists the nodes of a pipeline's OPC UA server."), body: browseBody },
    async ({ c, param, body }) => (await requests()).browse(runs, param("name"), body.node, c.req.raw.signal),
  );

  const backfillBody = bodyOf(() => ({ ...interval(), every: duration.refine((ms) => ms > 0).optional() }));
  api.post(
    "/api/v1/pipelines/:name/backfill",
    { ...admin("Queues a run for each interval between two times."), body: backfillBody },
    async ({ param, body }) => {
      const jobs = await (await requests()).backfill(runs, param("name"), body);
      runs.runner.wake();
      return { runs: jobs.map(({ id }) => id) };
    },
  );

  for (const [verb, summary] of [
    ["pause", "Stops triggers from starting a pipeline."],
    ["resume", "Ends a pause."],
  ] as const) {
    api.post(`/api/v1/pipelines/:name/${verb}`, admin(summary), async ({ param }) => {
      const result = await (await requests()).pause(runs, param("name"), verb === "pause");
      runs.runner.wake();
      return result;
    });
  }

  const replayBody = bodyOf(() => ({ ...wait(), run: z.string().optional() }));
  api.post(
    "/api/v1/pipelines/:name/replay",
    { ...admin("Queues a run of a pipeline's quarantined rows."), body: replayBody },
    async ({ param, body }) => queued(await (await requests()).replay(runs, param("name"), body), body.wait),
  );

  const byPipeline = z.lazy(() => z.object({ pipeline: z.string().optional() }));
  api.get(
    "/api/v1/quarantine",
    { ...read("Lists the quarantined rows that can be replayed."), query: byPipeline },
    async ({ query }) => ({
      quarantine: await runs.quarantine.list(query.pipeline),
    }),
  );

  const listQuery = z.lazy(() =>
    z.object({
      pipeline: z.string().optional(),
      status: z.enum(jobStatuses).optional(),
      limit: z.coerce.number().int().min(1).max(1000).default(20),
    }),
  );
  api.get(
    "/api/v1/runs",
    { ...read("Lists runs, newest first."), query: listQuery },
    async ({ query: { pipeline, status, limit } }) => {
      const jobs = await runs.queue.list({ name: pipeline, status: status && [status], limit });
      return { runs: jobs.map((job) => ({ ...viewOf(job), log: undefined })) };
    },
  );

  api.get("/api/v1/runs/:id", read("Shows a run with its steps, log and error."), async ({ param }) =>
    viewOf(await (await requests()).find(runs, param("id"))),
  );

  api.post("/api/v1/runs/:id/wait", admin("Answers when a run's attempt has ended."), async ({ param }) =>
    queued(await (await requests()).find(runs, param("id")), true),
  );

  api.post("/api/v1/runs/:id/cancel", admin("Stops a run."), async ({ param }) =>
    viewOf(await (await requests()).cancel(runs, param("id"))),
  );

  api.post("/api/v1/runs/:id/retry", admin("Queues a failed or cancelled run again."), async ({ param }) =>
    queued(await (await requests()).retry(runs, param("id")), false),
  );
}
