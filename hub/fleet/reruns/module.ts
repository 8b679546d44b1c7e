import { z } from "zod";
import { Fault } from "../../../protocol/fault.js";
import { spokeId } from "../../../protocol/names.js";
import { rerunVerdictsTopic } from "../../../protocol/reruns.js";
import { defineModule } from "../../../src/platform/module.js";
import type { HubNode } from "../../receive/node.js";
import { decideRerun, listReruns, type RerunRow, verdictsOf } from "../../records/reruns/reruns.js";
import { type Engine, enginePart } from "../../tables/engine.js";
import { rollouts } from "../orders/status.js";
import { orderNameOf, orderRequest, orderRerun } from "./order.js";
import { type RerunView, viewOf } from "./views.js";

export const rerunsRoute = "/api/v1/reruns";

/** The hub's own only follow its spokes'. */
const ofSpokes = (node: { id: string }, all: RerunRow[]): RerunRow[] =>
  all.filter(({ spoke_id }) => spoke_id !== node.id);

async function viewsOf({ node, db, catalog }: Engine, choose: (all: RerunRow[]) => RerunRow[]): Promise<RerunView[]> {
  await catalog.catchUp();
  const views: RerunView[] = [];
  for (const rerun of choose(ofSpokes(node, await listReruns(db)))) views.push(await viewOf(db, rerun));
  // A spoke that refuses the order, or cannot take it, writes nothing else.
  const unanswered = views.filter(({ state }) => state === "ordered");
  const orders = unanswered.length > 0 ? await rollouts(node) : [];
  const byName = new Map(orders.map((order) => [`${order.spoke} ${order.name}`, order]));
  for (const view of unanswered) {
    const order = byName.get(`${view.spoke} ${orderNameOf(view.pipeline ?? "", view.id)}`);
    const error = order?.error ?? (order?.wanted === undefined ? "The order was called off." : undefined);
    if (error !== undefined) Object.assign(view, { state: "failed", error });
  }
  return views;
}

/** One order is a rerun on each of its spokes, all with one ID. */
async function decide(
  engine: Engine,
  { id, spoke, isAccepted, by }: { id: string; spoke?: string; isAccepted: boolean; by: string },
): Promise<RerunView[]> {
  const { node, catalog } = engine;
  const named = (all: RerunRow[]): RerunRow[] =>
    all.filter((rerun) => rerun.id.startsWith(id) && rerun.spoke_id === (spoke ?? rerun.spoke_id));
  await catalog.change(async (trx) => {
    const found = named(ofSpokes(node, await listReruns(trx)));
    const ids = new Set(found.map((rerun) => rerun.id));
    if (ids.size !== 1) {
      const message = ids.size > 1 ? `Several reruns start with ${id}.` : `There is no rerun ${id}.`;
      throw new Fault("not_found", "unknown_rerun", message, "See `hubward reruns list`.");
    }
    // Otherwise a spoke could borrow another's ID, and be accepted along with it.
    if (isAccepted && found.length > 1 && found.some(({ ordered_by, objection }) => ordered_by === null || objection)) {
      const message = `Several spokes have a rerun ${id}, and not all of them did as this hub ordered.`;
      throw new Fault("usage", "ambiguous_rerun", message, "Name one with --spoke.");
    }
    const ready = found.filter(({ is_told, report }) => is_told && JSON.parse(report ?? "{}").error === undefined);
    if (isAccepted && ready.length === 0) {
      const message = `Rerun ${id} has failed, or its spoke has not yet said all that it replaces.`;
      throw new Fault("conflict", "rerun_not_ready", message, "See `hubward reruns list`.");
    }
    for (const rerun of isAccepted ? ready : found)
      if (rerun.accepted !== Number(isAccepted)) await decideRerun(trx, rerun, isAccepted, by, node.system.clock.now());
  });
  catalog.fallBehind();
  return viewsOf(engine, named);
}

/** Orders and lists reruns, and lets an admin accept and undo them. The catalog makes the swap. */
export const reruns = defineModule({
  name: "reruns",
  needs: { engine: enginePart },
  open(node: HubNode, _settings, { engine }) {
    const { api } = node;
    node.notices.provide(rerunVerdictsTopic, (spoke) => verdictsOf(engine.db, spoke));

    const ordering = { summary: "Orders spokes to read again what a pipeline's runs read.", access: "admin" } as const;
    api.post(rerunsRoute, { ...ordering, body: orderRequest }, (call) => orderRerun(node, call.body, call.caller.name));

    const query = z.object({
      pipeline: z.string().optional(),
      spoke: spokeId.optional(),
      limit: z.coerce.number().int().min(1).max(10_000).default(200),
    });
    api.get(rerunsRoute, { summary: "Lists reruns, newest first.", access: "read", query }, async (call) => {
      const { pipeline, spoke, limit } = call.query;
      const isAsked = ({ spoke_id, request }: RerunRow): boolean =>
        spoke_id === (spoke ?? spoke_id) && (!pipeline || JSON.parse(request ?? "{}").pipeline === pipeline);
      return { reruns: await viewsOf(engine, (all) => all.filter(isAsked).reverse().slice(0, limit)) };
    });

    const body = z.strictObject({ spoke: spokeId.optional() });
    for (const [verb, summary] of [
      ["accept", "Puts a rerun's rows in the place of the old ones."],
      ["undo", "Takes a rerun's rows out, and brings back the old ones."],
    ] as const) {
      api.post(`${rerunsRoute}/:id/${verb}`, { summary, access: "admin", body }, async (call) => {
        const verdict = { id: call.param("id"), ...call.body, isAccepted: verb === "accept", by: call.caller.name };
        return { reruns: await decide(engine, verdict) };
      });
    }
    return {};
  },
});
