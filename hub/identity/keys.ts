import type { Kysely } from "kysely";
import nacl from "tweetnacl";
import { z } from "zod";
import { keyText, SigningKey } from "../../protocol/crypto.js";
import { Fault, parseOr } from "../../protocol/fault.js";
import { tagOf } from "../../protocol/notices.js";
import type { BaseNode } from "../../src/platform/module.js";
import { isPostgres } from "../../src/platform/state/dialect.js";
import type { State } from "../../src/platform/state/state.js";
import type { IdentityTables } from "./schema.js";
import { identityTables } from "./schema.js";

export const masterKeyName = "master_key";

export async function hasKeys(db: State): Promise<boolean> {
  return !!(await identityTables(db).selectFrom("hub_keys").select("generation").executeTakeFirst());
}

/** Going on with an empty state would make new keys, which no spoke trusts. */
export async function requireKeys(db: State): Promise<void> {
  if (await hasKeys(db)) return;
  const remedy = isPostgres(db)
    ? "Check state.url. A hub gets into a database by `hubward migrate`, run in the directory that has its state."
    : "Run `hubward restore` into a new directory, copy this one's data/ over that one's, and run `hubward verify --repair`.";
  throw new Fault("integrity", "lost_state", "The hub's state is empty: it has no keys.", remedy);
}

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

/** One generation of the hub's keys. */
export interface KeySet {
  generation: number;
  created_at: number;
  /** What spokes call it. */
  tag: string;
  /** Signs receipts. */
  signing: SigningKey;
  /** The X25519 pair that opens sealed bundles, and its public half as text. */
  sealing: nacl.BoxKeyPair;
  sealKey: string;
}

const seeds = z.object({ signing: keyText, sealing: keyText });

/** The hub's keys. An older generation answers the spokes that still trust it, until it is retired. */
export class HubKeys {
  readonly vault: Vault;
  readonly #db: Kysely<IdentityTables>;
  /** By their sealed text. The state is asked each time, since another replica may have rotated. */
  readonly #opened = new Map<string, KeySet>();

  private constructor(private readonly node: BaseNode) {
    this.#db = identityTables(node.db);
    this.vault = new Vault(node);
  }

  /** Makes the first keys, unless the state has some. Only `init hub` may do that. */
  static async found(node: BaseNode): Promise<void> {
    const keys = new HubKeys(node);
    if ((await keys.all()).length === 0) await keys.#add(1);
  }

  static async open(node: BaseNode): Promise<HubKeys> {
    const keys = new HubKeys(node);
    await requireKeys(node.db);
    // A wrong master key shows here.
    await keys.all();
    return keys;
  }

  /** Newest first. */
  async all(): Promise<KeySet[]> {
    const rows = await this.#db.selectFrom("hub_keys").selectAll().orderBy("generation", "desc").execute();
    return rows.map(({ sealed, ...row }) => {
      const keys = this.#opened.get(sealed) ?? { ...row, ...this.#open(sealed) };
      this.#opened.set(sealed, keys);
      return keys;
    });
  }

  async newest(): Promise<KeySet> {
    const [keys] = await this.all();
    if (!keys) throw new Error("The hub has no keys.");
    return keys;
  }

  /** The generation that a spoke trusts, or the newest if it names none. Nothing, if that one is gone. */
  async tagged(tag: string | undefined): Promise<KeySet | undefined> {
    return (await this.all()).find((keys) => tag === undefined || keys.tag === tag);
  }

  async rotate(): Promise<KeySet> {
    await this.#add((await this.newest()).generation + 1);
    return this.newest();
  }

  /** Deletes all but the newest generation. Returns how many. */
  async retire(): Promise<number> {
    const older = this.#db.deleteFrom("hub_keys").where("generation", "<", (await this.newest()).generation);
    return Number((await older.executeTakeFirst()).numDeletedRows);
  }

  async #add(generation: number): Promise<void> {
    const { random, clock } = this.node.system;
    const seed = (): string => random(32).toString("base64url");
    const sealed = this.vault.seal(JSON.stringify({ signing: seed(), sealing: seed() }));
    await this.#db
      .insertInto("hub_keys")
      .values({ generation, created_at: clock.now(), sealed })
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }

  #open(sealed: string): Omit<KeySet, "generation" | "created_at"> {
    const seed = seeds.parse(JSON.parse(this.vault.open(sealed)));
    const signing = new SigningKey(seed.signing);
    const sealing = nacl.box.keyPair.fromSecretKey(Buffer.from(seed.sealing, "base64url"));
    return {
      tag: tagOf(signing.publicKey),
      signing,
      sealing,
      sealKey: Buffer.from(sealing.publicKey).toString("base64url"),
    };
  }
}
