import fs from "node:fs";
import path from "node:path";
import { codeOf, messageOf } from "../../protocol/fault.js";
import { closeNode, openNode } from "../../src/node/open.js";
import { stateFolder } from "../../src/platform/folders.js";
import type { BaseNode, Role, StatePlace } from "../../src/platform/module.js";
import { asSoleProcess } from "../../src/platform/state/coordination.js";
import { tryLock } from "../../src/platform/state/lock.js";
import type { Migrated } from "../../src/platform/state/state.js";
import { damageIn, isCorruption, openState, stateFile } from "../../src/platform/state/state.js";
import { moveDurably } from "../../src/platform/system/disk.js";
import type { System } from "../../src/platform/system/system.js";
import type { SpokeNode } from "../node.js";

/** Keeps a damaged state for whoever wants to look into it. The next one is rebuilt from the files and the hub. */
async function setAside(dir: string, { disk, random }: System): Promise<string> {
  const folder = path.join(stateFolder(dir), `damaged-${random(4).toString("hex")}`);
  // The database goes last: a log left behind would be applied to the new one.
  for (const file of ["-wal", "-shm", ""].map((suffix) => stateFile(dir) + suffix)) {
    if (fs.existsSync(file)) await moveDurably(disk, file, path.join(folder, path.basename(file)));
  }
  await disk.sync(stateFolder(dir));
  return folder;
}

/** A device must start unattended, so a state that cannot be opened at all is replaced without asking. */
export async function openSpokeState(
  { dir, system, log }: StatePlace,
  modules: Migrated[],
): Promise<Pick<BaseNode, "db" | "coordination">> {
  try {
    return asSoleProcess(await openState(dir, modules, "flash"));
  } catch (error) {
    if (codeOf(error) !== "damaged_state") throw error;
    log.error({ kept_in: await setAside(dir, system) }, `${messageOf(error)} It will be rebuilt.`);
    return asSoleProcess(await openState(dir, modules, "flash"));
  }
}

/** Looks deeper than opening does: at every page and the whole chain. It does nothing while a daemon runs. */
export async function setAsideIfDamaged(role: Role<SpokeNode>, dir: string, system: System): Promise<void> {
  async function isDamaged(): Promise<boolean> {
    const node = await openNode(role, dir, system, true);
    try {
      return (await damageIn(node.db)) !== undefined || (await node.ledger.verify()).problems.length > 0;
    } finally {
      await closeNode(node);
    }
  }
  const unlock = tryLock(dir);
  if (!unlock) return;
  try {
    await role.gate?.(dir, system, "command");
    if (await isDamaged().catch((error) => isCorruption(error) || Promise.reject(error))) await setAside(dir, system);
  } finally {
    unlock();
  }
}
