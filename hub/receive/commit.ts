import { Fault } from "../../protocol/fault.js";
import { tableOf } from "../../protocol/names.js";
import { uploadId } from "../../protocol/receipt.js";
import type { BaseNode } from "../../src/platform/module.js";
import type { Coordination } from "../../src/platform/state/coordination.js";
import type { State } from "../../src/platform/state/state.js";
import { recordArtifacts } from "../records/artifacts.js";
import { settleConflict } from "../records/conflicts.js";
import type { Copy } from "../records/copies.js";
import { Copies } from "../records/copies.js";
import { fitsChain } from "../records/ledger/entries.js";
import { holdingsOf } from "../records/ledger/epochs.js";
import { noteContradiction } from "../records/ledger/forks.js";
import { type ArtifactKey, type LedgerNews, recordLedger } from "../records/ledger/record.js";
import { type Content, release, type Store } from "../store/store.js";

/** An artifact whose bytes have been checked against its hash. */
export interface Arrival extends ArtifactKey {
  size: number;
  content: Content;
  /** The ledger entry that declares it, in the delivery's epoch unless it names another. */
  seq?: number;
  epoch?: string;
}

interface Placed {
  state: Copy["state"];
  location: string;
  content: Content;
  /** It takes the place of a damaged copy. */
  mends?: true;
}

export interface Commit {
  spoke: string;
  /** How it came: `link`, `arc`, `local` or `bundle:<ID>`. */
  route: string;
  arrivals: Arrival[];
  ledger?: LedgerNews;
  /** Fails the whole delivery if the store refuses one arrival. */
  allOrNothing?: boolean;
  /** More writes for the same transaction. */
  alongside?(trx: State): Promise<void>;
}

export type Outcome =
  | { outcome: "committed" | "already_present" }
  | { outcome: "conflict"; their_sha256: string }
  | { outcome: "refused"; fault: Fault };

export const forkCode = "ledger_fork";

/** The folders of a table's file: its database's and its table's. */
function tableFolders(path: string): string[] {
  const [database = "", table] = path.split("/", 2);
  return tableOf(path) ? [database, `${database}/${table}`] : [];
}

/** The one way into the hub: durable bytes, then one transaction. A receipt may be given once `commit` returns. */
export class Committer {
  constructor(
    private readonly node: BaseNode,
    private readonly store: Store,
  ) {}

  /** Runs `work` while nothing else changes what the hub has of a spoke. Replicas commit different spokes at once. */
  withSpokeLock<T>(spoke: string, work: (db: State) => Promise<T>): Promise<T> {
    return this.node.coordination.exclusively("commit", work, spoke);
  }

  /** Returns an outcome for each arrival, and uses up their content. */
  async commit(commit: Commit): Promise<Outcome[]> {
    let outcomes: Outcome[] | undefined;
    try {
      outcomes = await this.withSpokeLock(commit.spoke, (db) => this.#commit(db, commit));
      return outcomes;
    } finally {
      for (const { content } of commit.arrivals) await release(this.node.system.disk, content, outcomes !== undefined);
    }
  }

  /** Settles a path's conflict: this copy goes into the tables, and the others stay on disk outside them. */
  async resolveConflict(spoke: string, path: string, sha256: string, alongside?: Commit["alongside"]): Promise<void> {
    const resolve = async (trx: State): Promise<void> => {
      await settleConflict(trx, spoke, path, sha256);
      await withWriters(this.node.coordination, trx, alongside);
    };
    await this.withSpokeLock(spoke, (db) => db.transaction().execute(resolve));
    this.node.events.emit("artifacts", { spoke, paths: [path] });
  }

  async #commit(db: State, commit: Commit): Promise<Outcome[]> {
    const { spoke, route, arrivals, ledger, allOrNothing, alongside } = commit;
    if (ledger) await this.#refuseFork(db, spoke, ledger);
    const declared = (ledger?.segments ?? []).flatMap((segment) =>
      segment.entries.flatMap(({ entry }) => (entry && "path" in entry ? [entry.path] : [])),
    );
    const arriving = arrivals.flatMap(({ path }) => [path, ...tableFolders(path)]);
    const copies = await Copies.of(db, spoke, [...arriving, ...declared]);
    const fresh = new Map<Arrival, Placed>();
    for (const arrival of arrivals)
      if (!copies.stateOf(arrival)) fresh.set(arrival, this.#place(spoke, arrival, copies));

    const faults = await this.store.publish([...fresh.values()]);
    if (allOrNothing && faults.some(Boolean)) throw faults.find(Boolean);
    const refusals = new Map<string, Fault>();
    for (const [index, { path }] of [...fresh.keys()].entries()) if (faults[index]) refusals.set(path, faults[index]);
    for (const arrival of fresh.keys()) {
      if (!refusals.has(arrival.path)) continue;
      fresh.delete(arrival);
      copies.delete(arrival);
    }

    const placed = [...fresh].map(
      ([{ path, sha256, size, seq, epoch = ledger?.epoch }, { state, location, mends }]) => ({
        path,
        sha256,
        size,
        seq,
        epoch,
        state,
        location,
        mends,
      }),
    );
    const now = this.node.system.clock.now();
    const held = placed.filter(({ state }) => state === "held");
    await db.transaction().execute(async (trx) => {
      // Before the insert: a writer that waits for inserts under way must not be waited for by one.
      await withWriters(this.node.coordination, trx, alongside);
      await recordArtifacts(trx, { spoke, route, now }, placed, copies.stateOf);
      const occasion = { now, isLive: route === "link" };
      if (ledger) await recordLedger(trx, spoke, ledger, copies.stateOf, occasion);
    });
    // A rerun's last entry can change the tables with no artifact.
    const endsRerun = ledger?.segments.some(({ entries }) => entries.some(({ entry }) => entry?.kind === "rerun"));
    if (held.length > 0 || endsRerun)
      this.node.events.emit("artifacts", { spoke, paths: held.map(({ path }) => path) });

    return arrivals.map((arrival): Outcome => {
      const fault = refusals.get(arrival.path);
      if (fault) return { outcome: "refused", fault };
      if (copies.stateOf(arrival) === "conflict") {
        return { outcome: "conflict", their_sha256: copies.ownerOf(arrival.path) ?? "" };
      }
      return { outcome: fresh.has(arrival) ? "committed" : "already_present" };
    });
  }

  /** Finds an arrival its location, and counts it among the copies. */
  #place(spoke: string, arrival: Arrival, copies: Copies): Placed {
    const { path, sha256, content } = arrival;
    const damaged = copies.find(arrival);
    if (damaged) {
      damaged.damage = null;
      // An original that was merged away gets a new name, since its old one may still be waiting to be deleted.
      const location = damaged.location ?? `tables/mended/${this.node.system.random(12).toString("hex")}.parquet`;
      return { state: damaged.state, location, content, mends: true };
    }
    const state = copies.ownerOf(path) ? "conflict" : "held";
    copies.add({ path, sha256, state });
    // An artifact is kept for ever, so a stray one with the name of a table's folder would shut that table out.
    const isFree = state === "held" && !tableFolders(path).some((folder) => copies.ownerOf(folder));
    const location = isFree ? `data/${spoke}/${path}` : `conflicts/${spoke}/${uploadId(arrival)}`;
    return { state, location, content };
  }

  async #refuseFork(db: State, spoke: string, { epoch, segments }: LedgerNews): Promise<void> {
    if (segments.length === 0) return;
    const { entries } = await holdingsOf(db, { spoke, epoch });
    for (const segment of segments) {
      if (await fitsChain(db, entries, segment)) continue;
      const message = `Entries ${segment.first} to ${segment.last} of ${spoke} contradict those that the hub has.`;
      this.node.log.warn({ spoke, epoch }, "a ledger has forked: the spoke was cloned or rolled back");
      await noteContradiction(db, { spoke, epoch }, this.node.system.clock.now());
      throw new Fault("conflict", forkCode, message, "The spoke goes on in a new epoch once it sees the receipt.");
    }
  }
}

/** Others' writes in a commit take their turn among all transactions, as they expect to. */
async function withWriters(coordination: Coordination, trx: State, alongside: Commit["alongside"]): Promise<void> {
  if (!alongside) return;
  await coordination.joinWriters(trx);
  await alongside(trx);
}
