// What an answer says of its own completeness. These are public JSON fields: see docs/reference/completeness.md.
import type { Filter } from "../../../src/sql/files/filter.js";
import type { CatalogFile } from "../../tables/catalog/files.js";

/** What a query read of one table. */
export interface TableRead {
  table: string;
  /** The rows that it can have used pass one of these. */
  filters: Filter[];
  /** Looked up if it is unset. */
  unreadable?: CatalogFile[];
  warnings: string[];
}

export const gapKinds = ["missing", "lost", "conflict", "unreadable", "unseen", "lost_at_source", "behind"] as const;
export type GapKind = (typeof gapKinds)[number];

/** Rows that a table should have and does not. Times are Unix milliseconds. */
export interface Gap {
  /** Null for ledger entries that the hub lacks, which may be about any table. */
  table: string | null;
  spoke: string;
  kind: GapKind;
  count: number;
  /** Unset if it may be any time. */
  from?: number;
  until?: number;
  /** The time between `from` and `until` is not all missing. */
  partly?: boolean;
  rows?: number;
  bytes?: number;
  reason?: string;
  example?: string;
  /** The table that has the gap, if `table` is derived from it. */
  via?: string;
}

export interface AnswerGap extends Omit<Gap, "from" | "until"> {
  from?: string;
  until?: string;
}

/** Something that a spoke keeps back, and that is no gap by itself. */
export interface AnswerHold {
  spoke: string;
  table: string | null;
  reason: string;
  name?: string;
  since?: string;
  rows?: number;
  detail?: string;
}

/** All that is known of some tables, before it is put in words. */
export interface Findings {
  /** Those that were read, and those that they are made from. */
  sources: TableRead[];
  gaps: Gap[];
  holds: AnswerHold[];
  /** Gaps that count only for someone who asks for completeness through a later time than theirs. */
  limits: { through: number; gap: Gap }[];
  /** Infinite if no spoke bears on them. Zero if one has declared nothing. */
  through: number;
  byContact: number;
}

export const noFindings = (): Findings => ({
  sources: [],
  gaps: [],
  holds: [],
  limits: [],
  through: Infinity,
  byContact: 0,
});

export interface Completeness extends Record<GapKind, number> {
  complete: boolean;
  tables: string[];
  /** Every spoke that was read has declared these tables up to this time. Null if one never has. */
  heard_through: string | null;
  /** How many of those spokes make no declarations, so that the time of their last contact stands in. */
  judged_by_contact: number;
  /** Rows in quarantine, and pipelines that fail. */
  quarantined: number;
  failing: number;
  /** The first hundred of each. */
  gaps: AnswerGap[];
  holds: AnswerHold[];
  /** The same in sentences, then any warnings about types. */
  notices: string[];
}

/** What `--require-complete` and `--through` ask for. */
export interface Demand {
  through?: number;
  labels?: Record<string, string>;
}

/** Unset if any spoke's rows may be among them. */
export const spokesOf = (filters: Filter[]): string[] | undefined =>
  filters.every(({ spokes }) => spokes) ? [...new Set(filters.flatMap(({ spokes }) => spokes ?? []))] : undefined;
