import { Fault } from "../../../../../protocol/fault.js";
import { type Cell, type Database, findColumn, type Sortable, type Statement } from "./database.js";
import type { ReadOptions } from "./definition.js";

/** Gets a function that binds a value and returns its place in the SQL. */
type Condition = (bind: (column: Sortable, value: Cell) => string) => string;

/** A table or query with its columns and order worked out, and the statements that read it. */
export class Selection {
  private constructor(
    private readonly db: Database,
    private readonly from: Statement,
    /** What each statement returns: the wanted columns, then any more that `order` needs. */
    readonly columns: Sortable[],
    readonly unwanted: string[],
    /** The cursor, if there is one, then the rest of the key. */
    readonly order: Sortable[],
    readonly key: string[],
  ) {}

  static async of(db: Database, options: ReadOptions): Promise<Selection> {
    const table = options.table?.split(".");
    // The line break ends a comment on the query's last line.
    const sql = table?.map(db.quote).join(".") ?? `(${options.query?.replace(/[;\s]+$/, "")}\n) AS source`;
    const from = { sql, values: options.bind ?? [] };
    const describe = (list: string): Promise<Sortable[]> =>
      db.describe({ ...from, sql: `SELECT ${list} FROM ${sql} LIMIT 0` });
    const primaryKey = table && !options.key ? await db.primaryKey(table) : [];
    // Naming the columns lets a user read a table of which they may see only some.
    const all = await describe("*").catch((error: unknown) => {
      if (!options.columns || !(error instanceof Fault) || error.kind !== "forbidden") throw error;
      return describe(
        [...new Set([...options.columns, ...(options.key ?? primaryKey), options.cursor ?? []].flat())]
          .map(db.quote)
          .join(", "),
      );
    });
    const names = all.map(({ name }) => name);
    const twice = names.find(
      (name, index) => names.findIndex((other) => other.toLowerCase() === name.toLowerCase()) < index,
    );
    if (twice !== undefined) {
      throw new Fault(
        "usage",
        "duplicate_column",
        `Two columns are called ${twice}.`,
        "Use a query that names one otherwise with AS.",
      );
    }
    const find = (name: string): Sortable => all[names.indexOf(findColumn(names, name))] as Sortable;
    const wanted = options.columns?.map(find) ?? all;
    const key = (options.key ?? primaryKey).map(find);
    const order = [...new Set([...(options.cursor === undefined ? [] : [find(options.cursor)]), ...key])];
    const unwanted = order.filter((column) => !wanted.includes(column)).map(({ name }) => name);
    return new Selection(
      db,
      from,
      [...new Set([...wanted, ...order])],
      unwanted,
      order,
      key.map(({ name }) => name),
    );
  }

  statement(where?: Condition, limit?: number): Statement {
    const values = [...this.from.values];
    const condition = where?.((column, value) => {
      const placeholder = this.db.placeholder(values.push(value));
      return column.cast?.(placeholder) ?? placeholder;
    });
    const clauses = [
      `SELECT ${this.columns.map(({ name }) => this.db.quote(name)).join(", ")} FROM ${this.from.sql}`,
      condition && `WHERE ${condition}`,
      this.order.length > 0 && `ORDER BY ${this.order.map(({ sql }) => sql).join(", ")}`,
      limit !== undefined && `LIMIT ${limit}`,
    ];
    return { sql: clauses.filter(Boolean).join(" "), values };
  }

  /** The rows that come after the one with these values of `order`. */
  after(last: Cell[], limit: number): Statement {
    return this.statement(this.#isAfter(last), limit);
  }

  /** The rows after `first`, or from the start, up to and with `last`. */
  between(first: Cell[] | undefined, last: Cell[]): Statement {
    return this.statement((bind) => {
      const start = first ? this.#isAfter(first)(bind) : `${this.order[0]?.sql} IS NOT NULL`;
      return `(${start}) AND NOT (${this.#isAfter(last)(bind)})`;
    });
  }

  #isAfter(last: Cell[]): Condition {
    const { order } = this;
    return (bind) => {
      const value = (at: number): string => bind(order[at] as Sortable, last[at] ?? null);
      if (this.db.comparesRows)
        return `(${order.map(({ sql }) => sql).join(", ")}) > (${order.map((_, at) => value(at)).join(", ")})`;
      const tiedBefore = (end: number): string =>
        order
          .slice(0, end)
          .map(({ sql }, at) => `${sql} = ${value(at)} AND `)
          .join("");
      return order.map(({ sql }, at) => `(${tiedBefore(at)}${sql} > ${value(at)})`).join(" OR ");
    };
  }
}
