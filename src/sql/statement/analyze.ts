import type { DuckDBConnection } from "@duckdb/node-api";
import { badSql, notAllowed } from "../faults.js";
import type { Filter } from "../files/filter.js";
import { fold, literal } from "../quote.js";
import { type Bounds, boundsOf, filterOf } from "./filter-of.js";
import { guard } from "./guard.js";
import { namesIn } from "./names.js";
import { type Parameters, parametersIn, parse, type Tree, unparse } from "./tree.js";

/** A table as a query spells it, and the rows that the query can use of it. */
export interface Reference {
  database: string | undefined;
  name: string;
  filter: Filter;
  bounds: Bounds;
  /** Where it is set, the query uses no column whose folded name is not among these. */
  names?: string[];
}

/** DuckDB has catalogs of these names, and takes `system.cpu` for ambiguous unless it is given a third part. */
const catalogs = ["system", "temp", "memory", "pg_catalog"];

/** The SELECT that answers a `SHOW TABLES`, if that is what the statement is. */
function listing({ from_table: show, select_list }: Tree, database: string | undefined): string | undefined {
  if (show?.type !== "SHOW_REF" || show.query || select_list?.[0]?.class !== "STAR") return undefined;
  const [subject = ""] = show.qualified_name?.path ?? [];
  if (subject === '"databases"') return "SELECT DISTINCT database FROM hubward.tables ORDER BY ALL";
  if (show.show_type !== "SHOW_FROM" && !['"tables"', "__show_tables_expanded"].includes(subject)) return undefined;
  const only = show.show_type === "SHOW_FROM" ? subject : subject === '"tables"' ? database : undefined;
  return `FROM hubward.tables ${only ? `WHERE lower(database) = lower(${literal(only)})` : ""} ORDER BY ALL`;
}

/** Checks a statement. Returns the text to run and the tables that it reads. */
export async function analyze(
  connection: DuckDBConnection,
  sql: string,
  parameters: Parameters,
  defaultDatabase: string | undefined,
  homes?: Map<string, string>,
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
  const names = namesIn(tree, mentions);
  let isMoved = false;
  for (const mention of mentions) {
    const path = mention.table.qualified_name?.path ?? [];
    const { length } = path;
    const home = length === 1 && homes?.get(fold(path[0] ?? ""));
    if (home) path.unshift(home);
    if (homes && length === 3) path.shift();
    isMoved ||= path.length !== length;
    if (path.length > 2) throw notAllowed(`The name ${path.join(".")}, which has more than two parts,`);
    const [name = "", database] = path.toReversed();
    const bounds = await boundsOf(connection, mention, parameters);
    references.push({ database, name, bounds, filter: filterOf(bounds), names });
  }
  if (!isMoved && !references.some(({ database = "" }) => catalogs.includes(fold(database))))
    return { sql, references };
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
