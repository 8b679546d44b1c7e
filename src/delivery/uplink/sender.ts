import type { Channel } from "../link/channel.js";
import type { Fallbacks } from "./value-sender.js";

export interface Pass {
  channel: Channel;
  signal: AbortSignal;
  /** Speak to the hub even if there is nothing to send. */
  heartbeat: boolean;
  /** Throws if the link is no longer the one to use. */
  checkRoute(): Promise<void>;
}

/** What a sender has done since the node was opened. */
export interface Totals {
  /** Answers that came from the hub. */
  contacts: number;
  /** Answers that showed the hub to hold more than before. */
  advances: number;
  /** Artifacts that were sent and then confirmed. */
  sent: number;
  /** Artifacts' bytes put on the link, before compression. */
  bytes_sent: number;
}

export interface WireStatus {
  wire: "compact" | "plain" | "unknown";
  sent_as_bytes: Fallbacks | undefined;
}

/** One protocol's way of emptying the outbox. */
export interface Sender {
  readonly totals: Totals;
  /** Sends until nothing is left that the link may carry. It throws when the link or the hub fails. */
  pass(pass: Pass): Promise<void>;
  wireStatus?(): Promise<WireStatus>;
  /** Asks the hub for nothing but a sign of life. */
  probe(channel: Channel, signal: AbortSignal): Promise<void>;
}
