import type { DuckDBConnection } from "@duckdb/node-api";
import { fold } from "../quote.js";
import { parse, type Tree } from "./tree.js";

const textsIn = (value: unknown): string[] =>
  typeof value === "string" ? [value] : value && typeof value === "object" ? Object.values(value).flatMap(textsIn) : [];

function outputOf(select: Tree, column: string): string | undefined {
  const { from_table: from, select_list: list = [] } = select;
  if (select.type !== "SELECT_NODE" || !from || from.column_name_alias?.length) return undefined;
  const isTable = from.type === "BASE_TABLE" && from.qualified_name?.path?.length === 2;
  const name = isTable ? column : from.subquery && outputOf(from.subquery.node, column);
  if (name === undefined) return undefined;
  const plain = list.find(({ column_names }) => column_names?.length === 1 && fold(column_names[0] ?? "") === name);
  const output = plain ? fold(plain.alias || name) : name;
  if (list.some((item) => item !== plain && fold(item.alias ?? "") === output)) return undefined;
  // A star that names the column leaves it out or replaces it.
  const keeps = ({ class: kind, type: _, ...star }: Tree): boolean =>
    kind === "STAR" && !textsIn(star).some((text) => fold(text) === name);
  return plain || list.some(keeps) ? output : undefined;
}

/** What a query of one table calls some of that table's columns. Unset unless it passes them all on unchanged. */
export async function followColumns(
  connection: DuckDBConnection,
  sql: string,
  columns: string[],
): Promise<string[] | undefined> {
  const tree = await parse(connection, sql);
  const outputs = columns.flatMap((column) => outputOf(tree, column) ?? []);
  return outputs.length === columns.length ? outputs : undefined;
}
