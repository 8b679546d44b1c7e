import { Fault } from "../../../protocol/fault.js";
import type { Coordination } from "../../platform/state/coordination.js";
import { inChunks } from "../../platform/state/state.js";
import type { IngestDb } from "../schema.js";
import type { WriteKey } from "./segment.js";

const keptKeys = 100_000;

/** Idempotency keys. Each is durable with its write: in the log first, then in the commit that flushes it. */
export class Keys {
  /** The digest of each write that is still in the log, once that write is durable. */
  readonly #inLog = new Map<string, Promise<string>>();

  constructor(
    private readonly db: IngestDb,
    private readonly coordination: Coordination,
  ) {}

  /** Calls `append` unless this key's write has been stored already. */
  async once(key: WriteKey, append: () => Promise<void>): Promise<void> {
    let stored = this.#inLog.get(key.id);
    if (!stored) {
      stored = this.#store(key, append);
      this.#inLog.set(key.id, stored);
    }
    if ((await stored) === key.digest) return;
    const message = "This Idempotency-Key was used for another write.";
    throw new Fault("conflict", "key_reused", message, "Give each write a key of its own, and keep it for retries.");
  }

  async save(trx: IngestDb, keys: WriteKey[]): Promise<void> {
    if (keys.length === 0) return;
    const query = trx.selectFrom("ingest_keys").select(({ fn }) => fn.max<number | null>("number").as("last"));
    const last = Number((await query.executeTakeFirstOrThrow()).last);
    for (const some of inChunks(keys.map((key, index) => ({ ...key, number: last + index + 1 })))) {
      await trx
        .insertInto("ingest_keys")
        .values(some)
        .onConflict((conflict) => conflict.column("id").doNothing())
        .execute();
    }
    await trx
      .deleteFrom("ingest_keys")
      .where("number", "<=", last + keys.length - keptKeys)
      .execute();
  }

  /** Called once `save` has committed. */
  forget(keys: WriteKey[]): void {
    for (const { id } of keys) this.#inLog.delete(id);
  }

  async #store({ id, digest }: WriteKey, append: () => Promise<void>): Promise<string> {
    let appended = false;
    const unlessKnown = async (): Promise<string> => {
      const known = await this.db.selectFrom("ingest_keys").select("digest").where("id", "=", id).executeTakeFirst();
      if (known) return known.digest;
      await append();
      appended = true;
      // A retry may reach another replica before this log is flushed. If this fails, the flush saves the key.
      if (this.coordination.hasPeers)
        await this.db
          .transaction()
          .execute((trx) => this.save(trx, [{ id, digest }]))
          .catch(() => {});
      return digest;
    };
    try {
      // It may even get there while this one is under way.
      return await this.coordination.exclusively(`write ${id}`, unlessKnown);
    } finally {
      if (!appended) this.#inLog.delete(id);
    }
  }
}
