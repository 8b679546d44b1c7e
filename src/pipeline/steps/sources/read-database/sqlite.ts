import Sqlite from "better-sqlite3";
import { codeOf, Fault, messageOf } from "../../../../../protocol/fault.js";
import { type Batch, batchOf, columnsOf } from "../../../../table/batch.js";
import { nullColumn } from "../../../../table/column.js";
import { batchOfSparse } from "../../../../table/rows/batches.js";
import { RowsBuilder } from "../../../../table/rows/rows.js";
import type { Type } from "../../../../table/types.js";
import { badStatement, type Cell, type Database, doubleQuoted, type Page, Pager } from "./database.js";
import { fileToOpen } from "./sqlite-file.js";

/** In SQLite a value has a type, and a column does not. */
const types: Record<string, Type> = { bigint: "integer", number: "double", string: "text", object: "binary" };

function pageOf(names: string[], cells: Cell[][]): Page {
  function batch(): Batch {
    const rows = new RowsBuilder("");
    for (const row of cells) {
      for (const [index, cell] of row.entries()) {
        if (cell !== null) rows.column(names[index] as string, types[typeof cell] as Type).add(rows.count, cell);
      }
      rows.count++;
    }
    const empty = names.map((name) => [name, nullColumn(cells.length)] as const);
    return batchOf([...empty, ...columnsOf(batchOfSparse(rows.finish()))]);
  }
  return { count: cells.length, cell: (row, column) => cells[row]?.[column] ?? null, batch };
}

function faultOf(error: unknown, file: string): Fault {
  if (error instanceof Fault || codeOf(error) === "ENOSPC") return Fault.from(error);
  const [code = "", message] = [codeOf(error), `${file}: ${messageOf(error)}.`];
  if (/BUSY|LOCKED/.test(code)) return new Fault("busy", "database_busy", message, "Try again, or put it in WAL mode.");
  if (/NOTADB|CORRUPT/.test(code))
    return new Fault("bad_data", "bad_database", message, "Check that it is a whole SQLite file.");
  if (!/CANTOPEN|READONLY|PERM|^E[A-Z]+$/.test(code) && !message.includes("Cannot open")) return badStatement(message);
  const remedy = "Check the path. This user must be able to read the file, and its -wal and -shm files if it has them.";
  return new Fault("unavailable", "database_unreachable", message, remedy);
}

export async function openSqlite(file: string, scratch: string): Promise<Database> {
  function attempt<T>(work: () => T): T {
    try {
      return work();
    } catch (error) {
      throw faultOf(error, file);
    }
  }
  const opened = await fileToOpen(file, scratch).catch((error: unknown) => Promise.reject(faultOf(error, file)));
  const db = attempt(() => new Sqlite(opened, { readonly: true, fileMustExist: true }).defaultSafeIntegers());
  return {
    comparesRows: true,
    quote: doubleQuoted,
    placeholder: () => "?",
    describe: async ({ sql }) =>
      attempt(() => db.prepare(sql).columns()).map(({ name }) => ({ name, sql: doubleQuoted(name) })),
    async primaryKey(table) {
      const sql = "SELECT name FROM pragma_table_info(?) WHERE pk > 0 ORDER BY pk";
      return attempt(() => db.prepare(sql).pluck().all(table.at(-1)) as string[]);
    },
    *pages({ sql, values }) {
      const statement = attempt(() => db.prepare(sql).raw());
      const names = statement.columns().map(({ name }) => name);
      const pager = new Pager<Cell[]>();
      try {
        for (const row of statement.iterate(values) as Iterable<Cell[]>) {
          if (pager.add(row, row)) yield pageOf(names, pager.take());
        }
      } catch (error) {
        throw faultOf(error, file);
      }
      yield pageOf(names, pager.take());
    },
    close: async () => void db.close(),
  };
}
