import { notAllowed } from "../faults.js";
import { fold } from "../quote.js";
import { childrenOf, type Tree } from "./tree.js";

const queryNodes = ["SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE"];
const sources = ["BASE_TABLE", "SUBQUERY", "JOIN", "TABLE_FUNCTION", "EXPRESSION_LIST", "EMPTY", "PIVOT", "SHOW_REF"];
const modifiers = ["ORDER_MODIFIER", "LIMIT_MODIFIER", "LIMIT_PERCENT_MODIFIER", "DISTINCT_MODIFIER"];
const orders = ["ASCENDING", "DESCENDING", "ORDER_DEFAULT"];
const nodeTypes = new Set([...queryNodes, ...sources, ...modifiers, ...orders]);

/** These make rows from their arguments alone. */
const tableFunctions = new Set(["range", "generate_series", "unnest", "json_each", "json_tree"]);

/** Scalar functions that read DuckDB's catalog or settings, bind SQL of their own, or change something. */
const refusedFunctions = new Set([
  ...["current_setting", "getvariable", "getenv", "json_serialize_plan", "index_key", "stats", "write_log"],
  ...["nextval", "currval", "setval", "pg_get_viewdef", "pg_get_constraintdef", "format_type", "get_block_size"],
]);

/** A place where a query names a table, and the SELECT whose FROM clause that is. */
export interface Mention {
  table: Tree;
  select: Tree | undefined;
  /** Where that SELECT is used as a table, if it is a subquery or a CTE that is used in just one place. */
  outer?: Mention;
}

/** A CTE's name, and its body if that keeps its columns' names. */
type Cte = [name: string, body?: Tree];

function check(tree: Tree): void {
  if (tree.function_name && refusedFunctions.has(fold(tree.function_name))) {
    throw notAllowed(`The function ${tree.function_name}`);
  }
  if (tree.class !== undefined || typeof tree.type !== "string") return;
  if (!nodeTypes.has(tree.type)) throw notAllowed(tree.type.replace(/(_QUERY)?_NODE$/, ""));
  if (tree.type === "SHOW_REF" && !(tree.query && ["DESCRIBE", "SUMMARY"].includes(tree.show_type ?? ""))) {
    throw notAllowed("This form of SHOW");
  }
  if (tree.type === "TABLE_FUNCTION") {
    const name = tree.function?.qualified_name?.path?.join(".") ?? "";
    if (!tableFunctions.has(fold(name))) throw notAllowed(`The table function ${name}`);
  }
}

/**
 * Refuses everything in a statement but reading, and returns the tables that it names. The caller must define each:
 * DuckDB would take any other name for a file, or for one of its own catalog views. `usedAt` is where
 * another statement names this one, as a view.
 */
export function guard(statement: Tree, usedAt?: Mention): Mention[] {
  const mentions: Mention[] = [];
  const uses: { body: Tree | undefined; at: Mention }[] = usedAt ? [{ body: statement, at: usedAt }] : [];

  function visit(tree: Tree, outerCtes: Cte[], outerSelect?: Tree): void {
    check(tree);
    const select = tree.type === "SELECT_NODE" ? tree : outerSelect;
    // A CTE is visible to those after it and to the body. Only the second half of a recursive one sees itself.
    let ctes = outerCtes;
    for (const { key, value } of tree.cte_map?.map ?? []) {
      visit(value, ctes);
      ctes = [...ctes, [fold(key), value.aliases?.length ? undefined : value.query_node]];
    }
    const at = { table: tree, select };
    if (tree.type === "SUBQUERY" && !tree.class) uses.push({ body: tree.subquery?.node, at });
    if (tree.type === "BASE_TABLE") {
      const path = tree.qualified_name?.path ?? [];
      const cte = ctes.findLast(([name]) => name === fold(path.at(-1) ?? ""));
      if (!cte || !path.slice(0, -1).every((part) => part === "recurring")) mentions.push(at);
      else if (/[./\\]/.test(path.join(""))) throw notAllowed("A CTE that is named like a file");
      else uses.push({ body: cte[1], at });
    }
    for (const child of childrenOf(tree)) {
      if (child === tree.cte_map) continue;
      const recurs = tree.type === "RECURSIVE_CTE_NODE" && child === tree.right;
      visit(child, recurs ? [...ctes, [fold(tree.cte_name ?? "")]] : ctes, select);
    }
  }

  visit(statement, []);
  const onlyUse = new Map<Tree | undefined, Mention | undefined>();
  for (const { body, at } of uses) if (body) onlyUse.set(body, onlyUse.has(body) ? undefined : at);
  for (const mention of [...mentions, ...uses.map(({ at }) => at)]) {
    if (mention !== usedAt) mention.outer = onlyUse.get(mention.select);
  }
  return mentions;
}
