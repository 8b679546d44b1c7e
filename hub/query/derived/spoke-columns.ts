// A rollup's rows are the hub's own. One that never mixes spokes has a column that says whose each row is.
import { stepState } from "../../../src/pipeline/runs/step-states.js";
import type { State } from "../../../src/platform/state/state.js";
import type { SqlProcess } from "../../../src/sql/engine/pool.js";
import { fold } from "../../../src/sql/quote.js";
import { type Cursor, storedName } from "./intervals.js";
import type { Derivation } from "./schema.js";

/** For one query, whose SQL process it uses. */
export class SpokeColumns {
  constructor(
    private readonly db: State,
    private readonly child: SqlProcess,
    private readonly derivations: Derivation[],
  ) {}

  isDerived(table: string): boolean {
    return this.#linksOf(table).length > 0;
  }

  /** Unset where a derived table's row may come from several spokes. `trail` ends a loop. */
  async of(table: string, trail: string[] = []): Promise<string | undefined> {
    const [link, ...others] = this.#linksOf(table);
    if (!link) return "_spoke";
    if (link.kind !== "rollup" || link.query === undefined || others.length > 0 || trail.includes(link.table))
      return undefined;
    // After an edit, the rows are still those of the old query.
    const cursor = (await stepState(this.db, link.pipeline, link.step, "cursor")) as Cursor | undefined;
    const key = cursor?.digest === link.digest && (await this.of(link.source, [...trail, link.table]));
    const column = key && (await this.child.call("keyedBy", link.query, link.source, key));
    return column ? storedName(column) : undefined;
  }

  #linksOf(table: string): Derivation[] {
    return this.derivations.filter((link) => link.table === fold(table));
  }
}
