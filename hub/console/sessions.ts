import type { Kysely } from "kysely";
import { sha256 } from "../../protocol/crypto.js";
import type { Caller } from "../../src/platform/auth/caller.js";
import type { BaseNode } from "../../src/platform/module.js";
import type { Migration } from "../../src/platform/state/state.js";

type Tables = { sessions: { hash: string; token_hash: string; expires_at: number } };

export const createSessions: Migration = ({ schema }) =>
  schema
    .createTable("sessions")
    .addColumn("hash", "text", (column) => column.primaryKey())
    .addColumn("token_hash", "text", (column) => column.notNull())
    .addColumn("expires_at", "bigint", (column) => column.notNull())
    .execute();

/** Sessions are in the hub's state, so any replica knows them. Each stands for a token, and is worth no more. */
export class Sessions {
  readonly #db: Kysely<Tables>;

  constructor(
    private readonly node: BaseNode,
    readonly lifeMs: number,
  ) {
    this.#db = node.db.withTables<Tables>();
  }

  /** Returns the cookie's value. */
  async begin(token: string): Promise<string> {
    const { clock, random } = this.node.system;
    const session = random(32).toString("base64url");
    await this.#db.deleteFrom("sessions").where("expires_at", "<=", clock.now()).execute();
    const row = { hash: sha256(session), token_hash: sha256(token), expires_at: clock.now() + this.lifeMs };
    await this.#db.insertInto("sessions").values(row).execute();
    return session;
  }

  async callerOf(session: string): Promise<Caller | undefined> {
    const row = await this.#db
      .selectFrom("sessions")
      .select("token_hash")
      .where("hash", "=", sha256(session))
      .where("expires_at", ">", this.node.system.clock.now())
      .executeTakeFirst();
    return row && this.node.tokens.findByHash(row.token_hash);
  }

  async end(session: string): Promise<void> {
    await this.#db.deleteFrom("sessions").where("hash", "=", sha256(session)).execute();
  }
}
