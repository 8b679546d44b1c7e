import { diskBytes } from "../disk.js";
import { mishaps } from "../link.js";
import type { Crash, Machine } from "../machine.js";
import type { Device, World } from "../world.js";
import { deliver, logRows, putFiles, writeRows } from "./data.js";
import { roundTrip } from "./drives.js";
import { day, hour, type Step } from "./step.js";

function eitherOf({ dice, hub, upstream }: World, { machine }: Device): Machine {
  if (upstream && dice.chance(0.25)) return upstream.machine;
  return dice.chance(0.5) ? hub : machine;
}
const anyCrash = ({ dice }: World): Crash => dice.pick(["kill", "power cut", "power cut"]);

/** Gives the device and the hub something to be in the middle of. */
async function work(world: World, device: Device): Promise<void> {
  const { dice } = world;
  if (!world.hasTables || dice.chance(0.2)) putFiles(world, device);
  else await (dice.chance(0.5) ? writeRows(device) : logRows(device));
  await (device.isOffline || dice.chance(0.15) ? roundTrip(world, device) : deliver(device));
  if (world.hasTables && dice.chance(0.2)) await world.hub.call("compact");
}

export const faultSteps: Step[] = [
  {
    name: "crash at work",
    weight: 5,
    always: true,
    async take(world, device) {
      const machine = eitherOf(world, device);
      const doom = { steps: world.dice.between(0, world.dice.pick([8, 25, 60])), crash: anyCrash(world) };
      machine.doom = doom;
      await work(world, device);
      // Just after the last step is as good a moment as any before it.
      if (machine.doom && machine.node && world.dice.chance(0.7)) machine.crash(doom.crash);
    },
  },
  { name: "crash", weight: 1, take: (world, device) => eitherOf(world, device).crash(anyCrash(world)) },
  { name: "restart", weight: 0.5, take: (world, device) => eitherOf(world, device).stop() },
  {
    name: "weather",
    weight: 4,
    take({ dice, upstream }, device) {
      const { link } = upstream && dice.chance(0.5) ? upstream : device;
      link.isDown = dice.chance(0.2);
      link.weather = mishaps.filter(() => dice.chance(0.25));
      link.bytesPerMs = 20 * dice.magnitude(500);
    },
  },
  {
    name: "full disk",
    weight: 1.5,
    async take(world, device) {
      const { disk } = eitherOf(world, device);
      if (!world.hasTables) putFiles(world, device);
      disk.free = world.dice.magnitude(400_000) - 1;
      await work(world, device);
      if (world.dice.chance(0.7)) disk.free = diskBytes / 2;
    },
  },
  {
    name: "clock jump",
    weight: 1.5,
    take(world, device) {
      const machine = world.dice.chance(0.2) ? world.hub : device.machine;
      const trueTime = machine.trueTime();
      machine.clockOffsetMs = world.dice.pick([0, -hour, 40 * day, -trueTime, Date.UTC(2099, 0) - trueTime]);
      machine.wasAhead ||= machine.clockOffsetMs > 0;
      world.note(`${machine.name}'s clock says ${new Date(machine.wallTime()).toISOString()}`);
    },
  },
  { name: "secret rotated", weight: 1, take: ({ hub }, { id }) => hub.call(`sync-spokes/${id}/rotate`) },
  { name: "hub's keys rotated", weight: 0.5, take: ({ hub }) => hub.call("hub-keys/rotate") },
];
