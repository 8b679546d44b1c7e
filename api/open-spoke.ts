import fs from "node:fs";
import path from "node:path";
import { Fault } from "../protocol/fault.js";
import { decodeJoinCode } from "../protocol/join-code.js";
import { joinHub } from "../spoke/init.js";
import { spokeRole } from "../spoke/role.js";
import { spokeSyncRoute } from "../spoke/routes.js";
import { host } from "../src/node/host.js";
import { roleOf, settingsFile } from "../src/platform/settings/file.js";
import { realSystem } from "../src/platform/system/system.js";
import { call, nodeCalls, type Send } from "./calls.js";
import type { Spoke, SpokeOptions } from "./types.js";

export async function embedSpoke({ dir: given, join, env }: SpokeOptions): Promise<Spoke> {
  const dir = path.resolve(given);
  const system = { ...realSystem, env: { ...process.env, ...env } };
  if (join !== undefined && !fs.existsSync(settingsFile(dir))) await joinHub(dir, system, decodeJoinCode(join));
  if (roleOf(dir) !== "spoke") throw new Fault("usage", "wrong_role", `${dir} is a hub.`, "Name a spoke's directory.");
  const hosted = await host(spokeRole, dir, system, "daemon", true);
  if (!hosted) {
    const remedy = "Stop that process, or reach it with connect().";
    throw new Fault("unavailable", "directory_locked", `Another process holds ${dir}.`, remedy);
  }

  const inFlight = new Set<Promise<unknown>>();
  let stopped: Fault | undefined;
  let closing: Promise<void> | undefined;
  const close = (): Promise<void> => {
    stopped ??= new Fault("usage", "closed", "This spoke is closed.", "Open it again.");
    closing ??= Promise.allSettled(inFlight).then(hosted.close);
    return closing;
  };
  // What would end a daemon must not end the program. Its next call gets the error.
  hosted.running.catch((error: unknown) => {
    stopped ??= Fault.from(error);
    hosted.node.log.error({ err: error }, "the spoke has stopped");
    return close().catch(() => {});
  });

  const send: Send = async ({ route, ...init }) => {
    if (stopped) throw stopped;
    const answering = Promise.resolve(hosted.node.api.app.request(route, init, { local: true }));
    inFlight.add(answering);
    const response = await answering.finally(() => inFlight.delete(answering));
    return { status: response.status, headers: {}, body: Buffer.from(await response.arrayBuffer()) };
  };
  const sync: Spoke["sync"] = async () =>
    JSON.parse((await call(send, { method: "POST", route: `${spokeSyncRoute}/run` })).body.toString());
  return { ...nodeCalls(send), sync, close };
}
