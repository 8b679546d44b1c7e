import fs from "node:fs";
import path from "node:path";
import { z } from "zod";
import { keyText } from "../../protocol/crypto.js";
import { Fault, parseJsonOr } from "../../protocol/fault.js";
import { type News, tagOf } from "../../protocol/notices.js";
import type { BaseNode } from "../platform/module.js";
import { unlessAbsent, writeDurably } from "../platform/system/disk.js";
import type { Identity } from "./identity.js";

/** Each part names the join code's value that it follows from, so that joining again sets it aside. */
const saved = z.object({
  secret: z.object({ since: z.string(), current: z.string(), former: z.string() }).optional(),
  hub: z.object({ since: z.string(), public_key: keyText, seal_key: keyText }).optional(),
});
type Saved = z.infer<typeof saved>;

/**
 * The secret and the hub's keys, as rotations have changed them since joining. They have a file of their own, since
 * what the join code brought may come from the environment or a systemd credential, which cannot be rewritten.
 */
export class Renewals {
  private constructor(
    private readonly node: BaseNode,
    private readonly identity: Identity,
    private readonly joined: { secret: string; hub: string },
    private saved: Saved,
  ) {}

  /** Brings `identity` up to date, and keeps it so. */
  static async open(node: BaseNode, identity: Identity): Promise<Renewals> {
    const file = renewalsFile(node);
    const text = (await unlessAbsent(fs.promises.readFile(file, "utf8"))) ?? "{}";
    const { secret, hub } = parseJsonOr(saved, text, (problem) => {
      const remedy = "Delete it, run `hubward spokes rotate ID` on the hub, and join again with the new code.";
      return new Fault("integrity", "damaged_state", `${file} is damaged: ${problem}.`, remedy);
    });
    const joined = { secret: tagOf(identity.secret), hub: tagOf(identity.hub.publicKey) };
    const renewals = new Renewals(node, identity, joined, {});
    renewals.#use({
      secret: secret?.since === joined.secret ? secret : undefined,
      hub: hub?.since === joined.hub ? hub : undefined,
    });
    return renewals;
  }

  /** The secret before the last rotation, which is all that a hub restored from a backup knows. */
  get formerSecret(): string | undefined {
    return this.saved.secret?.former;
  }

  /** Takes what a verified receipt brings. A late one, that follows from an older secret or key, changes nothing. */
  async take({ new_secret, new_keys }: News, signer: string): Promise<void> {
    const { identity, node } = this;
    if (new_secret?.replaces === tagOf(identity.secret)) {
      const { openBox } = await import("../../protocol/box.js");
      const secret = openBox(Buffer.from(new_secret.boxed, "base64url"), identity.box);
      if (secret) await this.useSecret(secret.toString());
    }
    if (new_keys && signer === identity.hub.publicKey) {
      await this.#save({ ...this.saved, hub: { since: this.joined.hub, ...new_keys } });
      node.log.info("took the hub's new keys");
    }
  }

  async useSecret(current: string): Promise<void> {
    await this.#save({ ...this.saved, secret: { since: this.joined.secret, current, former: this.identity.secret } });
    this.node.log.info("changed to another secret");
  }

  async #save(next: Saved): Promise<void> {
    await writeDurably(this.node.system.disk, renewalsFile(this.node), JSON.stringify(next), 0o600);
    this.#use(next);
  }

  #use(next: Saved): void {
    this.saved = next;
    if (next.secret) this.identity.secret = next.secret.current;
    if (next.hub) Object.assign(this.identity.hub, { publicKey: next.hub.public_key, sealKey: next.hub.seal_key });
  }
}

export function renewalsFile({ dir }: Pick<BaseNode, "dir">): string {
  return path.join(dir, "renewals.json");
}
