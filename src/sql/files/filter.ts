import { isTimestamp, isZoned } from "./types.js";

/** The rows that a reader wants of a table. Files that can hold none of them are left unopened. */
export interface Filter {
  spokes?: string[];
  /** Unix milliseconds; both ends count. */
  from?: number;
  to?: number;
  /** What stands in for them if `time` has a time zone, since only then does the offset in a text count. */
  zoned?: Pick<Filter, "from" | "to">;
  /** Leaves out the declared artifacts whose times are not known, for a reader that has counted those already. */
  onlyTimed?: boolean;
}

/** The span of a file whose times are not known, which passes every filter. */
export const allTime = { min_time: -8.64e15, max_time: 8.64e15 };

/** What is left of a filter, once the type of the table's `time` is known. */
export const forTimeOf = (type: string | undefined, { spokes, zoned, ...time }: Filter): Filter => ({
  spokes,
  ...(isTimestamp(type ?? "") && time),
  ...(isZoned(type ?? "") && zoned),
});

/** Whether a spoke's rows in some span may pass any of the filters. */
export const touches = (filters: Filter[], span: typeof allTime & { spoke_id: string }): boolean =>
  filters.some(
    ({ spokes, from = -Infinity, to = Infinity }) =>
      (spokes?.includes(span.spoke_id) ?? true) && span.max_time >= from && span.min_time <= to,
  );
