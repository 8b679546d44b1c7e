import { fingerprint } from "../protocol/crypto.js";
import { createNode } from "../src/node/init.js";
import { closeNode, openNode } from "../src/node/open.js";
import { Secrets } from "../src/platform/settings/secrets.js";
import type { System } from "../src/platform/system/system.js";
import { HubKeys, masterKeyName } from "./identity/keys.js";
import { hubRole } from "./role.js";

export interface NewHub {
  hub_id: string;
  admin_token: string;
  key_fingerprint: string;
  dir: string;
}

export async function initHub(
  dir: string,
  system: System,
  options: { id?: string; url?: string } = {},
): Promise<NewHub> {
  const { id = `hub-${system.random(3).toString("hex")}`, url } = options;
  // A key that the environment or systemd supplies stays there.
  const supplied = new Secrets(dir, system).find(masterKeyName);
  const secrets: Record<string, string> = supplied ? {} : { [masterKeyName]: system.random(32).toString("base64url") };
  await createNode(hubRole, dir, system, { id, url }, secrets);
  const open: typeof hubRole.open = (base, places) => HubKeys.found(base).then(() => hubRole.open(base, places));
  const node = await openNode({ ...hubRole, open }, dir, system, true);
  try {
    const admin_token = await node.tokens.add("admin", "admin");
    const { signing } = await node.keys.newest();
    return { hub_id: node.id, admin_token, key_fingerprint: fingerprint(signing.publicKey), dir };
  } finally {
    await closeNode(node);
  }
}
