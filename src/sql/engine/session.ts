import type { DuckDBConnection, DuckDBPreparedStatement, DuckDBResult } from "@duckdb/node-api";
import type { View } from "../files/views.js";
import { identifier } from "../quote.js";
import type { Encoded, Format, Style } from "../results/formats.js";
import { parquetBytes } from "../results/parquet.js";
import { textBytes } from "../results/text.js";
import { analyze, type Reference } from "../statement/analyze.js";
import { withUnits } from "../statement/describe.js";
import { type Parameters, parse } from "../statement/tree.js";

export interface Statement {
  sql: string;
  /** By name; the first positional one is `1`. */
  parameters?: Record<string, string | number | boolean | null>;
  /** The database of tables that are named without one. */
  database?: string;
}

/** Part of an answer's bytes, and how many rows it has had so far. */
export interface Piece {
  bytes: Uint8Array;
  rows: number;
  last: boolean;
}

const pieceBytes = 1 << 19;

/** One query in a SQL process. Its views live in a transaction that is never committed, so it leaves nothing behind. */
export class Session {
  readonly #parameters: Parameters;
  #sql = "";
  #prepared?: DuckDBPreparedStatement;
  #result?: DuckDBResult;
  #encoded?: Encoded;
  #rows = 0;

  constructor(
    private readonly connection: DuckDBConnection,
    private readonly statement: Statement,
    private readonly scratch: string,
  ) {
    const entries = Object.entries(statement.parameters ?? {});
    this.#parameters = Object.fromEntries(
      entries.map(([name, value]) => [
        name,
        Number.isSafeInteger(value) && Math.abs(Number(value)) >= 2 ** 31 ? BigInt(value as number) : value,
      ]),
    );
  }

  async analyze(): Promise<Reference[]> {
    // One transaction also gives `now()` one value, in the filters and in the query.
    await this.connection.run("BEGIN");
    const { sql, references } = await analyze(
      this.connection,
      this.statement.sql,
      this.#parameters,
      this.statement.database,
    );
    this.#sql = sql;
    return references;
  }

  async execute(views: View[], format: Format, { spreadsheet = false, durations }: Style): Promise<Piece> {
    const { connection } = this;
    for (const { database, name, select } of views) {
      const schema = `memory.${identifier(database)}`;
      await connection.run(
        `CREATE SCHEMA IF NOT EXISTS ${schema}; CREATE VIEW ${schema}.${identifier(name)} AS ${select}`,
      );
    }
    this.#sql = await withUnits(connection, this.#sql, views);
    if (format === "parquet") {
      this.#encoded = parquetBytes(
        connection,
        await parse(connection, this.#sql),
        this.#parameters,
        this.scratch,
        durations,
      );
      return this.more();
    }
    this.#prepared = await connection.prepare(this.#sql);
    this.#prepared.bind(this.#parameters);
    this.#result = await this.#prepared.stream();
    this.#encoded =
      format === "arrow"
        ? (await import("../results/arrow.js")).arrowBytes(this.#result, durations)
        : textBytes(this.#result, format, spreadsheet);
    return this.more();
  }

  async more(): Promise<Piece> {
    const parts: Uint8Array[] = [];
    for (let length = 0; length < pieceBytes; ) {
      const { value, done } = await (this.#encoded as Encoded).next();
      if (done) return { bytes: Buffer.concat(parts), rows: this.#rows, last: true };
      parts.push(value.bytes);
      length += value.bytes.length;
      this.#rows += value.rows;
    }
    return { bytes: Buffer.concat(parts), rows: this.#rows, last: false };
  }

  async close(): Promise<void> {
    await this.#encoded?.return(undefined);
    this.#result?.closeSync();
    this.connection.closeSync();
  }
}
