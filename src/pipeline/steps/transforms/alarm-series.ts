// When one series' alarm is raised and cleared. The two always come in turn. Times are Unix milliseconds.
import type { Type } from "../../../table/types.js";

export interface AlarmOptions {
  when?: string;
  clear?: string;
  for?: number;
  by?: string[];
  stale?: number;
}

export type KeptRow = [name: string, type: Type, text: string | null][];
type Reason = "when" | "stale";

export interface AlarmSeries {
  raised?: Reason;
  /** The time of its last row. */
  at?: number;
  /** By the node's clock, when that row had surely come. Unset until the next tick. */
  heardAt?: number;
  /** While it waits out `for`: the time of the first row that met the condition. */
  metSince?: number;
  /** Its values of `by`, and while it waits out `for` its last row. */
  key?: KeptRow;
  row?: KeptRow;
}

export interface Change {
  state: "raised" | "cleared";
  reason: Reason;
  /** Set where time brought the change, and no row. */
  at?: number;
}

function raise(series: AlarmSeries, reason: Reason, at?: number): Change {
  Object.assign(series, { raised: reason, metSince: undefined });
  return { state: "raised", reason, at };
}

function clear(series: AlarmSeries, reason: Reason): Change {
  series.raised = undefined;
  return { state: "cleared", reason };
}

/** `isMet` is the row's value of `when`, and `isOver` that of `clear`. */
export function noteRow(
  series: AlarmSeries,
  { at, isMet, isOver }: { at: number; isMet: boolean; isOver: boolean },
  { for: holdMs = 0, stale = Infinity }: AlarmOptions,
): Change[] {
  const changes: Change[] = [];
  const quietAt = (series.at ?? at) + stale;
  if (!series.raised && at > quietAt) changes.push(raise(series, "stale", quietAt));
  if (series.raised === "stale") changes.push(clear(series, "stale"));
  Object.assign(series, { at, heardAt: undefined });
  if (series.raised) return isOver && !isMet ? [clear(series, "when")] : [];
  series.metSince = isMet ? Math.min(series.metSince ?? at, at) : undefined;
  if (series.metSince !== undefined && at - series.metSince >= holdMs) changes.push(raise(series, "when"));
  return changes;
}

/** The node's clock has reached `moment`. The rows' own clock is taken to have gone on as far since the last of them. */
export function noteTime(series: AlarmSeries, moment: number, options: AlarmOptions): Change | undefined {
  series.heardAt = Math.min(series.heardAt ?? moment, moment);
  if (series.raised || series.at === undefined) return undefined;
  const heldAt = (series.metSince ?? Infinity) + (options.for ?? Infinity);
  const quietAt = series.at + (options.stale ?? Infinity);
  if (series.at + moment - series.heardAt < Math.min(heldAt, quietAt)) return undefined;
  return heldAt < quietAt ? raise(series, "when", heldAt) : raise(series, "stale", quietAt);
}
