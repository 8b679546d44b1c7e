import type { DuckDBConnection } from "@duckdb/node-api";
import { z } from "zod";
import type { Filter } from "../files/filter.js";
import { type Condition, conditionsOf } from "./conditions.js";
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
  return utcTime.safeParse(time).success && !/\.\d{4}/.test(time)
    ? [time, Date.parse(/T.*\d$/.test(time) ? `${time}Z` : time)]
    : undefined;
}

// Text is read with its offset beside a zoned column, and without it beside another; either may be meant.
const asTimes = (name: string): string[] =>
  ["TIMESTAMPTZ", "TIMESTAMP"].map((type) => `epoch_us(try_cast(${name} AS ${type})) / 1000`);

/** DuckDB counts 30 days for a month, and the longest has 31. */
function asLongestMs(name: string): string[] {
  const interval = `try_cast(${name} AS INTERVAL)`;
  return [`1000 * (epoch(${interval}) + 86400 * (12 * year(${interval}) + month(${interval})))`];
}

/** Has DuckDB work out constants, so that they mean just what they will mean in the query. */
async function evaluate(
  connection: DuckDBConnection,
  constants: Tree[],
  parameters: Parameters,
  readings: (name: string) => string[],
): Promise<Reading[]> {
  if (constants.length === 0) return [];
  // Only some of the query's parameters are here, and DuckDB cannot bind $3 where there is no $1. Names may have gaps.
  const select_list: Tree[] = JSON.parse(JSON.stringify(constants), (_, tree) =>
    tree?.class === "PARAMETER" ? { ...tree, identifier: `p${tree.identifier}` } : tree,
  );
  const node = { type: "SELECT_NODE", cte_map: { map: [] }, select_list, from_table: { type: "EMPTY" } };
  const select = await unparse(connection, { ...node, aggregate_handling: "STANDARD_HANDLING" } as Tree);
  const names = constants.map((_, at) => `c${at}`);
  const outputs = names.flatMap((name) => [name, ...readings(name)]);
  const used = Object.fromEntries(
    constants.flatMap(parametersIn).map((name) => [`p${name}`, parameters[name] ?? null]),
  );
  const [row = []] = (await connection.runAndReadAll(`SELECT ${outputs} FROM (${select}) t(${names})`, used)).getRows();
  return names.map(() => row.splice(0, outputs.length / names.length) as Reading);
}

/** The texts that a column may have, and its span as a time in Unix milliseconds. Both ends count. */
export interface Bound {
  is?: string[];
  from?: number;
  to?: number;
  /** The span if the column has a time zone. */
  zoned?: Filter["zoned"];
}

/** By column, what every row that a query can use of a table keeps within. */
export type Bounds = Record<string, Bound | undefined>;

/** The columns that are worth a trip to DuckDB: those that pick a table's files, and those that system tables take. */
const textColumns = ["_spoke", "artifact", "spoke", "path", "table_name", "sha256", "run", "state"];
const timeColumns = ["time", "received_at"];

function narrow(span: Bound, { on, values, isStrict, grainMs = 1 }: Condition, times: number[], laterMs: number): void {
  // A time between two milliseconds may be rounded either way, and nanoseconds are not seen here.
  const isExact = times.every(Number.isInteger) && !values.some((value) => /\.\d{7}/.test(JSON.stringify(value)));
  const inwards = isExact ? Number(isStrict ?? false) : -1;
  const startOf = (time: number): number => Math.floor(time / grainMs) * grainMs;
  if (on === "from") span.from = Math.max(span.from ?? -Infinity, startOf(Math.min(...times)) + inwards * grainMs);
  else
    span.to = Math.min(span.to ?? Infinity, startOf(Math.ceil(Math.max(...times)) - inwards) + grainMs - 1 + laterMs);
}

export async function boundsOf(
  connection: DuckDBConnection,
  mention: Mention,
  parameters: Parameters,
): Promise<Bounds> {
  const read = (value: Tree, on: Condition["on"]): Reading | undefined =>
    on === "is" && value.class === "PARAMETER" ? [parameters[value.identifier ?? ""]] : readText(value, on !== "is");
  const isWanted = ({ column, on, values }: Condition): boolean =>
    on === "is"
      ? textColumns.includes(column) || values.every((value) => read(value, on))
      : timeColumns.includes(column);
  const conditions = conditionsOf(mention).filter((one) => isWanted(one) && one.values.length <= mostConstants);
  const unread = conditions.flatMap(({ on, values }) => values.filter((value) => !read(value, on)));
  const evaluated = await evaluate(connection, unread, parameters, asTimes);
  const allWidths = conditions.flatMap(({ widths = [] }) => widths);
  const lengths = await evaluate(connection, allWidths, parameters, asLongestMs);
  const bounds: Bounds = Object.create(null);
  for (const condition of conditions) {
    const { column, on, values, grainMs, widths = [] } = condition;
    const readings = values.map((value) => read(value, on) ?? (evaluated.shift() as Reading));
    const laterMs = lengths
      .splice(0, widths.length)
      .reduce((sum, [, ms]) => sum + Math.ceil(Number(ms ?? Number.NaN)), 0);
    const bound = bounds[column] ?? {};
    bounds[column] = bound;
    const texts = readings.map(([value]) => value);
    const times = readings.flatMap((reading) => reading.slice(1));
    if (on === "is" && texts.every((text) => typeof text === "string")) {
      bound.is = texts.filter((text) => bound.is?.includes(text) ?? true);
    }
    if (on === "is" || Number.isNaN(laterMs) || !times.every((time) => typeof time === "number")) continue;
    narrow(bound, condition, times, laterMs);
    bound.zoned ??= {};
    narrow(bound.zoned, condition, grainMs ? times : readings.map(([, zoned]) => zoned as number), laterMs);
  }
  return bounds;
}

/** The spokes and the span of time that a query can use of one table. */
export const filterOf = ({ _spoke, time }: Bounds): Filter => ({ ...(_spoke?.is && { spokes: _spoke.is }), ...time });
