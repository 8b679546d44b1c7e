import { fold } from "../quote.js";
import type { Mention } from "./guard.js";
import { childrenOf, type Tree } from "./tree.js";

const nodesOf = (tree: Tree): Tree[] => [tree, ...childrenOf(tree).flatMap(nodesOf)];

/** Every text in a statement, folded. `undefined` if it can reach a column without spelling its name. */
export function namesIn(statement: Tree, mentions: Mention[]): string[] | undefined {
  const tables = new Set(
    mentions.flatMap(({ table }) => [table.alias ?? "", table.qualified_name?.path?.at(-1) ?? ""].map(fold)),
  );
  const isTable = (name?: string): boolean => !!name && tables.has(fold(name));
  const takesAll = ({ class: kind, type, ref_type, column_name_alias, column_names, qualified_name }: Tree): boolean =>
    kind === undefined
      ? type === "SHOW_REF" ||
        type === "PIVOT" ||
        ref_type === "NATURAL" ||
        (type === "BASE_TABLE" && !!column_name_alias?.length)
      : // A table's name by itself is its whole row, as in `to_json(pumps)` and `pumps.to_json()`.
        kind === "STAR" ||
        kind === "POSITIONAL_REFERENCE" ||
        isTable(column_names?.at(-1)) ||
        isTable(qualified_name?.path?.at(-2));
  const nodes = nodesOf(statement);
  if (nodes.some(takesAll)) return undefined;
  return [...new Set(nodes.flatMap(Object.values).flatMap((value) => (typeof value === "string" ? fold(value) : [])))];
}
