// The compact wire's request head and reply. They stand for the headers and the receipt of the plain wire.
import { type Field, sha256 } from "../crypto.js";
import { badPack, type Reader } from "../pack.js";
import type { Stamp } from "../request.js";
import { Cursor, sized, varint } from "./bytes.js";
import { TextCoder } from "./text.js";

/** The query that marks a request to the pack route as compact. */
export const compactQuery = "2";
export const nonceBytes = 12;
export const memoLimits = { bytes: 32 << 10, count: 256 };
export const memoIdBytes = 6;
const macBytes = 16;
const signatureBytes = 64;
const flags = { hasPack: 1, hasMemo: 2, remember: 4 };

/** A **memo** is a text that the hub keeps for a spoke, so that later requests need only name it. */
export const memoId = (text: string | Uint8Array): string => sha256(text).slice(0, memoIdBytes * 2);

export interface Head extends Omit<Stamp, "hub"> {
  hasPack: boolean;
  /** The hub is to keep this request's contact as a memo. */
  remember: boolean;
}

export interface ReceivedHead extends Head {
  /** The memo that the contact is coded by. */
  memo: string | undefined;
  /** What the MAC covers. */
  bytes: Buffer;
  mac: string;
  contactText(memo: Buffer | undefined): string;
}

/** What the MAC covers. `shared` is the X25519 secret of the two sides, which only the spoke's own key can give. */
export function compactFields(hub: string, shared: string, head: Buffer): Field[] {
  return ["hubward-compact", hub, shared, head.toString("hex")];
}

export const shortMac = (mac: string): string => mac.slice(0, macBytes * 2);

const contactCoder = (timestamp: number, memo: string | Buffer = ""): TextCoder =>
  new TextCoder(memo, `${timestamp}000`);

export function writeHead(
  head: Head,
  contact: string,
  memo: string | undefined,
  macOf: (head: Buffer) => string,
): Buffer {
  const { spoke, nonce, timestamp, hasPack, remember } = head;
  const bytes = Buffer.concat([
    varint((hasPack ? flags.hasPack : 0) + (memo ? flags.hasMemo : 0) + (remember ? flags.remember : 0)),
    sized(Buffer.from(spoke)),
    Buffer.from(nonce, "hex"),
    varint(timestamp),
    Buffer.from(memo ? memoId(memo) : "", "hex"),
    contactCoder(timestamp, memo).encode(contact),
  ]);
  return sized(bytes, Buffer.from(shortMac(macOf(bytes)), "hex"));
}

/** The next part of a stream that states its own length. */
export async function readSized(reader: Reader, mostBytes: number): Promise<Buffer> {
  const digits: Buffer[] = [];
  do digits.push(await reader.exactly(1));
  while (digits.length < 8 && (digits.at(-1)?.[0] ?? 0) > 127);
  const length = new Cursor(Buffer.concat(digits)).varint();
  if (length > mostBytes) throw badPack(`a part of it is over ${mostBytes} bytes`);
  const bytes = await reader.exactly(length);
  if (bytes.length < length) throw badPack("it is cut short");
  return bytes;
}

/** Nothing is inflated until `contactText` is called, which should be after the MAC has been checked. */
export async function readHead(reader: Reader): Promise<ReceivedHead> {
  const all = await readSized(reader, memoLimits.bytes);
  const bytes = all.subarray(0, -macBytes);
  const cursor = new Cursor(bytes);
  const given = cursor.varint();
  if (given > 7) throw badPack("its head has an unknown flag");
  const [spoke, nonce, timestamp] = [
    cursor.sized().toString(),
    cursor.bytes(nonceBytes).toString("hex"),
    cursor.varint(),
  ];
  const memo = given & flags.hasMemo ? cursor.bytes(memoIdBytes).toString("hex") : undefined;
  const coded = cursor.rest();
  return {
    ...{ spoke, nonce, timestamp, memo, bytes },
    hasPack: (given & flags.hasPack) > 0,
    remember: (given & flags.remember) > 0,
    mac: all.subarray(-macBytes).toString("hex"),
    contactText: (text) => contactCoder(timestamp, text).decode(coded, memoLimits.bytes).toString(),
  };
}

/** What both sides know of a request once the hub has read its ledger. */
export interface Asked extends Stamp {
  epoch: string;
  /** The first and last entry of each segment, and the chain's hash at its end. */
  segments: [first: number, last: number, hash: string][];
}

/** A receipt is coded by the one that its request hopes for. */
function receiptCoder({ hub, spoke, epoch, nonce, timestamp, segments }: Asked): TextCoder {
  const entries = segments.slice(-16);
  const scope = entries.map(([first, last]) => [first, last]);
  const hoped = { hub, spoke, epoch, answers: nonce, time: timestamp * 1000, scope, entries, settled: scope };
  return new TextCoder(JSON.stringify({ ...hoped, conflicts: [], refused: [], staged: {}, busy_ms: 0 }));
}

/** `signed` is a receipt as the plain wire has it. */
export function writeReply(asked: Asked, signed: Buffer): Buffer {
  const end = signed.lastIndexOf("\n", -2);
  const signature = Buffer.from(signed.toString("latin1", end + 1).trim(), "base64url");
  return Buffer.concat([signature, receiptCoder(asked).encode(signed.subarray(0, end))]);
}

/** The same signed document again, still to be verified. */
export function readReply(asked: Asked, reply: Buffer, mostBytes: number): Buffer {
  const cursor = new Cursor(reply);
  const signature = cursor.bytes(signatureBytes).toString("base64url");
  return Buffer.concat([receiptCoder(asked).decode(cursor.rest(), mostBytes), Buffer.from(`\n${signature}\n`)]);
}
