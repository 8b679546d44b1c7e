// What an answer says of its own completeness. These are public JSON fields: see docs/reference/completeness.md.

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
