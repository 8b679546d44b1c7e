import type { Given } from "../../hub/fleet/orders/give.js";
import type { Rollout } from "../../hub/fleet/orders/status.js";
import type { TestHub } from "../harness/nodes.js";

export function deploy(hub: TestHub, name: string, content: string | object, more: object = {}): Promise<Given> {
  const text = typeof content === "string" ? content : JSON.stringify(content);
  return hub.call("POST", "/api/v1/deploys", { name, text, labels: {}, ...more });
}

export async function send(hub: TestHub, name: string, bytes: Buffer | string, more: object = {}): Promise<Given> {
  const request = { method: "POST", body: new Uint8Array(Buffer.from(bytes)) };
  const kept = await hub.node.api.app.request("/api/v1/orders/files", request, { local: true });
  const file = { name, ...((await kept.json()) as object) };
  return hub.call("POST", "/api/v1/orders/send", { file, labels: {}, ...more });
}

export async function rollouts(hub: TestHub): Promise<Rollout[]> {
  return (await hub.call<{ rollouts: Rollout[] }>("GET", "/api/v1/deploys")).rollouts;
}

/** Each order's state, by its name, or by its spoke. */
export async function states(hub: TestHub, by: "name" | "spoke" = "name"): Promise<Record<string, string>> {
  return Object.fromEntries((await rollouts(hub)).map((one) => [one[by], one.state]));
}
