import type { DuckDBConnection, DuckDBPreparedStatement, DuckDBResult } from "@duckdb/node-api";
import { placed } from "../faults.js";
import type { View } from "../files/views.js";
import { identifier } from "../quote.js";
import type { Encoded, Encoding, Style } from "../results/formats.js";
import { parquetBytes } from "../results/parquet.js";
import { postgresBytes, postgresShape } from "../results/postgres/rows.js";
import { textBytes } from "../results/text.js";
import { analyze, type Reference, type SavedView } from "../statement/analyze.js";
import { withUnits } from "../statement/describe.js";
import { type Parameters, parse } from "../statement/tree.js";

export interface Statement {
  sql: string;
  /** By name; the first positional one is `1`. */
  parameters?: Record<string, string | number | boolean | null>;
  /** The database of tables that are named without one. */
  database?: string;
  /**
   * Names tables as PostgreSQL's clients do. This gives the database of each that is named alone, by its folded name,
   * and the first of three parts is ignored.
   */
  homes?: Map<string, string>;
  /** Only the types of its columns are wanted, so its tables are taken to have no rows. */
  isOnlyDescribed?: boolean;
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
  #saved: View[] = [];
  #prepared?: DuckDBPreparedStatement;
  #result?: DuckDBResult;
  #encoded?: Encoded;
  #rows = 0;

  constructor(
    readonly connection: DuckDBConnection,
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
    return this.withViews([]);
  }

  /** Analyzes it again, once it is known which of its names are views. */
  async withViews(saved: SavedView[]): Promise<Reference[]> {
    const { sql, references, views } = await analyze(
      this.connection,
      this.statement.sql,
      this.#parameters,
      this.statement.database,
      saved,
      this.statement.homes,
    );
    this.#saved = views;
    this.#sql = sql;
    return this.statement.isOnlyDescribed ? references.map((one) => ({ ...one, filter: { spokes: [] } })) : references;
  }

  async execute(
    views: View[],
    format: Encoding,
    { spreadsheet = false, durations, binary = [] }: Style,
  ): Promise<Piece> {
    const { connection } = this;
    for (const { database, name, select } of [...views, ...this.#saved]) {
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
    this.#prepared = await connection.prepare(this.#sql).catch((error: unknown) => {
      throw this.#sql === this.statement.sql ? placed(error, this.#sql) : error;
    });
    const prepared = this.#prepared;
    const start = async (): Promise<DuckDBResult> => {
      prepared.bind(this.#parameters);
      this.#result = await prepared.stream();
      return this.#result;
    };
    if (format === "arrow") this.#encoded = (await import("../results/arrow.js")).arrowBytes(await start(), durations);
    else if (format !== "postgres") this.#encoded = textBytes(await start(), format, spreadsheet);
    else if (this.statement.isOnlyDescribed) this.#encoded = postgresShape(prepared, start);
    else this.#encoded = postgresBytes(await start(), binary);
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
