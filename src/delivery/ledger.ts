import type { Entry, LedgerSegment } from "../../protocol/ledger.js";
import type { Ranges } from "../../protocol/ranges.js";
import type { State } from "../platform/state/state.js";

export interface StoredEntry {
  seq: number;
  text: string;
  hash: string;
}

/** The sender's ledger. */
export interface Ledger {
  readonly epoch: string;
  /** The number of the last entry. */
  head(): Promise<number>;
  /** The entries that it has pruned, and those that it still has. */
  readonly pruned: Ranges;
  kept(): Promise<Ranges>;
  /** When it was begun anew after a loss of state, if it was. The hub may well have any file older than that. */
  readonly rebuiltAt: number | undefined;
  hashAt(db: State, seq: number): Promise<string | undefined>;
  /** The entries in these ranges, newest first, until they would fill `maxBytes` of a pack. */
  read(ranges: Ranges, maxBytes?: number): Promise<StoredEntry[]>;
  /** Signs entries as the fewest segments, in rising order. */
  sign(entries: StoredEntry[]): Promise<LedgerSegment[]>;
  /** Returns the number of the first. */
  append(trx: State, entries: Entry[]): Promise<number>;
  /** Signs every entry again under a new epoch. Numbers stay as they are. The hub agrees up to entry `shared`. */
  fork(shared: number, alongside: (trx: State) => Promise<void>): Promise<void>;
}
