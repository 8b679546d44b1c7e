import { keep } from "../../../table/batch.js";
import { readerOf } from "../../../table/column.js";
import { textReader } from "../../../table/convert.js";
import { scopeOf } from "../../expression/evaluate.js";
import type { Step, StepContext } from "../../step.js";
import { seriesPrefix, surplusSeries } from "./idle-series.js";
import { keyReader } from "./keys.js";

interface Options {
  column: string[];
  threshold: number;
  by?: string[];
  heartbeat?: number;
}

/** A series' last kept row: its readings as text, and its time and when it was kept, in milliseconds. */
type Kept = { readings: (string | null)[]; at: number | null; kept?: number };

/** A series that is forgotten only has its next row kept. */
const mostIdle = 50_000;

function hasMoved(now: string | null, before: string | null | undefined, threshold: number): boolean {
  if (now === before) return false;
  if (!now || !before) return true;
  if (/^-?\d+$/.test(now) && /^-?\d+$/.test(before)) return Math.abs(Number(BigInt(now) - BigInt(before))) > threshold;
  // Rounding makes 20.6 - 20.1 exactly 0.5. Text gives NaN, so any change in it counts.
  return !(Math.abs(Number((Number(now) - Number(before)).toPrecision(10))) <= threshold);
}

export function open({ column: names, threshold, by = [], heartbeat }: Options, context: StepContext): Step {
  const last = new Map<string, Kept>();
  const now = context.system.clock.now();
  return {
    push(batch) {
      const keyOf = keyReader(scopeOf(batch, context), by);
      const readers = names.map((name) => textReader(context.column(batch, name)));
      const timeAt = heartbeat === undefined ? () => null : readerOf(context.column(batch, "time"));
      const isNews = (row: number): boolean => {
        const key = seriesPrefix + keyOf(row);
        const before = last.get(key) ?? context.state.get<Kept>(key);
        const readings = readers.map((read) => read(row));
        const time = timeAt(row);
        const at = typeof time === "bigint" ? Number(time / 1000n) : null;
        const isDue = at !== null && Math.abs(at - (before?.at ?? -Infinity)) >= (heartbeat ?? Infinity);
        const isKept =
          !before || isDue || readings.some((reading, index) => hasMoved(reading, before.readings[index], threshold));
        if (!last.has(key)) context.hold(300);
        last.set(key, isKept ? { readings, at, kept: now } : before);
        return isKept;
      };
      return context.emit(keep(batch, isNews));
    },
    async end() {
      const surplus = surplusSeries<Kept>(
        context.state,
        (key) => last.has(key),
        mostIdle,
        ({ kept = 0 }) => kept,
      );
      for (const key of surplus) context.state.delete(key);
    },
    async save() {
      for (const [key, kept] of last) context.state.set(key, kept);
    },
  };
}
