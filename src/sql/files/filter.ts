/** The rows that a reader wants of a table. Files that can hold none of them are left unopened. */
export interface Filter {
  spokes?: string[];
  /** Unix milliseconds; both ends count. */
  from?: number;
  to?: number;
}

/** The span of a file whose times are not known, which passes every filter. */
export const allTime = { min_time: -8.64e15, max_time: 8.64e15 };
