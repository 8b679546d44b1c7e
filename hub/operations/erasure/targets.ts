// Turns a condition into what a search of one table takes.
import type { Column } from "../../../src/sql/files/columns.js";
import { provenanceColumns } from "../../../src/sql/files/fields.js";
import type { RowRule } from "../../../src/sql/files/matching.js";
import { isTimestamp, isZoned } from "../../../src/sql/files/types.js";
import { fold, identifier, literal } from "../../../src/sql/quote.js";
import type { RowCondition } from "../../../src/sql/statement/row-condition.js";
import { columnsOf, type Table, tableNamed } from "../../tables/catalog/tables.js";
import type { Engine } from "../../tables/engine.js";
import type { Target } from "../../tables/erasure/search.js";
import type { Derived } from "./derived.js";

export interface Condition extends RowCondition {
  /** The type of each of its columns. */
  types: string[];
}

const named = (columns: Column[], name: string): Column | undefined => columns.find((one) => fold(one.name) === name);

/** Either `where` or `spoke` is set, and with `where` the table is. */
export async function conditionOf(
  { db, pool, node }: Engine,
  { table, where, spoke }: { table?: Table; where?: string; spoke?: string },
): Promise<Condition> {
  const columns = table ? await columnsOf(db, table.id) : [];
  const names = [...provenanceColumns, ...columns.map(({ name }) => fold(name))];
  const read = (text: string): Promise<RowCondition> =>
    pool.call("readCondition", text, names, node.system.clock.now());
  // Read alone, the user's text cannot close the parentheses around it.
  const parts = where === undefined ? [] : [`(${(await read(where)).sql})`];
  if (spoke !== undefined) parts.push(`_spoke = ${literal(spoke)}`);
  const condition = await read(parts.join(" AND "));
  return { ...condition, types: condition.names.map((name) => named(columns, name)?.type ?? "VARCHAR") };
}

function ruleOf({ sql, names }: Condition, columns: Column[], reads: string[]): RowRule {
  return { columns, reads, inputs: names.map((name, at) => [name, identifier(reads[at] as string)]), condition: sql };
}

export async function ownTarget({ db }: Engine, table: Table, condition: Condition): Promise<Target> {
  const columns = await columnsOf(db, table.id);
  const type = named(columns, "time")?.type ?? "";
  const { spokes, zoned, ...time } = condition.filter;
  const filter = { spokes, ...(isTimestamp(type) && time), ...(isZoned(type) && zoned) };
  return { table, filter, rule: ruleOf(condition, columns, condition.names) };
}

/** A quarantined row has its values as text. One that lacks a column of the condition is left alone. */
function quarantineRule({ sql, names, types }: Condition, columns: Column[], keys: string[]): RowRule {
  const key = (name: string): string => `list_filter(json_keys("row"), lambda key: lower(key) = ${literal(name)})[1]`;
  const text = (name: string): string => `CAST(CAST("row" AS JSON) AS MAP(VARCHAR, VARCHAR))[${key(name)}]`;
  const inputs = keys.map((name, at): [string, string] => [
    names[at] as string,
    `TRY_CAST(${text(name)} AS ${types[at]})`,
  ]);
  const hasAll = ["true", ...keys.map((name) => `${key(name)} IS NOT NULL`)].join(" AND ");
  return { columns, reads: ["row"], inputs: [...inputs, ["_has_all", hasAll]], condition: `_has_all AND (${sql})` };
}

/** The rows that the hub has written to a derived table. Unset if it lacks a column of the condition, or is not there. */
export async function derivedTarget(
  { db, node }: Engine,
  { table: name, columns: reads, isQuarantine }: Derived,
  condition: Condition,
): Promise<Target | undefined> {
  const table = await tableNamed(db, name);
  if (!table || !reads) return undefined;
  const [columns, filter] = [await columnsOf(db, table.id), { spokes: [node.id] }];
  if (isQuarantine) return { table, filter, rule: quarantineRule(condition, columns, reads) };
  return reads.every((one) => named(columns, one))
    ? { table, filter, rule: ruleOf(condition, columns, reads) }
    : undefined;
}
