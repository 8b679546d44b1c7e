// The alarms that have been raised and not cleared, from the rows that `alarm` steps have written.
import { stringify } from "lossless-json";
import { Fault } from "../../../protocol/fault.js";
import { type AlarmTable, alarmTables } from "../../../src/pipeline/definition/alarm-tables.js";
import type { Caller } from "../../../src/platform/auth/caller.js";
import { allowsDatabase, allowsSpoke, type Scope } from "../../../src/platform/auth/scope.js";
import { fold, identifier, literal } from "../../../src/sql/quote.js";
import { columnsOf, listTables, type Table, tableName } from "../../tables/catalog/tables.js";
import type { Engine } from "../../tables/engine.js";
import { type Row, rowsOf } from "../data/rows.js";
import { newestLooked, type Writers } from "../origins/writers.js";

export interface OpenAlarm {
  table: string;
  spoke: string;
  /** The time of the row that raised it, if the table has times. */
  since?: string;
  /** `when` or `stale`, if the table keeps that. */
  reason?: string;
  /** The values that tell it from the table's other series, and the rest of its row. */
  series: Record<string, string>;
  values: Record<string, string>;
}

export interface OpenAlarms {
  /** Newest first. */
  alarms: OpenAlarm[];
  total: number;
  /** The tables that were read. `notices` say why a table's alarms may not be all, or not right. */
  tables: { table: string; open: number; notices: string[] }[];
}

/** The alarm steps that write one table from one spoke, by `pipeline/step`, each as its newest run told. */
type Sources = Map<string, Map<string, AlarmTable>>;

const lookAgainMs = 300_000;
const textOf = (value: unknown): string => (typeof value === "string" ? value : (stringify(value) ?? ""));

function doubtsOf(sources: Sources): string[] {
  const all = [...sources.values()].map((steps) => [...steps.values()]);
  const isUnnamed = (steps: AlarmTable[]): boolean => steps.length > 1 && steps.some(({ named }) => !named);
  return [
    ...(all.flat().some(({ blurred }) => blurred)
      ? ["A column of an alarm's `by` is not written, so one series' clearing hides the others."]
      : []),
    ...(all.some(isUnnamed)
      ? [
          "Several alarms write it, so one's clearing may hide another. Name each, as with `derive: {alarm: \"'hot'\"}`.",
        ]
      : []),
  ];
}

/** Each series' last row, where that raised it. `keys` has each spoke's columns that tell series apart. */
function openSql(table: Table, has: Set<string>, keys: Map<string, string[]>, limit: number): string {
  const spokesOf = (test: (own: string[]) => boolean): string =>
    `_spoke IN (${[...keys].flatMap(([spoke, own]) => (test(own) ? literal(spoke) : []))})`;
  const series = [...new Set([...keys.values()].flat())].map(
    (key) => `CASE WHEN ${spokesOf((own) => own.includes(key))} THEN ${identifier(key)} END`,
  );
  const written = String.raw`regexp_extract(_artifact, '_(\d{8}_\d{6})_[^/]*$', 1)`;
  const time = has.has("time") ? `try_cast("time" AS TIMESTAMPTZ)` : "NULL::TIMESTAMPTZ";
  // A clock raises a stale alarm, and the late row that clears it may have an earlier time.
  const order = [...(has.has("reason") ? [`CASE WHEN reason = 'stale' THEN ${written} END`] : []), time, written];
  // Within one reason a series is cleared after it is raised. Across reasons, a row clears `stale` and then raises.
  const tie = `state = ${has.has("reason") ? "'cleared'" : "'raised'"}`;
  return `SELECT *, epoch_ms(${time}) AS _since, count(*) OVER () AS _open FROM (
    SELECT * FROM ${identifier(table.database)}.${identifier(table.name)}
    WHERE state IN ('raised', 'cleared') AND ${spokesOf(() => true)}
    QUALIFY row_number() OVER (
      PARTITION BY ${["_spoke", ...series, ...(has.has("reason") ? ["reason"] : [])]}
      ORDER BY ${[...order, tie].map((term) => `${term} DESC NULLS LAST`)}) = 1
  ) WHERE state = 'raised' ORDER BY _since DESC NULLS LAST, _spoke, ${[...series, "state"]} LIMIT ${limit}`;
}

export class Alarms {
  /** When each large table with a `state` of another meaning was last found to have no alarms. */
  readonly #without = new Map<number, number>();

  constructor(
    private readonly engine: Engine,
    private readonly writers: Writers,
  ) {}

  async open(caller: Caller, page: { offset: number; limit: number }, signal: AbortSignal): Promise<OpenAlarms> {
    const { db, catalog, pipelines } = this.engine;
    const { scope = {} } = caller;
    await pipelines?.recent();
    await catalog.catchUp(undefined, signal);
    const found: OpenAlarms = { alarms: [], total: 0, tables: [] };
    for (const table of (await listTables(db)).filter(({ database }) => allowsDatabase(scope, database))) {
      const has = new Set((await columnsOf(db, table.id)).map(({ name }) => fold(name)));
      const sources: Sources = has.has("state") ? await this.#sourcesOf(table, scope) : new Map();
      if (sources.size === 0) continue;
      const keys = new Map(
        [...sources].map(([spoke, steps]) => {
          const names = [...steps.values()].flatMap(({ by }) => by.map(fold));
          return [spoke, names.filter((name) => has.has(name))];
        }),
      );
      const sql = openSql(table, has, keys, page.offset + page.limit);
      const { rows, notices } = await rowsOf(this.engine, sql, caller, signal).catch((error: unknown) => ({
        rows: [],
        notices: [`Its alarms cannot be read: ${Fault.from(error).message}`],
      }));
      const open = Number(rows[0]?._open ?? 0);
      found.total += open;
      found.tables.push({ table: tableName(table), open, notices: [...notices, ...doubtsOf(sources)] });
      for (const row of rows) found.alarms.push(alarmOf(tableName(table), row, keys));
    }
    found.alarms.sort((a, b) => (b.since ?? "").localeCompare(a.since ?? ""));
    return { ...found, alarms: found.alarms.slice(page.offset, page.offset + page.limit) };
  }

  async #sourcesOf(table: Table, scope: Scope): Promise<Sources> {
    const { node, pipelines } = this.engine;
    const sources: Sources = new Map();
    if (node.system.clock.elapsed() - (this.#without.get(table.id) ?? -Infinity) < lookAgainMs) return sources;
    const add = (spoke: string, key: string, all: AlarmTable[]): void => {
      const own = all.find((one) => fold(one.table) === fold(tableName(table)));
      const steps = sources.get(spoke) ?? new Map();
      if (own && !steps.has(key)) sources.set(spoke, steps.set(key, own));
    };
    const { artifacts, total } = await this.writers.of(table, {});
    for (const { writer } of artifacts) {
      if (writer.kind !== "pipeline") continue;
      for (const { id, alarms } of writer.steps) add(writer.spoke, `${writer.pipeline}/${id}`, alarms);
    }
    for (const { name, steps } of pipelines?.loaded() ?? []) {
      for (const step of steps.filter(({ kind }) => kind === "alarm"))
        add(node.id, `${name}/${step.id}`, alarmTables(steps, step));
    }
    if (sources.size === 0 && total > newestLooked) this.#without.set(table.id, node.system.clock.elapsed());
    return new Map([...sources].filter(([spoke]) => allowsSpoke(scope, spoke)));
  }
}

function alarmOf(table: string, row: Row, keys: Map<string, string[]>): OpenAlarm {
  const spoke = String(row._spoke);
  const cells = Object.entries(row)
    .filter(([name, value]) => value !== null && !/^(_.*|time|state|reason)$/i.test(name))
    .map(([name, value]) => [name, textOf(value)] as const);
  const isKey = ([name]: readonly [string, string]): boolean => keys.get(spoke)?.includes(fold(name)) === true;
  return {
    table,
    spoke,
    since: row._since === null ? undefined : new Date(Number(row._since)).toJSON(),
    reason: typeof row.reason === "string" ? row.reason : undefined,
    series: Object.fromEntries(cells.filter(isKey)),
    values: Object.fromEntries(cells.filter((cell) => !isKey(cell))),
  };
}
