import type { DuckDBConnection, DuckDBValue } from "@duckdb/node-api";
import { badSql, notAllowed } from "../faults.js";
import { fold, literal } from "../quote.js";

export type Parameters = Record<string, DuckDBValue>;

/** A node of the syntax tree that DuckDB's `json_serialize_sql` gives. Only the fields read here are named. */
export interface Tree {
  /** Set on expressions only. */
  class?: string;
  type?: string;
  alias?: string;
  query_location?: number;
  qualified_name?: { path?: string[] };
  cte_map?: { map: { key: string; value: Tree }[] };
  cte_name?: string;
  /** Of a CTE: its body, and any new names for its columns. */
  query_node?: Tree;
  aliases?: string[];
  subquery?: { node: Tree };
  from_table?: Tree;
  where_clause?: Tree | null;
  column_name_alias?: string[];
  column_names?: string[];
  function?: Tree;
  function_name?: string;
  arguments?: { expression: Tree }[];
  /** Of a cast. */
  child?: Tree;
  type_expr?: { type_name?: string };
  /** Of a lambda: its parameters. */
  lhs?: Tree;
  show_type?: string;
  query?: Tree | null;
  join_type?: string;
  ref_type?: string;
  left?: Tree;
  right?: Tree;
  children?: Tree[];
  input?: Tree;
  lower?: Tree;
  upper?: Tree;
  identifier?: string;
  select_list?: Tree[];
  aggregate_handling?: string;
  group_sets?: number[][];
  qualify?: Tree | null;
  modifiers?: Tree[];
  distinct_on_targets?: Tree[];
  /** Of a window function. */
  partitions?: Tree[];
  orders?: Tree[];
  literal?: { kind: string; text: string };
}

export function childrenOf(tree: Tree): Tree[] {
  return Object.values(tree).filter((value) => typeof value === "object" && value !== null);
}

export function parametersIn(tree: Tree): string[] {
  return tree.class === "PARAMETER" ? [tree.identifier ?? ""] : childrenOf(tree).flatMap(parametersIn);
}

/** Functions that give the same result each time within one transaction. */
const stableFunctions =
  /^([-+*]|to_[a-z]+|trunc|now|today|get_current_timestamp|date_trunc|time_bucket|epoch_ms|strptime|make_(date|timestamp(tz)?))$/;

export function isConstant(tree: Tree): boolean {
  if (tree.class === "COLUMN_REF") return false;
  if (tree.class === "FUNCTION" && !stableFunctions.test(fold(tree.function_name ?? ""))) return false;
  const known = ["FUNCTION", "CONSTANT", "PARAMETER", "CAST", "TYPE", undefined].includes(tree.class);
  return known && childrenOf(tree).every(isConstant);
}

/** A literal spares the two trips that preparing and binding would take. */
async function call(connection: DuckDBConnection, name: string, argument: string): Promise<string> {
  return String((await connection.runAndReadAll(`SELECT ${name}(${literal(argument)}) AS result`)).getRows()[0]?.[0]);
}

/** Parses one SELECT with DuckDB's own parser, which runs nothing. */
export async function parse(connection: DuckDBConnection, sql: string): Promise<Tree> {
  const parsed = JSON.parse(await call(connection, "json_serialize_sql", sql));
  if (parsed.error) {
    if (!/Only SELECT/.test(parsed.error_message)) {
      const before = parsed.position && Buffer.from(sql).toString("utf8", 0, Number(parsed.position));
      throw badSql(
        `Parser Error: ${parsed.error_message}`,
        before === undefined ? {} : { position: before.length + 1 },
      );
    }
    throw notAllowed("A statement other than SELECT (or a PIVOT that does not list its values with IN)");
  }
  if (parsed.statements.length === 0) throw badSql("The query is empty.");
  if (parsed.statements.length > 1) throw notAllowed("More than one statement");
  return parsed.statements[0].node;
}

export function unparse(connection: DuckDBConnection, node: Tree): Promise<string> {
  // "No location" is 2^64 - 1, which has been rounded on its way here.
  const json = JSON.stringify({ statements: [{ node }] }, (key, value) => (key === "query_location" ? 0 : value));
  return call(connection, "json_deserialize_sql", json);
}
