import { type Kysely, type Selectable, sql } from "kysely";
import { z } from "zod";
import { type Hold, holdsTag } from "../../protocol/declaration.js";
import { Fault } from "../../protocol/fault.js";
import { plainText } from "../../protocol/names.js";
import type { Greeting, Vitals } from "../../protocol/notices.js";
import type { BaseNode } from "../../src/platform/module.js";
import type { Db } from "../records/db.js";
import { recordSourceGap } from "../records/source-gaps.js";
import { clockToleranceMs, replaceHolds } from "./holds.js";
import type { Vault } from "./keys.js";
import type { IdentityTables } from "./schema.js";
import { identityTables } from "./schema.js";

export const labelKey = z
  .string()
  .regex(/^\p{L}[\p{L}\p{N}_.-]{0,62}$/u, "must be a letter, then letters, digits or _ . -");
export const labels = z.record(labelKey, plainText(256), {
  error: "must map names of letters, digits and _ . - to text",
});
export type Labels = z.infer<typeof labels>;

/** The token is sealed too, so that the join code of a rotation can carry it. Requests are checked by its hash. */
const access = z.object({
  secret: z.string(),
  token: z.string(),
  outgoing: z.array(z.string()).default([]),
  former: z.array(z.string()).default([]),
  revoked: z.boolean().default(false),
});
export type SpokeAccess = Pick<z.infer<typeof access>, "secret" | "token">;
const formerSecretsKept = 4;

export interface Credentials {
  secret: string;
  /** Rotated out, and good until the spoke has used the new one. */
  outgoingSecrets: string[];
  /** Rotated out, newest first. They still speak for a drive that left before the rotation, never for a request. */
  formerSecrets: string[];
  /** A secret has been revoked, so a drive needs one of those above, and the spoke's key is not enough. */
  hasRevoked: boolean;
  publicKey: string | null;
}

export interface Spoke
  extends Omit<Selectable<IdentityTables["spokes"]>, "labels" | "sealed_secret" | "vitals" | "holds"> {
  labels: Labels;
  /** Unset for a spoke that makes no declarations. */
  holds?: Hold[];
  vitals?: Vitals;
}

export interface NewSpoke {
  id: string;
  name: string;
  labels: Labels;
  /** The secret of a spoke that moves here from an Arc hub. */
  secret?: string;
  /** It is a hub, which relays its own spokes. */
  relay?: boolean;
  url?: string;
}

export interface Sighting {
  route: string;
  /** The latest that the contact can have been made. Unset if the hub cannot vouch for the ledger's head in it. */
  heardThrough: number | undefined;
  skewMs?: number;
  greeting?: Greeting;
}

function unknownSpoke(id: string): Fault {
  return new Fault("not_found", "unknown_spoke", `No spoke is named ${id}.`, "See `hubward spokes list`.");
}

function toSpoke({ sealed_secret: _, ...row }: Selectable<IdentityTables["spokes"]>): Spoke {
  const [vitals, holds] = [row.vitals, row.holds].map((text) => (text ? JSON.parse(text) : undefined));
  return { ...row, labels: JSON.parse(row.labels), vitals, holds };
}

/** The spokes that may deliver. */
export class Registry {
  readonly #db: Kysely<IdentityTables>;

  constructor(
    private readonly node: BaseNode,
    private readonly vault: Vault,
  ) {
    this.#db = identityTables(node.db);
  }

  /** Adds those that are new, all or none, and returns their access by ID. `via` is the relay that brings them. */
  async addNew(spokes: NewSpoke[], via?: string): Promise<Map<string, SpokeAccess>> {
    if (spokes.some(({ id }) => id === this.node.id)) {
      throw new Fault("conflict", "spoke_exists", `${this.node.id} is the hub's own ID.`, "Choose another ID.");
    }
    const added = new Map<string, SpokeAccess>();
    await this.node.db.transaction().execute(async (state) => {
      const trx = identityTables(state);
      for (const { id, name, labels, relay, url, secret = this.#freshSecret() } of spokes) {
        if (await trx.selectFrom("spokes").select("id").where("id", "=", id).executeTakeFirst()) continue;
        const origin = await trx.selectFrom("relayed").select("via").where("spoke_id", "=", id).executeTakeFirst();
        if (origin?.via !== via) {
          const message = `The hub has a history of ${id}, which came through relay ${origin?.via}.`;
          throw new Fault("conflict", "spoke_exists", message, "Choose another ID.");
        }
        if (relay) await trx.insertInto("relays").values({ spoke_id: id }).execute();
        const granted = { secret, token: await this.node.tokens.issueToSpoke(state, id) };
        const row = { id, name, url, labels: JSON.stringify(labels), ...this.#sealed(granted) };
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

  async find(id: string): Promise<Spoke | undefined> {
    const row = await this.#row(id);
    return row && toSpoke(row);
  }

  async get(id: string): Promise<Spoke> {
    const spoke = await this.find(id);
    if (!spoke) throw unknownSpoke(id);
    return spoke;
  }

  /** Labels are merged into the spoke's own; an empty value takes one away, as an empty `url` does. */
  async change(id: string, change: { name?: string; labels?: Labels; enabled?: boolean; url?: string }): Promise<void> {
    const spoke = await this.get(id);
    const merged = Object.entries({ ...spoke.labels, ...change.labels }).filter(([, value]) => value !== "");
    await this.#db
      .updateTable("spokes")
      .set({
        name: change.name,
        url: change.url === "" ? null : change.url,
        labels: change.labels && JSON.stringify(Object.fromEntries(merged)),
        enabled: (change.enabled ?? spoke.enabled) ? 1 : 0,
      })
      .where("id", "=", id)
      .execute();
  }

  /**
   * Gives a spoke a new secret. The old one overlaps it only for a spoke with a key, since no other can be told.
   * `revoke` ends all earlier secrets at once, on drives too.
   */
  async rotate(id: string, revoke: boolean): Promise<SpokeAccess & { overlaps: boolean }> {
    const row = await this.#row(id);
    if (!row) throw unknownSpoke(id);
    const old = this.#open(row.sealed_secret);
    const granted = { token: old.token, secret: this.#freshSecret() };
    const overlaps = row.public_key !== null && !revoke;
    const earlier = overlaps
      ? { outgoing: [old.secret, ...old.outgoing], former: old.former }
      : { former: revoke ? [] : [old.secret, ...old.former].slice(0, formerSecretsKept) };
    await this.#db
      .updateTable("spokes")
      .set(this.#sealed({ ...granted, ...earlier, revoked: revoke || old.revoked }))
      .where("id", "=", id)
      .execute();
    return { ...granted, overlaps };
  }

  /** Ends a rotation's overlap, once the spoke has shown that it has the new secret. */
  async noteSecretUsed(id: string, credentials: Credentials, secret: string | undefined): Promise<void> {
    const row = credentials.outgoingSecrets.length > 0 && (await this.#row(id));
    if (!row) return;
    const { outgoing, ...kept } = this.#open(row.sealed_secret);
    if (secret !== kept.secret) return;
    const former = [...outgoing, ...kept.former].slice(0, formerSecretsKept);
    const unchanged = this.#db
      .updateTable("spokes")
      .where("id", "=", id)
      .where("sealed_secret", "=", row.sealed_secret);
    await unchanged.set(this.#sealed({ ...kept, former })).execute();
  }

  /** Makes way for another device under the same ID. The old one's key, secrets and token end at once. */
  async replace(id: string, alongside: (trx: Db) => Promise<void>): Promise<SpokeAccess> {
    const old = await this.get(id);
    return this.node.db.transaction().execute(async (state) => {
      const trx = identityTables(state);
      await this.#writeOffUndeclared(state, old);
      await this.node.tokens.revokeSpoke(state, id);
      const granted = { secret: this.#freshSecret(), token: await this.node.tokens.issueToSpoke(state, id) };
      const blank = { public_key: null, hub_key: null, vitals: null, clock_skew_ms: null, last_route: null };
      await trx
        .updateTable("spokes")
        .set({ ...this.#sealed(granted), ...blank })
        .where("id", "=", id)
        .execute();
      await alongside(trx);
      return granted;
    });
  }

  /** Its files and ledger stay. */
  async remove(id: string): Promise<void> {
    await this.get(id);
    await this.node.db.transaction().execute(async (trx) => {
      await identityTables(trx).deleteFrom("spokes").where("id", "=", id).execute();
      await replaceHolds(trx, id, []);
      await identityTables(trx).deleteFrom("relays").where("spoke_id", "=", id).execute();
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
    const { secret, outgoing, former, revoked } = this.#open(row.sealed_secret);
    return { secret, outgoingSecrets: outgoing, formerSecrets: former, hasRevoked: revoked, publicKey: row.public_key };
  }

  /** Binds a spoke's key once. The caller has checked the secret, and the key's signature of the same message. */
  async bindKey(id: string, publicKey: string): Promise<void> {
    const unbound = this.#db.updateTable("spokes").where("id", "=", id).where("public_key", "is", null);
    await unbound.set({ public_key: publicKey }).execute();
    if ((await this.#row(id))?.public_key === publicKey) return;
    const remedy = `A join code serves one device. If ${id} was reinstalled, run \`hubward spokes replace ${id}\` on the hub.`;
    throw new Fault("unauthenticated", "wrong_spoke_key", `Spoke ${id} is bound to another key.`, remedy);
  }

  /** A relay vouches for the key of a spoke that it brought, which changes when that device is replaced. */
  async setKey(id: string, publicKey: string): Promise<void> {
    const old = await this.get(id);
    if (old.public_key === publicKey) return;
    if (old.public_key) await this.#writeOffUndeclared(this.node.db, old);
    await this.#db.updateTable("spokes").set({ public_key: publicKey }).where("id", "=", id).execute();
  }

  /** Notes a contact. False if its declaration was not taken, so that the spoke should make it again in full. */
  async seen(id: string, { route, heardThrough, skewMs, greeting }: Sighting): Promise<boolean> {
    const now = this.node.system.clock.now();
    const { declared, hub_key, vitals } = greeting ?? {};
    const row = this.#db.selectFrom("spokes").select(["holds", "vitals"]).where("id", "=", id);
    const before = await row.executeTakeFirst();
    const known = before?.holds ?? null;
    const isKnown = declared?.same === undefined || (known !== null && declared.same === holdsTag(JSON.parse(known)));
    const isTaken = heardThrough !== undefined && isKnown;
    const through = Math.min(heardThrough ?? 0, declared?.through ?? now);
    const holds = !declared ? null : declared.same ? known : JSON.stringify(declared.holds ?? []);
    // These two come only now and then.
    const last: Partial<Vitals> = JSON.parse(before?.vitals ?? "{}");
    const installed = last.version === vitals?.version ? last.package : undefined;
    const contact = {
      last_seen_at: now,
      last_route: route,
      clock_skew_ms: skewMs,
      hub_key,
      vitals:
        vitals && JSON.stringify({ ...vitals, bill: vitals.bill ?? last.bill, package: vitals.package ?? installed }),
    };
    // Drives and requests arrive out of order. A first declaration replaces a time of contact, which promised less.
    const isLater = sql<boolean>`(coalesce(heard_through, 0) not between ${through + 1} and ${now + clockToleranceMs}
      ${declared ? sql`or holds is null` : sql``})`;
    const update = (db: Db) => identityTables(db).updateTable("spokes").where("id", "=", id);
    if (isTaken && through > 0 && holds !== known) {
      await this.node.db.transaction().execute(async (trx) => {
        await update(trx).set(contact).execute();
        const moved = await update(trx).set({ heard_through: through, holds }).where(isLater).executeTakeFirst();
        if (moved.numUpdatedRows > 0) await replaceHolds(trx, id, declared?.holds ?? []);
      });
    } else {
      // The usual contact is one statement, which on PostgreSQL waits for no other writer.
      const moves = sql`${isLater} and coalesce(holds, '') = ${known ?? ""}`;
      const heard_through = sql<number>`case when ${moves} then ${through} else heard_through end`;
      await update(this.#db)
        .set({ ...contact, ...(isTaken && through > 0 && { heard_through }) })
        .execute();
    }
    return isTaken;
  }

  /** What a device had taken in and not declared goes with it. The next device's declarations must not cover that up. */
  async #writeOffUndeclared(trx: Db, { id, heard_through, holds }: Spoke): Promise<void> {
    if (!holds) return;
    const span = { source: "its device", until: this.node.system.clock.now() };
    for (const { tables, since } of holds.filter(({ reason }) => reason === "buffered")) {
      const reason = "it was replaced with rows in its write buffer";
      await recordSourceGap(trx, id, { ...span, tables, from: since || undefined, reason });
    }
    const from = Math.min(heard_through ?? 0, ...holds.flatMap(({ since }) => since ?? [])) || undefined;
    await recordSourceGap(trx, id, { ...span, source: "its former device", from, reason: "it was replaced" }, false);
  }

  #row(id: string): Promise<Selectable<IdentityTables["spokes"]> | undefined> {
    return this.#db.selectFrom("spokes").selectAll().where("id", "=", id).executeTakeFirst();
  }

  #open(sealed: string): z.infer<typeof access> {
    return access.parse(JSON.parse(this.vault.open(sealed)));
  }

  #sealed(all: z.input<typeof access>): Pick<IdentityTables["spokes"], "sealed_secret" | "secret_pending"> {
    return { sealed_secret: this.vault.seal(JSON.stringify(all)), secret_pending: all.outgoing?.length ? 1 : 0 };
  }

  #freshSecret(): string {
    return this.node.system.random(32).toString("hex");
  }
}
