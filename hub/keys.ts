import nacl from "tweetnacl";
import { keyText, SigningKey } from "../protocol/crypto.js";
import { Fault, parseOr } from "../protocol/fault.js";
import type { BaseNode } from "../src/node/module.js";
import type { HubDb } from "./schema.js";

export const masterKeyName = "master_key";

function wrongKey(problem: string): Fault {
  const remedy = "Supply the master_key that `init hub` wrote to secrets.yaml.";
  return new Fault("usage", "wrong_master_key", `The hub's ${masterKeyName} ${problem}.`, remedy);
}

/** Seals secrets with the master key, so that a copy of the state alone gives nothing away. */
export class Vault {
  readonly #key: Buffer;

  constructor(private readonly node: BaseNode) {
    this.#key = Buffer.from(parseOr(keyText, node.secrets.require(masterKeyName), wrongKey), "base64url");
  }

  seal(text: string): string {
    const nonce = this.node.system.random(nacl.secretbox.nonceLength);
    return Buffer.concat([nonce, nacl.secretbox(Buffer.from(text), nonce, this.#key)]).toString("base64url");
  }

  open(sealed: string): string {
    const bytes = Buffer.from(sealed, "base64url");
    const { nonceLength } = nacl.secretbox;
    const text = nacl.secretbox.open(bytes.subarray(nonceLength), bytes.subarray(0, nonceLength), this.#key);
    if (!text) throw wrongKey("does not open its state");
    return Buffer.from(text).toString();
  }
}

export interface HubKeys {
  vault: Vault;
  /** Signs receipts. */
  signing: SigningKey;
  /** The X25519 pair that opens sealed bundles. */
  sealing: nacl.BoxKeyPair;
}

/** Opens the hub's keys, making them on first use. */
export async function openKeys(node: BaseNode, db: HubDb): Promise<HubKeys> {
  const vault = new Vault(node);
  const seedFor = async (purpose: "signing" | "sealing"): Promise<string> => {
    const row = await db.selectFrom("hub_keys").select("sealed").where("purpose", "=", purpose).executeTakeFirst();
    if (row) return vault.open(row.sealed);
    const seed = node.system.random(32).toString("base64url");
    await db
      .insertInto("hub_keys")
      .values({ purpose, sealed: vault.seal(seed) })
      .execute();
    return seed;
  };
  const signing = new SigningKey(await seedFor("signing"));
  const sealing = nacl.box.keyPair.fromSecretKey(Buffer.from(await seedFor("sealing"), "base64url"));
  return { vault, signing, sealing };
}
