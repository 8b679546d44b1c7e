import type { IngestDb, IngestTables } from "../schema.js";

export type SessionState = Omit<IngestTables["mqtt_sessions"], "session">;

/** What a broker cannot be asked about a session: what it was last subscribed to, and when it was last connected. */
export class SessionRecord {
  constructor(
    private readonly db: IngestDb,
    readonly session: string,
  ) {}

  async load(): Promise<string[]> {
    const rows = await this.db.selectFrom("mqtt_topics").select("topic").where("session", "=", this.session).execute();
    return rows.map(({ topic }) => topic);
  }

  /** Zero if the session was never connected, or only by 0.1.0. */
  async state(): Promise<SessionState> {
    const sessions = this.db.selectFrom("mqtt_sessions").select(["connected_at", "quarantined"]);
    return (
      (await sessions.where("session", "=", this.session).executeTakeFirst()) ?? { connected_at: 0, quarantined: 0 }
    );
  }

  async saveState(state: SessionState): Promise<void> {
    await this.db
      .insertInto("mqtt_sessions")
      .values({ session: this.session, ...state })
      .onConflict((conflict) => conflict.column("session").doUpdateSet(state))
      .execute();
  }

  async save(topics: string[]): Promise<void> {
    const { session } = this;
    await this.db.transaction().execute(async (trx) => {
      await trx.deleteFrom("mqtt_topics").where("session", "=", session).execute();
      await trx
        .insertInto("mqtt_topics")
        .values(topics.map((topic) => ({ session, topic })))
        .execute();
    });
  }
}
