// A table's columns are worked out from the layouts of its artifacts, in order of arrival. A new artifact adds to
// them. Anything that takes evidence away, or changes the rules, works them out again from the start.
import { sql } from "kysely";
import { inChunks } from "../../../src/platform/state/state.js";
import { type Column, Columns, emptyColumn } from "../../../src/sql/files/columns.js";
import type { Field, Layout } from "../../../src/sql/files/fields.js";
import type { Inspection, Shape } from "../../../src/sql/files/inspect.js";
import { isNumber } from "../../../src/sql/files/types.js";
import { fold } from "../../../src/sql/quote.js";
import { hiddenIds } from "./files.js";
import type { CatalogDb, CatalogTables } from "./schema.js";
import { layoutsOf } from "./tables.js";

type Row = CatalogTables["catalog_columns"];
const pageArtifacts = 10_000;

function rowsOf(db: CatalogDb, table: number): Promise<Row[]> {
  return db.selectFrom("catalog_columns").selectAll().where("table_id", "=", table).orderBy("id").execute();
}

/** A name that the table has had before gets its old ID. */
function startWith(rows: Row[], columns: Column[]): Columns {
  const ids = new Map(rows.map(({ name, id }) => [fold(name), id]));
  let last = rows.at(-1)?.id ?? 0;
  return new Columns(columns, (name) => ids.get(fold(name)) ?? ++last);
}

async function save(trx: CatalogDb, table_id: number, rows: Row[], columns: Column[]): Promise<void> {
  const before = new Map(rows.map((row) => [row.id, row]));
  // A column that only retracted files had stays, so that queries which name it go on working.
  const left = rows.map((row): Row => {
    const empty = { ...row, ...emptyColumn(row.id, row.name, row.type), clash_of: row.clash_of, unit: null };
    return { ...empty, unused: row.clash_of === null ? 0 : 1 };
  });
  const after = new Map(left.map((row) => [row.id, row]));
  for (const { id, name, unit = null, whole = null, ...column } of columns) {
    const { inherited = null, name: known = name } = before.get(id) ?? {};
    after.set(id, { ...column, table_id, id, name: known, unit, whole, inherited, unused: 0 });
  }
  const changed = [...after.values()].filter((row) =>
    Object.entries(row).some(([key, value]) => before.get(row.id)?.[key as keyof Row] !== value),
  );
  for (const some of inChunks(changed)) {
    const ids = some.map(({ id }) => id);
    await trx.deleteFrom("catalog_columns").where("table_id", "=", table_id).where("id", "in", ids).execute();
    await trx.insertInto("catalog_columns").values(some).execute();
  }
}

async function absorbInto(trx: CatalogDb, table: number, artifacts: { id: number; shape: Shape }[]): Promise<void> {
  const rows = await rowsOf(trx, table);
  const columns = startWith(
    rows,
    rows.filter(({ unused }) => !unused).map((row) => ({ ...row })),
  );
  let isOutvoted = false;
  for (const { id, shape } of artifacts) {
    for (const field of shape.fields) columns.absorb(field);
    const used: Record<number, number> = {};
    const filled = ({ source }: Field): number => {
      const count = shape.filled[source];
      if (count !== undefined) used[source] = count;
      return count ?? shape.rows;
    };
    if (columns.count(shape, filled).length > 0) isOutvoted = true;
    if (Object.keys(used).length === 0) continue;
    const update = trx.updateTable("catalog_artifacts").set({ filled: JSON.stringify(used) });
    await update.where("artifact_id", "=", id).execute();
  }
  await save(trx, table, rows, columns.all);
  if (isOutvoted) await retype(trx, table);
}

/** Takes in new artifacts, which are in `catalog_artifacts` by now. */
export async function absorbArtifacts(
  trx: CatalogDb,
  artifacts: { id: number; inspection: Inspection }[],
): Promise<void> {
  const shapes = new Map(artifacts.map(({ id, inspection }) => [id, inspection as Shape]));
  const counted = await trx
    .selectFrom("catalog_artifacts")
    .innerJoin("catalog_layouts", "id", "layout_id")
    .select(["artifact_id", "table_id"])
    .where("artifact_id", "in", [...shapes.keys()])
    .where("artifact_id", "not in", hiddenIds(trx))
    .orderBy("artifact_id")
    .execute();
  for (const table of new Set(counted.map(({ table_id }) => table_id))) {
    const own = counted.filter(({ table_id }) => table_id === table);
    await absorbInto(
      trx,
      table,
      own.map(({ artifact_id: id }) => ({ id, shape: shapes.get(id) as Shape })),
    );
  }
}

/** The artifacts that count for a table's types, oldest first. Those that have expired still do. */
async function* evidenceOf(
  db: CatalogDb,
  table: number,
): AsyncGenerator<{ layout_id: number; rows: number; filled: string | null }[]> {
  const own = db.selectFrom("catalog_layouts").select("id").where("table_id", "=", table);
  const inherited = await own.where("digest", "like", "inherited %").orderBy("id").execute();
  yield inherited.map(({ id }) => ({ layout_id: id, rows: 0, filled: null }));
  for (let after: number | undefined = 0; after !== undefined; ) {
    const page: { artifact_id: number; layout_id: number; rows: number; filled: string | null }[] = await db
      .selectFrom("catalog_artifacts")
      .select(["artifact_id", "layout_id", "rows", "filled"])
      .where("artifact_id", ">", after)
      .where("layout_id", "in", own)
      .where("artifact_id", "not in", hiddenIds(db))
      .orderBy("artifact_id")
      .limit(pageArtifacts)
      .$narrowType<{ layout_id: number }>()
      .execute();
    yield page;
    after = page[pageArtifacts - 1]?.artifact_id;
  }
}

/** What no file can take back: a type that was pinned, or that 0.1.0 gave the column. */
function fixedColumns(rows: Row[]): Column[] {
  return rows.flatMap(({ id, name, type, clash_of, pinned, inherited }): Column[] => {
    const empty = { ...emptyColumn(id, name, type), clash_of };
    if (pinned) return [{ ...empty, values: "any", pinned }];
    return inherited === null ? [] : [{ ...empty, ...JSON.parse(inherited) }];
  });
}

async function derive(db: CatalogDb, table: number, rows: Row[]): Promise<Column[]> {
  const first = startWith(rows, fixedColumns(rows));
  const layouts = new Map<number, Layout>();
  const settled = new Set<number>();
  const numeric = new Set<string>();
  for await (const page of evidenceOf(db, table)) {
    const unseen = page.map(({ layout_id }) => layout_id).filter((id) => !layouts.has(id));
    const fresh = await layoutsOf(db, unseen);
    for (const { layout_id, rows: count, filled } of page) {
      if (settled.has(layout_id)) continue;
      const layout = layouts.get(layout_id) ?? (fresh.get(layout_id) as Layout);
      if (!layouts.has(layout_id)) for (const field of layout.fields) first.absorb(field);
      layouts.set(layout_id, layout);
      const counts: Record<number, number> = JSON.parse(filled ?? "{}");
      for (const name of first.count(layout, ({ source }) => counts[source] ?? count)) numeric.add(name);
      if (layout.fields.every(({ name }) => first.named(name)?.texts === null)) settled.add(layout_id);
    }
  }
  if (numeric.size === 0) return first.all;

  // Where numbers have outvoted the text, they count as having come first.
  const known = new Map([...rows, ...first.all].map((column) => [column.id, column as Row]));
  const columns = startWith(
    [...known.values()].sort((a, b) => a.id - b.id),
    fixedColumns(rows),
  );
  const fields = [...layouts.values()].flatMap((layout) => layout.fields);
  for (const field of fields) if (numeric.has(fold(field.name)) && isNumber(field.type)) columns.absorb(field);
  for (const field of fields) columns.absorb(field);
  return columns.all.map((column) => {
    const { texts = null, numbers = null } = first.named(column.name) ?? {};
    return { ...column, texts, numbers };
  });
}

/** Has rollups and `on_arrival` look at all of a table's rows again. */
async function noteAllChanged(trx: CatalogDb, table: number): Promise<void> {
  // The catalog's spans are a millisecond too wide at each end.
  const spans = trx
    .selectFrom("catalog_files")
    .select(["table_id", sql<number>`min_time + 1`.as("from"), sql<number>`max_time - 1`.as("to")])
    .where("table_id", "=", table)
    .where("rows", ">", 0);
  await trx.insertInto("catalog_changes").columns(["table_id", "min_time", "max_time"]).expression(spans).execute();
}

export interface Pin {
  id: number;
  /** Unset to free the column. */
  type?: string;
  /** Saves nothing. */
  isTrial: boolean;
}

/** Works out a table's columns from the start, after pinning or freeing one if that is asked. */
export async function retype(trx: CatalogDb, table: number, pin?: Pin): Promise<Column[]> {
  const rows = await rowsOf(trx, table);
  const wanted = rows.map((row): Row => {
    return row.id === pin?.id ? { ...row, type: pin.type ?? row.type, pinned: pin.type ? 1 : 0 } : row;
  });
  const columns = await derive(trx, table, wanted);
  if (pin?.isTrial) return columns;
  await save(trx, table, rows, columns);
  const before = new Map(rows.map(({ id, type }) => [id, type]));
  if (columns.some(({ id, type }) => (before.get(id) ?? type) !== type)) await noteAllChanged(trx, table);
  return columns;
}

/** For the tables of artifacts that have been hidden, or are shown again. */
export async function retypeTablesOf(trx: CatalogDb, artifacts: number[]): Promise<void> {
  const tables = new Set<number>();
  const parts = trx.selectFrom("catalog_artifacts").innerJoin("catalog_layouts", "id", "layout_id");
  for (const some of inChunks(artifacts)) {
    for (const { table_id } of await parts.select("table_id").distinct().where("artifact_id", "in", some).execute())
      tables.add(table_id);
  }
  for (const table of tables) await retype(trx, table);
}

/** Gives the tables that 0.1.0 left a column for each value that it could not convert. */
export async function retypeInherited(trx: CatalogDb): Promise<void> {
  const due = trx.updateTable("catalog_tables").set({ untyped: 0 }).where("untyped", "=", 1).returning("id");
  for (const { id } of await due.execute()) await retype(trx, id);
}
