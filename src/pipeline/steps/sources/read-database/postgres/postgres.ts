import { Readable } from "node:stream";
import type pg from "pg";
import { maxDigits, type Type } from "../../../../../table/types.js";
import { type Database, doubleQuoted, type Sortable, type Statement } from "../database.js";
import { type Field, TextPage } from "../text-page.js";
import { begin, connectPostgres, type PostgresLogin, postgresFault } from "./connect.js";
import { type RawRows, RowTap } from "./row-tap.js";

/** By OID. Every other type, such as uuid, json, interval or an enum, is kept as the text that the server prints. */
const types: Record<number, Type> = {
  ...{ 16: "boolean", 17: "binary", 20: "integer", 21: "integer", 23: "integer", 26: "integer" },
  ...{ 700: "double", 701: "double", 1082: "date", 1114: "timestamp", 1184: "timestamp" },
};
const [numeric, timestampWithoutZone] = [1700, 1114];

/** A domain or an array, and the type under it. */
interface Derived {
  oid: number;
  base: number;
  modifier: number;
  list: boolean;
}

const derivedTypes = `
  SELECT oid, typbasetype AS base, typtypmod AS modifier, false AS list FROM pg_type WHERE typtype = 'd'
  UNION ALL SELECT typarray, oid, -1, true FROM pg_type WHERE typarray <> 0 AND typtype <> 'c' AND typdelim = ','`;

export class Postgres implements Database {
  readonly comparesRows = true;
  readonly quote = doubleQuoted;
  readonly #tap: RowTap;
  #derived = new Map<number, Derived>();
  #isInTransaction = false;

  private constructor(
    private readonly client: pg.Client,
    private readonly login: PostgresLogin,
  ) {
    this.#tap = new RowTap(client.connection.stream);
  }

  static async open(login: PostgresLogin): Promise<Postgres> {
    const db = new Postgres(await connectPostgres(login), login);
    try {
      db.#derived = new Map((await db.rows<Derived>(derivedTypes)).map((type) => [type.oid, type]));
    } catch (error) {
      await db.close();
      throw error;
    }
    return db;
  }

  placeholder(number: number): string {
    return `$${number}`;
  }

  /** A small result, as the driver's own objects. */
  async rows<Row>(sql: string, values?: unknown[]): Promise<Row[]> {
    return (await this.#query({ text: sql, values })).rows;
  }

  /** Outside one of these, each statement has a read-only transaction of its own. `first` is its first statement. */
  async transaction<T>(mode: string, work: () => Promise<T>, first?: string): Promise<T> {
    this.#isInTransaction = true;
    try {
      await this.#query({ text: begin(mode, first) });
      const result = await work();
      await this.#query({ text: "COMMIT" });
      return result;
    } catch (error) {
      // Not waited for: it may be behind a result that nobody reads, and then `close` ends the transaction.
      this.client.query("ROLLBACK").catch(() => {});
      throw error;
    } finally {
      this.#isInTransaction = false;
    }
  }

  fieldOf(name: string, oid: number, modifier: number): Field {
    const derived = this.#derived.get(oid);
    if (derived) {
      const inner = this.fieldOf(name, derived.base, Math.max(modifier, derived.modifier));
      return inner.list && derived.list ? { name, type: "text" } : { ...inner, list: inner.list || derived.list };
    }
    if (oid !== numeric) return { name, type: types[oid] ?? "text", hex: true, local: oid === timestampWithoutZone };
    const [precision, scale] = [(modifier - 4) >> 16, (modifier - 4) & 0xffff];
    const bounded = modifier >= 4 && precision <= maxDigits && scale <= precision;
    return { name, type: bounded ? `decimal(${precision},${scale})` : "numeric" };
  }

  async fields(statement: Statement): Promise<Field[]> {
    return this.#fieldsOf(await this.#one(statement));
  }

  async describe(statement: Statement): Promise<Sortable[]> {
    return (await this.fields(statement)).map(({ name }) => ({ name, sql: doubleQuoted(name) }));
  }

  async primaryKey(table: string[]): Promise<string[]> {
    const sql = `SELECT attname FROM pg_index, unnest(indkey::int2[]) WITH ORDINALITY AS k(number, place), pg_attribute
      WHERE indrelid = $1::regclass AND indisprimary AND place <= indnkeyatts AND attrelid = indrelid AND attnum = number
      ORDER BY place`;
    return (await this.rows<{ attname: string }>(sql, [table.map(doubleQuoted).join(".")])).map((row) => row.attname);
  }

  async *pages(statement: Statement): AsyncGenerator<TextPage> {
    const { connection } = this.client;
    let fields: Field[] = [];
    connection.once("rowDescription", (description: { fields: pg.FieldDef[] }) => {
      fields = this.#fieldsOf(description);
    });
    const queue = new Readable({ objectMode: true, highWaterMark: 2, read: () => connection.stream.resume() });
    this.#tap.onRows = (rows) => queue.push(rows) || connection.stream.pause();
    this.#one(statement)
      .finally(() => {
        this.#tap.onRows = undefined;
        connection.stream.resume();
      })
      .then(
        () => queue.push(null),
        (error: Error) => queue.destroy(error),
      );
    for await (const { bytes, spans } of queue as AsyncIterable<RawRows>) yield new TextPage(fields, bytes, spans);
  }

  close(): Promise<void> {
    this.client.connection.stream.resume();
    return this.client.end();
  }

  #fieldsOf({ fields }: { fields: pg.FieldDef[] }): Field[] {
    return fields.map(({ name, dataTypeID, dataTypeModifier }) => this.fieldOf(name, dataTypeID, dataTypeModifier));
  }

  /** The extended protocol takes one statement only. */
  #one({ sql, values }: Statement): Promise<pg.QueryResult> {
    return this.#query({ text: sql, values, queryMode: "extended" } as pg.QueryConfig);
  }

  #query(query: pg.QueryConfig): Promise<pg.QueryResult> {
    if (!this.#isInTransaction) return this.transaction("READ ONLY", () => this.#query(query));
    return this.client.query(query).catch((error: unknown) => {
      throw postgresFault(error, this.login);
    });
  }
}
