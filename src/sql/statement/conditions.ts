import { fold } from "../quote.js";
import type { Mention } from "./guard.js";
import { childrenOf, type Tree } from "./tree.js";

/** Something that every row a query uses from a table must meet. Each value is a constant expression. */
export type Condition = { column: string; on: "from" | "to" | "is"; values: Tree[]; isStrict?: boolean };

/** Functions that give the same result each time within one transaction. */
const stableFunctions =
  /^([-+*]|to_[a-z]+|trunc|now|today|get_current_timestamp|date_trunc|time_bucket|epoch_ms|strptime|make_(date|timestamp(tz)?))$/;

function isConstant(tree: Tree): boolean {
  if (tree.class === "COLUMN_REF") return false;
  if (tree.class === "FUNCTION" && !stableFunctions.test(fold(tree.function_name ?? ""))) return false;
  const known = ["FUNCTION", "CONSTANT", "PARAMETER", "CAST", "TYPE", undefined].includes(tree.class);
  return known && childrenOf(tree).every(isConstant);
}

/** False where dropping a row could change which other rows come out, as on the right of an ASOF join. */
function isFilteredBy(from: Tree | undefined, table: Tree): boolean {
  if (from === table) return true;
  if (from?.type !== "JOIN" || !["REGULAR", "CROSS", "NATURAL", "ASOF"].includes(from.ref_type ?? "")) return false;
  if (from.ref_type === "ASOF")
    return ["INNER", "LEFT"].includes(from.join_type ?? "") && isFilteredBy(from.left, table);
  if (["SEMI", "ANTI"].includes(from.join_type ?? "")) return isFilteredBy(from.left, table);
  return isFilteredBy(from.left, table) || isFilteredBy(from.right, table);
}

const conjuncts = (tree: Tree): Tree[] =>
  tree.type === "CONJUNCTION_AND" ? (tree.children ?? []).flatMap(conjuncts) : [tree];

/** What the WHERE clause beside a table says of its columns. Leaving a condition out is always safe. */
export function conditionsOf({ table, select }: Mention): Condition[] {
  if (!select?.where_clause || table.column_name_alias?.length || !isFilteredBy(select.from_table, table)) return [];
  const alias = fold(table.alias || (table.qualified_name?.path?.at(-1) ?? ""));

  function columnOf(tree: Tree | undefined): string | undefined {
    const names = tree?.column_names?.map(fold) ?? [];
    const isOurs = names.length === 1 ? select?.from_table === table : names.length === 2 && names[0] === alias;
    return isOurs ? names.at(-1) : undefined;
  }

  function compare(column: Tree | undefined, relation: "=" | ">" | "<", ...values: (Tree | undefined)[]): Condition[] {
    const constants = values.filter((value): value is Tree => value !== undefined && isConstant(value));
    if (constants.length < values.length) return [];
    const name = columnOf(column);
    const kinds = { "=": ["is", "from", "to"], ">": ["from"], "<": ["to"] } as const;
    return name === undefined ? [] : kinds[relation].map((on) => ({ column: name, on, values: constants }));
  }

  return conjuncts(select.where_clause).flatMap(({ type = "", left, right, children = [], input, lower, upper }) => {
    if (type === "COMPARE_EQUAL") return [...compare(left, "=", right), ...compare(right, "=", left)];
    const ordered = (less?: Tree, greater?: Tree): Condition[] =>
      [...compare(less, "<", greater), ...compare(greater, ">", less)].map((one) => ({
        ...one,
        isStrict: type.endsWith("THAN"),
      }));
    if (type.startsWith("COMPARE_GREATERTHAN")) return ordered(right, left);
    if (type.startsWith("COMPARE_LESSTHAN")) return ordered(left, right);
    if (type === "COMPARE_BETWEEN") return [...compare(input, ">", lower), ...compare(input, "<", upper)];
    return type === "COMPARE_IN" ? compare(children[0], "=", ...children.slice(1)) : [];
  });
}
