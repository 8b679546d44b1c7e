import type { PGlite } from "@electric-sql/pglite";
import { loadModule, parseSync, SqlError } from "libpg-query";
import type { Fault } from "../../../protocol/fault.js";
import { giveUp } from "../../../src/platform/children/serve.js";
import { notAllowed } from "../../../src/sql/faults.js";
import { counted, cString, field, frame, frameEnd, int16, int32 } from "../../../src/sql/results/postgres/frames.js";
import { sqlError } from "../wire/errors.js";
import type { Binding } from "../wire/messages.js";
import type { ListedTable } from "./listing.js";
import { mirror, openCatalog, readerRole } from "./mirror.js";

export interface CatalogQuery {
  sql: string;
  types: number[];
  /** Unset to only describe it. */
  binding?: Binding;
  settings: Record<string, string>;
  database: string;
}

const mostAnswerBytes = 32 << 20;

function* entriesOf(tree: unknown): Generator<[string, Record<string, string | undefined>]> {
  const waiting = [tree];
  for (let node = waiting.pop(); node; node = waiting.pop()) {
    for (const [key, value] of Object.entries(node)) {
      if (typeof value !== "object" || value === null) continue;
      yield [key, value];
      waiting.push(value);
    }
  }
}

function messagesFor({ sql, types, binding }: CatalogQuery): Buffer {
  const none = cString("");
  const parse = frame("P", none, cString(sql), counted(types.map(int32)));
  if (!binding) return Buffer.concat([parse, frame("D", cString("S")), frame("S")]);
  const formats = (binary: boolean[]): Buffer => counted(binary.map((isBinary) => int16(Number(isBinary))));
  const values = [formats(binding.binaryValues), counted(binding.values.map(field)), formats(binding.binary)];
  const run = [frame("D", cString("P")), frame("E", none, int32(0)), frame("S")];
  return Buffer.concat([parse, frame("B", none, none, ...values), ...run]);
}

function faultIn(message: Buffer, sql: string): Fault {
  const fields = new Map(
    message
      .subarray(5)
      .toString()
      .split("\0")
      .map((text) => [text[0], text.slice(1)]),
  );
  const [sqlstate = "XX000", text = ""] = [fields.get("C"), fields.get("M")];
  if (sqlstate === "42501" || sqlstate === "25006") return notAllowed(`This use of the catalog (${text})`);
  const fault = sqlError(sqlstate, text, fields.get("H"));
  if (fields.has("P")) fault.details.position = [...sql].slice(0, Number(fields.get("P")) - 1).join("").length + 1;
  return fault;
}

/** What the daemon can ask of a catalog process. */
export class CatalogJobs {
  #catalog?: PGlite;
  #mirrored = "";

  constructor(private readonly emptyCopy: string) {}

  /** Whether a statement is one SELECT that reads nothing but PostgreSQL's catalog. */
  async isOfCatalog(sql: string): Promise<boolean> {
    await loadModule();
    let entries: [string, Record<string, string | undefined>][];
    try {
      const { stmts = [] } = parseSync(sql);
      if (stmts.length !== 1) return false;
      entries = [...entriesOf(stmts)];
    } catch (error) {
      if (error instanceof SqlError) return false;
      throw error;
    }
    const ctes = new Set(entries.flatMap(([key, { ctename }]) => (key === "CommonTableExpr" ? ctename : [])));
    return entries.every(([key, { schemaname, relname = "" }]) => {
      if (key !== "RangeVar") return key === "SelectStmt" || !/Stmt$|^intoClause$/.test(key);
      if (schemaname) return schemaname === "pg_catalog" || schemaname === "information_schema";
      return relname.startsWith("pg_") || ctes.has(relname);
    });
  }

  /** The descriptions and rows of the answer, as the client will get them. */
  async answer(tables: ListedTable[], query: CatalogQuery): Promise<Uint8Array> {
    this.#catalog ??= await openCatalog(this.emptyCopy);
    const catalog = this.#catalog;
    const wanted = JSON.stringify(tables);
    if (wanted !== this.#mirrored) await mirror(catalog, tables);
    this.#mirrored = wanted;
    await catalog.query("UPDATE pg_database SET datname = $1::name WHERE datname <> $1::name", [query.database]);
    await catalog.exec("BEGIN READ ONLY");
    try {
      const settings = { ...query.settings, role: readerRole };
      await catalog.query("SELECT set_config(key, value, true) FROM json_each_text($1)", [settings]).catch(() => {
        throw sqlError("22023", "The search_path is not a list of names.");
      });
      return await this.#run(catalog, query);
    } finally {
      await catalog.exec("ROLLBACK");
    }
  }

  async #run(catalog: PGlite, query: CatalogQuery): Promise<Buffer> {
    const parts: Buffer[] = [];
    let length = 0;
    await catalog.execProtocolRawStream(messagesFor(query), {
      onRawData(bytes) {
        if (length > mostAnswerBytes) return;
        parts.push(Buffer.from(bytes));
        length += bytes.length;
        if (length > mostAnswerBytes) giveUp(sqlError("54000", "An answer from the catalog is at most 32 MiB."));
      },
    });
    const [bytes, kept] = [Buffer.concat(parts), [] as Buffer[]];
    for (let at = 0; at < bytes.length; at = frameEnd(bytes, at)) {
      const [type, message] = [bytes.toString("latin1", at, at + 1), bytes.subarray(at, frameEnd(bytes, at))];
      if (type === "E") throw faultIn(message, query.sql);
      if ("tTD".includes(type)) kept.push(message);
    }
    return Buffer.concat(kept);
  }
}
