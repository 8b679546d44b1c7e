import { Fault } from "../../protocol/fault.js";
import type { Order, OrderKind } from "../../protocol/orders.js";
import type { Permit } from "./fence.js";

/** An order that is more than a removal. */
export type Given = Order & { text: string };
/** An order in force. Its text is as it runs here, which may name files by their place on this device. */
export type Running = Given & { digest: string };

/** Where a file with this hash should be. */
export interface Place {
  sha256: string;
  file: string;
}

export const refusal = (message: string): Fault => new Fault("forbidden", "not_allowed", message, "");

export interface Kind {
  kind: OrderKind;
  /** What `deploy.allow` must have. */
  needs?: Permit;
  /** Throws what is wrong with an order, as far as that can be told before its files are fetched. */
  vet?(order: Given): void | Promise<void>;
  /** Whether an order must wait for another that is not done yet. */
  waitsFor?(order: Given, other: Order): boolean;
}

/** A kind of order that stays in force. */
export interface Standing extends Kind {
  /** Makes it ready, and says how it will run. A `Fault` that is not retryable refuses it. */
  prepare(order: Given, fileOf: (name: string) => string): Promise<Pick<Running, "text" | "digest">>;
  /** Where the files of an order are once it is in force, so that they need not be fetched again. */
  placesOf?(order: Given): Place[];
  /** Why one that is in force cannot run for now. */
  whyStopped?(running: Running): Promise<string | undefined>;
  /** Clears away what a removal leaves without use. It comes before the ledger's entry, and may come twice. */
  remove?(running: Running): Promise<void>;
  /** Told all of its kind that is in force, at the start and after each change. */
  enforce?(all: Running[]): void | Promise<void>;
}
