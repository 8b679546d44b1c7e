import fs from "node:fs";
import path from "node:path";
import { Fault, parseOr } from "../protocol/fault.js";
import type { Invitation } from "../protocol/join-code.js";
import { spokeId } from "../protocol/names.js";
import { renewalsFile } from "../src/delivery/renewals.js";
import { createNode } from "../src/node/init.js";
import { settingsSchema } from "../src/node/modules.js";
import { closeNode, openNode } from "../src/node/open.js";
import { upstreamFolder } from "../src/node/roles.js";
import { roleOf, settingsFile } from "../src/platform/settings/file.js";
import { Secrets } from "../src/platform/settings/secrets.js";
import { changeSetting, loadSettings } from "../src/platform/settings/settings.js";
import { lockOut } from "../src/platform/state/lock.js";
import { writeDurably } from "../src/platform/system/disk.js";
import type { System } from "../src/platform/system/system.js";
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

const newKey = ({ random }: System): Record<string, string> => ({
  [secretNames.key]: random(32).toString("base64url"),
});

async function create(
  dir: string,
  system: System,
  id: string,
  hub: object,
  secrets: Record<string, string>,
): Promise<void> {
  await createNode(spokeRole, dir, system, { id, hub }, { ...secrets, ...newKey(system) });
}

async function prepare(dir: string, system: System): Promise<void> {
  await closeNode(await openNode(spokeRole, dir, system, true));
}

/**
 * Makes a spoke from a join code, with no network. Given the same spoke's new code, it takes up the new secret.
 * With `keepData`, another spoke's directory becomes this one's, and its backlog with it.
 */
export async function joinHub(
  dir: string,
  system: System,
  invitation: Invitation,
  keepData = false,
): Promise<NewSpoke> {
  const { spoke, hub: id, url, public_key, seal_key, secret, token, ca, relay } = invitation;
  if (relay) return joinHub(upstreamOf(dir), system, { ...invitation, relay: undefined }, keepData);
  const secrets = { [secretNames.secret]: secret, [secretNames.token]: token };
  const hub = { id, url, public_key, seal_key, ...(ca && { ca: authorityFile }) };
  const found = occupantOf(dir, invitation, keepData);
  if (found === "nobody") await create(dir, system, spoke, hub, secrets);
  else {
    const unlock = found === "another" ? lockOut(dir) : undefined;
    try {
      // A hub that was restored invites with a key that this spoke has since been told to leave.
      if (new Secrets(dir, system).find(secretNames.secret) !== secret) await system.disk.remove(renewalsFile({ dir }));
      // The new key is what makes the ledger start its new epoch, and the ID goes last, so a cut join can be repeated.
      await new Secrets(dir, system).store({ ...secrets, ...(found === "another" && newKey(system)) });
      const changes = [...Object.entries(hub).map(([key, value]) => [`hub.${key}`, value] as const), ["id", spoke]];
      for (const [key, value] of changes) {
        await changeSetting(system.disk, dir, settingsSchema(spokeRole), key, value);
      }
    } finally {
      unlock?.();
    }
  }
  if (ca) await writeDurably(system.disk, path.join(dir, authorityFile), ca);
  if (found !== "itself") await prepare(dir, system);
  return { spoke_id: spoke, hub_id: id, hub_url: url, dir, rejoined: found === "itself" };
}

function upstreamOf(dir: string): string {
  if (fs.existsSync(settingsFile(dir)) && roleOf(dir) === "hub") return upstreamFolder(dir);
  const message = `This code is for a relaying hub, and ${dir} is not a hub.`;
  throw new Fault("usage", "wrong_role", message, "Name that hub's directory with --dir.");
}

function occupantOf(dir: string, { spoke, hub }: Invitation, keepData: boolean): "nobody" | "itself" | "another" {
  if (!fs.existsSync(settingsFile(dir))) {
    if (!keepData) return "nobody";
    throw new Fault("usage", "not_initialized", `${dir} has no spoke whose data could be kept.`, "Check --dir.");
  }
  const settings = roleOf(dir) === "spoke" ? loadSettings(dir, settingsSchema(spokeRole), {}) : undefined;
  const home = settings && "hub" in settings ? hubSettings.parse(settings.hub) : undefined;
  if (settings?.id === spoke && home?.id === hub) return "itself";
  if (keepData && home?.protocol === "hubward") return "another";
  const message = `${dir} is already another node, and this code is for spoke ${spoke} of hub ${hub}.`;
  const keeping = home?.protocol === "hubward" ? " To give this spoke the new identity, add --keep-data." : "";
  const relaying = settings ? "" : " For this hub to relay, it needs a code from `spokes add --relay`.";
  throw new Fault("usage", "already_initialized", message, `Name another directory with --dir.${keeping}${relaying}`);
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
