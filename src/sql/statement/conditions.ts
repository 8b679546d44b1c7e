import { fold } from "../quote.js";
import type { Mention } from "./guard.js";
import { childrenOf, type Tree } from "./tree.js";

/** Something that every row a query uses from a table must meet. Each value is a constant expression. */
export interface Condition {
  column: string;
  on: "from" | "to" | "is";
  values: Tree[];
  isStrict?: boolean;
  /** Set if it is not the column that is compared, but the start of its day, hour or minute. */
  grainMs?: number;
}

const grains: Record<string, number | undefined> = { day: 86_400_000, hour: 3_600_000, minute: 60_000, second: 1000 };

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

/** What an expression rounds down, as `time::DATE` and `date_trunc('hour', time)` do, and to what. */
function rounded(tree: Tree | undefined): [inner: Tree | undefined, grainMs?: number] {
  if (tree?.class === "CAST" && fold(tree.type_expr?.type_name ?? "") === "date") return [tree.child, grains.day];
  const [unit, inner] = tree?.arguments?.map(({ expression }) => expression) ?? [];
  const grainMs = tree?.function_name === "date_trunc" && grains[fold(unit?.literal?.text ?? "")];
  return typeof grainMs === "number" ? [inner, grainMs] : [tree];
}

const isBlank = (value: unknown): boolean => !value || (Array.isArray(value) && value.length === 0);
const plainKeys = ["class", "type", "query_location", "query_location_length"];
const hasOnly = (tree: Tree, keys: string[]): boolean =>
  Object.entries(tree).every(([key, value]) => keys.includes(key) || isBlank(value));

/** Whether an expression looks at other rows, or can give columns of any name. */
const isWide = (tree: Tree): boolean =>
  ["WINDOW", "STAR"].includes(tree.class ?? "") ||
  /^un(nest|list)$/i.test(tree.function_name ?? "") ||
  childrenOf(tree).some(isWide);

/** The column of the mentioned table that an expression is, if it is one. */
function columnOf({ table, select }: Mention, tree: Tree | undefined): string | undefined {
  const alias = fold(table.alias || (table.qualified_name?.path?.at(-1) ?? ""));
  const names = tree?.column_names?.map(fold) ?? [];
  // Query builders write `plant.pumps.time`.
  const path = table.alias ? undefined : table.qualified_name?.path?.map(fold);
  const isInFull = names.length === 3 && path?.length === 2 && path.every((part, at) => part === names[at]);
  const isOurs =
    names.length === 1 ? select?.from_table === table : isInFull || (names.length === 2 && names[0] === alias);
  return isOurs ? names.at(-1) : undefined;
}

/** Whether each row of a SELECT comes from one row of the table, and has this column of it under the same name. */
function passesOn(mention: Mention, column: string): boolean {
  const { select_list: list = [], aggregate_handling, ...clauses } = mention.select ?? {};
  if (aggregate_handling !== "STANDARD_HANDLING") return false;
  if (!hasOnly(clauses, [...plainKeys, "cte_map", "from_table", "where_clause"])) return false;
  const others = list.filter((item) => item.class !== "STAR" || !hasOnly(item, plainKeys));
  const hasStar = others.length < list.length;
  if (others.some(isWide) || (hasStar && clauses.from_table !== mention.table)) return false;
  const named = others.filter((item) => fold(item.alias || (item.column_names?.at(-1) ?? "")) === column);
  return (hasStar || named.length > 0) && named.every((item) => columnOf(mention, item) === column);
}

/** What WHERE clauses say of a table's columns: its own, and those around it. Leaving a condition out is always safe. */
export function conditionsOf(mention: Mention): Condition[] {
  const { table, select, outer } = mention;
  if (table.column_name_alias?.length || !isFilteredBy(select?.from_table, table)) return [];
  const around = outer ? conditionsOf(outer).filter(({ column }) => passesOn(mention, column)) : [];
  return select?.where_clause ? [...around, ...conditionsIn(select.where_clause, mention)] : around;
}

function conditionsIn(where: Tree, mention: Mention): Condition[] {
  function compare(side: Tree | undefined, relation: "=" | ">" | "<", ...values: (Tree | undefined)[]): Condition[] {
    const constants = values.filter((value): value is Tree => value !== undefined && isConstant(value));
    const [inner, grainMs] = rounded(side);
    const column = columnOf(mention, inner);
    if (constants.length < values.length || column === undefined) return [];
    const kinds = {
      "=": grainMs ? (["from", "to"] as const) : (["is", "from", "to"] as const),
      ">": ["from"],
      "<": ["to"],
    } as const;
    return kinds[relation].map((on) => ({ column, on, values: constants, grainMs }));
  }

  return conjuncts(where).flatMap(({ type = "", left, right, children = [], input, lower, upper }) => {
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
