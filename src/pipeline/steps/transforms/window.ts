import { Fault } from "../../../../protocol/fault.js";
import { plural } from "../../../platform/text/format.js";
import type { Batch } from "../../../table/batch.js";
import { readerOf, typeOf } from "../../../table/column.js";
import { formatValue, parserOf } from "../../../table/convert.js";
import { isExact, type Type, type Value } from "../../../table/types.js";
import { distinctBytes, type Total } from "../../expression/aggregates.js";
import { bucketStart } from "../../expression/functions.js";
import type { Step, StepContext } from "../../step.js";
import { type Group, Grouping, type GroupOptions } from "./groups.js";
import { batchRows } from "./held.js";
import { seriesPrefix as prefix, surplusSeries } from "./idle-series.js";

export { check } from "./groups.js";

interface Options extends GroupOptions {
  every: number;
  lateness: number;
  late: "quarantine" | "drop" | "append";
  close_after_run?: boolean;
}

/** The windows of one combination of `by` values. Times are microseconds. */
interface Series {
  /** Windows that start before this are closed. */
  openFrom?: bigint;
  open: Map<bigint, Group>;
}

/** A key or a total as JSON. */
type Stored = { type: Type; value: string | null; count?: number; spread?: number; seen?: string[] };
type StoredSeries = { openFrom?: string; open: [start: string, { keys: Stored[]; totals: Stored[] }][] };

function store({ type, value, seen, ...rest }: Omit<Total, "count">): Stored {
  return { ...rest, type, value: value === null ? null : formatValue(type, value), seen: seen && [...seen] };
}

function restore({ type, value, seen, count = 0, spread }: Stored): Total {
  // A sum may have outgrown its type's range, which the usual parser would refuse.
  const parse = isExact(type) ? (text: string): Value => BigInt(text.replace(".", "")) : parserOf(type);
  return { type, value: value === null ? null : parse(value), count, spread, seen: seen && new Set(seen) };
}

/** How many series are remembered beside those of the current run: with no open window, and with one. */
const mostIdle = { closed: 10_000, open: 50_000 };
const seriesBytes = 300;

/** Tumbling windows. Each series closes its own, by its rows' times alone, so neither batches nor clocks change the result. */
class Window implements Step {
  readonly #series = new Map<string, Series>();
  /** Late rows that get a row of their own at the end of the run. */
  readonly #extra = new Map<string, [bigint, Group]>();
  readonly #width: bigint;
  readonly #late: Options["late"];
  #closed: [bigint, Group][] = [];
  #dropped = 0;

  constructor(
    private readonly options: Options,
    private readonly grouping: Grouping,
    private readonly context: StepContext,
  ) {
    this.#width = BigInt(options.every) * 1000n;
    this.#late = context.run.trigger === "replay" && options.late === "quarantine" ? "append" : options.late;
  }

  get holdsRows(): boolean {
    return this.#extra.size > 0;
  }

  begin(): Promise<void> {
    return closeFormer(this.options, this.context);
  }

  async push(batch: Batch): Promise<void> {
    const { reasons, keyOf, newGroup, add } = this.grouping.feed(batch);
    const column = this.context.column(batch, "time");
    if (!["timestamp", "null"].includes(typeOf(column))) {
      throw new Fault(
        "usage",
        "no_time",
        `time is ${typeOf(column)}, not a timestamp.`,
        "Set `time` in the source, or cast it.",
      );
    }
    const timeAt = readerOf(column) as (row: number) => bigint | null;
    const lateness = BigInt(this.options.lateness) * 1000n;
    const created = (row: number): Group => {
      this.context.hold(this.grouping.groupBytes);
      return newGroup(row);
    };
    for (let row = 0; row < batch.numRows; row++) {
      const time = timeAt(row);
      if (time === null) reasons.add(row, "the time is missing");
      if (time === null || reasons.has(row)) continue;
      const key = keyOf(row);
      const series = this.#seriesOf(key);
      const start = bucketStart(time, this.#width);
      if (series.openFrom === undefined || start >= series.openFrom) {
        const group = series.open.get(start) ?? created(row);
        series.open.set(start, group);
        add(group, row);
        this.#close(series, lateness === 0n ? start : bucketStart(time - lateness, this.#width));
      } else if (this.#late === "append") {
        const extra = this.#extra.get(`${start} ${key}`) ?? [start, created(row)];
        this.#extra.set(`${start} ${key}`, extra);
        add(extra[1], row);
      } else if (this.#late === "drop") this.#dropped++;
      else reasons.add(row, `late: its window, from ${formatValue("timestamp", start)}, had closed`);
    }
    this.context.reject(batch, reasons);
    await this.#emit();
  }

  async end(): Promise<void> {
    const { state, keepsState } = this.context;
    if (this.options.close_after_run || !keepsState) {
      for (const key of state.keys().filter((other) => other.startsWith(prefix))) {
        if (state.get<StoredSeries>(key)?.open.length) this.#seriesOf(key.slice(prefix.length));
      }
      for (const series of this.#series.values()) this.#closeAll(series);
    }
    await this.#letGo();
    this.#closed = this.#closed.concat([...this.#extra.values()]);
    await this.#emit();
    if (this.#dropped > 0) this.context.log("warn", `Dropped ${plural(this.#dropped, "late row")}.`);
  }

  async save(): Promise<void> {
    for (const [key, { openFrom, open }] of this.#series) {
      const windows = [...open].map(([start, { keys, totals }]) => [
        String(start),
        { keys: keys.map(store), totals: totals.map(store) },
      ]);
      this.context.state.set(prefix + key, { openFrom: openFrom?.toString(), open: windows });
    }
  }

  /** Forgets the oldest idle series. One that still has a window gives its row first. */
  async #letGo(): Promise<void> {
    const { state } = this.context;
    const surplus = (kind: keyof typeof mostIdle): string[] =>
      surplusSeries<StoredSeries>(
        state,
        (key) => this.#series.has(key.slice(prefix.length)),
        mostIdle[kind],
        ({ openFrom, open }) => (open.length > 0 === (kind === "open") ? Number(openFrom ?? 0) : undefined),
      );
    for (const key of surplus("closed")) state.delete(key);
    const open = surplus("open").map((key) => key.slice(prefix.length));
    for (let from = 0; from < open.length; from += batchRows) {
      for (const key of open.slice(from, from + batchRows)) {
        this.#closeAll(this.#seriesOf(key));
        state.set(prefix + key, { openFrom: this.#series.get(key)?.openFrom?.toString(), open: [] });
        this.#series.delete(key);
        this.context.hold(-seriesBytes);
      }
      await this.#emit();
    }
    if (open.length > 0) this.context.log("warn", `Closed the windows of ${open.length} series that get no more rows.`);
  }

  #closeAll(series: Series): void {
    for (const start of [...series.open.keys()]) this.#close(series, start + this.#width);
  }

  #seriesOf(key: string): Series {
    let series = this.#series.get(key);
    if (!series) {
      const { openFrom, open = [] } = this.context.state.get<StoredSeries>(prefix + key) ?? {};
      const windows = open.map(
        ([start, { keys, totals }]) =>
          [BigInt(start), { keys: keys.map(restore), totals: totals.map(restore) }] as const,
      );
      series = { openFrom: openFrom === undefined ? undefined : BigInt(openFrom), open: new Map(windows) };
      this.context.hold(seriesBytes + open.length * this.grouping.groupBytes);
      this.#series.set(key, series);
    }
    return series;
  }

  #close(series: Series, before: bigint): void {
    if (series.openFrom !== undefined && before <= series.openFrom) return;
    series.openFrom = before;
    for (const window of [...series.open].filter(([start]) => start < before).sort(([a], [b]) => Number(a - b))) {
      this.#closed.push(window);
      series.open.delete(window[0]);
    }
  }

  async #emit(): Promise<void> {
    while (this.#closed.length > 0) {
      const some = this.#closed.splice(0, batchRows);
      const distinct = some.flatMap(([, { totals }]) => totals.flatMap(({ seen }) => [...(seen ?? [])]));
      this.context.hold(
        -some.length * this.grouping.groupBytes - distinct.reduce((sum, text) => sum + distinctBytes(text), 0),
      );
      await this.context.emit(
        this.grouping.result(
          some.map(([, group]) => group),
          some.map(([start]) => start),
        ),
      );
    }
  }
}

/** Open windows cannot go on under another definition, so they close as they are. */
async function closeFormer(options: Options, context: StepContext): Promise<void> {
  const { state } = context;
  const former = state.get<Options>("shape") ?? options;
  const shapeOf = ({ every, by, values }: Options): string => JSON.stringify([every, by, Object.values(values)]);
  if (shapeOf(former) !== shapeOf(options)) {
    context.log("warn", "Its definition has changed, so the windows that were open have closed early.");
    await new Window({ ...former, close_after_run: true }, await Grouping.of(former, context), context).end();
    for (const key of state.keys().filter((other) => other.startsWith(prefix))) state.delete(key);
  }
  state.set("shape", options);
}

export async function open(options: Options, context: StepContext): Promise<Step> {
  return new Window(options, await Grouping.of(options, context), context);
}
