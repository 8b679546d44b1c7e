import { inChunks } from "../../platform/state/state.js";
import { Mutex } from "../../platform/system/mutex.js";
import type { Rows } from "../../table/rows/rows.js";
import { type Limits, tooManyNames } from "../../table/rows/write.js";
import { Misfit } from "../../table/types.js";
import type { IngestDb, IngestTables } from "../schema.js";

/** Holds a node to its limits on tables and columns, across writes and restarts. */
export class Names {
  readonly #tables = new Map<string, Set<string>>();
  readonly #mutex = new Mutex();

  private constructor(
    private readonly db: IngestDb,
    private readonly limits: Limits,
  ) {}

  static async open(db: IngestDb, limits: Limits): Promise<Names> {
    const names = new Names(db, limits);
    names.#learn(await db.selectFrom("ingest_columns").selectAll().execute());
    return names;
  }

  /** Records the names that are new, or refuses the write. */
  async admit(tables: Rows[]): Promise<void> {
    if (this.#newColumns(tables).length === 0) return;
    await this.#mutex.run(async () => {
      const added = this.#newColumns(tables);
      await this.db.transaction().execute(async (trx) => {
        for (const some of inChunks(added)) {
          await trx
            .insertInto("ingest_columns")
            .values(some)
            .onConflict((conflict) => conflict.doNothing())
            .execute();
        }
      });
      this.#learn(added);
    });
  }

  /** For one write: takes the names of each line in turn, and refuses the lines that there is no room for. */
  rationer(): (table: string, columns: string[]) => void {
    const taken = new Map<string, Set<string>>();
    let tableCount = this.#tables.size;
    const refusal = (setting: keyof Limits, table: string): Misfit =>
      new Misfit(`${table} would pass ingest.${setting}, which is ${this.limits[setting]}`);
    return (table, columns) => {
      const isNew = !taken.has(table) && !this.#tables.has(table);
      if (isNew && tableCount >= this.limits.max_tables) throw refusal("max_tables", table);
      const known = taken.get(table) ?? new Set(this.#tables.get(table));
      const added = new Set(columns.filter((name) => !known.has(name)));
      if (added.size > 0 && added.size + known.size > this.limits.max_columns) throw refusal("max_columns", table);
      for (const name of added) known.add(name);
      taken.set(table, known);
      if (isNew) tableCount++;
    };
  }

  #newColumns(tables: Rows[]): IngestTables["ingest_columns"][] {
    let tableCount = this.#tables.size;
    return tables.flatMap(({ table, columns }) => {
      const known = this.#tables.get(table);
      if (!known && ++tableCount > this.limits.max_tables) throw tooManyNames("max_tables", this.limits, table);
      const added = new Set(columns.map(({ name }) => name).filter((name) => !known?.has(name)));
      if (added.size > 0 && added.size + (known?.size ?? 0) > this.limits.max_columns) {
        throw tooManyNames("max_columns", this.limits, table);
      }
      return [...added].map((name) => ({ table_name: table, name }));
    });
  }

  #learn(columns: IngestTables["ingest_columns"][]): void {
    for (const { table_name, name } of columns) {
      this.#tables.set(table_name, (this.#tables.get(table_name) ?? new Set<string>()).add(name));
    }
  }
}
