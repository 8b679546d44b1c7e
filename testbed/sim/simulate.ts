import { initHub } from "../../hub/init.js";
import { decodeJoinCode } from "../../protocol/join-code.js";
import { joinHub } from "../../spoke/init.js";
import { converge, startAll } from "./converge.js";
import type { Image } from "./disk.js";
import { checkPromises } from "./promises.js";
import { askAtRandom } from "./questions.js";
import { dataSteps, installPipeline, rollupPipeline } from "./steps/data.js";
import { disasterSteps } from "./steps/disasters.js";
import { driveSteps } from "./steps/drives.js";
import { faultSteps } from "./steps/faults.js";
import { allowOrders, checkOrders, orderSteps } from "./steps/orders.js";
import { policySteps, setPolicy } from "./steps/policies.js";
import type { Step } from "./steps/step.js";
import { World } from "./world.js";

const spokes = ["ship", "mill"];
const tablesEvery = 5;
const ordersEvery = 4;

/** The disks of a hub and its spokes, just enrolled. Every seed starts from these. */
export async function enrol(folder: string): Promise<Map<string, Image>> {
  const world = new World(folder, "enrolment");
  const { hub } = world;
  async function script(): Promise<void> {
    await initHub(hub.disk.root, hub.newSystem(), { id: "shore", url: "http://hub.invalid" });
    await hub.start();
    for (const spoke_id of spokes) {
      const { machine } = world.addDevice(spoke_id);
      const answer = await hub.call<{ join: string }>("sync-spokes", { spoke_id });
      await joinHub(machine.disk.root, machine.newSystem(), decodeJoinCode(answer?.body.join ?? world.failure ?? ""));
    }
    await hub.stop();
  }
  async function makeRelay(): Promise<void> {
    const upstream = world.addUpstream();
    await initHub(upstream.disk.root, upstream.newSystem(), { id: "head-office", url: "http://hub.invalid" });
    await upstream.start();
    const answer = await upstream.call<{ join: string }>("sync-spokes", { spoke_id: "relay", relay: true });
    await joinHub(hub.disk.root, hub.newSystem(), decodeJoinCode(answer?.body.join ?? world.failure ?? ""));
    await upstream.stop();
  }
  await world.timeline.run(script());
  const plainHub = hub.disk.image();
  await world.timeline.run(makeRelay());
  const images = new Map(world.machines.map(({ name, disk }) => [name, disk.image()]));
  return images.set("relay", hub.disk.image()).set("hub", plainHub);
}

function populate(world: World, seed: number, images: Map<string, Image>): void {
  const { dice } = world;
  world.hasTables = seed % tablesEvery === 0;
  world.hasOrders = seed % ordersEvery === 3;
  // These come in turn, so that the first ten seeds have one of each.
  const turn = seed / tablesEvery;
  world.hasRollup = world.hasTables && turn % 5 < 2;
  // A rollup waits for every spoke that is registered.
  for (const id of spokes.slice(0, world.hasRollup || dice.chance(0.25) ? 2 : 1)) world.addDevice(id);
  if (world.hasTables && turn % 3 === 2) world.addUpstream();
  for (const machine of world.machines) {
    machine.disk.load(images.get(machine === world.hub && world.upstream ? "relay" : machine.name) ?? []);
  }
  if (world.hasRollup) world.topHub.disk.put("pipelines/hourly.yaml", rollupPipeline);
  for (const device of world.devices) {
    device.isOffline = dice.chance(0.15);
    Object.assign(device.machine.env, {
      HUBWARD_SYNC_ENABLED: `${!device.isOffline}`,
      HUBWARD_SYNC_STALL_TIMEOUT: "10s",
      HUBWARD_DISCOVERY_INTERVAL: "4s",
      HUBWARD_DISCOVERY_SETTLE: dice.pick(["0s", "1s"]),
      HUBWARD_RETENTION_KEEP_SYNCED: dice.pick(["1m", "7d", "30d", "forever"]),
      HUBWARD_BUNDLES_PACK_SIZE: dice.pick(["64KiB", "256MiB"]),
    });
    if (world.hasTables) installPipeline(device);
    if (world.hasOrders) allowOrders(device);
  }
}

function chooseSteps(world: World): Step[] {
  const some = (steps: Step[], chance: number): Step[] =>
    steps.filter(({ always, tables = world.hasTables }) => {
      return (always || world.dice.chance(chance)) && tables === world.hasTables;
    });
  const hasDrives = world.dice.chance(0.3) || world.devices.some(({ isOffline }) => isOffline);
  return [
    ...some(dataSteps, 0.8),
    ...some(faultSteps, 0.6),
    ...some(driveSteps, hasDrives ? 0.8 : 0),
    ...some(policySteps, 0.8),
    ...(world.hasOrders ? some(orderSteps, 0.8) : []),
    // The model of what a disaster destroys knows only one hub.
    ...some(disasterSteps, world.upstream ? 0 : 0.25),
  ];
}

/** Lives through one seed. `world.failure` then says what went wrong, if anything did. */
export async function simulate(world: World, seed: number, images: Map<string, Image>): Promise<void> {
  const { dice, timeline } = world;
  async function script(): Promise<void> {
    populate(world, seed, images);
    const steps = chooseSteps(world);
    // A policy matters only once there are rows for it to hold back, so many seeds begin with one.
    for (const device of world.hasTables ? world.devices : []) if (dice.chance(0.5)) await setPolicy(world, device);
    await startAll(world);
    for (let left = dice.between(10, 35); left > 0 && !world.failure; left--) {
      const [step, device] = [dice.weighted(steps), dice.pick(world.devices)];
      if (!device) return;
      world.note(`— ${step.name} (${device.machine.name})`, step.name);
      await step.take(world, device);
      await timeline.sleep(dice.magnitude(1500));
      await startAll(world, 0.8);
      checkPromises(world);
      if (world.hasOrders) checkOrders(world);
      if (world.hasTables) await askAtRandom(world, device);
    }
    if (!world.failure) await converge(world);
  }
  await timeline.run(script()).catch((error: Error) => world.fail(`The simulation stopped: ${error.stack}`));
  for (const machine of world.machines) machine.halt();
  await timeline.run(timeline.sleep(0));
}
