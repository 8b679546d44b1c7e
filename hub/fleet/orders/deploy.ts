import { z } from "zod";
import { Fault } from "../../../protocol/fault.js";
import { deployName, type OrderFile, orderFile, orderLimits } from "../../../protocol/orders.js";
import type { HubNode } from "../../receive/node.js";
import { aim, spokesOf } from "./aim.js";
import { type DeployParams, kindOf, lackNote } from "./definition.js";
import { type Given, giveOrder } from "./give.js";
import { deployDb } from "./schema.js";

const values = z.record(z.string(), z.string());

export const deployRequest = aim
  .extend({
    name: deployName,
    text: z.string().min(1, "the file is empty").max(orderLimits.textBytes).optional(),
    /** The scripts and lookups that go with the text, by the names that it gives them. */
    files: z.array(orderFile).max(orderLimits.files).optional(),
    /** Deploys the text, files and parameters of an earlier version again. */
    version: z.int().min(1).optional(),
    remove: z.literal(true).optional(),
    params: values.default({}),
    spoke_params: z.record(z.string(), values).default({}),
    dry_run: z.boolean().default(false),
  })
  .refine(
    ({ text, version, remove }) => [text, version, remove].filter((one) => one !== undefined).length === 1,
    "needs one of text, version and remove",
  );

export async function deploy(node: HubNode, body: z.output<typeof deployRequest>, by: string): Promise<Given> {
  const { name, dry_run } = body;
  const versions = deployDb(node.db).selectFrom("deployments").selectAll().where("name", "=", name);
  const last = await versions.orderBy("version", "desc").limit(1).executeTakeFirst();
  const earlier = body.version ? await versions.where("version", "=", body.version).executeTakeFirst() : undefined;
  if ((body.remove && !last) || (body.version && !earlier?.text)) {
    const message = `${name} has no ${body.version ? `version ${body.version} to go back to` : "deploy to remove"}.`;
    throw new Fault("not_found", "unknown_deploy", message, "See `hubward deploy --history`.");
  }
  const text = body.text ?? earlier?.text ?? null;
  const files: OrderFile[] = text === null ? [] : (body.files ?? JSON.parse(earlier?.files ?? "[]"));
  const before: DeployParams = JSON.parse(earlier?.params ?? '{"shared":{},"own":{}}');
  const params = { shared: { ...before.shared, ...body.params }, own: { ...before.own, ...body.spoke_params } };

  const chosen = (await spokesOf(node, body)).map(({ id }) => id);
  // The fleet's file of values also serves a deploy to a few spokes that are named.
  const among = new Set(body.spokes ? (await spokesOf(node, { labels: {} })).map(({ id }) => id) : chosen);
  const stranger = Object.keys(body.spoke_params).find((id) => !among.has(id));
  if (stranger) {
    const message = `${stranger} has parameters, and is not among the chosen spokes.`;
    throw new Fault("usage", "no_such_spoke", message, "See `hubward spokes list`.");
  }
  if (text !== null) {
    const { checkDefinition } = await import("./check.js");
    await checkDefinition(name, text, params, chosen, { dir: node.dir, names: node.settings.plugins });
  }
  const kind = text === null ? (last?.kind ?? "pipeline") : kindOf(text);
  const given = await giveOrder(node, { name, kind, text, files, params, aim: body, dry_run }, by);
  for (const one of text === null ? [] : given.spokes) {
    one.note = [one.note, lackNote(text ?? "", params, one.spoke)].filter(Boolean).join(" ") || undefined;
  }
  return given;
}

/** Every version under a name, newest first. */
export async function versionsOf(
  node: HubNode,
  name: string,
): Promise<{ version: number; text: string | null; params: DeployParams }[]> {
  const all = deployDb(node.db).selectFrom("deployments").select(["version", "text", "params"]);
  const rows = await all.where("name", "=", name).orderBy("version", "desc").execute();
  return rows.map((row) => ({ ...row, params: JSON.parse(row.params) }));
}
