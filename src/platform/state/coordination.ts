import { Mutex } from "../system/mutex.js";
import type { State } from "./state.js";

/** The right to do a job that only one process may do at a time. */
export interface Lease {
  /** Aborts when the lease is lost, or the caller's own signal aborts. */
  signal: AbortSignal;
  /** Throws if another has taken the lease, and otherwise keeps anyone from taking it until `trx` ends. */
  fence(trx: State): Promise<void>;
}

/** The same lease, for a part of its work that has a signal of its own. */
export const under = (lease: Lease, signal: AbortSignal): Lease => ({ signal, fence: (trx) => lease.fence(trx) });

/** Keeps the processes that use one state out of each other's way. Only a hub's replicas are more than one. */
export interface Coordination {
  /** True when other processes may be using the state too. */
  readonly hasPeers: boolean;
  /** What peers do raises no event here, so a watcher looks again after this long. Infinite without peers. */
  readonly pollMs: number;
  /**
   * Runs `work` alone among all that use this name. Peers may work on different `part`s of it at once. It must write
   * through the state that it is given: that connection holds the lock, so whoever has lost it can commit nothing.
   */
  exclusively<T>(name: string, work: (db: State) => Promise<T>, part?: string): Promise<T>;
  /** Makes a transaction within `exclusively` wait its turn among all the others. */
  joinWriters(trx: State): Promise<void>;
  /** Runs `read` at a moment when no insert into `table` is under way, so that a cursor on its IDs skips nothing. */
  betweenInserts<T>(table: string, read: (db: State) => Promise<T>): Promise<T>;
  /** Waits for a lease, and keeps it for as long as `work` takes. */
  withLease<T>(name: string, signal: AbortSignal, work: (lease: Lease) => Promise<T>): Promise<T>;
  /**
   * Runs a service on one replica until `signal` aborts, and on another when that one stops or dies. `work` returns
   * once the lease's signal aborts, and may be called again later.
   */
  onOneReplica(name: string, signal: AbortSignal, work: (lease: Lease) => Promise<void>): Promise<void>;
  /** False if anyone has used this nonce. It is remembered until `expiresAt`. */
  useNonce(nonce: string, expiresAt: number, now: number): Promise<boolean>;
  /** Lets peers see how far a request has got, until `work` ends. */
  showActivity<T>(sender: string, nonce: string, request: { activity: number }, work: Promise<T>): Promise<T>;
  /** What peers show of a sender's requests, by nonce. */
  activityElsewhere(sender: string): Promise<Record<string, number> | undefined>;
}

export const pruneNoncesEveryMs = 60_000;

/** A mutex for each name that is in use. */
export class NamedMutexes {
  readonly #byName = new Map<string, { mutex: Mutex; wanted: number }>();

  async run<T>(name: string, work: () => Promise<T>): Promise<T> {
    const turn = this.#byName.get(name) ?? { mutex: new Mutex(), wanted: 0 };
    this.#byName.set(name, turn);
    turn.wanted++;
    try {
      return await turn.mutex.run(work);
    } finally {
      if (--turn.wanted === 0) this.#byName.delete(name);
    }
  }
}

/** For a state in SQLite, which the directory's lock keeps to one process. */
class SoleProcess implements Coordination {
  readonly hasPeers = false;
  readonly pollMs = Number.POSITIVE_INFINITY;
  readonly #mutexes = new NamedMutexes();
  readonly #nonces = new Map<string, number>();
  #prunedAt = 0;

  constructor(private readonly db: State) {}

  exclusively<T>(name: string, work: (db: State) => Promise<T>): Promise<T> {
    return this.#mutexes.run(name, () => work(this.db));
  }

  /** SQLite runs transactions one at a time. */
  async joinWriters(): Promise<void> {}

  betweenInserts<T>(_table: string, read: (db: State) => Promise<T>): Promise<T> {
    return read(this.db);
  }

  withLease<T>(_name: string, signal: AbortSignal, work: (lease: Lease) => Promise<T>): Promise<T> {
    return work({ signal, fence: async () => {} });
  }

  onOneReplica(name: string, signal: AbortSignal, work: (lease: Lease) => Promise<void>): Promise<void> {
    return this.withLease(name, signal, work);
  }

  async useNonce(nonce: string, expiresAt: number, now: number): Promise<boolean> {
    if (Math.abs(now - this.#prunedAt) >= pruneNoncesEveryMs) {
      this.#prunedAt = now;
      for (const [old, expires] of this.#nonces) if (expires < now) this.#nonces.delete(old);
    }
    if (this.#nonces.has(nonce)) return false;
    this.#nonces.set(nonce, expiresAt);
    return true;
  }

  showActivity<T>(_sender: string, _nonce: string, _request: unknown, work: Promise<T>): Promise<T> {
    return work;
  }

  async activityElsewhere(): Promise<undefined> {}
}

export const asSoleProcess = (db: State): { db: State; coordination: Coordination } => ({
  db,
  coordination: new SoleProcess(db),
});
