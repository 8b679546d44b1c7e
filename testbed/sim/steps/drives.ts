import type { SimDisk } from "../disk.js";
import type { Machine } from "../machine.js";
import type { Device, World } from "../world.js";
import type { Step } from "./step.js";

export function newDrive(world: World): SimDisk {
  const drive = world.addDisk(`media/usb-${world.disks.length}`);
  world.drives.push(drive);
  return drive;
}

/** A drive is pulled out with no warning, so it keeps only what was synced. */
async function plugInto(world: World, drive: SimDisk, machine: Machine, route: string, more = {}): Promise<void> {
  drive.owner = machine;
  await machine.call(route, { path: drive.root, ...more });
  drive.cutPower(world.dice);
  drive.owner = undefined;
}

export function visitDevice(world: World, drive: SimDisk, { machine }: Device, more = {}): Promise<void> {
  return plugInto(world, drive, machine, "spoke-sync/export", { seal: world.dice.chance(0.2), ...more });
}

export const visitHub = (world: World, drive: SimDisk): Promise<void> =>
  plugInto(world, drive, world.hub, "bundle-import");

export const returnTo = (world: World, drive: SimDisk, { machine }: Device): Promise<void> =>
  plugInto(world, drive, machine, "spoke-sync/ack");

/** Any drive may turn up next, so each is sometimes late. */
const anyDrive = (world: World): SimDisk =>
  (world.dice.chance(0.8) ? world.dice.pick(world.drives) : undefined) ?? newDrive(world);

export async function roundTrip(world: World, device: Device, drive = anyDrive(world)): Promise<void> {
  await visitDevice(world, drive, device);
  await visitHub(world, drive);
  await returnTo(world, drive, device);
}

export const driveSteps: Step[] = [
  { name: "drive's round trip", weight: 1.5, take: (world, device) => roundTrip(world, device) },
  {
    name: "drive at a device",
    weight: 2,
    take: (world, device) =>
      visitDevice(world, anyDrive(world), device, world.dice.chance(0.3) && { max_size: 300_000 }),
  },
  { name: "drive at the hub", weight: 2, take: (world) => visitHub(world, anyDrive(world)) },
  { name: "drive lost", weight: 0.5, take: ({ drives, dice }) => drives.splice(dice.between(0, drives.length), 1) },
  {
    name: "drive doubled",
    weight: 0.5,
    take(world) {
      const image = anyDrive(world).image();
      newDrive(world).load(image);
    },
  },
  {
    name: "drive damaged",
    weight: 1,
    take(world) {
      const { dice } = world;
      const drive = anyDrive(world);
      const name = dice.pick(drive.files());
      if (name) drive.rot(name, dice, dice.pick(["flip", "flip", "truncate", "vanish"]));
    },
  },
];
