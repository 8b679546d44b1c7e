import { Fault } from "../../../protocol/fault.js";
import { suggestion } from "../../../src/platform/text/suggest.js";
import type { Column } from "../../../src/sql/files/columns.js";
import { countMisfits } from "../../../src/sql/files/views.js";
import { fold } from "../../../src/sql/quote.js";
import { parseType, type Type, typeNames } from "../../../src/table/types.js";
import { retype } from "../../tables/catalog/columns.js";
import { onlyTables } from "../../tables/catalog/queue.js";
import { columnsOf, requireTable, type Table, tableName } from "../../tables/catalog/tables.js";
import type { Engine } from "../../tables/engine.js";
import { readableFiles } from "../table-scan.js";

export interface Pinned {
  table: string;
  column: string;
  /** The type that it had. */
  was: string;
  type: string;
  pinned: boolean;
  dry_run: boolean;
  /** How many values it has, and how many of them do not fit the type. Unset for `auto`. */
  values?: number;
  misfits?: number;
  examples?: string[];
}

const sqlTypes: Partial<Record<Type, string>> = {
  integer: "BIGINT",
  text: "VARCHAR",
  binary: "BLOB",
  timestamp: "TIMESTAMP WITH TIME ZONE",
};

/** Takes the names of pipeline files, and those that `DESCRIBE` shows. */
function sqlTypeOf(name: string): string {
  const spelled = name.trim().replace(/\s+/g, " ").toUpperCase();
  if (/^(U(TINY|SMALL|BIG)INT|UINTEGER|TIMESTAMP WITH TIME ZONE)$/.test(spelled)) return spelled;
  const type = parseType(name);
  if (type) return sqlTypes[type] ?? type.toUpperCase();
  throw new Fault("usage", "unknown_type", `${name} is not a type for a column.`, `Use ${typeNames}, or auto.`);
}

async function requireColumn({ db }: Engine, table: Table, name: string): Promise<Column> {
  const columns = await columnsOf(db, table.id);
  const column = columns.find((one) => fold(one.name) === fold(name));
  if (column) return column;
  const names = columns.map((one) => one.name);
  const remedy = `${suggestion(name, names)}\`hubward columns list ${tableName(table)}\` shows its columns.`;
  throw new Fault("not_found", "unknown_column", `${tableName(table)} has no column ${name}.`, remedy);
}

async function misfitsOf(engine: Engine, table: Table, column: Column): Promise<Partial<Pinned>> {
  const release = engine.garbage.hold();
  let giveBack = (): void => {};
  try {
    const { files, readable } = await engine.catalog.current(
      () => readableFiles(engine, table, [{}]),
      onlyTables(tableName(table)),
    );
    giveBack = await engine.node.store.lend(readable, true);
    const [values, misfits, ...ends] = await engine.pool.call("firstRow", countMisfits(column, files));
    const examples = [...new Set(ends)].flatMap((text) => (text === null ? [] : String(text)));
    return { values: Number(values), misfits: Number(misfits), examples };
  } finally {
    giveBack();
    release();
  }
}

/** Fixes a column's type, or with `auto` leaves it to the files again. No file is changed, so it can be undone. */
export async function pinType(
  engine: Engine,
  asked: { table: string; column: string; type: string; dry_run: boolean },
): Promise<Pinned> {
  const { catalog, db } = engine;
  const type = fold(asked.type) === "auto" ? undefined : sqlTypeOf(asked.type);
  await catalog.catchUp(onlyTables(asked.table));
  const table = await requireTable(db, asked.table);
  const column = await requireColumn(engine, table, asked.column);
  const counted = type && (await misfitsOf(engine, table, { ...column, type, pinned: 1 }));
  const after = await catalog.change(async (trx) => {
    const columns = await retype(trx, table.id, { id: column.id, type, isTrial: asked.dry_run });
    await catalog.noteChanges(trx, []);
    return columns.find(({ id }) => id === column.id) ?? column;
  });
  const names = { table: tableName(table), column: column.name };
  return { ...names, was: column.type, type: after.type, pinned: !!type, dry_run: asked.dry_run, ...counted };
}
