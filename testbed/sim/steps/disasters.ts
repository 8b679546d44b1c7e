import { keyOf } from "../model.js";
import { checkPromises, hashOf, hubKey, hubRows, outboxOf } from "../promises.js";
import type { Device, World } from "../world.js";
import type { Step } from "./step.js";

const howToRot = ["flip", "flip", "truncate", "vanish"] as const;

function rotOnSpoke(world: World, device: Device): void {
  const { machine, model } = device;
  const isWhole = ({ path, sha256 }: { path: string; sha256: string }): boolean =>
    hashOf(machine.disk.root, `data/${path}`) === sha256;
  const outbox = outboxOf(device) ?? [];
  const row = world.dice.pick(outbox.filter(({ state }) => state !== "synced")) ?? world.dice.pick(outbox);
  if (!row || !isWhole(row)) return;
  model.add(row).goneFromSpoke = true;
  machine.disk.rot(`data/${row.path}`, world.dice, world.dice.pick(howToRot));
  world.note(`${machine.name}: ${keyOf(row)} rots`);
}

function rotOnHub(world: World): void {
  const { hub, hubModel, dice } = world;
  const row = dice.pick(hubRows(world) ?? []);
  if (!row?.location || !hub.disk.has(row.location)) return;
  const key = hubKey(row.spoke_id, row);
  for (const set of [hubModel.held, hubModel.damaged, hubModel.taken]) set.add(key);
  hubModel.hashed.delete(key);
  hub.disk.rot(row.location, dice, dice.pick(howToRot));
  world.note(`hub: ${key} rots`);
}

/** The first time takes a backup, and later ones put it back. */
function restoreHub(world: World): void {
  const { hub, hubModel } = world;
  if (!hubRows(world)) return;
  if (!world.hubBackup) {
    world.hubBackup = hub.disk.image();
    return;
  }
  checkPromises(world);
  hub.halt();
  hub.disk.load(world.hubBackup);
  for (const key of hubModel.taken) hubModel.damaged.add(key);
  for (const key of hubModel.held) hubModel.taken.add(key);
  hubModel.wasRestored = true;
  world.note("hub: restored", "hub restored");
}

/** The first time takes an image of the card, and later ones write it back. */
function rollBack(world: World, device: Device): void {
  const { machine, model, backup } = device;
  const { written, logged } = model.tables;
  if (!outboxOf(device) || !hubRows(world)) return;
  checkPromises(world);
  if (!backup) {
    const artifacts = new Set(model.artifacts.keys());
    device.backup = { image: machine.disk.image(), written: written.acknowledged, logged: logged.sent, artifacts };
    return;
  }
  machine.halt();
  machine.disk.load(backup.image);
  for (const artifact of model.artifacts.values()) {
    artifact.goneFromSpoke ||= hashOf(machine.disk.root, `data/${artifact.path}`) !== artifact.sha256;
    artifact.isDeclared = false;
  }
  written.mayBeLost.push([backup.written, written.sent]);
  written.acknowledged = written.sent;
  logged.mayRepeat.push([0, logged.sent]);
  model.hasForgotten = true;
  world.note(`${machine.name}: rolled back`, "spoke rolled back");
}

function clone(world: World, original: Device): void {
  if (world.devices.length > 2 || !outboxOf(original)) return;
  const copy = world.addDevice(original.id, `clone-${world.devices.length}`);
  copy.machine.disk.load(original.machine.disk.image());
  Object.assign(copy.machine.env, original.machine.env);
  copy.isOffline = original.isOffline;
  for (const [key, artifact] of original.model.artifacts) copy.model.artifacts.set(key, { ...artifact });
  copy.model.hasForgotten = original.model.hasForgotten = true;
  world.note(`${original.machine.name}: cloned`, "spoke cloned");
}

export const disasterSteps: Step[] = [
  { name: "rot on a spoke", weight: 1, take: rotOnSpoke },
  { name: "rot on the hub", weight: 1, take: rotOnHub },
  { name: "hub's backup", weight: 2, take: restoreHub },
  { name: "spoke's image", weight: 2, take: rollBack },
  { name: "clone", weight: 0.7, tables: false, take: clone },
];
