import fs from "node:fs";
import path from "node:path";
import { z } from "zod";
import { boxKeysOf, keyText, SigningKey } from "../protocol/crypto.js";
import { Fault, messageOf, parseOr } from "../protocol/fault.js";
import { hubId } from "../protocol/names.js";
import type { Identity } from "../src/delivery/identity.js";
import type { BaseNode } from "../src/platform/module.js";
import { httpUrl } from "../src/platform/settings/node.js";

export const secretNames = { secret: "sync_secret", token: "sync_token", key: "signing_key" };

export const hubSettings = z
  .strictObject({
    id: hubId,
    url: httpUrl,
    protocol: z.enum(["hubward", "arc"]).default("hubward"),
    public_key: keyText.optional(),
    seal_key: keyText.optional(),
    ca: z.string().optional(),
  })
  .refine(
    (hub) => hub.protocol === "arc" || (hub.public_key && hub.seal_key),
    "needs the keys that a join code brings",
  );

function readAuthority(file: string): string {
  try {
    return fs.readFileSync(file, "utf8");
  } catch (cause) {
    const remedy = "Point hub.ca at the PEM certificate of the hub's authority.";
    throw new Fault("usage", "bad_tls", `hub.ca cannot be read: ${messageOf(cause)}`, remedy, { cause });
  }
}

export function identityOf({ id, dir, secrets }: BaseNode, hub: z.infer<typeof hubSettings>): Identity {
  const seed = parseOr(keyText, secrets.require(secretNames.key), (problem) => {
    return new Fault(
      "usage",
      "bad_config",
      `The secret ${secretNames.key} ${problem}.`,
      "Put back the one that `init` wrote.",
    );
  });
  return {
    spoke: id,
    secret: secrets.require(secretNames.secret),
    token: hub.protocol === "arc" ? secrets.find(secretNames.token) : secrets.require(secretNames.token),
    key: new SigningKey(seed),
    box: boxKeysOf(seed),
    hub: {
      id: hub.id,
      url: hub.url,
      protocol: hub.protocol,
      publicKey: hub.public_key ?? "",
      sealKey: hub.seal_key ?? "",
      ca: hub.ca && readAuthority(path.resolve(dir, hub.ca)),
    },
  };
}
