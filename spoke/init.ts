import fs from "node:fs";
import path from "node:path";
import { Fault, parseOr } from "../protocol/fault.js";
import type { Invitation } from "../protocol/join-code.js";
import { spokeId } from "../protocol/names.js";
import { Secrets } from "../src/config/secrets.js";
import { changeSetting, loadSettings, roleOf, settingsFile } from "../src/config/settings.js";
import { createNode } from "../src/node/init.js";
import { closeNode, openNode, settingsSchema } from "../src/node/open.js";
import { writeDurably } from "../src/system/disk.js";
import type { System } from "../src/system/system.js";
import { hubSettings, secretNames } from "./identity.js";
import { spokeRole } from "./role.js";

export interface NewSpoke {
  spoke_id: string;
  hub_id: string;
  hub_url: string;
  dir: string;
  /** The directory was this spoke already, and only its credentials changed. */
  rejoined: boolean;
}

const authorityFile = "hub-ca.pem";

async function create(
  dir: string,
  system: System,
  id: string,
  hub: object,
  secrets: Record<string, string>,
): Promise<void> {
  const key = { [secretNames.key]: system.random(32).toString("base64url") };
  await createNode(spokeRole, dir, system, { id, hub }, { ...secrets, ...key });
}

async function prepare(dir: string, system: System): Promise<void> {
  await closeNode(await openNode(spokeRole, dir, system, true));
}

/** Makes a spoke from a join code, with no network. Given the same spoke's new code, it takes up the new secret. */
export async function joinHub(dir: string, system: System, invitation: Invitation): Promise<NewSpoke> {
  const { spoke, hub: id, url, public_key, seal_key, secret, token, ca } = invitation;
  const secrets = { [secretNames.secret]: secret, [secretNames.token]: token };
  const hub = { url, public_key, seal_key, ...(ca && { ca: authorityFile }) };
  const rejoined = fs.existsSync(settingsFile(dir));
  if (rejoined) {
    refuseOtherNode(dir, invitation);
    await new Secrets(dir, system).store(secrets);
    for (const [key, value] of Object.entries(hub)) {
      await changeSetting(system.disk, dir, settingsSchema(spokeRole), `hub.${key}`, value);
    }
  } else await create(dir, system, spoke, { id, ...hub }, secrets);
  if (ca) await writeDurably(system.disk, path.join(dir, authorityFile), ca);
  if (!rejoined) await prepare(dir, system);
  return { spoke_id: spoke, hub_id: id, hub_url: url, dir, rejoined };
}

function refuseOtherNode(dir: string, { spoke, hub }: Invitation): void {
  const settings = roleOf(dir) === "spoke" ? loadSettings(dir, settingsSchema(spokeRole), {}) : undefined;
  if (settings?.id === spoke && "hub" in settings && hubSettings.parse(settings.hub).id === hub) return;
  const message = `${dir} is already another node, and this code is for spoke ${spoke} of hub ${hub}.`;
  throw new Fault("usage", "already_initialized", message, "Name another directory with --dir.");
}

/** Makes a spoke of an Arc hub, which has no join codes. Its secret and token come from the environment. */
export async function joinArc(
  dir: string,
  system: System,
  options: { url: string; id?: string; hubId?: string },
): Promise<NewSpoke> {
  const { url, hubId = "" } = options;
  const remedy = "Give the IDs that the Arc hub uses with --id and --hub-id.";
  const id = parseOr(spokeId, options.id, (problem) => new Fault("usage", "bad_usage", `--id: ${problem}`, remedy));
  const given = new Secrets(dir, system);
  const token = given.find(secretNames.token);
  const secrets = {
    [secretNames.secret]: given.require(secretNames.secret),
    ...(token && { [secretNames.token]: token }),
  };
  await create(dir, system, id, { id: hubId, url, protocol: "arc" }, secrets);
  await prepare(dir, system);
  return { spoke_id: id, hub_id: hubId, hub_url: url, dir, rejoined: false };
}
