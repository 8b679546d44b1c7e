import { Fault } from "../../../protocol/fault.js";
import { formatCount, plural } from "../../../src/platform/text/format.js";
import type { Completeness } from "../../../src/sql/answer/completeness.js";
import { badSql } from "../../../src/sql/faults.js";
import { fold, literal } from "../../../src/sql/quote.js";
import type { Tree } from "../../../src/sql/statement/tree.js";
import type { TableRead } from "../../query/completeness/shape.js";
import type { Ask } from "../../query/module.js";
import type { Query } from "../../query/run.js";
import { columnsOf, tableNamed } from "../../tables/catalog/tables.js";
import type { Engine } from "../../tables/engine.js";
import { runsOf, witnesses } from "./breaks.js";
import { bracketed, bucketsSql, extentSql, isTime, nothingToChart, type Plan, planOf, unsorted } from "./plan.js";
import { type Bucket, byName, type Chart, calendar, type Line, type Stretch, type Window } from "./shape.js";
import { stretchesOf } from "./stretches.js";
import { measuredIn } from "./units.js";

export interface ChartRequest extends Partial<Window> {
  sql: string;
  width: number;
}

type Asker = Pick<Query, "scope" | "client" | "signal">;
type AskAs = (query: Omit<Query, "format">) => ReturnType<Ask>;
type Select = <Row>(sql: string, more?: Partial<Query>) => Promise<{ rows: Row[]; completeness: Completeness }>;
type Extent = [first: number | null, last: number | null, untimed: number];
type Reduced = [
  line: number,
  label: string,
  spoke: string | null,
  lines: number,
  rows: number,
  ...values: (number | string | null)[],
];
type Unbroken = Omit<Line, "runs"> & { spoke: string | null; buckets: Bucket[] };

const fieldsOfValue = 6;
const mostStretches = 5000;

function selector(ask: AskAs): Select {
  return async (sql, more) => {
    const answer = await ask({ ...more, sql });
    const pieces = [await answer.next()];
    while (!pieces.at(-1)?.last) pieces.push(await answer.next());
    const { data } = JSON.parse(`${Buffer.concat(pieces.map(({ bytes }) => bytes))}]}`);
    return { rows: data, completeness: answer.completeness };
  };
}

/** Reads no rows. A mistake in the query is thrown from here, with its position in the query's own text. */
async function describe(
  { db }: Engine,
  ask: AskAs,
  { sql }: ChartRequest,
): Promise<{ plan: Plan; units: (string | undefined)[] }> {
  let reads: TableRead[] = [];
  const onReads = async (found: TableRead[]): Promise<void> => {
    reads = found;
  };
  const tree = `if(row_number() OVER () = 1, json_serialize_sql(${literal(sql)})::VARCHAR, NULL)`;
  const describing = `SELECT column_name, column_type, ${tree} FROM (DESCRIBE FROM ${bracketed(sql)})`;
  // Run by itself, the query fails in the words and at the position that its author knows.
  const failAlone = async (error: unknown): Promise<never> => {
    if (Fault.from(error).code === "bad_sql") (await ask({ sql, isOnlyDescribed: true })).cancel();
    throw error;
  };
  const { rows } = await selector(ask)<string[]>(describing, { isOnlyDescribed: true, onReads }).catch(failAlone);
  const columns = rows.map(([name = "", type = ""]) => ({ name, type }));
  const parsed = JSON.parse(rows[0]?.[2] ?? "{}");
  if (parsed.error) await failAlone(badSql(parsed.error_message));
  const statement: Tree | undefined = parsed.statements?.[0]?.node;
  const isOnlySorted = statement?.modifiers?.map(({ type }) => type).join() === "ORDER_MODIFIER";
  const plan = planOf(bracketed(isOnlySorted ? unsorted(sql) : sql), columns);
  const units: (string | undefined)[] = [];
  for (const { name } of plan.values) {
    const { table = "", column = "" } = measuredIn(statement, name) ?? {};
    const read = reads.some((one) => fold(one.table) === fold(table)) && (await tableNamed(db, table));
    const known = read ? await columnsOf(db, read.id) : [];
    units.push(known.find((one) => fold(one.name) === fold(column))?.unit ?? undefined);
  }
  return { plan, units };
}

/** An end that is not given is that of the rows, or of what is declared and missing. */
async function windowOf(
  select: Select,
  plan: Plan,
  { from, to }: Partial<Window>,
  now: number,
  notes: string[],
): Promise<Window> {
  if (from !== undefined && to !== undefined) return { from, to };
  const extent = (isQuick: boolean) => select<Extent>(extentSql(plan, { from, to }, isQuick));
  const quick = await extent(true);
  const { rows, completeness } = quick.rows[0]?.includes(null) ? await extent(false) : quick;
  const [first = null, last = null, untimed = 0] = rows[0] ?? [];
  if (first === null && untimed > 0 && !isTime(plan.time)) throw nothingToChart();
  if (untimed > 0) notes.push(`Not drawn: ${plural(untimed, "row")} with no time in ${plan.time.name}.`);
  const times = [
    ...[first, last].flatMap((us) => (us === null ? [] : Math.floor(us / 1000))),
    ...completeness.gaps.flatMap((gap) => [gap.from ?? [], gap.until ?? []].flat().map(Date.parse)),
  ];
  if (times.length === 0) times.push(from ?? to ?? now);
  const [least, most] = [Math.min(...times), Math.max(...times)];
  if (least < calendar.from || most >= calendar.to) notes.push("Not drawn: rows outside the years 1 to 9999.");
  const margin = least === most ? 30_000 : 0;
  const start = from ?? Math.max(calendar.from, Math.min(least - margin, (to ?? Infinity) - 1));
  return { from: start, to: to ?? Math.max(start + 1, Math.min(calendar.to, most + margin + 1)) };
}

/** By line, the buckets in which one of the values is a number. */
function linesOf(rows: Reduced[], value: number, { mostLines }: Plan): Unbroken[] {
  const lines = new Map<number, Unbroken>();
  const labels = new Map<string, number>();
  const ownLabel = (label: string): string => {
    const count = (labels.get(label) ?? 0) + 1;
    labels.set(label, count);
    return count > 1 ? `${label} (${count})` : label;
  };
  const plain = (text: string): string => text.replace(/\.0$/, "");
  for (const [number, label, spoke, total, , ...fields] of rows) {
    const [first, last, count, least, greatest] = fields.slice(value * fieldsOfValue) as Bucket;
    const others = number > mostLines && total > number ? total - mostLines : undefined;
    const line = lines.get(number) ?? {
      label: ownLabel(others ? `${formatCount(others)} others` : label),
      others,
      spoke,
      buckets: [],
    };
    if (count > 0) line.buckets.push([first / 1000, last / 1000, count, plain(least), plain(greatest)]);
    lines.set(number, line);
  }
  return [...lines.values()].sort((a, b) => (a.others ?? 0) - (b.others ?? 0) || byName.compare(a.label, b.label));
}

function notesOn(rows: Reduced[], { values, leftOut, unfit, mostLines }: Plan): string[] {
  const lines = rows[0]?.[3] ?? 0;
  const notes = values.flatMap(({ name }, at) => {
    const odd = rows.reduce((sum, row) => sum + Number(row[4 + (at + 1) * fieldsOfValue]), 0);
    return odd > 0
      ? `Not drawn: ${plural(odd, "value")} of ${name} that ${odd === 1 ? "is" : "are"} NaN or infinite.`
      : [];
  });
  if (leftOut.length > 0)
    notes.push(`Not drawn, as ${values.length} columns is the most: ${leftOut.map(({ name }) => name).join(", ")}.`);
  if (unfit.length > 0) notes.push(`Not drawn, as they are not numbers: ${unfit.map(({ name }) => name).join(", ")}.`);
  if (lines > mostLines + 1) {
    const rest = `the other ${formatCount(lines - mostLines)} are drawn together in grey, from their least to their greatest`;
    notes.push(
      `Of ${formatCount(lines)} lines, ${mostLines} are drawn each by itself, and ${rest}. Choose fewer columns or spokes to see those.`,
    );
  }
  return notes;
}

/** Reduces all of a query's rows to at most `width` buckets for each line. It runs as the asker's own queries do. */
export async function chartOf(engine: Engine, ask: Ask, asker: Asker, request: ChartRequest): Promise<Chart> {
  const askAs: AskAs = (query) => ask({ ...asker, ...query, format: "json" });
  const select = selector(askAs);
  const notes: string[] = [];
  const { plan, units } = await describe(engine, askAs, request);
  const window = await windowOf(select, plan, request, engine.node.system.clock.now(), notes);
  const span = window.to - window.from;
  const stepUs = Math.ceil((span * 1000) / request.width);
  const step = stepUs / 1000;

  let gaps: Stretch[] = [];
  const { rows, completeness } = await select<Reduced>(bucketsSql(plan, window, stepUs), {
    async onReads(reads) {
      gaps = await stretchesOf(engine, reads, asker.scope ?? {}, window, step);
    },
  });
  const found = plan.values.map((_, at) => linesOf(rows, at, plan));

  // A few rows do not tell their own pace, so the rows on either side are asked.
  const isCut = request.from !== undefined || request.to !== undefined;
  const isUnsure = ({ buckets }: { buckets: Bucket[] }): boolean => buckets.length > 1 && buckets.length <= witnesses;
  const wider = { from: window.from - span, to: window.to + span };
  const around =
    isCut && found.flat().some(isUnsure) ? await select<Reduced>(bucketsSql(plan, wider, stepUs)) : undefined;

  const panels = plan.values.map(({ name }, at) => {
    const outer = linesOf(around?.rows ?? [], at, plan);
    const lines = (found[at] ?? []).map(({ buckets, spoke, ...line }): Line => {
      const all = outer.find(({ label }) => label === line.label)?.buckets ?? [];
      const [before, after] = [
        all.filter(([, last]) => last < window.from),
        all.filter(([first]) => first >= window.to),
      ];
      const own = gaps.filter((gap) => gap.spoke === (spoke ?? gap.spoke)).sort((a, b) => a.from - b.from);
      const runs = line.others ? buckets.map((one) => [one]) : runsOf(buckets, step, { before, after, gaps: own });
      return { ...line, runs };
    });
    return { column: name, unit: units[at], lines };
  });
  notes.push(...notesOn(rows, plan));
  if (gaps.length > mostStretches)
    notes.push(
      `Only ${formatCount(mostStretches)} of ${formatCount(gaps.length)} gaps are shaded. Zoom in for the rest.`,
    );
  const total = rows.reduce((sum, row) => sum + row[4], 0);
  return { ...window, step, rows: total, panels, gaps: gaps.slice(0, mostStretches), notes, completeness };
}
