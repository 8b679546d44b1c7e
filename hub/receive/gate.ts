import { setImmediate } from "node:timers/promises";
import { z } from "zod";
import { sameMac, sha256 } from "../../protocol/crypto.js";
import { Fault, parseOr } from "../../protocol/fault.js";
import { signedTime } from "../../protocol/receipt.js";
import { freshnessSeconds, fromHeader, type Stamp, stampHeaders } from "../../protocol/request.js";
import type { Caller } from "../../src/platform/auth/caller.js";
import { badRequest } from "../../src/platform/http/api.js";
import type { ApiContext } from "../../src/platform/http/context.js";
import { Mutex } from "../../src/platform/system/mutex.js";
import type { KeySet } from "../identity/keys.js";
import type { IdentityNode } from "../identity/node.js";
import type { Credentials } from "../identity/registry.js";

export const wholeNumber = z
  .string()
  .regex(/^-?\d{1,15}$/, "must be a whole number")
  .transform(Number);

export function header<T>(c: ApiContext, name: string, schema: z.ZodType<T>): T {
  const value = c.req.header(name);
  return parseOr(schema, value && fromHeader(value), (problem) =>
    badRequest(value ? `the header ${name} ${problem}` : `the header ${name} is missing`),
  );
}

/** A request that names an enabled spoke, whose MAC is still to be checked. */
export interface Claim {
  stamp: Stamp;
  mac: string;
  credentials: Credentials;
  /** The hub's time when the headers came. A slow body does not make a request stale. */
  arrivedAt: number;
}

const rejoin =
  "On the hub, run `hubward spokes rotate ID` (or `spokes add ID` if it was removed), and join with the new code.";

/** Authenticates sync requests. */
export class Gate {
  readonly #turnstile = new Mutex();

  constructor(private readonly node: IdentityNode) {}

  /** Waits for a request's turn, and returns when it came. */
  async arrival(): Promise<number> {
    const arrivedAt = this.node.system.clock.now();
    // One request to each turn of the event loop. A thousand in one turn would keep all else waiting for seconds.
    await this.#turnstile.run(() => setImmediate());
    return arrivedAt;
  }

  async claimOf(c: ApiContext, caller: Caller): Promise<Claim> {
    const arrivedAt = await this.arrival();
    const text = (name: string): string => header(c, name, z.string().min(1));
    const stamp = {
      spoke: text(stampHeaders.spoke),
      hub: text(stampHeaders.hub),
      nonce: text(stampHeaders.nonce),
      timestamp: header(c, stampHeaders.timestamp, wholeNumber),
    };
    const mac = text(stampHeaders.mac);
    if (caller.spoke !== undefined && caller.spoke !== stamp.spoke) {
      throw new Fault("unauthenticated", "wrong_spoke", `The token does not belong to spoke ${stamp.spoke}.`, rejoin);
    }
    return { stamp, mac, arrivedAt, credentials: await this.node.registry.credentials(stamp.spoke) };
  }

  /**
   * Passes a request once, if its MAC is made with a secret of the spoke's, and it is fresh and meant for this hub.
   * Returns that secret, and the keys that the spoke trusts: those tagged `hubKey`, or else the newest.
   */
  async admit(
    claim: Claim,
    macWith: (secret: string) => string,
    hubKey?: string,
  ): Promise<{ secret: string; keys: KeySet }> {
    const { stamp, mac, arrivedAt, credentials } = claim;
    const secret = [credentials.secret, ...credentials.outgoingSecrets].find((one) => sameMac(mac, macWith(one)));
    if (secret === undefined) {
      throw new Fault(
        "unauthenticated",
        "bad_mac",
        `The MAC does not match the secret of spoke ${stamp.spoke}.`,
        rejoin,
      );
    }
    if (stamp.hub !== this.node.id) {
      const message = `The request is for hub ${stamp.hub}, and this is hub ${this.node.id}.`;
      throw new Fault("usage", "wrong_hub", message, "Correct hub.url on the spoke.");
    }
    const keys = await this.node.keys.tagged(hubKey);
    if (!keys) {
      const message = `Spoke ${stamp.spoke} trusts a key that this hub has retired, or that it lost in a restore.`;
      throw new Fault("unauthenticated", "unknown_hub_key", message, rejoin);
    }
    const offBy = Math.round(stamp.timestamp - arrivedAt / 1000);
    if (Math.abs(offBy) > freshnessSeconds) {
      const time = { answers: stamp.nonce, time: this.node.system.clock.now() };
      const signed_time = signedTime.write(keys.signing, time).toString();
      const message = `The request's timestamp is ${Math.abs(offBy)} s ${offBy > 0 ? "ahead of" : "behind"} the hub's clock.`;
      throw new Fault("unauthenticated", "timestamp_expired", message, "Sign it again with the hub's time.", {
        details: { reason: "timestamp_expired", signed_time },
      });
    }
    const key = sha256(`${stamp.spoke}/${stamp.nonce}`).slice(0, 32);
    if (!(await this.node.coordination.useNonce(key, (stamp.timestamp + freshnessSeconds + 1) * 1000, arrivedAt))) {
      const details = { reason: "replay" };
      throw new Fault("unauthenticated", "replay", "This nonce has been used.", "Sign it with a new nonce.", {
        details,
      });
    }
    await this.node.registry.noteSecretUsed(stamp.spoke, credentials, secret);
    return { secret, keys };
  }
}
