import type { DuckDBConnection, DuckDBValue } from "@duckdb/node-api";
import type { Filter } from "../catalog/files.js";
import { type Condition, conditionsOf } from "./conditions.js";
import { badSql, notAllowed } from "./faults.js";
import { guard, type Mention } from "./guard.js";
import { fold, literal } from "./quote.js";
import { childrenOf, parse, type Tree, unparse } from "./tree.js";

export type Parameters = Record<string, DuckDBValue>;

/** A table as a query spells it, and the rows that the query can use of it. */
export interface Reference {
  database: string | undefined;
  name: string;
  filter: Filter;
}

/** DuckDB has catalogs of these names, and takes `system.cpu` for ambiguous unless it is given a third part. */
const catalogs = ["system", "temp", "memory", "pg_catalog"];

function parametersIn(tree: Tree): string[] {
  return tree.class === "PARAMETER" ? [tree.identifier ?? ""] : childrenOf(tree).flatMap(parametersIn);
}

/** The SELECT that answers a `SHOW TABLES`, if that is what the statement is. */
function listing({ from_table: show, select_list }: Tree, database: string | undefined): string | undefined {
  if (show?.type !== "SHOW_REF" || show.query || select_list?.[0]?.class !== "STAR") return undefined;
  const [subject = ""] = show.qualified_name?.path ?? [];
  if (subject === '"databases"') return "SELECT DISTINCT database FROM hubward.tables ORDER BY ALL";
  if (show.show_type !== "SHOW_FROM" && !['"tables"', "__show_tables_expanded"].includes(subject)) return undefined;
  const only = show.show_type === "SHOW_FROM" ? subject : subject === '"tables"' ? database : undefined;
  return `FROM hubward.tables ${only ? `WHERE lower(database) = lower(${literal(only)})` : ""} ORDER BY ALL`;
}

/** Has DuckDB work out the constants, so that they mean just what they will mean in the query. */
async function filterOf(connection: DuckDBConnection, mention: Mention, parameters: Parameters): Promise<Filter> {
  const conditions = conditionsOf(mention);
  const constants = conditions.flatMap(({ values }) => values);
  if (constants.length === 0 || constants.length > 1000) return {};
  // Text is read with its offset beside a zoned column, and without it beside another; either may be meant.
  const readings = ["TIMESTAMPTZ", "TIMESTAMP"].map((type) => `epoch_ms(try_cast(v AS ${type}))::DOUBLE`);
  const node = { ...mention.select, select_list: constants, from_table: { type: "EMPTY" } };
  const bare = { where_clause: null, having: null, qualify: null, sample: null, cte_map: { map: [] } };
  const grouping = { modifiers: [], group_expressions: [], group_sets: [], aggregate_handling: "STANDARD_HANDLING" };
  const columns = constants.map((_, at) => `c${at}`);
  const select = await unparse(connection, { ...node, ...bare, ...grouping } as Tree);
  const outputs = columns.flatMap((name) => [name, ...readings.map((reading) => reading.replace("(v ", `(${name} `))]);
  const used = Object.fromEntries(constants.flatMap(parametersIn).map((name) => [name, parameters[name] ?? null]));
  const row = (await connection.runAndReadAll(`SELECT ${outputs} FROM (${select}) t(${columns})`, used)).getRows()[0];
  const filter: Filter = {};
  for (const { on, values } of conditions) narrow(filter, on, row?.splice(0, values.length * 3) ?? []);
  return filter;
}

/** `results` has three for each value: itself, and its two readings as a time. */
function narrow(filter: Filter, on: Condition["on"], results: DuckDBValue[]): void {
  const values = results.filter((_, at) => at % 3 === 0);
  const times = results.filter((_, at) => at % 3 > 0);
  if (on === "spokes" && values.every((value) => typeof value === "string")) {
    filter.spokes = values.filter((spoke) => filter.spokes?.includes(spoke) ?? true);
  }
  if (on === "spokes" || !times.every((time) => typeof time === "number")) return;
  if (on === "from") filter.from = Math.max(filter.from ?? -Infinity, Math.min(...times) - 1);
  else filter.to = Math.min(filter.to ?? Infinity, Math.max(...times) + 1);
}

/** Checks a statement. Returns the text to run and the tables that it reads. */
export async function analyze(
  connection: DuckDBConnection,
  sql: string,
  parameters: Parameters,
  defaultDatabase: string | undefined,
): Promise<{ sql: string; references: Reference[] }> {
  const tree = await parse(connection, sql);
  const instead = listing(tree, defaultDatabase);
  if (instead) return analyze(connection, instead, parameters, undefined);
  const mentions = guard(tree);
  const wanted = new Set(parametersIn(tree));
  const unset = [...wanted].find((name) => !Object.hasOwn(parameters, name));
  const unused = Object.keys(parameters).find((name) => !wanted.has(name));
  if (unset !== undefined) throw badSql(`The parameter $${unset} has no value.`);
  if (unused !== undefined) throw badSql(`The query has no parameter $${unused}.`);

  const references: Reference[] = [];

  for (const mention of mentions) {
    const path = mention.table.qualified_name?.path ?? [];
    if (path.length > 2) throw notAllowed(`The name ${path.join(".")}, which has more than two parts,`);
    const [name = "", database] = path.toReversed();
    references.push({ database, name, filter: await filterOf(connection, mention, parameters) });
  }
  if (!references.some(({ database = "" }) => catalogs.includes(fold(database)))) return { sql, references };
  for (const { table } of mentions) {
    const path = table.qualified_name?.path ?? [];
    if (path.length === 2) path.unshift("memory");
  }
  return { sql: await rewritten(connection, tree), references };
}

/** The text of a tree that passed the guard. The text is what will run, so it passes the guard too. */
export async function rewritten(connection: DuckDBConnection, tree: Tree): Promise<string> {
  const sql = await unparse(connection, tree);
  const names = (statement: Tree): string[] => guard(statement).map(({ table }) => `${table.qualified_name?.path}`);
  const allowed = new Set(names(tree));
  if (names(await parse(connection, sql)).every((name) => allowed.has(name))) return sql;
  throw notAllowed("A name that DuckDB cannot write out again");
}
