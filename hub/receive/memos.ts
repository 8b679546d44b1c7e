import type { Kysely } from "kysely";
import { memoId, memoLimits } from "../../protocol/compact/envelope.js";
import type { BaseNode } from "../../src/platform/module.js";
import { since } from "../../src/platform/state/state.js";

type Tables = {
  /** `content` is base64. */
  memos: { spoke_id: string; id: string; content: string; stored_at: number };
  /** The X25519 key that a spoke has named in a request signed by `public_key`. */
  box_keys: { spoke_id: string; public_key: string; box_key: string };
};

export const createMemos = since("0.2.0", async ({ schema }) => {
  await schema
    .createTable("memos")
    .addColumn("spoke_id", "text", (column) => column.notNull())
    .addColumn("id", "text", (column) => column.notNull())
    .addColumn("content", "text", (column) => column.notNull())
    .addColumn("stored_at", "bigint", (column) => column.notNull())
    .addPrimaryKeyConstraint("memos_key", ["spoke_id", "id"])
    .execute();
  await schema
    .createTable("box_keys")
    .addColumn("spoke_id", "text", (column) => column.primaryKey())
    .addColumn("public_key", "text", (column) => column.notNull())
    .addColumn("box_key", "text", (column) => column.notNull())
    .execute();
});

/** What spokes have said once, and need not repeat. Replicas share it. Losing it costs a spoke one plain contact. */
export class Memos {
  readonly #db: Kysely<Tables>;

  constructor(private readonly node: BaseNode) {
    this.#db = node.db.withTables<Tables>();
  }

  async boxKeyOf(spoke: string, publicKey: string): Promise<string | undefined> {
    const row = this.#db.selectFrom("box_keys").select("box_key").where("spoke_id", "=", spoke);
    return (await row.where("public_key", "=", publicKey).executeTakeFirst())?.box_key;
  }

  async setBoxKey(spoke_id: string, public_key: string, box_key: string): Promise<void> {
    if ((await this.boxKeyOf(spoke_id, public_key)) === box_key) return;
    await this.#db
      .insertInto("box_keys")
      .values({ spoke_id, public_key, box_key })
      .onConflict((conflict) => conflict.column("spoke_id").doUpdateSet({ public_key, box_key }))
      .execute();
  }

  async recall(spoke: string, id: string): Promise<Buffer | undefined> {
    const memos = this.#db.selectFrom("memos").select("content").where("spoke_id", "=", spoke);
    const row = await memos.where("id", "=", id).executeTakeFirst();
    return row && Buffer.from(row.content, "base64");
  }

  /** Keeps a text, and drops the spoke's oldest beyond the limit. */
  async remember(spoke_id: string, text: Buffer): Promise<void> {
    const stored_at = this.node.system.clock.now();
    await this.#db
      .insertInto("memos")
      .values({ spoke_id, id: memoId(text), content: text.toString("base64"), stored_at })
      .onConflict((conflict) => conflict.columns(["spoke_id", "id"]).doUpdateSet({ stored_at }))
      .execute();
    const all = this.#db.selectFrom("memos").select("id").where("spoke_id", "=", spoke_id);
    const kept = all
      .where("id", "!=", memoId(text))
      .orderBy("stored_at", "desc")
      .limit(memoLimits.count - 1);
    const others = this.#db.deleteFrom("memos").where("spoke_id", "=", spoke_id).where("id", "!=", memoId(text));
    await others.where("id", "not in", kept).execute();
  }
}
