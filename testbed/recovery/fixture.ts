import fs from "node:fs";
import path from "node:path";
import type { SpokeView } from "../../hub/fleet/registry/module.js";
import type { TestHub, TestSpoke } from "../harness/nodes.js";
import type { Site } from "../harness/site.js";

export async function coverage(hub: TestHub, spoke = "ship"): Promise<SpokeView | undefined> {
  const { spokes } = await hub.call<{ spokes: SpokeView[] }>("GET", "/api/v1/status");
  return spokes.find(({ spoke_id }) => spoke_id === spoke);
}

export function repair(node: TestHub | TestSpoke): Promise<{ ok: boolean; repaired: string[] }> {
  return node.call("POST", "/api/v1/verify", { repair: true });
}

/** Stops a node, copies its directory, and returns what puts that copy back. */
export async function snapshot(site: Site, node: TestHub | TestSpoke, part = ""): Promise<() => Promise<void>> {
  const [from, copy] = [path.join(node.dir, part), fs.mkdtempSync(site.path("snapshot-"))];
  await node.stop();
  fs.cpSync(from, copy, { recursive: true, preserveTimestamps: true, filter: (file) => !file.endsWith(".sock") });
  await node.start();
  return async () => {
    await node.stop();
    fs.rmSync(from, { recursive: true });
    fs.renameSync(copy, from);
    await node.start();
  };
}

/** Gives a spoke the pipeline `pumps`, and returns what adds numbered rows to its source and runs it. */
export function pumps(site: Site, spoke: TestSpoke): (...numbers: number[]) => Promise<unknown> {
  const source = site.path("pumps.csv");
  const steps = [{ read_files: { glob: source } }, { write: { table: "plant.pumps" } }];
  fs.writeFileSync(path.join(spoke.dir, "pipelines/pumps.yaml"), JSON.stringify({ steps }));
  fs.writeFileSync(source, "n\n");
  return (...numbers) => {
    fs.appendFileSync(source, numbers.map((n) => `${n}\n`).join(""));
    return spoke.call("POST", "/api/v1/pipelines/pumps/runs", { wait: true });
  };
}
