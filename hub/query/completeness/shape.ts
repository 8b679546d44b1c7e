// What is known of an answer's completeness while it is worked out.
import type { Gap } from "../../../src/sql/answer/completeness.js";
import type { Known } from "../../../src/sql/answer/describe.js";
import type { Filter } from "../../../src/sql/files/filter.js";
import type { CatalogFile } from "../../tables/catalog/files.js";

/** What a query read of one table. */
export interface TableRead {
  table: string;
  /** The rows that it can have used pass one of these. */
  filters: Filter[];
  /** Of a rollup that keeps spokes apart: it can have used only the rows that are made from these. */
  origins?: string[];
  /** Looked up if it is unset. */
  unreadable?: CatalogFile[];
  warnings: string[];
}

export interface Findings extends Known {
  /** Those that were read, and those that they are made from. */
  sources: TableRead[];
  /** Gaps that count only for someone who asks for completeness through a later time than theirs. */
  limits: { through: number; gap: Gap }[];
}

export const noFindings = (): Findings => ({
  sources: [],
  gaps: [],
  holds: [],
  limits: [],
  through: Infinity,
  byContact: 0,
});

/** Unset if any spoke's rows may be among them. */
export const spokesOf = (filters: Filter[]): string[] | undefined =>
  filters.every(({ spokes }) => spokes) ? [...new Set(filters.flatMap(({ spokes }) => spokes ?? []))] : undefined;
