import { codeOf } from "../../protocol/fault.js";
import type { Caller } from "../../src/platform/auth/caller.js";
import type { Answer } from "../../src/sql/answer/running.js";
import { isBinaryAt } from "../../src/sql/results/postgres/frames.js";
import { scalars } from "../../src/sql/results/postgres/types.js";
import type { Audit } from "../operations/audit.js";
import type { Ask } from "../query/module.js";
import type { Query } from "../query/run.js";
import type { Engine } from "../tables/engine.js";
import { homesOf, type Listings, type Reader } from "./catalog/listing.js";
import type { CatalogProcesses } from "./catalog/processes.js";
import { mayBeOfCatalog } from "./catalog/signs.js";
import { Rows } from "./rows.js";
import type { Client } from "./sign-in.js";
import { listParameters, translate } from "./statement/dialect.js";
import { type Parameter, parameterOf } from "./statement/parameters.js";
import type { Select } from "./statement/statements.js";
import { type Word, wordsOf } from "./statement/words.js";
import type { Variables } from "./variables.js";
import { moved } from "./wire/errors.js";
import type { Binding } from "./wire/messages.js";

export interface Hub {
  engine: Engine;
  ask: Ask;
  audit: Audit;
}

export interface Request {
  select: Select;
  /** The parameters' OIDs, with 0 where the client gave none. */
  types: number[];
  /** Unset to learn the types of the parameters and columns, and read nothing. */
  binding?: Binding;
  signal: AbortSignal;
}

export interface Answered {
  rows: Rows;
  notices: string[];
}

/** Takes one session's queries to the hub's query path, or to PostgreSQL's catalog if they ask only of that. */
export class Answers {
  /** The database of each table that may be named without one, as last looked up for this search path. */
  #homes?: { path: string; byName: Map<string, string> };

  constructor(
    private readonly hub: Hub,
    private readonly catalog: CatalogProcesses,
    private readonly listings: Listings,
    private readonly client: Client,
    private readonly variables: Variables,
  ) {}

  async open(request: Request): Promise<Answered> {
    const { sql, start } = request.select;
    const words = wordsOf(sql);
    try {
      return await this.client.query(sql, async (caller) => {
        const rows = mayBeOfCatalog(words) && (await this.#fromCatalog(request, caller));
        return rows ? { rows, notices: [] } : this.#fromTables(request, words, caller);
      });
    } catch (error) {
      throw moved(error, (index) => start + index);
    }
  }

  #reader({ name, scope }: Caller, signal: AbortSignal): Reader {
    return (query) => this.hub.ask({ ...query, scope, client: name, signal });
  }

  async #fromCatalog({ select, types, binding, signal }: Request, caller: Caller): Promise<Rows | undefined> {
    const { sql } = select;
    const { variables } = this;
    if (!(await this.catalog.use(caller, signal, (child) => child.call("isOfCatalog", sql)))) return undefined;
    const tables = await this.listings.of(caller.scope, this.#reader(caller, signal));
    const names = ["search_path", "application_name", "hubward.require_complete", "hubward.through", "hubward.labels"];
    const settings = Object.fromEntries(names.map((name) => [name, variables.get(name) ?? ""]));
    const query = { sql, types, binding, settings, database: variables.database };
    return Rows.whole(await this.catalog.use(caller, signal, (child) => child.call("answer", tables, query)));
  }

  async #fromTables({ select, types, binding, signal }: Request, words: Word[], caller: Caller): Promise<Answered> {
    const lists = listParameters(words);
    const typeOf = (number: number): number => types[number - 1] || (lists.has(number) ? scalars.text.array : 0);
    const used = new Map<number, Parameter>();
    const { sql, origin } = translate(select.sql, words, (number) => {
      const value = binding ? binding.values[number - 1] : null;
      if (value === undefined) return `$${number}`;
      const isBinary = isBinaryAt(binding?.binaryValues ?? [], number - 1);
      const parameter = used.get(number) ?? parameterOf(number, typeOf(number), value, isBinary);
      used.set(number, parameter);
      return parameter.sql;
    });
    const query: Query = {
      sql,
      parameters: Object.fromEntries([...used].map(([number, { value }]) => [number, value])),
      format: "postgres",
      style: { binary: binding?.binary },
      isOnlyDescribed: !binding,
      require: binding && this.variables.demand(this.hub.engine.node.system.clock.now()),
    };
    const answer = await this.#ask(query, this.#reader(caller, signal)).catch((error: unknown) => {
      throw moved(error, origin);
    });
    const rows = await Rows.open(answer);
    const { parameters } = rows;
    const count = Math.max(types.length, select.parameters);
    rows.parameters = Array.from({ length: count }, (_, at) => typeOf(at + 1) || parameters[at] || scalars.text.oid);
    // Programs log each notice, so one that nothing is wrong would bury the others.
    const notices = answer.completeness.notices.filter((notice) => !notice.startsWith("Complete:"));
    return { rows, notices: binding ? notices : [] };
  }

  /** Most queries name each table's database, so without a search path the tables are listed only once one is not found. */
  async #ask(query: Query, read: Reader): Promise<Answer> {
    const { searchPath } = this.variables;
    const path = JSON.stringify(searchPath ?? null);
    if (this.#homes?.path !== path)
      this.#homes = { path, byName: searchPath ? await homesOf(read, searchPath) : new Map() };
    try {
      return await read({ ...query, homes: this.#homes.byName });
    } catch (error) {
      if (codeOf(error) !== "unknown_table") throw error;
      this.#homes.byName = await homesOf(read, searchPath);
      return read({ ...query, homes: this.#homes.byName });
    }
  }
}
