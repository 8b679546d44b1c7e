import { sha256 } from "../../../protocol/crypto.js";
import { bridge, type Range, type Ranges } from "../../../protocol/ranges.js";
import { allTime } from "../../../src/sql/files/filter.js";

export interface RollupOptions {
  source: string;
  /** Milliseconds. */
  every: number;
  query: string;
  table: string;
}

/** The last change that a rollup's table reflects, under the options that `digest` stands for. */
export interface Cursor {
  digest: string;
  change: number;
}

export const digestOf = (options: RollupOptions): string => sha256(JSON.stringify(options));

/** What a rollup's table calls a column of its query. */
export const storedName = (name: string): string => (/^_(spoke|artifact)$/i.test(name) ? `${name}__source` : name);

/** Where DuckDB's `time_bucket` counts from: a Monday. */
export const origin = Date.UTC(2000, 0, 3);
export const always: Range = [allTime.min_time, allTime.max_time];
const mostSpans = 50;

/** The whole intervals that a range touches. */
export function widen([first, last]: Range, every: number): Range {
  const startOf = (time: number): number => origin + Math.floor((time - origin) / every) * every;
  return [Math.max(always[0], startOf(first)), Math.min(always[1], startOf(last) + every - 1)];
}

/** Fills the narrowest gaps, so that a list of ranges, or a condition on them, stays short. */
export function few(ranges: Ranges): Ranges {
  let result = ranges;
  for (let gap = 1; result.length > mostSpans; gap *= 2) result = bridge(result, gap);
  return result;
}
