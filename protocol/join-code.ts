import { z } from "zod";
import { keyText, sha256 } from "./crypto.js";
import { Fault, parseJsonOr } from "./fault.js";
import { hubId, spokeId } from "./names.js";

const invitation = z.object({
  spoke: spokeId,
  hub: hubId,
  url: z.url(),
  /** The hub's Ed25519 key, which signs receipts. */
  public_key: keyText,
  /** The hub's X25519 key, to which bundles are sealed. */
  seal_key: keyText,
  secret: z.string().min(1),
  token: z.string().min(1),
  /** PEM, when the hub's certificate comes from its own authority. */
  ca: z.string().optional(),
  /** The code is for a hub, which will relay its own spokes. */
  relay: z.literal(true).optional(),
});

/** All that a device needs to become a spoke. */
export type Invitation = z.infer<typeof invitation>;

const checksumOf = (payload: string): string => sha256(payload).slice(0, 8);

export function encodeJoinCode(value: Invitation): string {
  const payload = Buffer.from(JSON.stringify(value)).toString("base64url");
  return `hw1.${payload}.${checksumOf(payload)}`;
}

export function decodeJoinCode(code: string): Invitation {
  const refuse = (problem: string): Fault =>
    new Fault("usage", "bad_join_code", `The join code is not valid: ${problem}.`, "Copy all of it from `spokes add`.");
  // Mail and terminals wrap long lines.
  const [version, payload = "", checksum] = code.replace(/\s/g, "").split(".");
  if (version !== "hw1") throw refuse("it does not start with hw1.");
  if (checksum !== checksumOf(payload)) throw refuse("it is cut short or mistyped");
  return parseJsonOr(invitation, Buffer.from(payload, "base64url").toString(), refuse);
}
