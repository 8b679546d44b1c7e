import type { Client } from "pg";
import { Fault, messageOf } from "../../../protocol/fault.js";
import type { Step, StepContext } from "../../../src/pipeline/step.js";
import {
  begin,
  connectPostgres,
  postgresFault,
} from "../../../src/pipeline/steps/sources/read-database/postgres/connect.js";
import { identifier } from "../../../src/sql/quote.js";
import { type Batch, columnsOf } from "../../../src/table/batch.js";
import { type Column, readerOf, typeOf } from "../../../src/table/column.js";
import { textReader } from "../../../src/table/convert.js";
import { isDecimal, type Type } from "../../../src/table/types.js";

interface Options {
  url: string;
  password?: string;
  table: string;
  /** Set for an upsert. */
  key?: string[];
  create: boolean;
}

/** PostgreSQL's own timestamps end at the microsecond, so finer ones go in as text. */
const postgresTypes = {
  ...{ null: "text", boolean: "boolean", integer: "bigint", double: "double precision", text: "text" },
  ...{ binary: "bytea", date: "date", timestamp: "timestamptz", timestamp_ns: "text" },
};
const postgresType = (type: Type): string => (isDecimal(type) ? "numeric" : postgresTypes[type]);

/** Values travel as text, which loses no digit. */
function readerFor(column: Column): (row: number) => string | null {
  if (typeOf(column) !== "binary") return textReader(column);
  const read = readerOf(column);
  return (row) => {
    const bytes = read(row) as Uint8Array | null;
    return bytes && `\\x${Buffer.from(bytes).toString("hex")}`;
  };
}

function faultOf(error: unknown, options: Options): Fault {
  const { code = "", detail } = Object(error) as { code?: string; detail?: string };
  const message = `PostgreSQL refused the write to ${options.table}: ${messageOf(error)}.${detail ? ` ${detail}` : ""}`;
  // By SQLSTATE: bad values and broken constraints, no index for the key, and no privilege.
  if (/^2[23]/.test(code))
    return new Fault("bad_data", "row_refused", message, "Change the rows in an earlier step, or the table.");
  if (code === "42P10")
    return new Fault("usage", "write_refused", message, "Give the table a unique index on the key.");
  if (code === "42501")
    return new Fault(
      "forbidden",
      "database_privilege",
      message,
      "Grant the user INSERT and UPDATE on it, or CREATE on its schema.",
    );
  return postgresFault(error, options);
}

/** A table, within the transaction that each commit of the run ends. */
class Target {
  readonly #name: string;
  /** Without lengths, since a cast to varchar(5) would cut text where storing it is refused. */
  #types = new Map<string, string>();

  constructor(
    private readonly client: Client,
    private readonly options: Options,
  ) {
    this.#name = options.table.split(".").map(identifier).join(".");
  }

  async write(batch: Batch): Promise<void> {
    const { key } = this.options;
    const all = [...columnsOf(batch)];
    const absent = key?.find((name) => !all.some(([own]) => own === name));
    if (absent) throw new Fault("usage", "unknown_column", `The rows have no key column ${absent}.`, "Correct `key`.");
    await this.#provide(all.filter(([, column]) => typeOf(column) !== "null"));
    const columns = all
      .filter(([name]) => this.#types.has(name))
      .map(([name, column]) => ({ name, read: readerFor(column) }));
    // One statement may not update a row twice, so of rows with one key the last is kept.
    const keys = columns.filter(({ name }) => key?.includes(name));
    const rows = new Map<unknown, number>();
    for (let row = 0; row < batch.numRows; row++)
      rows.set(key ? JSON.stringify(keys.map(({ read }) => read(row))) : row, row);

    const names = columns.map(({ name }) => identifier(name));
    const updates = names.map((name) => `${name} = excluded.${name}`);
    await this.client.query(
      `INSERT INTO ${this.#name} (${names})
      SELECT ${columns.map(({ name }, at) => `c${at}::${this.#types.get(name)}`)}
      FROM unnest(${columns.map((_, at) => `$${at + 1}::text[]`)}) AS sent(${columns.map((_, at) => `c${at}`)})
      ${key ? `ON CONFLICT (${key.map(identifier)}) DO UPDATE SET ${updates}` : ""}`,
      columns.map(({ read }) => Array.from(rows.values(), (row) => read(row))),
    );
  }

  async #provide(columns: [string, Column][]): Promise<void> {
    const { table, key, create } = this.options;
    const lacking = (): [string, Column][] => columns.filter(([name]) => !this.#types.has(name));
    if (lacking().length > 0) await this.#describe();
    if (lacking().length === 0) return;
    const isNew = this.#types.size === 0;
    if (!create) {
      const message = isNew ? `PostgreSQL has no table ${table}.` : `${table} has no column ${lacking()[0]?.[0]}.`;
      throw new Fault("usage", "write_refused", message, "Add it, leave it out with `select`, or set `create: true`.");
    }
    const definitions = lacking().map(([name, column]) => `${identifier(name)} ${postgresType(typeOf(column))}`);
    await this.client.query(
      isNew
        ? `CREATE TABLE ${this.#name} (${definitions}${key ? `, PRIMARY KEY (${key.map(identifier)})` : ""})`
        : `ALTER TABLE ${this.#name} ${definitions.map((definition) => `ADD COLUMN ${definition}`)}`,
    );
    await this.#describe();
  }

  async #describe(): Promise<void> {
    const { rows } = await this.client.query(
      `SELECT attname, format_type(atttypid, -1) AS type FROM pg_attribute
      WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped`,
      [this.#name],
    );
    this.#types = new Map(rows.map(({ attname, type }) => [attname, type]));
  }
}

/** PostgreSQL commits just before the run does, so a crash between the two repeats rows and never loses any. */
export function open(options: Options, context: StepContext): Step {
  let client: Client | undefined;
  let target: Target | undefined;
  let isOpen = false;
  const refuse = (error: unknown): never => {
    throw faultOf(error, options);
  };

  async function write(batch: Batch): Promise<void> {
    client ??= await connectPostgres(options);
    target ??= new Target(client, options);
    if (!isOpen) await client.query(begin("READ WRITE"));
    isOpen = true;
    await target.write(batch);
  }

  return {
    async push(batch) {
      if (!context.run.preview && batch.numRows > 0) await write(batch).catch(refuse);
      await context.emit(batch);
    },
    async save() {
      if (isOpen) await client?.query("COMMIT").catch(refuse);
      isOpen = false;
    },
    close: async () => client?.end(),
  };
}
