import type { Asked } from "../../protocol/compact/envelope.js";
import type { Member } from "../../protocol/pack.js";
import type { Contact } from "../../protocol/request.js";
import type { KeySet } from "../identity/keys.js";
import type { Reception } from "./admission.js";
import type { Claim } from "./gate.js";

/** An authenticated request to the pack route, on either wire. */
export interface PackRequest {
  claim: Omit<Claim, "mac">;
  contact: Contact;
  /** The secret that it was made with, and the hub's keys that the spoke trusts. */
  secret: string;
  keys: KeySet;
  hasPack: boolean;
  /** The writers to name in the receipt, if the spoke is to be told that it can use the compact wire. */
  offer: number[] | undefined;
  members(reception: Reception): AsyncIterable<Member>;
  reply(signedReceipt: Buffer, segments: Asked["segments"]): Response;
  /** Lets go of a body that was not read to its end. */
  close?(): Promise<void>;
}
