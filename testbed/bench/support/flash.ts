import fs from "node:fs";
import path from "node:path";
import { setTimeout } from "node:timers/promises";
import { inChunks } from "../../../src/platform/state/state.js";
import { childrenOf, eventually, hubwardJson, residentBytes } from "../../harness/processes.js";
import type { Site } from "../../harness/site.js";
import { treePeak } from "./process-tree.js";
import { wideRows } from "./pump.js";

/** Enough for the state's log to be folded back into it. */
const flushes = 200;

/** What a process has had the block layer write. The kernel adds a child's bytes when it ends. */
function writtenBytes(pid: number | undefined): number {
  const own = Number(/^write_bytes: (\d+)/m.exec(fs.readFileSync(`/proc/${pid}/io`, "utf8"))?.[1]);
  return childrenOf(pid).reduce((sum, child) => sum + writtenBytes(child), own);
}

/** In half a minute the kernel would write back what is dirty, so that the next change of a page counts again. */
function writeBack(folder: string): void {
  for (const name of fs.readdirSync(folder).filter((one) => one.startsWith("hubward.db"))) {
    const descriptor = fs.openSync(path.join(folder, name), "r");
    fs.fsyncSync(descriptor);
    fs.closeSync(descriptor);
  }
}

/** A real spoke's daemon takes 30 rows, flushes them and delivers them, again and again. */
export async function trickle(
  site: Site,
  env: NodeJS.ProcessEnv = {},
): Promise<Record<"written" | "idle" | "peak", number>> {
  const hub = await site.initHub();
  const dir = await site.initSpoke(hub.dir, "ship", (await site.serve(hub.dir)).url);
  const { token } = await hubwardJson(dir, ["tokens", "add", "bench", "--level", "admin"]);
  const { url, child } = await site.serve(dir, { HUBWARD_INGEST_FLUSH_AGE: "20ms", ...env });
  await setTimeout(5000);
  const idle = residentBytes(child.pid);
  const peak = treePeak(child.pid);
  const headers = { authorization: `Bearer ${token}` };
  const synced = async (): Promise<number> =>
    ((await (await fetch(`${url}/api/v1/spoke-sync/status`, { headers })).json()) as { synced: number }).synced;
  let [count, before] = [0, 0];
  for (const lines of inChunks(wideRows().seconds.slice(0, 30 * (flushes + 1)), 30)) {
    await fetch(`${url}/api/v2/write?bucket=plant`, { method: "POST", headers, body: lines.join("\n") });
    count++;
    await setTimeout(60);
    await eventually("the delivery", async () => (await synced()) === count);
    writeBack(path.join(dir, "state"));
    if (count === 1) before = writtenBytes(child.pid);
  }
  const written = (writtenBytes(child.pid) - before) / flushes;
  if (written === 0) throw new Error(`${site.root} is not on a disk. Set TMPDIR to a folder that is.`);
  return { written, idle, peak: Math.max(peak(), residentBytes(child.pid, "VmHWM")) };
}
