import path from "node:path";
import { sha256 } from "../../protocol/crypto.js";
import { type Artifact, keyOf } from "./model.js";
import { real } from "./platform/real-files.js";
import type { Device, World } from "./world.js";

export interface HubRow extends Artifact {
  spoke_id: string;
  state: string;
  location: string | null;
}

export const hubKey = (spoke: string, artifact: Artifact): string => `${spoke} ${keyOf(artifact)}`;

export function hubRows({ hub }: World): HubRow[] | undefined {
  return hub.read("select spoke_id, path, sha256, state, location from artifacts order by id");
}

export function outboxOf({ machine }: Device): (Artifact & { state: string; last_error: string | null })[] | undefined {
  return machine.read("select path, sha256, state, last_error from outbox order by seq");
}

export function hashOf(root: string, name: string): string | undefined {
  const file = path.join(root, name);
  return real.existsSync(file) ? sha256(real.readFileSync(file)) : undefined;
}

/** What the hub has committed, it has whole, once, and for good. */
function checkHub(world: World, rows: HubRow[]): void {
  const { held, damaged, hashed, taken } = world.hubModel;
  const now = new Set<string>();
  for (const row of rows) {
    const key = hubKey(row.spoke_id, row);
    if (now.has(key)) world.fail(`The hub has ${key} twice.`);
    now.add(key);
    held.add(key);
    // Compaction takes only a file that has its hash.
    if (row.location === null) damaged.delete(key);
    if (row.location === null || hashed.has(key)) continue;
    if (hashOf(world.hub.disk.root, row.location) === row.sha256) {
      hashed.add(key);
      damaged.delete(key);
    } else if (!damaged.has(key)) world.fail(`The hub has committed ${key}, and ${row.location} does not hold it.`);
  }
  for (const key of held) if (!now.has(key) && !taken.has(key)) world.fail(`The hub no longer has ${key}.`);
}

/** Only the hub's commit makes an artifact synced, and until then the device keeps it. */
function checkDevice(world: World, device: Device): void {
  const { id, model, machine } = device;
  const outbox = outboxOf(device);
  if (!outbox) return;
  const isDelivered = (artifact: Artifact): boolean => world.hubModel.held.has(hubKey(id, artifact));
  for (const row of outbox) {
    model.add(row).isDeclared = true;
    if (row.state === "synced" && !isDelivered(row)) {
      world.fail(`${machine.name} takes ${keyOf(row)} for synced, and the hub never committed it.`);
    }
  }
  const moving = new Set(machine.read<{ path: string }>("select path from unpublished")?.map((row) => row.path));
  for (const artifact of model.artifacts.values()) {
    if (artifact.goneFromSpoke || isDelivered(artifact) || moving.has(artifact.path)) continue;
    if (!machine.disk.has(`data/${artifact.path}`)) world.fail(`${machine.name} has lost ${keyOf(artifact)}.`);
  }
}

/** The promises that hold at every moment. They are checked whenever the hub is up. */
export function checkPromises(world: World): void {
  const rows = hubRows(world);
  if (!rows) return;
  checkHub(world, rows);
  for (const device of world.devices) checkDevice(world, device);
}
