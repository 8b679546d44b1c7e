import { z } from "zod";
import { Fault } from "../../../protocol/fault.js";
import { rerunAsked } from "../../../protocol/reruns.js";
import type { HubNode } from "../../receive/node.js";
import { noteOrder } from "../../records/reruns/reruns.js";
import { aim } from "../orders/aim.js";
import { type Given, giveOrder } from "../orders/give.js";
import { deployDb } from "../orders/schema.js";

export const orderRequest = rerunAsked({ ...aim.shape, dry_run: z.boolean().default(false) });

export interface Ordered extends Given {
  /** The rerun's, on each of its spokes. */
  id: string;
  warning?: string;
}

/** Each rerun has a name of its own, so that a second does not take the place of one that is still on its way. */
export const orderNameOf = (pipeline: string, id: string): string => `rerun:${pipeline}:${id}`;

/** Throws if the version was never deployed. */
async function warningOn(node: HubNode, pipeline: string, version: number | undefined): Promise<string | undefined> {
  const versions = await deployDb(node.db)
    .selectFrom("deployments")
    .select("version")
    .where((row) => row.and({ name: pipeline, kind: "pipeline" }))
    .orderBy("version", "desc")
    .execute();
  if (version !== undefined && !versions.some((one) => one.version === version)) {
    const remedy = "See `hubward deploy --history`. For a device's own pipeline, use --since.";
    throw new Fault("not_found", "unknown_deploy", `No version ${version} of ${pipeline} was deployed.`, remedy);
  }
  if (versions.length === 0)
    return `${pipeline} was never deployed. A device reruns a pipeline of its own only if deploy.allow has rerun.`;
  const isNewest = version === versions[0]?.version;
  return isNewest
    ? `Version ${version} is still the newest. If it is the bad one, deploy a good one first.`
    : undefined;
}

export async function orderRerun(node: HubNode, body: z.output<typeof orderRequest>, by: string): Promise<Ordered> {
  const { pipeline, of_version, since, dry_run } = body;
  const warning = await warningOn(node, pipeline, of_version);
  const request = { id: node.system.random(8).toString("hex"), pipeline, of_version, since };
  const [name, text] = [orderNameOf(pipeline, request.id), JSON.stringify(request)];
  const given = await giveOrder(node, { name, kind: "rerun", text, aim: body, dry_run }, by);
  const spokes = given.spokes.map(({ spoke }) => spoke);
  if (!dry_run) await noteOrder(node.db, spokes, request, by, node.system.clock.now());
  return { ...given, id: request.id, warning };
}
