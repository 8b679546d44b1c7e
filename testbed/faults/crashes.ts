import path from "node:path";
import { setTimeout } from "node:timers/promises";
import { fileProblem } from "../../src/platform/system/hash-file.js";
import type { Site } from "../harness/site.js";
import { Dice } from "../sim/dice.js";
import { type Rig, type RoleName, spokeId, startRig } from "./rig.js";
import { type Audit, Traffic } from "./traffic.js";
import { Volume } from "./volume.js";

export interface Crashes {
  role: RoleName;
  kind: "kill" | "power_cut";
  count: number;
  seed: number;
}

export interface Crashed extends Crashes, Audit {
  /** Receipts that were checked against the hub's files right after a crash. */
  receipts: number;
}

/** The spoke flushes, scans and retries at once, so that a crash finds it at work. */
const eagerSpoke = {
  HUBWARD_INGEST_FLUSH_AGE: "100ms",
  HUBWARD_DISCOVERY_SETTLE: "0s",
  HUBWARD_DISCOVERY_INTERVAL: "50ms",
  HUBWARD_SYNC_MAX_BACKOFF: "100ms",
};
const env = { spoke: eagerSpoke, hub: { HUBWARD_COMPACTION_EVERY: "0s" } };

/** Restarts the hub with the spoke paused, which could otherwise send again what a false receipt had lost. */
async function restartHub({ hub, spoke }: Rig, checked: Set<string>): Promise<string[]> {
  type Outbox = { entries: { path: string; sha256: string }[] };
  const { entries } = await spoke.call<Outbox>("spoke-sync/ledger?state=synced&limit=200");
  const problems: string[] = [];
  spoke.daemon?.child.kill("SIGSTOP");
  try {
    await hub.start();
    for (const artifact of entries.filter(({ path }) => !checked.has(path))) {
      const problem = await fileProblem(path.join(hub.dir, "data", spokeId, artifact.path), artifact.sha256);
      if (problem) problems.push(`${artifact.path} had a receipt before the crash. ${problem}`);
      checked.add(artifact.path);
    }
  } finally {
    spoke.daemon?.child.kill("SIGCONT");
  }
  return problems;
}

/** Ends one role's daemon with SIGKILL at random moments under load, and for a power cut drops what it had not synced. */
export async function crash(site: Site, options: Crashes): Promise<Crashed> {
  const { role, kind, count, seed } = options;
  const dice = new Dice(`${kind} ${role} ${seed}`);
  const volume = kind === "power_cut" ? new Volume(site, 128 + 4 * count) : undefined;
  const rig = await startRig(site, { env, dirs: volume && { [role]: path.join(volume.folder, role) } });
  const traffic = await Traffic.start(site, rig, dice, { every: role === "spoke" ? "1s" : "1m" });
  const checked = new Set<string>();
  const problems: string[] = [];
  for (let done = 1; done <= count; done++) {
    for (let rounds = dice.magnitude(30); rounds > 0; rounds--) await Promise.all([traffic.round(), setTimeout(40)]);
    await Promise.all([traffic.round(), setTimeout(dice.magnitude(150)).then(() => rig[role].kill())]);
    await volume?.cutPower();
    if (role === "hub") problems.push(...(await restartHub(rig, checked)));
    else await rig.spoke.start();
    if (done % 25 === 0) console.error(`${role}: ${done} of ${count}`);
  }
  const audit = await traffic.audit();
  return { ...options, ...audit, receipts: checked.size, problems: [...problems, ...audit.problems] };
}
