import { Fault } from "../../../protocol/fault.js";
import { plainText } from "../../../protocol/names.js";
import { floorDivide, Misfit, type Type } from "../types.js";
import { type ColumnBuilder, type Rows, RowsBuilder } from "./rows.js";

export interface Limits {
  max_tables: number;
  max_columns: number;
}

export interface Rejection {
  line: number;
  reason: string;
}

export const maxValues = 8_000_000;
const maxColumnsInWrite = 50_000;
const maxRejections = 10_000;
const columnName = plainText(255);
const plainName = { database: plainText(64), table: plainText(128) };

export const quote = (text: string): string => JSON.stringify(text.length > 60 ? `${text.slice(0, 60)}…` : text);

export function overLimit(message: string, remedy = "Send it in smaller parts."): Fault {
  return new Fault("too_large", "write_too_large", message, remedy);
}

export function tooManyNames(setting: keyof Limits, limits: Limits, table: string): Fault {
  const what = setting === "max_tables" ? "tables" : "columns";
  const message = `Writing to ${table} would pass the limit of ${limits[setting]} ${what}.`;
  const remedy = `Keep what varies in values, not in names, or raise ingest.${setting}.`;
  return new Fault("usage", `too_many_${what}`, message, remedy);
}

/** A name as a folder. What a path cannot hold is percent-encoded, and so is a dot in a database. */
export function folderName(kind: "database" | "table", name: string): string {
  const unsafe = kind === "database" ? /[%/\\.]/g : /[%/\\]|(?<=^|\.)\./g;
  const folder = name.replace(unsafe, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
  const problem = plainName[kind].safeParse(folder).error?.issues[0]?.message;
  if (problem) throw new Misfit(`the ${kind} name ${quote(name)} ${problem}`);
  if (kind === "database" && /^hubward$/i.test(name)) throw new Misfit("the database hubward holds system tables");
  return folder;
}

/** A table's rows, each with a `time`. */
export class TimedRows extends RowsBuilder {
  readonly #time: ColumnBuilder = this.column("time", "timestamp");
  #nanos?: ColumnBuilder;

  /** `_nanos` has the time's last digits, so any other column of that name gives way and is kept. */
  override column(name: string, type: Type, kind: string = type): ColumnBuilder {
    const isTaken = kind !== "nanos" && name.length === 6 && name.toLowerCase() === "_nanos";
    return isTaken ? super.column(`${name}_original`, type, `${kind} nanos`) : super.column(name, type, kind);
  }

  /** A column other than the time. If it is called `time` too, it gives way and is kept. */
  beside(name: string, type: Type): ColumnBuilder {
    return /^time$/i.test(name) ? this.column(`${name}_original`, type, `${type} time`) : this.column(name, type);
  }

  /** The columns that hold the time of the row being added. */
  get timeColumns(): string[] {
    return this.#nanos?.last === this.count ? ["time", "_nanos"] : ["time"];
  }

  /** `micros` must be a safe integer. */
  setMicros(row: number, micros: number, nanos = 0): void {
    this.#time.addWhole(row, micros);
    if (nanos > 0) this.#addNanos(row, nanos);
  }

  setNanos(row: number, time: bigint): void {
    if (BigInt.asIntN(64, time) !== time) {
      throw new Misfit("the time is outside the years 1677 to 2262; check its unit or precision");
    }
    const micros = floorDivide(time, 1000n);
    this.#time.add(row, micros);
    if (micros * 1000n !== time) this.#addNanos(row, Number(time - micros * 1000n));
  }

  #addNanos(row: number, nanos: number): void {
    this.#nanos ??= this.column("_nanos", "integer", "nanos");
    this.#nanos.addWhole(row, nanos);
  }
}

/** One request or message while it is read. A `Misfit` costs a line, and a `Fault` all of it. */
export class Write {
  readonly rejections: Rejection[] = [];
  readonly #tables = new Map<string, TimedRows>();
  #columns = 0;
  #values = 0;

  /** `database` is a folder name. `now` is the time of rows that have none, in Unix milliseconds. */
  constructor(
    readonly database: string,
    readonly limits: Limits,
    public now: number,
  ) {}

  table(name: string): TimedRows {
    let rows = this.#tables.get(name);
    if (rows) return rows;
    const table = `${this.database}.${folderName("table", name)}`;
    if (this.#tables.size >= this.limits.max_tables) throw tooManyNames("max_tables", this.limits, table);
    const names = new Set<string>();
    rows = new TimedRows(table, (column) => {
      const problem = columnName.safeParse(column).error?.issues[0]?.message;
      if (problem) throw new Misfit(`the column name ${quote(column)} ${problem}`);
      if (names.add(column).size > this.limits.max_columns) throw this.tooWide(table);
      if (++this.#columns > maxColumnsInWrite)
        throw overLimit(`The write has over ${maxColumnsInWrite} columns in all.`);
    });
    this.#tables.set(name, rows);
    return rows;
  }

  tooWide(table: string): Fault {
    return tooManyNames("max_columns", this.limits, table);
  }

  /** Counts values, before room is made for them. */
  spend(values: number): void {
    this.#values += values;
    if (this.#values > maxValues) throw overLimit(`The write has over ${maxValues} values.`);
  }

  reject(line: number, error: unknown): void {
    if (!(error instanceof Misfit)) throw error;
    if (this.rejections.push({ line, reason: error.message }) > maxRejections) throw this.unreadable();
  }

  unreadable(): Fault {
    const [{ line, reason }] = this.rejections as [Rejection];
    const message = `Too much of the write is unreadable, and none of it was stored. Line ${line}: ${reason}.`;
    return new Fault("usage", "bad_write", message, "Check that the body is in this route's format.");
  }

  finish(): Rows[] {
    const tables = [...this.#tables.values()].map((rows) => rows.finish()).filter(({ count }) => count > 0);
    return tables.map((rows) => ({ ...rows, columns: rows.columns.filter(({ count }) => count > 0) }));
  }

  /** Gives back the memory of what `finish` returned, once that is stored. */
  free(): void {
    for (const rows of this.#tables.values()) rows.free();
  }
}

/** For the formats that are taken whole or not at all, where a `Misfit` refuses the write. */
export function faultOf(error: unknown): Fault {
  if (!(error instanceof Misfit)) return Fault.from(error);
  return new Fault(
    "usage",
    "bad_write",
    `Nothing was stored: ${error.message}.`,
    "Correct the write and send it again.",
  );
}
