// A fleet's originals may be a million, and most are in a copy already. So only their IDs are listed.
import { sql } from "kysely";
import { inChunks } from "../../../src/platform/state/state.js";
import { type CatalogDb, frozenTier } from "../catalog/schema.js";
import { type Input, selectInputs, withLayouts } from "../compaction/merge.js";

/** The originals that a table had at one moment. */
export class Originals {
  private constructor(
    private readonly bySpoke: Map<string, string>,
    private readonly hidden: Pick<Set<number>, "has">,
  ) {}

  /** Those with rows, but for the `hidden` files. */
  static async list(db: CatalogDb, table: number, hidden: Pick<Set<number>, "has">): Promise<Originals> {
    const ids = sql<string>`string_agg('[' || file.artifact_id || ',' || file.id || ']', ',')`;
    const rows = await db
      .selectFrom("catalog_files as file")
      .select(["spoke_id", ids.as("ids")])
      .where("table_id", "=", table)
      .where("artifact_id", "is not", null)
      .where("problem", "is", null)
      .where("tier", "<", frozenTier)
      .where("rows", ">", 0)
      .groupBy("spoke_id")
      .orderBy("spoke_id")
      .execute();
    return new Originals(new Map(rows.map((row) => [row.spoke_id, row.ids])), hidden);
  }

  get spokes(): Iterable<string> {
    return this.bySpoke.keys();
  }

  /** Each file's ID, by its artifact's. */
  of(spoke: string): Map<number, number> {
    const pairs: [artifact: number, file: number][] = JSON.parse(`[${this.bySpoke.get(spoke) ?? ""}]`);
    return new Map(pairs.filter(([, file]) => !this.hidden.has(file)));
  }
}

/** The files of a part of `Originals.of`. One that has left its table since is passed over. */
export async function inputsOf(db: CatalogDb, files: Map<number, number>): Promise<Input[]> {
  const inputs: Input[] = [];
  for (const some of inChunks([...files.values()].sort((a, b) => a - b))) {
    const rows = await selectInputs(db).where("file.id", "in", some).orderBy("file.id").execute();
    const same = rows.filter(({ id, artifact_id }) => files.get(artifact_id ?? 0) === id);
    inputs.push(...(await withLayouts(db, same)));
  }
  return inputs;
}
