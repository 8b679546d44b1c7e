// A user's condition on a table's rows, which must give the same verdict on a row whenever it is asked.
import type { DuckDBConnection } from "@duckdb/node-api";
import { Fault } from "../../../protocol/fault.js";
import { suggestion } from "../../platform/text/suggest.js";
import { badSql, notAllowed } from "../faults.js";
import type { Filter } from "../files/filter.js";
import { fold, literal } from "../quote.js";
import { analyze, rewritten } from "./analyze.js";
import { guard } from "./guard.js";
import { childrenOf, parse, type Tree } from "./tree.js";

export interface RowCondition {
  sql: string;
  /** The folded names of the columns that it uses. */
  names: string[];
  filter: Filter;
}

const start = "SELECT 1 WHERE ";

const clockTypes = new Map([
  ...["now", "current_timestamp", "get_current_timestamp", "transaction_timestamp"].map((name) => [
    name,
    "TIMESTAMPTZ",
  ]),
  ...["localtimestamp", "current_localtimestamp"].map((name) => [name, "TIMESTAMP"]),
  ...["today", "current_date"].map((name) => [name, "DATE"]),
] as [string, string][]);

/** These read the clock too, and DuckDB does not list them as changing. */
const otherClocks = /^(age|ago|localtime|current_time|current_localtime|pg_\w+_time)$/;

const nodesOf = (tree: Tree): Tree[] => [tree, ...childrenOf(tree).flatMap(nodesOf)];

function refuse(what: string, remedy: string): Fault {
  return new Fault("usage", "bad_condition", `The condition must depend on each row alone, and ${what}.`, remedy);
}

/** A statement without its condition, and without the places of its parts in the text. */
const frameOf = (tree: Tree): string =>
  JSON.stringify({ ...tree, where_clause: null }, (key, value) => (key.startsWith("query_location") ? 0 : value));

/** Checks a condition as a query's would be, and fixes the present in it at `now`. `columns` are folded. */
export async function readCondition(
  connection: DuckDBConnection,
  text: string,
  columns: string[],
  now: number,
): Promise<RowCondition> {
  const tree = await parse(connection, start + text);
  guard(tree);
  if (frameOf(tree) !== frameOf(await parse(connection, `${start}true`))) throw notAllowed("More than a condition");
  const listing = "SELECT DISTINCT function_name FROM duckdb_functions() WHERE stability != 'CONSISTENT'";
  const changing = new Set((await connection.runAndReadAll(listing)).getRows().flat());
  const names = new Set<string>();
  const nodes = nodesOf(tree.where_clause as Tree);
  const lambdas = nodes.flatMap((node) => (node.class === "LAMBDA" ? nodesOf(node.lhs as Tree) : []));
  const parameters = new Set(lambdas.map(({ column_names }) => fold(column_names?.[0] ?? "")));
  for (const node of nodes) {
    if (node.class === "SUBQUERY") throw refuse("it has a subquery", "Run that query, and list its values with IN.");
    if (node.class === "STAR" || node.class === "POSITIONAL_REFERENCE")
      throw refuse("it picks columns by pattern or place", "Name each column.");
    const name = fold(node.function_name ?? node.column_names?.[0] ?? "");
    const type = clockTypes.get(name);
    if (node.column_names && columns.includes(name)) names.add(name);
    else if (type) {
      const moment = `CAST(${literal(new Date(now).toISOString())}::TIMESTAMPTZ AS ${type})`;
      for (const key of Object.keys(node)) delete node[key as keyof Tree];
      Object.assign(node, (await parse(connection, start + moment)).where_clause);
    } else if (otherClocks.test(name) || (node.function_name && changing.has(name)))
      throw refuse(`${name} changes from call to call`, "Write out the value, or use now().");
    else if (node.column_names && !parameters.has(name))
      throw badSql(`The table has no column ${node.column_names[0]}. ${suggestion(name, columns)}`.trim());
  }
  const sql = (await rewritten(connection, tree)).slice(start.length);
  const { references } = await analyze(connection, `SELECT 1 FROM rows WHERE ${sql}`, {}, undefined);
  return { sql, names: [...names], filter: references[0]?.filter ?? {} };
}
