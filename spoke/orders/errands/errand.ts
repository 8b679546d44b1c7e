import type { ErrandKind } from "../../../protocol/orders.js";
import { Part } from "../../../src/platform/module.js";
import type { State } from "../../../src/platform/state/state.js";
import type { Given, Kind } from "../kind.js";

export interface Settlement {
  outcome: "applied" | "refused" | "reverted";
  /** A sentence on what was done, or why not. */
  detail?: string;
  result?: Record<string, unknown>;
}

export interface Doing {
  /** The path of a file that came with the order. It has been verified, and goes once the order is settled. */
  file(name: string): string;
  /** Writes the outcome in the ledger, once. Given a transaction, it does so as part of that. */
  settle(settlement: Settlement, trx?: State): Promise<void>;
  /** Aborts when the node closes. */
  signal: AbortSignal;
}

/** A kind of order that is done once. */
export interface Errand extends Kind {
  kind: ErrandKind;
  /**
   * Runs in the background. A `Fault` that is not retryable refuses the order. Until it has settled it is called
   * again: after a restart, before each `sync` or `export`, and every ten minutes.
   */
  perform(order: Given, doing: Doing): Promise<void>;
}

/** A module that needs this adds its kind of errand while it opens. */
export const errandsPart = new Part<{ add(errand: Errand): void }>("the errands that orders can be");
