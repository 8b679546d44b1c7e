import { sql } from "kysely";
import { databaseNow } from "../../../src/platform/state/dialect.js";
import type { StoreNode } from "../../store/store.js";
import type { CatalogDb } from "./schema.js";

/** Deletes files that have left the catalog, once every reader that may have seen them has finished. */
export class Garbage {
  readonly #readers = new Set<Promise<void>>();

  constructor(
    private readonly db: CatalogDb,
    private readonly node: StoreNode,
    private readonly graceMs: number,
  ) {}

  /** How long a file stays after the first sweep that finds it. */
  get waitMs(): number {
    return this.node.coordination.hasPeers ? this.graceMs : 0;
  }

  /** Keeps every file that the catalog has now, until the returned function is called. */
  hold(): () => void {
    let release = (): void => {};
    const reader = new Promise<void>((resolve) => {
      release = resolve;
    });
    this.#readers.add(reader);
    return () => {
      this.#readers.delete(reader);
      release();
    };
  }

  /**
   * Leaves it all for another time if readers take longer than `patienceMs`, and then returns false. The caller makes
   * sure that no merge is under way, since its output is listed here until it is swapped in.
   */
  async sweep(patienceMs: number): Promise<boolean> {
    const { clock } = this.node.system;
    const pinned = this.db
      .selectFrom("catalog_pins")
      .select("until")
      .whereRef("location", "=", sql.ref("catalog_garbage.location"));
    let due = this.db
      .selectFrom("catalog_garbage")
      .select("location")
      .where(({ not, exists }) => not(exists(pinned)))
      .limit(2000);
    if (this.node.coordination.hasPeers) {
      // Other replicas' readers cannot be asked, so a file waits for longer than they take to fetch it.
      await this.db
        .updateTable("catalog_garbage")
        .set({ listed_at: databaseNow })
        .where("listed_at", "is", null)
        .execute();
      due = due.where("listed_at", "<", sql<number>`${databaseNow} - ${this.graceMs}`);
    }
    for (let rows = await due.execute(); rows.length > 0; rows = await due.execute()) {
      const done = new AbortController();
      void Promise.all(this.#readers).then(() => done.abort());
      await clock.sleep(patienceMs, done.signal);
      if (!done.signal.aborted) return false;
      const locations = rows.map(({ location }) => location);
      await this.node.store.remove(locations);
      await this.db.deleteFrom("catalog_garbage").where("location", "in", locations).execute();
    }
    return true;
  }
}
