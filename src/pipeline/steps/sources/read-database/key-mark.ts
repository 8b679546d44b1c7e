// How a stretch of a cursor is written down, and told from one whose rows have changed.
import { type Batch, batchOf, columnsOf } from "../../../../table/batch.js";
import type { Cell, Page } from "./database.js";
import type { ReadOptions } from "./definition.js";
import type { Selection } from "./selection.js";

/** The rows after `from`, up to and with `to`. Each is a row's cursor and key. */
export interface KeyMark extends Pick<ReadOptions, "query" | "bind"> {
  of: string;
  from?: (string | null)[];
  to: (string | null)[];
  rows: number;
  sum: number;
}

export const orderName = ({ table }: ReadOptions, { order }: Selection): string =>
  `${table ?? "a query"} by ${order.map(({ name }) => name).join(", ")}`;

export const wantedRows = (page: Page, { unwanted }: Selection): Batch =>
  batchOf([...columnsOf(page.batch())].filter(([name]) => !unwanted.includes(name)));

/** A cell as text that keeps its type. */
export function encode(cell: Cell): string | null {
  if (cell === null) return null;
  return typeof cell === "object" ? `x${Buffer.from(cell).toString("hex")}` : `${(typeof cell)[0]}${cell}`;
}

export function decode(text: string | null): Cell {
  if (text === null) return null;
  const [type, rest] = [text[0], text.slice(1)];
  return type === "s" ? rest : type === "b" ? BigInt(rest) : type === "n" ? Number(rest) : Buffer.from(rest, "hex");
}

/** Counts rows, and sums a quick hash of their cursors and keys. The tallies of two stretches add up. */
export class RowTally {
  rows = 0;
  sum = 0;

  constructor(private readonly places: number[]) {}

  add(page: Page, row: number): void {
    let hash = 0x811c9dc5;
    for (const column of this.places) {
      const text = `${encode(page.cell(row, column))},`;
      for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
    }
    this.rows++;
    this.sum = (this.sum + (hash ^ (hash >>> 15))) >>> 0;
  }
}
