import type { Delivery } from "../src/delivery/delivery.js";
import type { Outbox } from "../src/delivery/outbox.js";
import type { PriorityRules } from "../src/delivery/priorities.js";
import type { Uplink } from "../src/delivery/uplink/uplink.js";
import type { Node } from "../src/platform/module.js";
import type { State } from "../src/platform/state/state.js";
import type { Discovery } from "./discovery/discovery.js";
import type { SpokeLedger } from "./ledger.js";
import type { Publisher } from "./publish.js";

/** What the spoke's modules share. */
export interface SpokeNode extends Node {
  delivery: Delivery;
  ledger: SpokeLedger;
  outbox: Outbox;
  discovery: Discovery;
  uplink: Uplink;
  publisher: Publisher;
  /** Sets the priority rules, and ranks the outbox anew if they have changed. */
  prioritize(trx: State, rules: PriorityRules): Promise<void>;
  /** Turns all that is ready into artifacts: buffered writes, and files in `data/`, waiting for fresh ones to settle. */
  gather(signal: AbortSignal): Promise<void>;
}
