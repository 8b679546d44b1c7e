import type { Kysely } from "kysely";
import { sha256 } from "../../../protocol/crypto.js";
import { Fault } from "../../../protocol/fault.js";
import type { Migrated, State } from "../state/state.js";
import type { System } from "../system/system.js";
import { isoTime } from "../text/format.js";
import type { Caller, Level } from "./caller.js";
import { allowsSpoke, isLimited, type Scope } from "./scope.js";

type Tables = {
  tokens: {
    name: string;
    hash: string;
    level: Level;
    spoke_id: string | null;
    created_at: number;
    expires_at: number | null;
    /** A `Scope` in JSON. */
    scope: string | null;
  };
};

export interface TokenInfo extends Scope {
  name: string;
  level: Level;
  created_at: string;
  expires_at: string | null;
}

export const tokenSchema: Migrated = {
  name: "tokens",
  migrations: [
    (db) =>
      db.schema
        .createTable("tokens")
        .addColumn("name", "text", (column) => column.primaryKey())
        .addColumn("hash", "text", (column) => column.notNull().unique())
        .addColumn("level", "text", (column) => column.notNull())
        .addColumn("spoke_id", "text")
        .addColumn("created_at", "bigint", (column) => column.notNull())
        .addColumn("expires_at", "bigint")
        .addColumn("scope", "text")
        .execute(),
  ],
};

/** API tokens. Only their hashes are stored; they are random, so a slow hash would add nothing. */
export class Tokens {
  readonly #db: Kysely<Tables>;
  /** Finds the spokes that have all of some labels. Only a hub sets it. */
  spokesLabelled?: (labels: Record<string, string>) => Promise<string[]>;

  constructor(
    db: State,
    private readonly system: System,
  ) {
    this.#db = db.withTables<Tables>();
  }

  async add(
    name: string,
    level: Exclude<Level, "spoke">,
    limits: { expiresAt?: number; scope?: Scope } = {},
  ): Promise<string> {
    if (limits.scope?.labels && !this.spokesLabelled) {
      const remedy = "Make the token on the hub, or limit it with --database.";
      throw new Fault("usage", "wrong_role", "Only a hub knows the labels of spokes.", remedy);
    }
    const token = this.#fresh();
    const { numInsertedOrUpdatedRows } = await this.#db
      .insertInto("tokens")
      .values({
        name,
        level,
        hash: sha256(token),
        spoke_id: null,
        created_at: this.system.clock.now(),
        expires_at: limits.expiresAt,
        scope: isLimited(limits.scope) ? JSON.stringify(limits.scope) : null,
      })
      .onConflict((conflict) => conflict.column("name").doNothing())
      .executeTakeFirstOrThrow();
    if (numInsertedOrUpdatedRows) return token;
    throw new Fault("conflict", "token_exists", `A token named ${name} exists.`, "Revoke it, or use another name.");
  }

  /** Gives a spoke its one token, in place of any that it had. */
  async issueToSpoke(trx: State, spoke: string): Promise<string> {
    const token = this.#fresh();
    await this.revokeSpoke(trx, spoke);
    const row = { name: `spoke:${spoke}`, hash: sha256(token), spoke_id: spoke, created_at: this.system.clock.now() };
    await trx
      .withTables<Tables>()
      .insertInto("tokens")
      .values({ ...row, level: "spoke" })
      .execute();
    return token;
  }

  async revokeSpoke(trx: State, spoke: string): Promise<void> {
    await trx.withTables<Tables>().deleteFrom("tokens").where("name", "=", `spoke:${spoke}`).execute();
  }

  find(token: string): Promise<Caller | undefined> {
    return this.findByHash(sha256(token));
  }

  async findByHash(hash: string): Promise<Caller | undefined> {
    const row = await this.#db.selectFrom("tokens").selectAll().where("hash", "=", hash).executeTakeFirst();
    if (!row || (row.expires_at !== null && row.expires_at <= this.system.clock.now())) return undefined;
    const scope = row.scope === null ? undefined : await this.#asOfNow(JSON.parse(row.scope));
    return { name: row.name, level: row.level, spoke: row.spoke_id ?? undefined, scope };
  }

  /** The time at which a token that is made now, to last `ms`, expires. */
  expiryAfter(ms: number): number {
    return this.system.clock.now() + ms;
  }

  async list(): Promise<TokenInfo[]> {
    const rows = await this.#db
      .selectFrom("tokens")
      .selectAll()
      .where("level", "!=", "spoke")
      .orderBy("name")
      .execute();
    return rows.map(({ name, level, created_at, expires_at, scope }) => ({
      name,
      level,
      created_at: new Date(created_at).toISOString(),
      expires_at: isoTime(expires_at) ?? null,
      ...JSON.parse(scope ?? "{}"),
    }));
  }

  async revoke(name: string): Promise<void> {
    const { numDeletedRows } = await this.#db
      .deleteFrom("tokens")
      .where("name", "=", name)
      .where("level", "!=", "spoke")
      .executeTakeFirstOrThrow();
    if (numDeletedRows) return;
    throw new Fault("not_found", "unknown_token", `No token is named ${name}.`, "See `hubward tokens list`.");
  }

  async #asOfNow(scope: Scope): Promise<Scope> {
    if (!scope.labels) return scope;
    const labelled = (await this.spokesLabelled?.(scope.labels)) ?? [];
    return { ...scope, spokes: labelled.filter((spoke) => allowsSpoke(scope, spoke)) };
  }

  #fresh(): string {
    return `hwt_${this.system.random(24).toString("base64url")}`;
  }
}
