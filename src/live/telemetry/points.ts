// What Prometheus and OpenTelemetry have in common: a point is a row, and each of its labels is a column.
import { stringify } from "lossless-json";
import type { MessageOptions } from "../../table/formats/format.js";
import type { Write } from "../../table/rows/write.js";
import { decimalType, type Type } from "../../table/types.js";

/** A number is a double, and a bigint is an integer. */
export type Cell = string | number | bigint | boolean | Buffer;
export type Labels = Iterable<readonly [name: string, value: Cell | undefined]>;

export interface Point {
  /** In Unix nanoseconds. */
  time: bigint;
  /** Every column of the table's own, also the unset ones. A label with such a name gives way, and is kept. */
  cells: Record<string, Cell | { nanos: bigint } | undefined>;
  labels?: Labels;
}

function typeOf(cell: Cell): Type {
  if (typeof cell === "bigint") return cell < 2n ** 63n ? "integer" : decimalType(0);
  if (typeof cell === "string") return "text";
  return typeof cell === "number" ? "double" : typeof cell === "boolean" ? "boolean" : "binary";
}

/**
 * All metrics share `value`, so it is always a double: one large counter must not change its type for the rest. An
 * integer that a double does not hold is also in `value_int`.
 */
export function numberCells(value: number | bigint): Point["cells"] {
  const isRounded = typeof value === "bigint" && !Number.isSafeInteger(Number(value));
  return { value: Number(value), value_int: isRounded ? value : undefined };
}

/** JSON that keeps every digit, with a word for each number that it has no form for. */
export const jsonOf = (value: unknown): string =>
  stringify(value, (_, one) => (typeof one === "number" && !Number.isFinite(one) ? String(one) : one)) ?? "null";

/** Adds points to a write. One that cannot be stored costs only itself, and is rejected by its number. */
export class Points {
  #number = 0;

  constructor(
    readonly write: Write,
    private readonly onLine?: MessageOptions["onLine"],
  ) {}

  /** Returns whether it was added. `make` throws a `Misfit` to reject it. */
  add(table: string, make: () => Point): boolean {
    const rows = this.write.table(table);
    this.#number++;
    try {
      const { time, cells, labels = [] } = make();
      const all = new Map(Object.entries(cells).filter(([, cell]) => cell !== undefined));
      for (const [given, value] of labels) {
        let name = given;
        while (all.has(name) || Object.hasOwn(cells, name.toLowerCase()) || /^(time|_nanos)$/i.test(name))
          name += "_original";
        if (value !== undefined) all.set(name, value);
      }
      rows.setNanos(rows.count, time);
      this.onLine?.(rows.table, [...rows.timeColumns, ...all.keys()]);
      for (const [name, cell = ""] of all) {
        // A label is sent once and stored with each point, so its length counts.
        this.write.spend(1 + (typeof cell === "string" || Buffer.isBuffer(cell) ? cell.length >> 3 : 0));
        if (typeof cell === "object" && "nanos" in cell)
          rows.column(name, "timestamp").add(rows.count, cell.nanos / 1000n);
        else rows.column(name, typeOf(cell)).add(rows.count, cell);
      }
      rows.count++;
      return true;
    } catch (error) {
      rows.truncate();
      this.write.reject(this.#number, error);
      return false;
    }
  }
}
