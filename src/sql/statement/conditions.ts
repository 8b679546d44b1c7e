import { fold } from "../quote.js";
import type { Mention } from "./guard.js";
import { columnOf, isFiltered, originOf } from "./origins.js";
import { isConstant, type Tree } from "./tree.js";

/** Something that every row a query uses from a table must meet. Each value is a constant expression. */
export interface Condition {
  column: string;
  on: "from" | "to" | "is";
  values: Tree[];
  isStrict?: boolean;
  /** Set if it is not the column that is compared, but the start of its day, hour or minute. */
  grainMs?: number;
  /** Set if it is the start of a bucket that is compared. The column may be later by all of these intervals. */
  widths?: Tree[];
}

const grains: Record<string, number | undefined> = { day: 86_400_000, hour: 3_600_000, minute: 60_000, second: 1000 };

const conjuncts = (tree: Tree): Tree[] =>
  tree.type === "CONJUNCTION_AND" ? (tree.children ?? []).flatMap(conjuncts) : [tree];

/** What an expression rounds down, as `time::DATE` and `date_trunc('hour', time)` do, and to what. */
function rounded(tree: Tree | undefined): [inner: Tree | undefined, grainMs?: number] {
  if (tree?.class === "CAST" && fold(tree.type_expr?.type_name ?? "") === "date") return [tree.child, grains.day];
  const [unit, inner] = tree?.arguments?.map(({ expression }) => expression) ?? [];
  const grainMs = tree?.function_name === "date_trunc" && grains[fold(unit?.literal?.text ?? "")];
  return typeof grainMs === "number" ? [inner, grainMs] : [tree];
}

/** What WHERE clauses say of a table's columns: its own, and those around it. Leaving a condition out is always safe. */
export function conditionsOf(mention: Mention): Condition[] {
  const { select, outer } = mention;
  if (!isFiltered(mention)) return [];
  const around = (outer ? conditionsOf(outer) : []).flatMap((condition): Condition[] => {
    const { column, width } = originOf(mention, condition.column) ?? {};
    if (column === undefined || (width && condition.on === "is")) return [];
    const widths = width && condition.on === "to" ? [...(condition.widths ?? []), width] : condition.widths;
    return [{ ...condition, column, widths }];
  });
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
