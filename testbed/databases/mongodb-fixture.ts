import fs from "node:fs";
import path from "node:path";
import YAML from "yaml";
import { testSite } from "../harness/fixture.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import type { Device } from "../pipelines/fixture.js";
import { reading, runOrThrow } from "./cases.js";

interface Pair {
  hub: Awaited<ReturnType<typeof startHub>>;
  spoke: Awaited<ReturnType<typeof startSpoke>>;
  run(body?: object): Promise<void>;
}

/** A hub, and a spoke that reads a database into `t.out`. */
export async function spokeReading(options: object): Promise<Pair> {
  const site = testSite();
  const hub = await startHub(site);
  const spoke = await startSpoke(site, hub, "ship");
  fs.writeFileSync(path.join(spoke.dir, "pipelines/p.yaml"), YAML.stringify({ steps: reading(options) }));
  const start: Device["run"] = (name, body) =>
    spoke.call("POST", `/api/v1/pipelines/${name}/runs`, { wait: true, ...body });
  return { hub, spoke, run: (body) => runOrThrow({ run: start } as Device, body) };
}
