import type { Selectable } from "kysely";
import { inChunks } from "../../src/platform/state/state.js";
import type { Identity, StateOf } from "../records/ledger/record.js";
import type { HubDb, HubTables } from "../records/schema.js";

export type Copy = Pick<Selectable<HubTables["artifacts"]>, "path" | "sha256" | "state"> & {
  damage?: string | null;
  location?: string | null;
};

/** What the hub has on some of a spoke's paths. */
export class Copies {
  readonly #byPath = new Map<string, Copy[]>();

  static async of(db: HubDb, spoke: string, paths: Iterable<string>): Promise<Copies> {
    const copies = new Copies();
    const ofSpoke = db
      .selectFrom("artifacts")
      .select(["path", "sha256", "state", "damage", "location"])
      .where("spoke_id", "=", spoke);
    for (const some of inChunks([...new Set(paths)])) {
      for (const copy of await ofSpoke.where("path", "in", some).execute()) copies.add(copy);
    }
    return copies;
  }

  add(copy: Copy): void {
    this.#byPath.set(copy.path, [...(this.#byPath.get(copy.path) ?? []), copy]);
  }

  delete({ path, sha256 }: Identity): void {
    this.#byPath.set(path, this.#byPath.get(path)?.filter((copy) => copy.sha256 !== sha256) ?? []);
  }

  find({ path, sha256 }: Identity): Copy | undefined {
    return this.#byPath.get(path)?.find((copy) => copy.sha256 === sha256);
  }

  /** A damaged copy keeps its path, and is otherwise as good as none. */
  readonly stateOf: StateOf = (artifact) => {
    const copy = this.find(artifact);
    return copy?.damage ? undefined : copy?.state;
  };

  /** The hash of the copy that has the path. */
  ownerOf(path: string): string | undefined {
    return this.#byPath.get(path)?.find((copy) => copy.state === "held")?.sha256;
  }
}
