// Which of a table's rows each row of a SELECT is made from.
import { fold } from "../quote.js";
import { guard, type Mention } from "./guard.js";
import { childrenOf, isConstant, type Tree } from "./tree.js";

/** A column of a table. With a `width`, the start of the bucket of that interval in which its value lies. */
interface Origin {
  column: string;
  width?: Tree;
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

/** Whether a condition on a table's columns, in the SELECT that names it, may be put on the table itself. */
export const isFiltered = ({ table, select }: Mention): boolean =>
  !table.column_name_alias?.length && isFilteredBy(select?.from_table, table);

/** The column of the mentioned table that an expression is, if it is one. */
export function columnOf({ table, select }: Mention, tree: Tree | undefined): string | undefined {
  const alias = fold(table.alias || (table.qualified_name?.path?.at(-1) ?? ""));
  const names = tree?.column_names?.map(fold) ?? [];
  // Query builders write `plant.pumps.time`.
  const path = table.alias ? undefined : table.qualified_name?.path?.map(fold);
  const isInFull = names.length === 3 && path?.length === 2 && path.every((part, at) => part === names[at]);
  const isOurs =
    names.length === 1 ? select?.from_table === table : isInFull || (names.length === 2 && names[0] === alias);
  return isOurs ? names.at(-1) : undefined;
}

const isBlank = (value: unknown): boolean => !value || (Array.isArray(value) && value.length === 0);
const plainKeys = ["class", "type", "query_location", "query_location_length"];
const knownClauses = [
  ...["cte_map", "select_list", "from_table", "where_clause", "qualify", "modifiers"],
  ...["aggregate_handling", "group_expressions", "group_sets", "having"],
];
const hasOnly = (tree: Tree, keys: string[]): boolean =>
  Object.entries(tree).every(([key, value]) => keys.includes(key) || isBlank(value));

const nameOf = (item: Tree): string => fold(item.alias || (item.column_names?.at(-1) ?? ""));

/** Whether an expression looks at rows that have another key, or can give columns of any name. */
const isWide = (tree: Tree, isKey: (tree: Tree) => boolean): boolean =>
  tree.class === "STAR" ||
  (tree.class === "WINDOW" && !tree.partitions?.some(isKey)) ||
  /^un(nest|list)$/i.test(tree.function_name ?? "") ||
  childrenOf(tree).some((child) => isWide(child, isKey));

function originOfItem(mention: Mention, item: Tree): Origin | undefined {
  const own = columnOf(mention, item);
  if (own !== undefined) return { column: own };
  const [first, inner, more] = item.arguments?.map(({ expression }) => expression) ?? [];
  const column = columnOf(mention, inner);
  if (!first || more || column === undefined || !isConstant(first)) return undefined;
  if (fold(item.function_name ?? "") === "time_bucket") return { column, width: first };
  if (fold(item.function_name ?? "") !== "date_trunc" || first.literal?.kind !== "STRING") return undefined;
  return { column, width: { ...first, literal: { ...first.literal, text: `1 ${first.literal.text}` } } };
}

/** What a column of a SELECT is, if the rows with one value in it come only from the table's rows that give that value. */
export function originOf(mention: Mention, output: string): Origin | undefined {
  const { select = {}, table } = mention;
  const { select_list: list = [], group_sets = [], modifiers = [], qualify } = select;
  const keepsRows = ({ type, distinct_on_targets }: Tree): boolean =>
    type === "ORDER_MODIFIER" || (type === "DISTINCT_MODIFIER" && isBlank(distinct_on_targets));
  if (!hasOnly(select, [...plainKeys, ...knownClauses]) || group_sets.length > 1 || !modifiers.every(keepsRows))
    return undefined;
  const items = list.filter((item) => item.class !== "STAR" || !hasOnly(item, plainKeys));
  const hasStar = items.length < list.length;
  if (hasStar && select.from_table !== table) return undefined;
  const named = items.filter((item) => nameOf(item) === output).map((item) => originOfItem(mention, item));
  const [origin, ...namesakes]: (Origin | undefined)[] = hasStar ? [{ column: output }, ...named] : named;
  if (!origin || namesakes.some((other) => other?.column !== origin.column || other.width)) return undefined;
  const isKey = (tree: Tree): boolean => !origin.width && columnOf(mention, tree) === origin.column;
  return [...items, qualify ?? {}].some((item) => isWide(item, isKey)) ? undefined : origin;
}

const namesOf = (tree: Tree): string[] => [nameOf(tree), ...childrenOf(tree).flatMap(namesOf)];

/**
 * The column of a statement's result that is `column` of `table`, if it reads no other table and never mixes rows that
 * differ in that column.
 */
export function keyedBy(statement: Tree, table: string, column: string): string | undefined {
  function trace(mention: Mention, output: string): string | undefined {
    const own = mention.select === statement ? output : mention.outer && trace(mention.outer, output);
    const origin = own !== undefined && isFiltered(mention) ? originOf(mention, own) : undefined;
    return origin?.width ? undefined : origin?.column;
  }
  const mentions = guard(statement);
  const isOfTable = (mention: Mention): boolean =>
    fold(mention.table.qualified_name?.path?.join(".") ?? "") === fold(table);
  if (mentions.length === 0 || !mentions.every(isOfTable)) return undefined;
  const outputs = new Set([column, ...namesOf(statement)]);
  return [...outputs].find((output) => output && mentions.every((mention) => trace(mention, output) === column));
}
