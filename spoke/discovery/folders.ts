import fs from "node:fs";
import { setImmediate } from "node:timers/promises";
import { inChunks, type State } from "../../src/platform/state/state.js";
import type { SpokeTables } from "../schema.js";

/** Remembers which folders of `data/` are fully known, so that a scan lists only those that have changed. */
export class FolderIndex {
  readonly #unsaved = new Map<string, number | null | undefined>();

  private constructor(
    private readonly root: string,
    /** Each folder's change time when it was last fully known. The root is the empty path. */
    private readonly known: Map<string, number | null>,
  ) {}

  static async open(db: State, root: string): Promise<FolderIndex> {
    const rows = await db.withTables<SpokeTables>().selectFrom("folders").selectAll().execute();
    return new FolderIndex(root, new Map([["", null], ...rows.map((row) => [row.path, row.changed_at] as const)]));
  }

  has(folder: string): boolean {
    return this.known.has(folder);
  }

  /** The folders to list again, in rising order. */
  async changed(): Promise<string[]> {
    const changed: string[] = [];
    let count = 0;
    for (const [folder, changedAt] of this.known) {
      if (changedAt === null || this.#changeTimeOf(folder) !== changedAt) changed.push(folder);
      if (++count % 2000 === 0) await setImmediate();
    }
    return changed.sort();
  }

  /** Null means that it must be listed again, and `undefined` that it is gone. */
  set(folder: string, changedAt: number | null | undefined): void {
    if (this.known.get(folder) === changedAt) return;
    if (changedAt === undefined) this.known.delete(folder);
    else this.known.set(folder, changedAt);
    this.#unsaved.set(folder, changedAt);
  }

  /** After a failed commit, nothing that the scan learnt can be trusted. */
  distrustUnsaved(): void {
    for (const folder of this.#unsaved.keys()) this.set(folder, null);
  }

  distrustAll(): void {
    for (const folder of this.known.keys()) this.set(folder, null);
  }

  get isSaved(): boolean {
    return this.#unsaved.size === 0;
  }

  /** Writes the changes in the caller's transaction, and returns what to call once that has committed. */
  async save(trx: State): Promise<() => void> {
    const db = trx.withTables<SpokeTables>();
    const saving = [...this.#unsaved];
    for (const some of inChunks(saving)) {
      await db
        .deleteFrom("folders")
        .where(
          "path",
          "in",
          some.map(([path]) => path),
        )
        .execute();
      const rows = some.flatMap(([path, changed_at]) => (changed_at === undefined ? [] : [{ path, changed_at }]));
      if (rows.length > 0) await db.insertInto("folders").values(rows).execute();
    }
    return () => {
      for (const [folder, changedAt] of saving)
        if (this.#unsaved.get(folder) === changedAt) this.#unsaved.delete(folder);
    };
  }

  #changeTimeOf(folder: string): number | undefined {
    try {
      return fs.statSync(`${this.root}/${folder}`).ctimeMs;
    } catch {
      return undefined;
    }
  }
}
