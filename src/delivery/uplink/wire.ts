import type { LedgerSegment } from "../../../protocol/ledger.js";
import type { Receipt } from "../../../protocol/receipt.js";
import type { Contact, Stamp } from "../../../protocol/request.js";
import type { Part } from "../files.js";

/** What a request carries, whichever wire it goes by. */
export interface OutgoingPack {
  segments: LedgerSegment[];
  parts: Part[];
  /** A frame of early bytes, in place of both. */
  early?: AsyncIterable<Buffer>;
  /** Its size as a tar, at most, and brotli's quality for it. */
  bytes: number;
  quality: number | undefined;
  /** About a second of the link, which is then the most that a cut can waste. */
  blockBytes: number;
  /** Whether making recipes is worth its time on this link. */
  asValues: boolean;
  /** What the hub last said it has of unfinished uploads. */
  staged: Receipt["staged"];
  /** Told of artifacts' bytes as they go. */
  onSent(count: number): void;
  /** Every chunk of the body passes through this on its way to the link. */
  watch(chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer>;
}

export interface Draft {
  stamp: Stamp;
  contact: Contact;
  secret: string;
  hub: { publicKey: string; sealKey: string };
  pack: OutgoingPack | undefined;
}

/** A request in the form of one wire. */
export interface WireRequest {
  route: string;
  headers: Record<string, string>;
  body?: Iterable<Buffer> | AsyncIterable<Buffer>;
  withoutToken?: boolean;
  /** The signed receipt that a reply's body stands for, still to be verified. */
  receiptIn(reply: Buffer): Buffer;
  /** Called with the receipt once it has been verified. */
  answered?(receipt: Receipt): Promise<void>;
}
