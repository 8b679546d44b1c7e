import fs from "node:fs";
import path from "node:path";
import { onTestFinished } from "vitest";
import {
  type NodeOptions,
  startHub,
  startSpoke,
  type TestHub,
  type TestSpoke,
  withClockOff,
} from "../harness/nodes.js";
import { putFile, Site } from "../harness/site.js";
import { askHub, parquet } from "../harness/sql.js";

export const count = "SELECT count(*)::INT FROM plant.pumps";

/** A hub and the spoke ship-2, each with a clock that can be set ahead. */
export async function pair(options: NodeOptions = {}) {
  const site = new Site();
  onTestFinished(() => site.close());
  const ahead = { hub: 0, spoke: 0 };
  const hub = await startHub(site, { system: withClockOff(() => ahead.hub) });
  const spoke = await startSpoke(site, hub, "ship-2", { system: withClockOff(() => ahead.spoke), ...options });
  return { site, hub, spoke, ahead };
}

/** A reading every ten seconds. */
export const readings = (from: string, rows: number) =>
  parquet(`SELECT TIMESTAMPTZ '${from}' + to_seconds(range * 10) AS time, range AS value FROM range(${rows})`);

export async function write(spoke: TestSpoke, table: string, rows: number) {
  const body = Array.from({ length: rows }, (_, at) => `${table} value=${at} ${at + 1}000000000`).join("\n");
  const response = await spoke.node.api.app.request("/write?db=plant", { method: "POST", body }, { local: true });
  if (response.status !== 204) throw new Error(await response.text());
}

/** What a daemon does unasked: it looks in data/, and sends what is queued or makes a contact. It flushes nothing. */
export async function contact({ node }: TestSpoke) {
  const { signal } = new AbortController();
  await node.discovery.findAll(signal);
  await node.uplink.drain(Promise.resolve(), signal);
}

/** A moment after all that has happened, and before all that follows. */
export async function moment() {
  const at = Date.now() + 2;
  while (Date.now() < at + 5) await new Promise((resolve) => setTimeout(resolve, 2));
  return new Date(at).toISOString();
}

export const through = (hub: TestHub, at: string, sql = count) => askHub(hub, sql, { through: at });

export function pipeline(spoke: TestSpoke, name: string, text: string) {
  fs.mkdirSync(path.join(spoke.dir, "pipelines"), { recursive: true });
  fs.writeFileSync(path.join(spoke.dir, "pipelines", `${name}.yaml`), text);
}

export const input = (spoke: TestSpoke, name: string, text: string, modified?: Date) =>
  putFile(path.join(spoke.dir, "in", name), text, modified);

export const run = (spoke: TestSpoke, name: string) =>
  spoke
    .call<{ id: string }>("POST", `/api/v1/pipelines/${name}/runs`, {})
    .then(({ id }) => spoke.call("POST", `/api/v1/runs/${id}/wait`, {}));

export const health = (hub: TestHub) =>
  hub.call<{ health: string; conditions: { message: string }[] }>("GET", "/api/v1/fleet/ship-2");
