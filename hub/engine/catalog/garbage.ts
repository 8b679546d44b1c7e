import type { HubNode } from "../../node.js";
import type { CatalogDb } from "./schema.js";

/** Deletes files that have left the catalog, once every reader that may have seen them has finished. */
export class Garbage {
  readonly #readers = new Set<Promise<void>>();

  constructor(
    private readonly db: CatalogDb,
    private readonly node: HubNode,
  ) {}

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
   * Leaves it all for another time if readers take longer than `patienceMs`. The caller makes sure that no merge is
   * under way, since its output is listed here until it is swapped in.
   */
  async sweep(patienceMs: number): Promise<void> {
    for (;;) {
      const rows = await this.db.selectFrom("catalog_garbage").select("location").limit(2000).execute();
      if (rows.length === 0) return;
      const done = new AbortController();
      void Promise.all(this.#readers).then(() => done.abort());
      await this.node.system.clock.sleep(patienceMs, done.signal);
      if (!done.signal.aborted) return;
      const locations = rows.map(({ location }) => location);
      await this.node.store.remove(locations);
      await this.db.deleteFrom("catalog_garbage").where("location", "in", locations).execute();
    }
  }
}
