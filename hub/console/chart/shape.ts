// What the routes for charts answer. The browser reads this too. Times are Unix milliseconds.
import type { Completeness, GapKind } from "../../../src/sql/answer/completeness.js";

/** A line's rows in one bucket of time. The values are text, so that they keep every digit. */
export type Bucket = [first: number, last: number, rows: number, least: string, greatest: string];

export interface Line {
  label: string;
  /** Set if it stands for this many lines together, since there were too many to draw each. */
  others?: number;
  /** The line is broken between one run and the next. There is none if its rows have no value in this column. */
  runs: Bucket[][];
}

/** The lines of one column. */
export interface Panel {
  column: string;
  unit?: string;
  lines: Line[];
}

/** A time for which a table lacks a spoke's rows. Both ends count. */
export interface Stretch {
  table: string;
  spoke: string;
  kind: GapKind;
  from: number;
  until: number;
}

/** Half-open. */
export interface Window {
  from: number;
  to: number;
}

/** The years 1 to 9999. */
export const calendar: Window = { from: -62_135_596_800_000, to: 253_402_300_800_000 };

export interface Chart extends Window {
  /** The length of a bucket. */
  step: number;
  rows: number;
  panels: Panel[];
  gaps: Stretch[];
  /** What is not drawn, or not drawn by itself. */
  notes: string[];
  completeness: Completeness;
}

/** The order of lines and of spokes, in which `pump 2` is before `pump 10`. */
export const byName = new Intl.Collator("en", { numeric: true });

export interface SchemaTable {
  database: string;
  name: string;
  kind: "table" | "view" | "system";
  /** Empty for a view, whose columns only a query can tell. */
  columns: { name: string; type: string; unit?: string }[];
}

export interface Schema {
  tables: SchemaTable[];
  /** Those that have or lack rows in the table that was asked about. */
  spokes: string[];
  /** New files were still being indexed, so tables or columns may be absent. */
  indexing: boolean;
}
