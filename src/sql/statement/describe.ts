import type { DuckDBConnection } from "@duckdb/node-api";
import type { View } from "../files/views.js";
import { fold, literal } from "../quote.js";
import { rewritten } from "./analyze.js";
import { childrenOf, parse, type Tree } from "./tree.js";

/** The view that a `DESCRIBE` is of, if it is of a whole table. */
function described({ type, show_type, query }: Tree, views: View[]): View | undefined {
  const [star, ...more] = query?.select_list ?? [];
  if (type !== "SHOW_REF" || show_type !== "DESCRIBE" || star?.class !== "STAR" || more.length > 0) return undefined;
  const [name = "", database = "main"] = query?.from_table?.qualified_name?.path?.toReversed() ?? [];
  return views.find((view) => fold(view.name) === fold(name) && fold(view.database) === fold(database));
}

/** Has `DESCRIBE` show each column's unit under `extra`, which DuckDB leaves empty. */
export async function withUnits(connection: DuckDBConnection, sql: string, views: View[]): Promise<string> {
  if (!/\b(desc|describe|show)\b/i.test(sql) || !views.some(({ units }) => units?.length)) return sql;
  const tree = await parse(connection, sql);
  let isChanged = false;
  async function visit(node: Tree): Promise<void> {
    const units = node.from_table && described(node.from_table, views)?.units;
    if (!units?.length || node.select_list?.[0]?.class !== "STAR") {
      for (const child of childrenOf(node)) await visit(child);
      return;
    }
    const cases = units.map(([name, unit]) => `WHEN ${literal(name)} THEN ${literal(unit)}`).join(" ");
    // DuckDB writes a DESCRIBE out without its select list, so it goes into a subquery.
    const outer = await parse(connection, `SELECT * REPLACE (CASE column_name ${cases} END AS extra) FROM (SELECT 1)`);
    const { subquery } = outer.from_table as { subquery: { node: Tree } };
    subquery.node.select_list = node.select_list;
    subquery.node.from_table = node.from_table;
    Object.assign(node, { select_list: outer.select_list, from_table: outer.from_table });
    isChanged = true;
  }
  await visit(tree);
  return isChanged ? rewritten(connection, tree) : sql;
}
