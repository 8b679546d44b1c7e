import { Fault } from "../../../../../protocol/fault.js";
import { suggestion } from "../../../../platform/text/suggest.js";
import { type Batch, matchName } from "../../../../table/batch.js";

/** A value in a form that its database takes back as a parameter. */
export type Cell = string | number | bigint | Uint8Array | null;

export interface Statement {
  sql: string;
  values: Cell[];
}

/** Some rows of a result, of a few megabytes at most. */
export interface Page {
  count: number;
  cell(row: number, column: number): Cell;
  batch(): Batch;
}

/** A column of a result, and how SQL orders by it. */
export interface Sortable {
  name: string;
  sql: string;
  /** What goes around a parameter that is compared with it, so that no digit is lost. */
  cast?(placeholder: string): string;
}

/** What reading needs of SQLite, PostgreSQL and MySQL. Every failure is a `Fault`. */
export interface Database {
  /** Whether its indexes serve `(a, b) > (1, 2)`. */
  comparesRows: boolean;
  quote(name: string): string;
  /** For the statement's `number`th value, from 1. */
  placeholder(number: number): string;
  describe(statement: Statement): Promise<Sortable[]>;
  /** `table` is its name in parts. */
  primaryKey(table: string[]): Promise<string[]>;
  /** Streams one statement's result. After leaving it early, only `close` may be called. */
  pages(statement: Statement): AsyncIterable<Page> | Iterable<Page>;
  close(): Promise<void>;
}

export const doubleQuoted = (name: string): string => `"${name.replaceAll('"', '""')}"`;

/** A column as the source spells it. */
export function findColumn(names: string[], wanted: string): string {
  const name = matchName(names, wanted);
  if (name !== undefined) return name;
  const message = `There is no column ${wanted}, only ${names.slice(0, 30).join(", ")}.`;
  throw new Fault("usage", "no_column", message, `${suggestion(wanted, names)}Correct the step's options.`);
}

export const unreachable = (message: string): Fault =>
  new Fault(
    "unavailable",
    "database_unreachable",
    message,
    tlsRemedy(message) ?? "Check the URL, and that the server is running.",
  );

/** The drivers check the certificate under every `sslmode` but `no-verify`, and never fall back to plain text. */
export function tlsRemedy(message: string): string | undefined {
  const remedies: [RegExp, string][] = [
    [
      /does not support (SSL|secure connection)/i,
      "Turn on TLS at the server, or put sslmode=disable in the URL. Here `prefer` does not fall back.",
    ],
    [
      /certificate|cert's (altnames|CN|list)/i,
      "Here `require` and `prefer` check the certificate, as `verify-full` does. Use the host name that it has, and add sslrootcert=FILE to the URL for a private authority. Or encrypt without the check, with sslmode=no-verify.",
    ],
    [
      /(no encryption|SSL off)\.$|insecure transport|RSA public key/,
      "The server wants TLS. Add ?sslmode=verify-full to the URL.",
    ],
  ];
  return remedies.find(([pattern]) => pattern.test(message))?.[1];
}

export const badStatement = (message: string): Fault =>
  new Fault(
    "usage",
    "database_error",
    message,
    "Correct the step's table, query or columns. Names are taken as spelled.",
  );

/** Groups rows into pages of a few megabytes. */
export class Pager<Row> {
  #rows: Row[] = [];
  #bytes = 0;

  /** True once a page is full. */
  add(row: Row, cells: readonly unknown[]): boolean {
    this.#rows.push(row);
    for (const cell of cells) this.#bytes += 32 + ((cell as { length?: number } | null)?.length ?? 0);
    return this.#bytes > 4 * 2 ** 20;
  }

  take(): Row[] {
    this.#bytes = 0;
    return this.#rows.splice(0);
  }
}
