import type { Selectable } from "kysely";
import { z } from "zod";
import { Fault } from "../../protocol/fault.js";
import { plainText } from "../../protocol/names.js";
import type { BaseNode } from "../../src/node/module.js";
import type { Vault } from "../keys.js";
import type { HubDb, HubTables } from "../schema.js";

export const labelKey = z
  .string()
  .regex(/^\p{L}[\p{L}\p{N}_.-]{0,62}$/u, "must be a letter, then letters, digits or _ . -");
export const labels = z.record(labelKey, plainText(256), {
  error: "must map names of letters, digits and _ . - to text",
});
export type Labels = z.infer<typeof labels>;

/** The token is sealed too, so that the join code of a rotation can carry it. Requests are checked by its hash. */
const access = z.object({ secret: z.string(), token: z.string(), former: z.array(z.string()).default([]) });
export type SpokeAccess = Omit<z.infer<typeof access>, "former">;
const formerSecretsKept = 4;

export interface Credentials {
  secret: string;
  /** Rotated out, newest first. They still speak for a drive that left before the rotation, never for a request. */
  formerSecrets: string[];
  publicKey: string | null;
}

export type Spoke = Omit<Selectable<HubTables["spokes"]>, "labels" | "sealed_secret"> & { labels: Labels };

export interface NewSpoke {
  id: string;
  name: string;
  labels: Labels;
  /** The secret of a spoke that moves here from an Arc hub. */
  secret?: string;
}

export interface Sighting {
  route: string;
  /** The time up to which this contact tells how long the spoke's ledger is. */
  heardThrough: number;
  skewMs?: number;
}

function unknownSpoke(id: string): Fault {
  return new Fault("not_found", "unknown_spoke", `No spoke is named ${id}.`, "See `hubward spokes list`.");
}

function toSpoke({ sealed_secret: _, ...row }: Selectable<HubTables["spokes"]>): Spoke {
  return { ...row, labels: JSON.parse(row.labels) };
}

/** The spokes that may deliver. */
export class Registry {
  readonly #db: HubDb;

  constructor(
    private readonly node: BaseNode,
    private readonly vault: Vault,
  ) {
    this.#db = node.db.withTables<HubTables>();
  }

  /** Adds those that are new, all or none, and returns their access by ID. */
  async addNew(spokes: NewSpoke[]): Promise<Map<string, SpokeAccess>> {
    if (spokes.some(({ id }) => id === this.node.id)) {
      throw new Fault("conflict", "spoke_exists", `${this.node.id} is the hub's own ID.`, "Choose another ID.");
    }
    const added = new Map<string, SpokeAccess>();
    await this.node.db.transaction().execute(async (state) => {
      const trx = state.withTables<HubTables>();
      for (const { id, name, labels, secret = this.#freshSecret() } of spokes) {
        if (await trx.selectFrom("spokes").select("id").where("id", "=", id).executeTakeFirst()) continue;
        const granted = { secret, token: await this.node.tokens.issueToSpoke(state, id) };
        const row = {
          id,
          name,
          labels: JSON.stringify(labels),
          sealed_secret: this.vault.seal(JSON.stringify(granted)),
        };
        await trx
          .insertInto("spokes")
          .values({ ...row, enabled: 1, registered_at: this.node.system.clock.now() })
          .execute();
        added.set(id, granted);
      }
    });
    return added;
  }

  async list(): Promise<Spoke[]> {
    return (await this.#db.selectFrom("spokes").selectAll().orderBy("id").execute()).map(toSpoke);
  }

  async get(id: string): Promise<Spoke> {
    const row = await this.#row(id);
    if (!row) throw unknownSpoke(id);
    return toSpoke(row);
  }

  /** Labels are merged into the spoke's own; an empty value takes one away. */
  async change(id: string, change: { name?: string; labels?: Labels; enabled?: boolean }): Promise<void> {
    const spoke = await this.get(id);
    const merged = Object.entries({ ...spoke.labels, ...change.labels }).filter(([, value]) => value !== "");
    await this.#db
      .updateTable("spokes")
      .set({
        name: change.name,
        labels: change.labels && JSON.stringify(Object.fromEntries(merged)),
        enabled: (change.enabled ?? spoke.enabled) ? 1 : 0,
      })
      .where("id", "=", id)
      .execute();
  }

  /** The old secret stops working at once. */
  async rotate(id: string): Promise<SpokeAccess> {
    const row = await this.#row(id);
    if (!row) throw unknownSpoke(id);
    const old = this.#open(row.sealed_secret);
    const granted = { token: old.token, secret: this.#freshSecret() };
    const former = [old.secret, ...old.former].slice(0, formerSecretsKept);
    const sealed_secret = this.vault.seal(JSON.stringify({ ...granted, former }));
    await this.#db.updateTable("spokes").set({ sealed_secret }).where("id", "=", id).execute();
    return granted;
  }

  /** Its files and ledger stay. */
  async remove(id: string): Promise<void> {
    await this.get(id);
    await this.node.db.transaction().execute(async (trx) => {
      await trx.withTables<HubTables>().deleteFrom("spokes").where("id", "=", id).execute();
      await this.node.tokens.revokeSpoke(trx, id);
    });
  }

  /** Refuses a spoke that is unknown or disabled. */
  async credentials(id: string): Promise<Credentials> {
    const row = await this.#row(id);
    if (!row) {
      const remedy = "Run `hubward spokes add` on the hub, and join with its code.";
      throw new Fault("unauthenticated", "unknown_spoke", `The hub knows no spoke ${id}.`, remedy);
    }
    if (!row.enabled) {
      const remedy = `Run \`hubward spokes enable ${id}\` on the hub.`;
      throw new Fault("unauthenticated", "spoke_disabled", `Spoke ${id} is disabled.`, remedy);
    }
    const { secret, former } = this.#open(row.sealed_secret);
    return { secret, formerSecrets: former, publicKey: row.public_key };
  }

  /** Binds a spoke's key once. The caller has checked the secret, and the key's signature of the same message. */
  async bindKey(id: string, publicKey: string): Promise<void> {
    const unbound = this.#db.updateTable("spokes").where("id", "=", id).where("public_key", "is", null);
    await unbound.set({ public_key: publicKey }).execute();
    if ((await this.#row(id))?.public_key === publicKey) return;
    const remedy = `A join code serves one device. If ${id} was reinstalled, remove it on the hub and add it again; its files stay.`;
    throw new Fault("unauthenticated", "wrong_spoke_key", `Spoke ${id} is bound to another key.`, remedy);
  }

  async seen(id: string, { route, heardThrough, skewMs }: Sighting): Promise<void> {
    await this.#db
      .updateTable("spokes")
      .set((row) => ({
        last_seen_at: this.node.system.clock.now(),
        last_route: route,
        clock_skew_ms: skewMs,
        // Drives arrive out of order.
        heard_through: row
          .case()
          .when("heard_through", ">", heardThrough)
          .then(row.ref("heard_through"))
          .else(heardThrough)
          .end(),
      }))
      .where("id", "=", id)
      .execute();
  }

  #row(id: string): Promise<Selectable<HubTables["spokes"]> | undefined> {
    return this.#db.selectFrom("spokes").selectAll().where("id", "=", id).executeTakeFirst();
  }

  #open(sealed: string): z.infer<typeof access> {
    return access.parse(JSON.parse(this.vault.open(sealed)));
  }

  #freshSecret(): string {
    return this.node.system.random(32).toString("hex");
  }
}
