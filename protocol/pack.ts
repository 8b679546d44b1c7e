import { Fault } from "./fault.js";
import { encodeSegment, type LedgerSegment } from "./ledger.js";
import { blockBytes, headerOf, readHeader } from "./tar.js";

export const packLimits = { segmentBytes: 4 << 20, ledgerBytes: 16 << 20, members: 20_000 };

/** Bytes of the artifact that entry `seq` declares. Users' paths stand only in the ledger, never as names in the tar. */
export interface Slice {
  seq: number;
  offset: number;
  length: number;
}

export type OutgoingSlice = Slice & { body: Iterable<Buffer> | AsyncIterable<Buffer> };
export type OutgoingMember = { segment: LedgerSegment } | OutgoingSlice;

/** A recipe for the artifacts of these entries. Only the compact wire has one. Its body is the values from `offset` on. */
export interface RecipeHeader {
  writer: number;
  seqs: number[];
  schema: Buffer;
  /** The length of all the values, and their SHA-256 if they can be resumed. */
  size: number;
  hash: string | undefined;
  offset: number;
}

/** The start of a file that no entry declares yet. Only the compact wire has these. */
export interface EarlyBytes {
  path: string;
  size: number;
  /** The whole file's, known once the body has ended. Unset if the bytes are to be dropped. */
  sha256(): string | undefined;
}

/** `body` must be used before the next member is asked for. */
export type Member = { name: string; body: AsyncIterable<Buffer> } & (
  | { kind: "segment" }
  | ({ kind: "slice" } & Slice)
  | ({ kind: "recipe" } & RecipeHeader)
  | ({ kind: "early" } & EarlyBytes)
);

/** The two empty blocks that end a tar. */
export const packEndBytes = 2 * blockBytes;
/** What a segment adds to a pack beside its entries, at most. */
export const segmentOverheadBytes = 3 * blockBytes;
const zeros = Buffer.alloc(packEndBytes);
const paddingOf = (length: number): number => (blockBytes - (length % blockBytes)) % blockBytes;

/** What a member of this length adds to a pack. */
export function memberBytes(length: number): number {
  return blockBytes + length + paddingOf(length);
}

/** A pack as a tar stream. Segments go first, in rising order. Bodies are passed on uncopied and unbuffered. */
export async function* writePack(members: AsyncIterable<OutgoingMember>): AsyncGenerator<Buffer> {
  for await (const member of members) {
    let length = 0;
    if ("segment" in member) {
      const { first, texts } = member.segment;
      const bytes = encodeSegment(member.segment);
      yield headerOf(`ledger/${first}-${first + texts.length - 1}.jsonl`, bytes.length);
      yield bytes;
      length = bytes.length;
    } else {
      yield headerOf(`artifacts/${member.seq}${member.offset > 0 ? `@${member.offset}` : ""}`, member.length);
      for await (const chunk of member.body) {
        length += chunk.length;
        yield chunk;
      }
      if (length !== member.length) throw lengthChanged(member.seq);
    }
    if (paddingOf(length) > 0) yield zeros.subarray(0, paddingOf(length));
  }
  yield zeros;
}

export function lengthChanged(seq: number): Fault {
  const message = `The file of entry ${seq} changed its length while it was being read.`;
  return new Fault("unavailable", "file_changed", message, "Nothing is needed: the next try finds out why.");
}

export function badPack(problem: string): Fault {
  return new Fault("integrity", "bad_pack", `The pack is not valid: ${problem}.`, "Send or export it again.");
}

/** Hands out a stream's bytes on demand, so that all that came before a cut is seen before its error is. */
export class Reader {
  #rest: Buffer = Buffer.alloc(0);

  constructor(private readonly chunks: AsyncIterator<Buffer>) {}

  /** Up to `most` bytes, and none only at the end. */
  async some(most: number): Promise<Buffer> {
    while (this.#rest.length === 0) {
      const next = await this.chunks.next();
      // The last chunk's memory may have been given back by now.
      if (next.done) return Buffer.alloc(0);
      this.#rest = next.value;
    }
    const bytes = this.#rest.subarray(0, most);
    this.#rest = this.#rest.subarray(bytes.length);
    return bytes;
  }

  /** A copy of the next `length` bytes, or of fewer at the end. */
  async exactly(length: number): Promise<Buffer> {
    const bytes = Buffer.allocUnsafe(length);
    let filled = 0;
    while (filled < length) {
      const part = await this.some(length - filled);
      if (part.length === 0) break;
      filled += part.copy(bytes, filled);
    }
    return bytes.subarray(0, filled);
  }

  async *rest(): AsyncGenerator<Buffer> {
    for (let bytes = await this.some(Infinity); bytes.length > 0; bytes = await this.some(Infinity)) yield bytes;
  }

  async close(): Promise<void> {
    await this.chunks.return?.();
  }
}

function parseHeader(block: Buffer): { name: string; size: number } {
  const header = readHeader(block);
  if (!header) throw badPack("a tar header is damaged");
  if (!header.isFile) throw badPack(`${header.name} is a link, a folder or the like, not a plain file`);
  return header;
}

/** Reads a pack strictly: plain files under our own names, each once, and nothing after the end. No bytes is no members. */
export async function* readPack(
  chunks: AsyncIterable<Buffer>,
): AsyncGenerator<Exclude<Member, RecipeHeader | EarlyBytes>> {
  const reader = new Reader(chunks[Symbol.asyncIterator]());
  const names = new Set<string>();
  let ledgerBytes = 0;
  let slices = 0;
  try {
    for (;;) {
      const block = await reader.exactly(blockBytes);
      if (block.length === 0 && names.size === 0) return;
      if (block.length < blockBytes) throw badPack("it is cut short");
      if (block.equals(zeros.subarray(blockBytes))) break;
      const { name, size } = parseHeader(block);
      if (names.has(name)) throw badPack(`${name} is in it twice`);
      if (names.add(name).size > packLimits.members) throw badPack(`it has over ${packLimits.members} members`);

      let left = size;
      async function* body(): AsyncGenerator<Buffer> {
        while (left > 0) {
          const bytes = await reader.some(left);
          if (bytes.length === 0) throw badPack(`it is cut short in ${name}`);
          left -= bytes.length;
          yield bytes;
        }
      }
      const [, seq, offset = 0] = /^artifacts\/([1-9]\d{0,14})(?:@([1-9]\d{0,14}))?$/.exec(name) ?? [];
      if (seq !== undefined) {
        slices++;
        yield { kind: "slice", name, seq: Number(seq), offset: Number(offset), length: size, body: body() };
      } else if (/^ledger\/\d+-\d+\.jsonl$/.test(name)) {
        ledgerBytes += size;
        if (slices > 0) throw badPack(`${name} comes after an artifact`);
        if (size > packLimits.segmentBytes || ledgerBytes > packLimits.ledgerBytes)
          throw badPack(`${name} is too large`);
        yield { kind: "segment", name, body: body() };
      } else throw badPack(`${name} is neither a ledger segment nor an artifact`);
      if (left > 0) for await (const _ of body());
      await reader.exactly(paddingOf(size));
    }
    // `tar` pads an archive to a whole record of twenty blocks.
    const tail = await reader.exactly(21 * blockBytes);
    if (tail.length > 20 * blockBytes || tail.some(Boolean)) throw badPack("it goes on after its end");
  } finally {
    await reader.close();
  }
}
