// What a live source is. It listens in the daemon and stores frames; a run turns those into rows.
import type { LosslessNumber } from "lossless-json";
import type { Fault } from "../../../protocol/fault.js";
import type { Node } from "../../platform/module.js";

/** A number is a double, and a bigint is an integer. A `LosslessNumber` has more digits than a double holds. */
export type Reading = Record<string, string | number | bigint | LosslessNumber | boolean | null>;

export interface ReadingFacts {
  /** Each column that may come, with its unit of measure. Give the same object for as long as they stay the same. */
  columns?: Record<string, string | null>;
  /** For a source that tells its latest values again at each connection: a repeat of its series' last is left out. */
  series?: string;
}

/** The most values that a source may name. A table has room for these and a few of its own. */
export const mostColumns = 990;

/** The part that is the whole source. */
export const whole = "";

/** What a listener tells. All of it is durable within a second. */
export interface Feed {
  /** Aborts when no further connection will follow. */
  readonly stopped: AbortSignal;
  /** The source is heard from now on, or one part of it is, such as `unit 3`. The time that it was not is a gap. */
  up(part?: string): void;
  /** One part is not heard, while the rest go on. `since` is when it last was, if that is not now. */
  down(part: string, why: Fault, since?: number): void;
  /** A line or a datagram in the step's `format`. `mayLackStart` is for the first line of a stream that was joined. */
  bytes(bytes: Buffer, sender?: string, mayLackStart?: true): void;
  /** With no `time` of its own, as text, it gets the time of its arrival. */
  reading(reading: Reading, facts?: ReadingFacts): void;
  /** Bytes to quarantine. */
  bad(bytes: Buffer, reason: string): void;
  /** The source says that it has dropped readings since `from`, in Unix milliseconds. */
  lost(from: number, reason: string): void;
}

/** What a source has to offer. A folder has only a path and an ID. */
export interface Browsed {
  nodes: { path: string; id: string; type?: string; value?: string; quality?: string }[];
  /** False if there are more. */
  whole: boolean;
}

export interface Listener<Options> {
  /** Connects, and feeds until `signal` aborts. If it throws or returns before that, it is called again after a wait. */
  listen(options: Options, feed: Feed, node: Node, signal: AbortSignal): Promise<void>;
  /** For `hubward browse`. `from` is an ID that it gave before. */
  browse?(options: Options, from: string | undefined, node: Node, signal: AbortSignal): Promise<Browsed>;
}

export interface LiveSource<Options = unknown> {
  /** Loads the listener, and with it any driver. */
  listener(): Promise<Listener<Options>>;
  /** The options that the listener uses. It stays up through any edit that leaves these as they are. */
  connection(options: Options): unknown;
  /** How long it can be away and miss nothing, as a poller can between polls. */
  graceMs?(options: Options): number;
}

/** The `implementation` of every live source. */
export const liveImplementation = new URL("./read-frames.js", import.meta.url);
