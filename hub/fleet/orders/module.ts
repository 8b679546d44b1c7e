import { z } from "zod";
import { deployName, deployTopics } from "../../../protocol/deploy.js";
import { Fault } from "../../../protocol/fault.js";
import { plainText } from "../../../protocol/names.js";
import type { Module } from "../../../src/platform/module.js";
import { isoTime } from "../../../src/platform/text/format.js";
import { labels } from "../../identity/registry.js";
import type { HubNode } from "../../receive/node.js";
import { type DeployParams, kindOf, valuesFor } from "./definition.js";
import { askFor, fetchesFor } from "./fetch.js";
import { askForStretch, spellOutStretches, stretchesFor, stretchRequest } from "./fetch-by-time.js";
import { hasLabels, ordersFor } from "./orders.js";
import { addFetchByTime, createDeployTables, deployDb } from "./schema.js";
import { ownSpokes, rollouts } from "./status.js";

export const deployRoute = "/api/v1/deploys";

const values = z.record(z.string(), z.string());

const request = z
  .strictObject({
    name: deployName,
    text: z
      .string()
      .min(1, "the file is empty")
      .max(256 * 1024)
      .optional(),
    /** Deploys the text and parameters of an earlier version again. */
    version: z.int().min(1).optional(),
    remove: z.literal(true).optional(),
    /** Empty for every spoke. */
    labels,
    params: values.default({}),
    spoke_params: z.record(z.string(), values).default({}),
    dry_run: z.boolean().default(false),
  })
  .refine(
    ({ text, version, remove }) => [text, version, remove].filter((one) => one !== undefined).length === 1,
    "needs one of text, version and remove",
  );

export interface Deployed {
  name: string;
  version: number;
  dry_run: boolean;
  /** False when it is the same as the last deploy under this name. */
  changed: boolean;
  spokes: { spoke: string; params: Record<string, string> }[];
}

async function deploy(node: HubNode, body: z.output<typeof request>, by: string): Promise<Deployed> {
  const db = deployDb(node.db);
  const { name, dry_run } = body;
  const named = db.selectFrom("deployments").selectAll().where("name", "=", name).orderBy("version", "desc").limit(1);
  const last = await named.executeTakeFirst();
  const earlier = body.version ? await named.where("version", "=", body.version).executeTakeFirst() : undefined;
  if ((body.remove && !last) || (body.version && !earlier?.text)) {
    const message = `${name} has no ${body.version ? `version ${body.version} to go back to` : "deploy to remove"}.`;
    throw new Fault("not_found", "unknown_deploy", message, "See `hubward deploy --history`.");
  }
  const text = body.text ?? earlier?.text ?? null;
  const before: DeployParams = JSON.parse(earlier?.params ?? '{"shared":{},"own":{}}');
  const params = { shared: { ...before.shared, ...body.params }, own: { ...before.own, ...body.spoke_params } };

  const chosen = (await ownSpokes(node)).filter((spoke) => hasLabels(spoke.labels, body.labels)).map(({ id }) => id);
  const stranger = Object.keys(body.spoke_params).find((id) => !chosen.includes(id));
  if (chosen.length === 0 || stranger) {
    const message = stranger
      ? `${stranger} has parameters, and is not among the chosen spokes.`
      : "No spoke has those labels.";
    throw new Fault("usage", "no_such_spoke", message, "See `hubward spokes list`.");
  }
  const spokes = chosen.map((spoke) => ({ spoke, params: valuesFor(params, spoke) }));
  if (text !== null) {
    const { checkDefinition } = await import("./check.js");
    await checkDefinition(name, text, params, chosen, { dir: node.dir, names: node.settings.plugins });
  }

  const row = { text, labels: JSON.stringify(body.labels), params: JSON.stringify(params) };
  // A repeat is a new version only where a spoke needs a higher serial to take it.
  const isRepeat = last?.text === row.text && last.labels === row.labels && last.params === row.params;
  const changed = !isRepeat || (await rollouts(node, name)).some(({ state }) => state === "outdated");
  const version = (last?.version ?? 0) + Number(changed);
  if (changed && !dry_run) {
    const kind = text === null ? (last?.kind ?? "pipeline") : kindOf(text);
    await db
      .insertInto("deployments")
      .values({ ...row, name, version, kind, created_at: node.system.clock.now(), created_by: by })
      .execute();
  }
  return { name, version, dry_run, changed, spokes };
}

/** Pipelines and sync rules for spokes, and requests for what they hold back. Both ride in receipts. */
export const deploying: Module<HubNode> = {
  name: "deploy",
  migrations: [createDeployTables, addFetchByTime],
  open(node) {
    const { api, notices } = node;
    notices.provide(deployTopics.orders, (spoke) => ordersFor(node, spoke));
    notices.provide(deployTopics.fetch, async (spoke, heard) => {
      if (!(deployTopics.stretches in heard)) await spellOutStretches(node, spoke);
      return fetchesFor(node, spoke, heard[deployTopics.fetch] ?? "");
    });
    notices.provide(deployTopics.stretches, (spoke) => stretchesFor(node, spoke));

    const assigning = { summary: "Assigns a pipeline or sync rules to spokes by label.", access: "admin" } as const;
    api.post(deployRoute, { ...assigning, body: request, maxBodyBytes: 16 << 20 }, ({ body, caller }) =>
      deploy(node, body, caller.name),
    );

    const query = z.object({ name: deployName.optional() });
    api.get(deployRoute, { summary: "Says which spoke runs which version.", access: "read", query }, async (call) => ({
      rollouts: await rollouts(node, call.query.name),
    }));
    api.get(
      `${deployRoute}/history`,
      { summary: "Lists every deploy, newest first.", access: "admin", query },
      async (call) => {
        const all = deployDb(node.db).selectFrom("deployments").selectAll().orderBy("id", "desc");
        const rows = await (call.query.name ? all.where("name", "=", call.query.name) : all).limit(1000).execute();
        return {
          deployments: rows.map(({ id: _, labels, params, created_at, ...row }) => {
            return { ...row, labels: JSON.parse(labels), params: JSON.parse(params), created_at: isoTime(created_at) };
          }),
        };
      },
    );

    const asking = { summary: "Asks a spoke for an artifact that it holds back.", access: "admin" } as const;
    const body = z.strictObject({ artifact: plainText(1200) });
    api.post("/api/v1/fetch", { ...asking, body }, (call) => askFor(node, call.body.artifact));
    const byTime = { summary: "Asks spokes for what they hold back of a stretch of time.", access: "admin" } as const;
    api.post("/api/v1/fetch/stretch", { ...byTime, body: stretchRequest }, (call) => askForStretch(node, call.body));
    return {};
  },
};
