import fs from "node:fs";
import { setTimeout } from "node:timers/promises";
import { childrenOf, residentBytes } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { Dice } from "../sim/dice.js";
import { type RoleName, startRig } from "./rig.js";
import { type Audit, Traffic } from "./traffic.js";

interface Sample {
  megabytes: number;
  handles: number;
  /** Of its child processes, such as the hub's SQL engine. */
  child_megabytes: number;
}

export interface Soaked extends Audit {
  minutes: number;
  /** The median of each quarter of the run. */
  quarters: Record<RoleName, Record<keyof Sample, number[]>>;
}

const roles = ["hub", "spoke"] as const;
/** Settings that make every periodic job come round many times in an hour. */
const env = {
  hub: { HUBWARD_COMPACTION_EVERY: "5m", HUBWARD_COMPACTION_MIN_AGE: "1m" },
  spoke: { HUBWARD_RETENTION_KEEP_SYNCED: "2m" },
};

function sample(pid: number | undefined): Sample {
  const megabytes = (of: number | undefined): number => {
    try {
      return Math.round(residentBytes(of) / 1e6) || 0;
    } catch {
      return 0;
    }
  };
  const children = childrenOf(pid);
  return {
    megabytes: megabytes(pid),
    handles: fs.readdirSync(`/proc/${pid}/fd`).length,
    child_megabytes: children.reduce((sum, child) => sum + megabytes(child), 0),
  };
}

function quarterMedians(values: number[]): number[] {
  return [0, 1, 2, 3].map((quarter) => {
    const some = values.slice((values.length * quarter) / 4, (values.length * (quarter + 1)) / 4);
    return some.sort((a, b) => a - b)[some.length >> 1] ?? 0;
  });
}

/** A round of traffic each second over a link that drops, with a query and a status every half minute. */
export async function soak(site: Site, minutes: number): Promise<Soaked> {
  const front = async (hubUrl: string): Promise<string> => (await site.link(hubUrl, { cutEveryBytes: 3e6 })).url;
  const rig = await startRig(site, { env, front });
  const traffic = await Traffic.start(site, rig, new Dice("soak"), { every: "1m" });
  const samples: Record<RoleName, Sample[]> = { hub: [], spoke: [] };
  const end = performance.now() + minutes * 60_000;
  for (let round = 1; performance.now() < end; round++) {
    await Promise.all([traffic.round(), setTimeout(1000)]);
    if (round % 5 === 0) for (const role of roles) samples[role].push(sample(rig[role].daemon?.child.pid));
    if (round % 30 !== 0 || round < 60) continue;
    await rig.hub.call("query", { sql: "SELECT count(*), max(n) FROM plant.written" });
    for (const role of roles) await rig[role].call("status");
    if (round % 300 === 0)
      console.error(JSON.stringify({ round, hub: samples.hub.at(-1), spoke: samples.spoke.at(-1) }));
  }
  const audit = await traffic.audit();
  const quartersOf = (role: RoleName): Soaked["quarters"][RoleName] => {
    const of = (key: keyof Sample): number[] => quarterMedians(samples[role].map((one) => one[key]));
    const quarters = { megabytes: of("megabytes"), handles: of("handles"), child_megabytes: of("child_megabytes") };
    // The first quarter is for warming up.
    for (const [key, [, second = 0, , last = 0]] of Object.entries(quarters)) {
      if (last > second * 1.1 + 2) audit.problems.push(`The ${role}'s ${key} grew from ${second} to ${last}.`);
    }
    return quarters;
  };
  return { minutes, ...audit, quarters: { hub: quartersOf("hub"), spoke: quartersOf("spoke") } };
}
