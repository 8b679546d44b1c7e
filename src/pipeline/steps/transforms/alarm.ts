import {
  type Batch,
  batchOf,
  batchOfRows,
  columnsOf,
  matchName,
  namesOf,
  take,
  typesOf,
} from "../../../table/batch.js";
import { columnOf, readerOf, typeOf } from "../../../table/column.js";
import { parserOf, Reasons, textReader } from "../../../table/convert.js";
import type { Type, Value } from "../../../table/types.js";
import { bindTest, checkExpression, scopeOf } from "../../expression/evaluate.js";
import { parseExpression } from "../../expression/parse.js";
import type { OptionProblem, Step, StepContext } from "../../step.js";
import { type AlarmOptions, type AlarmSeries, type Change, type KeptRow, noteRow, noteTime } from "./alarm-series.js";
import { seriesPrefix, surplusSeries } from "./idle-series.js";
import { keyReader } from "./keys.js";

/** How many series that are not raised are remembered beside those of the current run. */
const mostIdle = 50_000;
const seriesBytes = 500;

export async function check({ when, clear }: AlarmOptions): Promise<OptionProblem[]> {
  const given = Object.entries({ when, clear }).filter(([, text]) => text !== undefined);
  return (await Promise.all(given.map(([key, text = ""]) => checkExpression(text, [key], bindTest)))).flat();
}

/** A column that has one of the two names gives way, and is kept. */
function withChanges(batch: Batch, changes: Change[]): Batch {
  return batchOf([
    ...[...columnsOf(batch)].map(
      ([name, column]) => [name.replace(/^(state|reason)$/i, "$&_original"), column] as const,
    ),
    [
      "state",
      columnOf(
        "text",
        changes.map(({ state }) => state),
      ),
    ],
    [
      "reason",
      columnOf(
        "text",
        changes.map(({ reason }) => reason),
      ),
    ],
  ]);
}

export async function open(options: AlarmOptions, context: StepContext): Promise<Step> {
  const { state, run, system } = context;
  const { by = [] } = options;
  const [when, clear] = await Promise.all([options.when, options.clear].map((text) => text && parseExpression(text)));
  const met = new Map<string, AlarmSeries>();
  const isTimed = options.stale !== undefined || (run.isLive && options.for !== undefined);
  let types = state.get<[string, Type][]>("columns") ?? [];

  function seriesOf(key: string): AlarmSeries {
    const series = met.get(key) ?? state.get<AlarmSeries>(key) ?? {};
    if (!met.has(key)) context.hold(seriesBytes);
    met.set(key, series);
    return series;
  }

  /** For a change that no row brought. The columns that `row` lacks are null, so that none looks measured. */
  function emitMade(change: Change, row: KeptRow, at: number): Promise<void> {
    const cells = new Map<string, [Type, Value]>(types.map(([name, type]) => [name, [type, null]]));
    for (const [name, type, text] of row) cells.set(name, [type, text === null ? null : parserOf(type)(text)]);
    cells.set(matchName([...cells.keys()], "time") ?? "time", ["timestamp", BigInt(Math.round(at * 1000))]);
    const columns = [...cells].map(([name, [type]]) => [name, type] as const);
    return context.emit(withChanges(batchOfRows(columns, [[...cells.values()].map(([, value]) => value)]), [change]));
  }

  async function push(batch: Batch): Promise<void> {
    const now = system.clock.now();
    const scope = scopeOf(batch, context, now);
    const [keyOf, columns] = [keyReader(scope, by), columnsOf(batch)];
    const [isWhen, isClear] = [when, clear].map((condition) => (condition ? bindTest(condition, scope).at : undefined));
    const time = columns.get(matchName(namesOf(batch), "time") ?? "");
    const timeAt = time && typeOf(time) === "timestamp" ? readerOf(time) : () => null;
    const readers = [...columns].map(([name, column]) => ({ name, type: typeOf(column), read: textReader(column) }));
    const byNames = by.map((name) => matchName(namesOf(batch), name));
    const keptOf = (row: number, isWhole: boolean): KeptRow =>
      readers
        .filter(({ name }) => isWhole || byNames.includes(name))
        .map(({ name, type, read }) => [name, type, read(row)]);
    types = [...new Map([...types, ...typesOf(batch)])];
    const reasons = new Reasons();
    let found: [row: number, change: Change][] = [];
    async function emitFound(): Promise<void> {
      const some = found;
      found = [];
      if (some.length > 0)
        await context.emit(
          withChanges(
            take(
              batch,
              some.map(([row]) => row),
            ),
            some.map(([, change]) => change),
          ),
        );
    }
    for (let row = 0; row < batch.numRows; row++) {
      const isMet = isWhen ? reasons.attempt(row, options.when ?? "", isWhen) : false;
      const isOver = isClear ? reasons.attempt(row, options.clear ?? "", isClear) === true : true;
      // A missing reading says nothing, and is no sign of life.
      if (typeof isMet !== "boolean" || reasons.has(row)) continue;
      const series = seriesOf(seriesPrefix + keyOf(row));
      const micros = timeAt(row);
      const at = typeof micros === "bigint" ? Number(micros) / 1000 : now;
      if (options.stale !== undefined) series.key ??= keptOf(row, false);
      for (const change of noteRow(series, { at, isMet, isOver }, options)) {
        if (change.at === undefined) found.push([row, change]);
        else await emitFound().then(() => emitMade(change, series.key ?? [], change.at ?? at));
      }
      series.row = series.metSince !== undefined && run.isLive ? keptOf(row, true) : undefined;
    }
    await emitFound();
    context.reject(batch, reasons);
  }

  async function tick(moment: number): Promise<void> {
    for (const [, series] of met) {
      const change = noteTime(series, moment, run.isLive ? options : { stale: options.stale });
      if (change)
        await emitMade(change, (change.reason === "stale" ? series.key : series.row) ?? [], change.at ?? moment);
      if (change) series.row = undefined;
    }
  }

  if (isTimed)
    for (const key of state.keys())
      if (key.startsWith(seriesPrefix) && !state.get<AlarmSeries>(key)?.raised) seriesOf(key);
  return {
    push,
    tick: isTimed ? tick : undefined,
    async end() {
      if (isTimed && !run.isLive && run.trigger !== "replay") await tick(system.clock.now());
      const timeOf = ({ raised, at }: AlarmSeries): number | undefined => (raised === "when" ? undefined : at);
      for (const key of surplusSeries(state, (one) => met.has(one), mostIdle, timeOf)) state.delete(key);
    },
    async save() {
      if (isTimed) state.set("columns", types);
      // A series with nothing going on needs no record, unless it is watched for going quiet.
      for (const [key, series] of met) {
        if (series.raised || series.metSince !== undefined || options.stale !== undefined) state.set(key, series);
        else state.delete(key);
      }
    },
  };
}
