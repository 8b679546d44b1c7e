import type { IngestDb } from "../schema.js";

/** What a session was last subscribed to, which a broker cannot be asked. */
export class SessionTopics {
  constructor(
    private readonly db: IngestDb,
    private readonly session: string,
  ) {}

  async load(): Promise<string[]> {
    const rows = await this.db.selectFrom("mqtt_topics").select("topic").where("session", "=", this.session).execute();
    return rows.map(({ topic }) => topic);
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
