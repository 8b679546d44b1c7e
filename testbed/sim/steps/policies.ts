import YAML from "yaml";
import { real } from "../platform/real-files.js";
import type { Device, World } from "../world.js";
import type { Step } from "./step.js";

const policies = [
  {},
  {},
  { lowest_priority: "high" },
  { lowest_priority: "high" },
  { daily_budget: "3kB" },
  { daily_budget: "30kB" },
];
const relaySettings = "upstream/hubward.yaml";

function setOnDevice({ machine }: Device, policy: object, urgent: string[]): Promise<void> {
  machine.env.HUBWARD_LINKS = JSON.stringify([{ name: "satellite", ...policy }]);
  machine.env.HUBWARD_PRIORITIES = JSON.stringify(urgent.map((table) => ({ table, priority: "high" })));
  return machine.stop();
}

/** A relay's built-in spoke takes no settings from the environment. */
async function setOnRelay({ hub }: World, policy: object): Promise<void> {
  if (hub.isFull) return;
  const settings = YAML.parse(real.readFileSync(`${hub.disk.root}/${relaySettings}`, "utf8"));
  hub.disk.put(relaySettings, YAML.stringify({ ...settings, links: [{ name: "satellite", ...policy }] }));
  await hub.stop();
}

export async function liftPolicies(world: World): Promise<void> {
  if (!world.counts.has("policy set")) return;
  for (const device of world.devices) await setOnDevice(device, {}, []);
  if (world.upstream) await setOnRelay(world, {});
}

export function setPolicy(world: World, device: Device): Promise<void> {
  const { dice, upstream } = world;
  const policy = dice.pick(policies) ?? {};
  const urgent = ["plant.written", "plant.logged"].filter(() => dice.chance(0.3));
  world.note(`the policy is ${JSON.stringify(policy)}`, "policy set");
  return upstream && dice.chance(0.5) ? setOnRelay(world, policy) : setOnDevice(device, policy, urgent);
}

/** Budgets and priorities, which hold data back while a link works. */
export const policySteps: Step[] = [{ name: "link policy", weight: 4, tables: true, take: setPolicy }];
