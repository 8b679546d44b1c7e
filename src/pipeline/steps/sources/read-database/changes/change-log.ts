// Rows of a change-log table. The hub knows such a table by these columns.
import { type Batch, batchOf, columnsOf } from "../../../../../table/batch.js";
import { type Column, columnOf } from "../../../../../table/column.js";
import { findColumn, Pager } from "../database.js";
import { type Field, TextPage } from "../text-page.js";

export interface Stamp {
  op: "snapshot" | "insert" | "update" | "delete" | "truncate";
  position: bigint;
  seq: number;
  micros: bigint | null;
}

/** A row's values as the server prints them. */
export type Cells = (Buffer | string | null)[];

/** A row's `_key`. */
export const keyOf = (page: TextPage, row: number, columns: number[]): string =>
  JSON.stringify(
    columns.map((column) => {
      const cell = page.cell(row, column);
      return Buffer.isBuffer(cell) ? `\\x${cell.toString("hex")}` : cell;
    }),
  );

export function placesOf(fields: Field[], key: string[]): number[] {
  const names = fields.map(({ name }) => name);
  return key.map((name) => names.indexOf(findColumn(names, name)));
}

/** `wanted` limits the source's columns. */
export function logBatch(page: TextPage, key: string[], stamps: Stamp[], wanted?: string[]): Batch {
  const keyColumns = placesOf(page.fields, key);
  const isWanted = (name: string): boolean =>
    !wanted || wanted.includes(name) || wanted.includes(name.replace(/__varchar$/, ""));
  const keys = stamps.map(({ op }, row) => (op === "truncate" ? null : keyOf(page, row, keyColumns)));
  return stamped(
    [...columnsOf(page.batch())].filter(([name]) => isWanted(name)),
    stamps,
    keys,
  );
}

/** A source's columns, with those of the log. */
export function stamped(own: Iterable<[string, Column]>, stamps: Stamp[], keys: (string | null)[]): Batch {
  const meta = {
    _op: columnOf(
      "text",
      stamps.map(({ op }) => op),
    ),
    _position: columnOf(
      "integer",
      stamps.map(({ position }) => position),
    ),
    _seq: columnOf(
      "integer",
      stamps.map(({ seq }) => BigInt(seq)),
    ),
    _key: columnOf("text", keys),
    _changed_at: columnOf(
      "timestamp",
      stamps.map(({ micros }) => micros),
    ),
  };
  const renamed = [...own].map(
    ([name, column]) => [Object.hasOwn(meta, name.toLowerCase()) ? `${name}__source` : name, column] as const,
  );
  return batchOf([...renamed, ...Object.entries(meta)]);
}

/** The table that a log is of. */
export interface LoggedTable {
  key: string[];
  /** Whether a column of the source goes into the log. */
  isWanted(name: string): boolean;
}

const differ = (a: Cells[number] = null, b: Cells[number] = null): boolean =>
  Buffer.isBuffer(a) && Buffer.isBuffer(b) ? !a.equals(b) : a?.toString() !== b?.toString();

/** Writes a table's snapshots and changes, a page at a time. */
export class ChangeLog {
  #fields: Field[] = [];
  #keyColumns: number[] = [];
  #transaction = { position: 0n, seq: 0, micros: 0n };
  readonly #pager = new Pager<[Stamp, Cells]>();

  constructor(
    private readonly table: LoggedTable,
    private readonly emit: (batch: Batch) => Promise<void>,
  ) {}

  /** The table's columns from here on. */
  async describe(fields: Field[]): Promise<void> {
    await this.flush();
    this.#fields = fields;
    this.#keyColumns = placesOf(fields, this.table.key);
  }

  /** Each transaction's `position` must be above all before it. */
  begin(position: bigint, micros: bigint): void {
    this.#transaction = { position, seq: 0, micros };
  }

  /** An insert has no `before`, and a delete no `after`. An update needs its `before` only if its key changed. */
  async change(op: "insert" | "update" | "delete", before?: Cells, after?: Cells): Promise<void> {
    const isMoved = before && after && this.#keyColumns.some((index) => differ(before[index], after[index]));
    if (before && (isMoved || !after)) await this.#add("delete", before);
    if (after) await this.#add(isMoved ? "insert" : op, after);
  }

  truncate(): Promise<void> {
    return this.#add("truncate", []);
  }

  /** The truncate in front takes the rows of any earlier snapshot out of the current state. A preview has no `position`. */
  async snapshot(fields: Field[], pages: AsyncIterable<TextPage>, position?: bigint): Promise<void> {
    await this.flush();
    if (position !== undefined) {
      const marker = TextPage.of(fields, [fields.map(() => null)]);
      await this.#write(marker, [{ op: "truncate", position, seq: 0, micros: null }]);
    }
    const stamp: Stamp = { op: "snapshot", position: position ?? 0n, seq: 1, micros: null };
    for await (const page of pages) await this.#write(page, Array(page.count).fill(stamp));
  }

  async flush(): Promise<void> {
    const rows = this.#pager.take();
    if (rows.length === 0) return;
    const cells = rows.map(([, values]) => values);
    const stamps = rows.map(([stamp]) => stamp);
    await this.#write(TextPage.of(this.#fields, cells), stamps);
  }

  async #add(op: Stamp["op"], values: Cells): Promise<void> {
    const cells = this.#fields.map((_, index) => values[index] ?? null);
    this.#transaction.seq++;
    if (this.#pager.add([{ op, ...this.#transaction }, cells], cells)) await this.flush();
  }

  #write(page: TextPage, stamps: Stamp[]): Promise<void> {
    const wanted = page.fields.map(({ name }) => name).filter(this.table.isWanted);
    return this.emit(logBatch(page, this.table.key, stamps, wanted));
  }
}
