// The statements that reduce a query's rows to a chart.
import { Fault } from "../../../protocol/fault.js";
import { identifier } from "../../../src/sql/quote.js";
import type { Window } from "./shape.js";

export interface Column {
  name: string;
  type: string;
}

export interface Plan {
  /** The query, as something to select from. */
  source: string;
  time: Column;
  /** Each has a panel. */
  values: Column[];
  /** Each mix of their values has a line. */
  keys: Column[];
  /** Numbers that there is no room for. */
  leftOut: Column[];
  /** Lists, intervals and the like. */
  unfit: Column[];
  mostLines: number;
}

const mostPanels = 12;
/** In all panels together. It bounds the size of an answer. */
const mostLines = 96;

export const isTime = ({ type }: Column): boolean => /^(DATE|TIMESTAMP[\w ]*)$/.test(type);
/** A CSV file that is read with no settings has its times as text. */
const isTimeInText = ({ name, type }: Column): boolean =>
  type === "VARCHAR" && /^((date_?)?time(_?stamp)?|date|day|ts)$|_(at|time)$/i.test(name);
/** Its values can name lines. */
export const isText = (column: Column): boolean =>
  /^(VARCHAR|UUID|ENUM\(.*\))$/s.test(column.type) && column.name !== "_artifact" && !isTimeInText(column);
export const isMeasure = ({ name, type }: Column): boolean =>
  /^(U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|BIGNUM|FLOAT|DOUBLE|BOOLEAN|DECIMAL\([\d, ]+\))$/.test(type) &&
  name !== "_nanos";

export function timeColumn<Own extends Column>(columns: Own[]): Own | undefined {
  const times = columns.filter(isTime);
  return times.find(({ name }) => name.toLowerCase() === "time") ?? times[0] ?? columns.find(isTimeInText);
}

export function nothingToChart(): Fault {
  const remedy = "A chart needs a column of times and one of numbers. Columns of text split it into lines.";
  return new Fault("usage", "nothing_to_chart", "Nothing to chart", remedy);
}

/** A comment, a quoted text or name, a word, or any other character. */
const token = /--.*|\/\*[\s\S]*?\*\/|\b[eE]'(?:[^'\\]|\\[\s\S])*'|'[^']*'|"[^"]*"|(\$\w*\$)[\s\S]*?\1|\w+|\S/g;

/** A statement in brackets, which may hold no semicolon. Each character keeps its place. */
export const bracketed = (sql: string): string => `(\n${sql.replace(token, (one) => (one === ";" ? " " : one))}\n)`;

/** The statement without its closing ORDER BY, which must be its last clause. A chart needs no order, and sorting is slow. */
export function unsorted(sql: string): string {
  let [depth, end] = [0, sql.length];
  for (const { 0: word, index } of sql.matchAll(token)) {
    depth += Number(word === "(") - Number(word === ")");
    if (depth === 0 && /^order\s+by\b/i.test(sql.slice(index, index + 100))) end = index;
  }
  return sql.slice(0, end);
}

export function planOf(source: string, columns: Column[]): Plan {
  // Any text may hold times, as `strftime` gives them.
  const time = timeColumn(columns) ?? columns.find((column) => isText(column) && column.name !== "_spoke");
  const keys = columns.filter((column) => column !== time && isText(column));
  const measures = columns.filter(isMeasure);
  if (!time || measures.length === 0) throw nothingToChart();
  const values = measures.slice(0, mostPanels);
  const leftOut = measures.slice(mostPanels);
  const unfit = columns.filter(
    (one) => !one.name.startsWith("_") && ![isTime, isTimeInText, isText, isMeasure].some((is) => is(one)),
  );
  return { source, time, values, keys, leftOut, unfit, mostLines: Math.floor(mostLines / values.length) };
}

const timeOf = (time: Column): string =>
  isTime(time) ? identifier(time.name) : `try_cast(${identifier(time.name)}::VARCHAR AS TIMESTAMPTZ)`;

/** How far from 1970 DuckDB can turn a time into nanoseconds. */
const mostMsInNanos = 9_223_286_400_000;

/** In the column's own kind of time, so that files and row groups outside it stay unread. */
function within(time: Column, { from, to }: Partial<Window>): string {
  const make = isTime(time) && !time.type.includes("ZONE") ? "make_timestamp" : "make_timestamptz";
  const reach = time.type === "TIMESTAMP_NS" ? mostMsInNanos : Number.POSITIVE_INFINITY;
  const bound = (relation: string, ms: number | undefined): string[] =>
    ms === undefined
      ? []
      : [`${timeOf(time)} ${relation} ${make}(${BigInt(Math.max(-reach, Math.min(reach, ms))) * 1000n})`];
  return [...bound(">=", from), ...bound("<", to)].join(" AND ") || "true";
}

/**
 * Gives the first and last time in microseconds, and the number of rows that have none. The quick form is often answered
 * from the files' statistics, but gives null for an end that is infinite.
 */
export function extentSql({ source, time }: Plan, window: Partial<Window>, isQuick: boolean): string {
  const ends = isQuick ? "epoch_us(min(t)), epoch_us(max(t))" : "min(epoch_us(t)), max(epoch_us(t))";
  return `SELECT ${ends}, count(*) - count(${isQuick ? "t" : "epoch_us(t)"})
    FROM (SELECT ${timeOf(time)} AS t FROM ${source} WHERE ${within(time, window)})`;
}

/**
 * Gives, for each line and bucket: the line's number, its label, its spoke if it has one, how many lines there are, and
 * the count of rows. Then for each value: the fields of a `Bucket`, with microseconds, and how many values are NaN or
 * infinite. The lines past `mostLines` share the next number.
 */
export function bucketsSql({ source, time, values, keys, mostLines }: Plan, window: Window, stepUs: number): string {
  const each = (sql: (at: number, name: string, type: string) => string): string =>
    values.map(({ name, type }, at) => sql(at, identifier(name), type)).join(", ");
  const keyNames = keys.map((_, at) => `k${at}`);
  const read = [
    `epoch_us(${timeOf(time)}) AS us`,
    ...keys.map(({ name }, at) => `${identifier(name)} AS k${at}`),
    each((at, name, type) => {
      if (type === "BOOLEAN") return `${name}::TINYINT AS v${at}, NULL AS odd${at}`;
      if (type !== "FLOAT" && type !== "DOUBLE") return `${name} AS v${at}, NULL AS odd${at}`;
      return `if(isfinite(${name}), ${name}, NULL) AS v${at}, ${name} AS odd${at}`;
    }),
  ];
  // Long names, such as paths and topics, tend to differ at their end.
  const short = (text: string): string =>
    `if(length(${text}) > 80, left(${text}, 39) || '…' || right(${text}, 40), ${text})`;
  const label = `concat_ws(' · ', ${keyNames.map((key) => `coalesce(nullif(${short(`coalesce(${key}::VARCHAR, 'null')`)}, ''), '(empty)')`)})`;
  const spoke = keyNames[keys.findIndex(({ name }) => name === "_spoke")] ?? "NULL";
  return `
    SELECT least(line, ${mostLines + 1}) AS shown, min(label), min(spoke), max(lines), sum(n),
      ${each((at) => `min(t${at}), max(u${at}), sum(n${at}), min(l${at})::VARCHAR, max(g${at})::VARCHAR, sum(greatest(0, o${at} - n${at}))`)}
    FROM (SELECT *, max(line) OVER () AS lines FROM (
      SELECT (us - (${BigInt(window.from) * 1000n})) // ${stepUs} AS bucket, count(*) AS n, ${spoke}::VARCHAR AS spoke,
        ${keys.length > 0 ? `dense_rank() OVER (ORDER BY ${keyNames}) AS line, ${label}` : "1 AS line, ''"} AS label,
        ${each((at) => `min(if(v${at} IS NULL, NULL, us)) AS t${at}, max(if(v${at} IS NULL, NULL, us)) AS u${at}`)},
        ${each((at) => `count(v${at}) AS n${at}, min(v${at}) AS l${at}, max(v${at}) AS g${at}, count(odd${at}) AS o${at}`)}
      FROM (SELECT ${read} FROM ${source} WHERE ${within(time, window)})
      GROUP BY ${["bucket", ...keyNames]}
    )) GROUP BY shown, bucket ORDER BY shown, bucket`;
}
