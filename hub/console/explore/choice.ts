// What Explore's address chooses, and the SQL that stands for it.
import { z } from "zod";
import { Fault, parseOr } from "../../../protocol/fault.js";
import { badRequest } from "../../../src/platform/http/api.js";
import { instant } from "../../../src/platform/settings/units.js";
import { literal } from "../../../src/sql/quote.js";
import { timeText } from "../chart/axes.js";
import { isMeasure, isText, isTime, timeColumn } from "../chart/plan.js";
import type { SchemaTable, Window } from "../chart/shape.js";
import { quoted, quotedTable } from "../query/names.js";

const [hour, day] = [3_600_000, 86_400_000];

/** Each ends now. */
export const ranges: Record<string, { label: string; ms: number }> = {
  "1h": { label: "Last hour", ms: hour },
  "1d": { label: "Last day", ms: day },
  "7d": { label: "Last 7 days", ms: 7 * day },
  "30d": { label: "Last 30 days", ms: 30 * day },
  "1y": { label: "Last year", ms: 365 * day },
};

type Column = SchemaTable["columns"][number];

export interface Choice {
  table: SchemaTable;
  time?: Column;
  /** What the table offers to draw, and to split into lines. */
  measures: Column[];
  keys: Column[];
  columns: string[];
  by: string[];
  /** None stands for all. */
  spokes: string[];
  /** As the address has them. `from` and `to` count only if there is no `range`. */
  range: string;
  from: string;
  to: string;
}

const firstColumns = 4;
/** A table with few columns of text most likely names its series by them. */
const mostTags = 4;

export function choiceOf(table: SchemaTable, address: URLSearchParams): Choice {
  const [measures, texts] = [table.columns.filter(isMeasure), table.columns.filter(isText)];
  const names = (columns: Column[]): string[] => columns.map(({ name }) => name);
  const tags = names(texts).filter((name) => texts.length <= mostTags || name === "_spoke");
  // Devices are often told apart by a number.
  const keys = [
    ...texts,
    ...measures.filter(({ name, type }) => /INT/.test(type) && isText({ name, type: "VARCHAR" })),
  ];
  const text = (name: string): string => address.get(name) ?? "";
  return {
    ...{ table, time: timeColumn(table.columns), measures, keys },
    columns: address.has("column") ? address.getAll("column").filter(Boolean) : names(measures).slice(0, firstColumns),
    by: address.has("column") || address.has("by") ? address.getAll("by") : tags,
    spokes: address.getAll("spoke"),
    ...{ range: text("range"), from: text("from"), to: text("to") },
  };
}

// People leave out the seconds.
const typedTime = z
  .string()
  .transform((text) => text.trim().replace(/^([\d-]+[ T]\d\d:\d\d)$/, "$1:00") || undefined)
  .pipe(instant.optional());
const times = z.object({ range: z.enum(["", ...Object.keys(ranges)]), from: typedTime, to: typedTime });

export function windowOf(choice: Choice, now: number): Partial<Window> {
  const { range, from, to } = parseOr(times, choice, badRequest);
  const [length, end] = [ranges[range]?.ms, Math.ceil(now / 1000) * 1000];
  if (length) return { from: end - length, to: end };
  if (from === undefined || to === undefined || from < to) return { from, to };
  throw new Fault("usage", "bad_range", "The end is not later than the start.", "Correct From or To.");
}

/** Every row that the chart is made from, in no order. Throws if the choice makes no chart. */
export function sqlOf(choice: Choice, { from, to }: Partial<Window>): string {
  const { table, time, measures, keys, by, spokes } = choice;
  const columns = choice.columns.filter((name) => !by.includes(name));
  const refuse = (message: string, remedy: string): Fault => new Fault("usage", "nothing_to_chart", message, remedy);
  if (!time || measures.length === 0)
    throw refuse(`This table has no column of ${time ? "numbers" : "times"}.`, "Read it on the Query page.");
  const lacks = (offered: Column[]) => (name: string) => !offered.some((column) => column.name === name);
  const unknown = columns.find(lacks(measures)) ?? by.find(lacks(keys));
  if (unknown !== undefined) throw refuse(`This table has no such column: ${unknown}`, "Choose from the list.");
  if (columns.length === 0) throw refuse("No column is chosen.", "Tick one or more.");
  const at = isTime(time) ? quoted(time.name) : `try_cast(${quoted(time.name)} AS TIMESTAMPTZ)`;
  const first = isTime(time) ? at : `${at} AS ${quoted(time.name)}`;
  const asText = (name: string): string =>
    lacks(measures)(name) ? quoted(name) : `${quoted(name)}::VARCHAR AS ${quoted(name)}`;
  // Beside a date, bare text would lose its time of day.
  const moment = (ms: number): string => `${time.type === "DATE" ? "TIMESTAMP " : ""}'${timeText(ms)}'`;
  const conditions = [
    spokes.length > 0 && `_spoke IN (${spokes.map(literal).join(", ")})`,
    from !== undefined && `${at} >= ${moment(from)}`,
    to !== undefined && `${at} < ${moment(to)}`,
  ].filter(Boolean);
  return [
    `SELECT ${[first, ...new Set([...by.map(asText), ...columns.map(quoted)])].join(", ")}`,
    `FROM ${quotedTable(table)}`,
    ...(conditions.length > 0 ? [`WHERE ${conditions.join("\n  AND ")}`] : []),
  ].join("\n");
}
