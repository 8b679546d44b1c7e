import type { DuckDBConnection } from "@duckdb/node-api";
import { badSql, notAllowed } from "../faults.js";
import type { Filter } from "../files/filter.js";
import type { View } from "../files/views.js";
import { fold, literal } from "../quote.js";
import { type Bounds, boundsOf, filterOf } from "./filter-of.js";
import { guard, type Mention } from "./guard.js";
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
  /** Set if it is a saved view that names it, and not the query itself. */
  isInView?: boolean;
}

/** A query under a name. */
export interface SavedView {
  database: string;
  name: string;
  sql: string;
}

export interface Analysis {
  /** The text to run. */
  sql: string;
  /** The tables that it reads, also through views. */
  references: Reference[];
  /** The saved views that it reads, each after those that it needs. */
  views: View[];
}

/** The database of the views that were saved without one. */
export const mainDatabase = "main";
/** A view that uses another twice doubles the work. */
const mostViewUses = 200;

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

function checkParameters(tree: Tree, parameters: Parameters): void {
  const wanted = new Set(parametersIn(tree));
  const unset = [...wanted].find((name) => !Object.hasOwn(parameters, name));
  const unused = Object.keys(parameters).find((name) => !wanted.has(name));
  if (unset !== undefined) throw badSql(`The parameter $${unset} has no value.`);
  if (unused !== undefined) throw badSql(`The query has no parameter $${unused}.`);
}

/** Checks a statement, and any of the `saved` views that it reads. */
export async function analyze(
  connection: DuckDBConnection,
  statement: string,
  parameters: Parameters,
  defaultDatabase: string | undefined,
  saved: SavedView[] = [],
  homes?: Map<string, string>,
): Promise<Analysis> {
  const references: Reference[] = [];
  const views = new Map<string, View>();
  let uses = 0;

  /** Returns the text to run. A view is read anew for each use, since each has its own conditions. */
  async function read(sql: string, usedAt?: Mention): Promise<string> {
    const tree = await parse(connection, sql);
    const instead = listing(tree, usedAt ? undefined : defaultDatabase);
    if (instead) return read(instead, usedAt);
    const mentions = guard(tree, usedAt);
    checkParameters(tree, usedAt ? {} : parameters);
    const names = namesIn(tree, mentions);
    let isRenamed = false;
    for (const mention of mentions) {
      const path = mention.table.qualified_name?.path ?? [];
      const { length } = path;
      const home = length === 1 && (usedAt ? mainDatabase : homes?.get(fold(path[0] ?? "")));
      if (home) path.unshift(home);
      if (homes && length === 3) path.shift();
      if (path.length > 2) throw notAllowed(`The name ${path.join(".")}, which has more than two parts,`);
      const [name = "", database] = path.toReversed();
      isRenamed ||= path.length !== length || catalogs.includes(fold(database ?? ""));
      const key = fold(`${database ?? defaultDatabase ?? mainDatabase}/${name}`);
      const view = saved.find((one) => fold(`${one.database}/${one.name}`) === key);
      if (view) {
        if (++uses > mostViewUses) throw notAllowed(`Reading views more than ${mostViewUses} times`);
        const select = await read(view.sql, mention);
        views.set(`${key} ${fold(database ?? mainDatabase)}`, { database: database ?? mainDatabase, name, select });
      } else {
        const bounds = await boundsOf(connection, mention, parameters);
        references.push({ database, name, bounds, filter: filterOf(bounds), names, isInView: !!usedAt });
      }
    }
    if (!isRenamed) return sql;
    for (const { table } of mentions) {
      const path = table.qualified_name?.path ?? [];
      if (path.length === 2) path.unshift("memory");
    }
    return rewritten(connection, tree);
  }

  return { sql: await read(statement), references, views: [...views.values()] };
}

/** The text of a tree that passed the guard. The text is what will run, so it passes the guard too. */
export async function rewritten(connection: DuckDBConnection, tree: Tree): Promise<string> {
  const sql = await unparse(connection, tree);
  const names = (statement: Tree): string[] => guard(statement).map(({ table }) => `${table.qualified_name?.path}`);
  const allowed = new Set(names(tree));
  if (names(await parse(connection, sql)).every((name) => allowed.has(name))) return sql;
  throw notAllowed("A name that DuckDB cannot write out again");
}
