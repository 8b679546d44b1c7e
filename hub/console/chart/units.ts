import { fold } from "../../../src/sql/quote.js";
import type { Tree } from "../../../src/sql/statement/tree.js";

/** Their result has the unit of their first argument. */
const keepsUnit = /^(min|max|avg|mean|median|mode|first|last|any_value|arg_?(min|max)|quantile\w*|round|abs)$/;

function columnIn(item: Tree | undefined): string | undefined {
  if (item?.class === "COLUMN_REF") return item.column_names?.at(-1);
  const isKept = item?.class === "FUNCTION" && keepsUnit.test(fold(item.function_name ?? ""));
  return isKept ? columnIn(item.arguments?.[0]?.expression) : undefined;
}

const isPlainStar = (item: Tree): boolean =>
  item.class === "STAR" &&
  !Object.entries(item).some(([key, value]) => /^(replace_list|rename_list)$/.test(key) && value?.length > 0);

/** The table's column whose unit a column of a SELECT surely has. `celsius * 1.8 + 32 AS celsius` has none. */
export function measuredIn(select: Tree | undefined, output: string): { table: string; column: string } | undefined {
  const { select_list: items = [], from_table: from, cte_map } = select ?? {};
  if (!from || from.column_name_alias?.length || cte_map?.map.length) return undefined;
  const nameOf = (item: Tree): string => {
    const column = columnIn(item);
    return fold(item.alias || (item.function_name ? `${item.function_name}(${column})` : (column ?? "")));
  };
  const named = items.find((item) => nameOf(item) === fold(output));
  const column = named ? columnIn(named) : items.some(isPlainStar) ? output : undefined;
  if (column === undefined) return undefined;
  if (from.type === "SUBQUERY") return measuredIn(from.subquery?.node, column);
  return from.type === "BASE_TABLE" ? { table: from.qualified_name?.path?.join(".") ?? "", column } : undefined;
}
