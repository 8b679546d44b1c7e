import { inChunks } from "../../src/platform/state/state.js";
import type { Artifact } from "./artifacts.js";
import type { Db } from "./db.js";
import type { ArtifactKey, StateOf } from "./ledger/record.js";
import { recordTables } from "./schema.js";
import { isOnPaths } from "./stored-form.js";

export type Copy = Pick<Artifact, "path" | "sha256" | "state"> & Partial<Pick<Artifact, "damage" | "location">>;

/** What the hub has on some of a spoke's paths. */
export class Copies {
  readonly #byPath = new Map<string, Copy[]>();

  static async of(db: Db, spoke: string, paths: Iterable<string>): Promise<Copies> {
    const copies = new Copies();
    const ofSpoke = recordTables(db)
      .selectFrom("artifacts")
      .select(["path", "sha256", "state", "damage", "location"])
      .where("spoke_id", "=", spoke);
    for (const some of inChunks([...new Set(paths)])) {
      for (const copy of await ofSpoke.where(isOnPaths(some)).execute()) copies.add(copy);
    }
    return copies;
  }

  add(copy: Copy): void {
    this.#byPath.set(copy.path, [...this.on(copy.path), copy]);
  }

  delete({ path, sha256 }: ArtifactKey): void {
    this.#byPath.set(
      path,
      this.on(path).filter((copy) => copy.sha256 !== sha256),
    );
  }

  on(path: string): Copy[] {
    return this.#byPath.get(path) ?? [];
  }

  find({ path, sha256 }: ArtifactKey): Copy | undefined {
    return this.on(path).find((copy) => copy.sha256 === sha256);
  }

  /** A damaged copy keeps its path, and is otherwise as good as none. */
  readonly stateOf: StateOf = (artifact) => {
    const copy = this.find(artifact);
    return copy?.damage ? undefined : copy?.state;
  };

  /** The hash of the copy that has the path. */
  ownerOf(path: string): string | undefined {
    return this.on(path).find((copy) => copy.state === "held")?.sha256;
  }
}
