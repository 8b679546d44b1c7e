import type { DuckDBConnection } from "@duckdb/node-api";
import { z } from "zod";
import type { Filter } from "../files/filter.js";
import { conditionsOf } from "./conditions.js";
import type { Mention } from "./guard.js";
import type { Parameters } from "./tree.js";
import { parametersIn, type Tree, unparse } from "./tree.js";

/** A constant, and each time that it may stand for, in Unix milliseconds. */
type Reading = [value: unknown, ...times: unknown[]];

const mostConstants = 1000;
const utcTime = z.union([z.iso.date(), z.iso.datetime({ local: true })]);

/** Plain text needs no trip to DuckDB, as a spoke's name or as a time in UTC. */
function readText({ literal }: Tree, isTime: boolean): Reading | undefined {
  if (literal?.kind !== "STRING") return undefined;
  if (!isTime) return [literal.text];
  const time = literal.text.replace(" ", "T");
  return utcTime.safeParse(time).success ? [time, Date.parse(/T.*\d$/.test(time) ? `${time}Z` : time)] : undefined;
}

/** Has DuckDB work out constants, so that they mean just what they will mean in the query. */
async function evaluate(connection: DuckDBConnection, constants: Tree[], parameters: Parameters): Promise<Reading[]> {
  if (constants.length === 0) return [];
  const node = { type: "SELECT_NODE", cte_map: { map: [] }, select_list: constants, from_table: { type: "EMPTY" } };
  const select = await unparse(connection, { ...node, aggregate_handling: "STANDARD_HANDLING" } as Tree);
  const names = constants.map((_, at) => `c${at}`);
  // Text is read with its offset beside a zoned column, and without it beside another; either may be meant.
  const outputs = names.flatMap((name) => [
    name,
    ...["TIMESTAMPTZ", "TIMESTAMP"].map((type) => `epoch_ms(try_cast(${name} AS ${type}))::DOUBLE`),
  ]);
  const used = Object.fromEntries(constants.flatMap(parametersIn).map((name) => [name, parameters[name] ?? null]));
  const [row = []] = (await connection.runAndReadAll(`SELECT ${outputs} FROM (${select}) t(${names})`, used)).getRows();
  return names.map((_, at) => row.slice(at * 3, at * 3 + 3) as Reading);
}

/** The spokes and the span of time that a query can use of one table. */
export async function filterOf(
  connection: DuckDBConnection,
  mention: Mention,
  parameters: Parameters,
): Promise<Filter> {
  const conditions = conditionsOf(mention).filter(({ values }) => values.length <= mostConstants);
  const unread = conditions.flatMap(({ on, values }) => values.filter((value) => !readText(value, on !== "spokes")));
  const evaluated = await evaluate(connection, unread, parameters);
  const filter: Filter = {};
  for (const { on, values } of conditions) {
    const readings = values.map((value) => readText(value, on !== "spokes") ?? (evaluated.shift() as Reading));
    const spokes = readings.map(([value]) => value);
    const times = readings.flatMap((reading) => reading.slice(1));
    if (on === "spokes" && spokes.every((spoke) => typeof spoke === "string")) {
      filter.spokes = spokes.filter((spoke) => filter.spokes?.includes(spoke) ?? true);
    }
    if (on === "spokes" || !times.every((time) => typeof time === "number")) continue;
    if (on === "from") filter.from = Math.max(filter.from ?? -Infinity, Math.min(...times) - 1);
    else filter.to = Math.min(filter.to ?? Infinity, Math.max(...times) + 1);
  }
  return filter;
}
