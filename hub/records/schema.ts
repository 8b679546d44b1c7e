import type { Generated, Kysely } from "kysely";
import type { Db } from "./db.js";

/** Times are Unix milliseconds by the hub's clock. */
export type RecordTables = {
  /** One row for each file ever received. It outlives the file, so that a redelivery stays a no-op. */
  artifacts: {
    id: Generated<number>;
    /** The hub's own ID for what its own pipelines wrote. */
    spoke_id: string;
    path: string;
    /** Search by path with `isOnPaths`, which uses this. */
    path_key: number;
    sha256: string;
    size: number;
    /** `database.table`, or null for an artifact outside any table. */
    table_name: string | null;
    /** `held` owns its path. `conflict` came later with other content. `superseded` lost a settled conflict. */
    state: "held" | "conflict" | "superseded";
    /** Where the store has it; null once the original is gone on purpose. */
    location: string | null;
    /** What is wrong with the hub's copy. While it is set the artifact counts as a gap, and is taken in again. */
    damage: string | null;
    /** `link`, `arc`, `local`, `repair`, `bundle:<ID>` or `relay:<ID>`. */
    route: string;
    received_at: number;
    /** The ledger entry that declared it, if one did. */
    epoch: string | null;
    seq: number | null;
  };
  /** Running totals of `held` artifacts, so that status never counts them. */
  holdings: { spoke_id: string; artifacts: number; bytes: number };
  /** One chain of a spoke's ledger. */
  epochs: {
    spoke_id: string;
    epoch: string;
    public_key: string;
    /** The highest entry that the spoke is known to have written. */
    head_seq: number;
    /** JSON ranges of the entries that the hub has. */
    entries: string;
    /** JSON ranges of the entries that need nothing more: it is no artifact, or the artifact is held. */
    settled: string;
    /** 1 once a later epoch has taken over its entries, until the spoke is heard in this one again. */
    superseded: 0 | 1;
    /** 1 once its device has been replaced or has lost its state, so that the entries that never came are lost. */
    abandoned: Generated<0 | 1>;
    /** JSON ranges of the entries that the spoke has pruned, and so cannot send again. */
    pruned: Generated<string>;
    /** When `head_seq` last rose. */
    grew_at: Generated<number>;
  };
  /** Where a spoke left one epoch for another. `epoch` is empty while the hub has only seen a contradiction. */
  forks: {
    spoke_id: string;
    parent: string;
    epoch: string;
    cause: "diverged" | "rebuilt" | "joined";
    /** The number of its `fork` entry, and of the last entry that both sides are known to share. */
    seq: number;
    shared: number;
    seen_at: number;
    dismissed: Generated<0 | 1>;
    /** JSON: source ranges that both sides read. */
    rereads: Generated<string>;
    /** After `joined`: how many artifacts of its backlog the hub also holds under the old identity. */
    twins: Generated<number>;
  };
  /** Signed heads as they came, kept for proofs and for forwarding. */
  segments: { spoke_id: string; epoch: string; first: number; last: number; previous: string; signature: string };
  /** Older entries, folded. `previous` is the chain's hash before `first`, and `kinds` and `runs` say what is inside. */
  entry_packs: {
    spoke_id: string;
    epoch: string;
    first: number;
    last: number;
    previous: string;
    kinds: string;
    runs: string;
    body: Buffer;
  };
  /**
   * The entries that are not folded yet: read them through ledger/entries.ts, which also opens the packs. `text` is
   * the signed JSON and `hash` the chain up to it. After a fork, entries repeat under the new epoch.
   */
  entries: { spoke_id: string; epoch: string; seq: number; kind: string; text: string; hash: string };
  /** Artifacts that a ledger declares and no table has. The same path and hash may stand under several epochs. */
  gaps: {
    spoke_id: string;
    epoch: string;
    seq: number;
    path: string;
    sha256: string;
    size: number;
    table_name: string | null;
    /** Where it belongs in time: the hour in its path, or else when it was declared, by the spoke's clock. */
    at: number;
    state: "missing" | "conflict" | "lost";
    /** Why it was lost. */
    reason: string | null;
    /** The range of its rows' `time`. All of time if its entry gives none. */
    min_time: number;
    max_time: number;
    /** 1 if that range is over `longGapMs`. The others can be found by their end alone. */
    is_long: 0 | 1;
    rows: number | null;
  };
  /** Stretches of time in which a source lost rows. */
  source_gaps: {
    spoke_id: string;
    source: string;
    /** `database.table` in lower case. Empty if it may be any. */
    table_key: string;
    min_time: number;
    max_time: number;
    rows: number | null;
    reason: string;
    /** 0 where rows may have been lost, and nobody can tell. Such a stretch is named, and is no gap. */
    certain: number;
  };
  /** Other content for a path that a spoke with no ledger has told of, and not sent. */
  told_conflicts: {
    spoke_id: string;
    path: string;
    sha256: string;
    table_name: string | null;
    told_at: number;
    settled: 0 | 1;
  };
};

/** Only hub/records/ may import this file. */
export const recordTables = (db: Db): Kysely<RecordTables> => db as Kysely<RecordTables>;
