import fs from "node:fs";
import { formatBytes } from "../text/format.js";
import type { Check, Node } from "./module.js";

const littleSpaceBytes = 200e6;

function diskCheck(dir: string): Check {
  const { bavail, bsize } = fs.statfsSync(dir);
  const ok = bavail * bsize >= littleSpaceBytes;
  const remedy = ok ? undefined : `Free some space on the filesystem of ${dir}.`;
  return { subject: "disk", ok, message: `${formatBytes(bavail * bsize)} free.`, remedy };
}

/** A node that opens has passed the checks of its settings, secrets and state already. */
export async function examine(node: Node): Promise<{ ok: boolean; checks: Check[] }> {
  const checks = [diskCheck(node.dir)];
  for (const service of node.services) checks.push(...((await service.doctor?.()) ?? []));
  return { ok: checks.every((check) => check.ok), checks };
}
