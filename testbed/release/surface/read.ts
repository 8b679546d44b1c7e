import fs from "node:fs";
import path from "node:path";
import { Site } from "../../harness/site.js";
import { checkout, release } from "../build.js";
import { RealHub } from "../nodes.js";
import { probeRoutes, readMetrics, readPipelineSchema, readRequests } from "./api.js";
import type { Surface } from "./facts.js";
import { readSettings } from "./settings.js";
import { readOutputs, readRefusals } from "./tour.js";

export const recordFile = path.join(checkout, "testbed/release/surface", `${release.version}.json`);

/** All of a build's own JavaScript. */
export function programFiles(build: string): string[] {
  const files = fs.readdirSync(build, { recursive: true, encoding: "utf8" });
  return files.filter((file) => /^(?!testbed).*\.js$/.test(file)).map((file) => path.join(build, file));
}

/** Most errors, and the metrics of S3 and PostgreSQL, are hard to bring about. Their names must still be there. */
export function readNames(build: string): string[] {
  return programFiles(build).flatMap((file) => fs.readFileSync(file, "utf8").match(/(?<=["'`])\w+(?=["'`])/g) ?? []);
}

/** All that a running hub and spoke of this build show. A spoke lists no routes, so those to look for are given. */
export async function readNodes(build: string, routes: string[]): Promise<Surface> {
  const site = new Site();
  try {
    const hub = await RealHub.start(site, build);
    // The link is down at first, so that there is something to export.
    const link = await site.link(hub.url, { down: true });
    const spoke = await hub.addSpoke(build, "spoke", {}, link.url);
    spoke.token = await spoke.addToken("admin", "admin");
    await spoke.serve();
    const ofBoth = async (read: typeof readMetrics): Promise<string[]> => [
      ...(await read(hub)),
      ...(await read(spoke)),
    ];
    const outputs = await readOutputs(hub, spoke, link);
    const refusals = await readRefusals(hub, spoke);
    // MQTT has metrics once there is a broker, even one that does not answer.
    const broker = await site.link(hub.url, { down: true });
    await spoke.stop();
    const subscribe = [{ topic: "a", table: "plant.a" }];
    spoke.configure({ "mqtt.plant": { url: `mqtt://127.0.0.1:${broker.port}`, subscribe } });
    await spoke.serve();
    return {
      outputs,
      refusals,
      metrics: await ofBoth(readMetrics),
      pipelines: await ofBoth(readPipelineSchema),
      requests: await readRequests(hub),
      routes: await ofBoth((node) => {
        const own = routes.map((route) => route.split(" ")).filter(([role]) => role === node.id);
        return probeRoutes(node, [...new Set(own.map(([, method, pattern]) => `${method} ${pattern}`))]);
      }),
      settings: await readSettings(site, build),
    };
  } finally {
    await site.close();
  }
}
