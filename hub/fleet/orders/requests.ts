// The orders that need nothing checked but their form.
import { z } from "zod";
import { Fault } from "../../../protocol/fault.js";
import { askSubject, orderFile, orderName } from "../../../protocol/orders.js";
import type { IdentityNode } from "../../identity/node.js";
import { aim } from "./aim.js";
import { type Given, giveOrder } from "./give.js";
import { deployDb } from "./schema.js";

const request = aim.extend({ dry_run: z.boolean().default(false) });
export const sendRequest = request.extend({ file: orderFile });
export const askRequest = request.extend({ for: askSubject });
export const withdrawRequest = request.extend({ name: orderName });

export function send(node: IdentityNode, body: z.output<typeof sendRequest>, by: string): Promise<Given> {
  const { file, dry_run } = body;
  const name = `file:${file.name}`;
  return giveOrder(node, { name, kind: "file", text: file.name, files: [file], aim: body, dry_run }, by);
}

export function ask(node: IdentityNode, body: z.output<typeof askRequest>, by: string): Promise<Given> {
  const text = JSON.stringify({ for: body.for });
  return giveOrder(node, { name: `ask:${body.for}`, kind: "ask", text, aim: body, dry_run: body.dry_run }, by);
}

export async function withdraw(node: IdentityNode, body: z.output<typeof withdrawRequest>, by: string): Promise<Given> {
  const { name, dry_run } = body;
  const versions = deployDb(node.db).selectFrom("deployments").select("kind").where("name", "=", name);
  const last = await versions.orderBy("version", "desc").executeTakeFirst();
  if (!last) throw new Fault("not_found", "unknown_deploy", `There is no order ${name}.`, "See `hubward orders`.");
  return giveOrder(node, { name, kind: last.kind, text: null, aim: body, dry_run }, by);
}
