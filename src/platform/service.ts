import type { Hold } from "../../protocol/declaration.js";
import type { Vitals } from "../../protocol/notices.js";
import type { Report } from "./http/progress.js";

export interface Metric {
  name: string;
  help: string;
  type: "gauge" | "counter";
  samples: { value: number; labels?: Record<string, string> }[];
}

export interface Finding {
  /** What was looked at: a path, an epoch, a source. */
  subject: string;
  problem: string;
  remedy: string;
}

/** One line of `doctor`. */
export interface Check {
  subject: string;
  ok: boolean;
  /** It is no failure, but the user should know. */
  note?: true;
  message: string;
  remedy?: string;
}

/** A role's files, as they count against the limits on storage. */
export interface Stock {
  /** The bytes that they take. Under a quota it is asked for each write. */
  used(): Promise<number>;
  /** How many of those bytes have a receipt, and may be deleted for room. */
  spare?(): Promise<number>;
  /** Deletes files of about this many bytes, as far as `storage.when_full` allows. */
  release?(bytes: number): Promise<void>;
}

/** An open module. It adds its routes to `node.api` while opening, and fills in the hooks that it needs. */
export interface Service<Settings = unknown> {
  /** Background work, run only by the daemon. It returns once `signal` aborts; a rejection stops the daemon. */
  run?(signal: AbortSignal): Promise<void>;
  /** This module's part of `status`: fields for JSON, lines for people. */
  status?(): Promise<{ fields: Record<string, unknown>; lines: string[] }>;
  metrics?(): Promise<Metric[]>;
  /** Why the node is not healthy, for `status` and for the hub. It is asked at each contact, so it must be cheap. */
  vitals?(): Promise<Pick<Vitals, "budget" | "bill" | "quiet_ms" | "problems" | "package">>;
  /**
   * What the module has taken in and not committed, or keeps from the hub. Moments are by this node's clock. It is
   * asked with each request, so it must be cheap. It may leave out what is not about `tables`.
   */
  holds?(tables?: string[]): Promise<Hold[]>;
  /** This module's part of `verify`: how many things of each kind it checked, and what was wrong. */
  verify?(report: Report): Promise<{ checked: Record<string, number>; problems: Finding[] }>;
  /** Runs before `verify --repair` checks anything. Returns a sentence for each thing that it put right. */
  repair?(signal: AbortSignal): Promise<string[]>;
  /** Throws while something that the module cannot work without is away. */
  ready?(): Promise<void>;
  /** Tests what the module depends on outside the node. */
  doctor?(): Promise<Check[]>;
  /** Turns buffered data into artifacts. `sync` and `export` call it first. */
  flush?(): Promise<void>;
  /** Takes up the node's settings anew, after a hub has changed some. It must not wait for a delivery to end. */
  configure?(settings: Settings): void | Promise<void>;
  /** Given by the one service that knows what the node's files take. */
  stock?: Stock;
  close?(): Promise<void>;
}
