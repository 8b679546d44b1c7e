// A pack on the compact wire: frames in place of tar members.
import { sha256 } from "../crypto.js";
import { decompressed } from "../decompress.js";
import { Fault } from "../fault.js";
import { type Chain, chainStart, encodeSegment, type LedgerSegment } from "../ledger.js";
import { pathProblem } from "../names.js";
import {
  badPack,
  type EarlyBytes,
  lengthChanged,
  type Member,
  type OutgoingSlice,
  packLimits,
  Reader,
} from "../pack.js";
import type { Range } from "../ranges.js";
import type { Recipe } from "../values/recipe.js";
import { Cursor, sized, unzigzag, varint, zigzag } from "./bytes.js";
import { memoId, memoIdBytes, memoLimits, readSized } from "./envelope.js";
import { TextCoder } from "./text.js";

const kinds = { history: 1, segment: 2, nextSegment: 3, recipe: 4, slice: 5, brotli: 6, early: 7 };
export const frameLimits = { historyEntries: 32, schemaBytes: 1 << 20, groupValueBytes: 4 << 20 };
/** One file's values can be resumed after a cut if they are longer than this. */
export const resumableBytes = 16 << 10;

const frame = (kind: number, ...fields: Uint8Array[]): Buffer => Buffer.concat([Buffer.of(kind), sized(...fields)]);
/** All that follows this frame is one brotli stream of frames. */
export const brotliFrame = frame(kinds.brotli);

/** `history` is consecutive entries that the hub has, in order. `isHeld` says whether it has an entry. */
export function ledgerFrames(
  segments: LedgerSegment[],
  history: { seq: number; text: string }[],
  isHeld: (seq: number) => boolean,
): Buffer[] {
  const coder = new TextCoder(...history.map(({ text }) => `${text}\n`));
  const frames = segments.map(({ first, previous, signature, texts }) => {
    const follows = first === 1 || isHeld(first - 1);
    const hashes = [Buffer.from(follows ? "" : previous, "hex"), Buffer.from(signature, "base64url")];
    return frame(
      follows ? kinds.nextSegment : kinds.segment,
      varint(first),
      ...hashes,
      coder.encode(`${texts.join("\n")}\n`),
    );
  });
  return history[0] ? [frame(kinds.history, varint(history[0].seq), varint(history.length)), ...frames] : frames;
}

/** The name under which the hub keeps the start of an artifact's values. */
export const valuesUpload = (seq: number, hash: string): { path: string; sha256: string } => ({
  path: `.values/${seq}`,
  sha256: hash,
});

/** `isKnown`: the hub has the schema as a memo. `offset`: it has this many bytes of resumable values. */
export function recipeFrame(
  { writer, schema, values }: Recipe,
  seqs: number[],
  isKnown: boolean,
  offset = 0,
): Buffer[] {
  const isResumable = seqs.length === 1 && values.length > resumableBytes;
  const header = frame(
    kinds.recipe,
    varint(writer),
    sized(...seqs.map((seq, at) => varint(zigzag(seq - (seqs[at - 1] ?? 0))))),
    isKnown ? Buffer.from(`00${memoId(schema)}`, "hex") : sized(new TextCoder().encode(Buffer.from(schema))),
    varint(values.length),
    ...(isResumable ? [Buffer.from(sha256(values), "hex"), varint(offset)] : []),
  );
  return [header, Buffer.from(values.subarray(isResumable ? offset : 0))];
}

export async function* sliceFrame({ seq, offset, length, body }: OutgoingSlice): AsyncGenerator<Buffer> {
  yield frame(kinds.slice, varint(seq), varint(offset), varint(length));
  let left = length;
  for await (const chunk of body) {
    left -= chunk.length;
    yield chunk;
  }
  if (left !== 0) throw lengthChanged(seq);
}

const [blockLengthBytes, hashBytes] = [4, 32];

export async function* earlyFrame(
  { path, size, sha256: hash }: EarlyBytes,
  blocks: AsyncIterable<Buffer>,
): AsyncGenerator<Buffer> {
  yield frame(kinds.early, varint(size), Buffer.from(path));
  for await (const block of blocks) {
    const length = Buffer.alloc(blockLengthBytes);
    length.writeUInt32BE(block.length);
    yield length;
    yield block;
  }
  yield Buffer.concat([Buffer.alloc(blockLengthBytes), sized(Buffer.from(hash() ?? "", "hex"))]);
}

function earlyMember(fields: Cursor, reader: Reader): Member {
  const [size, path] = [fields.varint(), fields.rest().toString()];
  if (pathProblem(path)) throw badPack(`the path of its early bytes ${pathProblem(path)}`);
  let hash: string | undefined;
  async function* body(): AsyncGenerator<Buffer> {
    for (let total = 0; ; ) {
      const length = await reader.exactly(blockLengthBytes);
      if (length.length < blockLengthBytes) throw badPack("it is cut short in early bytes");
      let left = length.readUInt32BE();
      if (left === 0) break;
      total += left;
      if (total > size) throw badPack(`it holds more than the ${size} bytes announced for ${path}`);
      while (left > 0) {
        const bytes = await reader.some(left);
        if (bytes.length === 0) throw badPack("it is cut short in early bytes");
        left -= bytes.length;
        yield bytes;
      }
    }
    const bytes = await readSized(reader, hashBytes);
    if (bytes.length === hashBytes) hash = bytes.toString("hex");
  }
  return { kind: "early", name: `the early bytes of ${path}`, path, size, sha256: () => hash, body: body() };
}

/** What the hub has of a spoke, for frames to refer to. */
export interface Memory {
  entries(range: Range): Promise<{ text: string; hash: string }[]>;
  recall(id: string): Promise<Buffer | undefined>;
  remember(text: Buffer): Promise<void>;
}

export function forgotten(what: string): Fault {
  return new Fault(
    "integrity",
    "forgotten",
    `The request refers to ${what}, which this hub does not have.`,
    "Send it in full.",
  );
}

async function entriesOf(memory: Memory, first: number, count: number): ReturnType<Memory["entries"]> {
  if (count < 1 || count > frameLimits.historyEntries) throw badPack("its history is empty or too long");
  const entries = await memory.entries([first, first + count - 1]);
  if (entries.length < count) throw forgotten(`ledger entries from ${first} on`);
  return entries;
}

async function recipeHeader(fields: Cursor, memory: Memory): Promise<Omit<Member & { kind: "recipe" }, "body">> {
  const writer = fields.varint();
  const seqs: number[] = [];
  for (const list = new Cursor(fields.sized()); !list.isAtEnd && seqs.length <= 1000; ) {
    seqs.push((seqs.at(-1) ?? 0) + unzigzag(list.varint()));
  }
  if (!seqs[0] || seqs.length > 1000 || seqs.some((seq) => seq < 1 || !Number.isSafeInteger(seq))) {
    throw badPack("a recipe names no entries, too many, or one that cannot exist");
  }
  const coded = fields.sized();
  const schema =
    coded.length > 0
      ? new TextCoder().decode(coded, frameLimits.schemaBytes)
      : await memory.recall(fields.bytes(memoIdBytes).toString("hex"));
  if (!schema) throw forgotten("a schema");
  if (coded.length > 0 && schema.length <= memoLimits.bytes) await memory.remember(schema);
  const size = fields.varint();
  const isResumable = seqs.length === 1 && size > resumableBytes;
  const [hash, offset] = isResumable ? [fields.bytes(32).toString("hex"), fields.varint()] : [undefined, 0];
  if (offset > size || (!hash && size > frameLimits.groupValueBytes)) throw badPack("a recipe is too large");
  return { kind: "recipe", name: `the recipe of entry ${seqs[0]}`, writer, seqs, schema, size, hash, offset };
}

/** Reads frames as the members that they stand for, under the same limits as a tar. */
export async function* readFrames(source: Reader, chain: Chain, memory: Memory): AsyncGenerator<Member> {
  let reader = source;
  let coder = new TextCoder();
  let [ledgerBytes, artifacts, left] = [0, 0, 0];
  async function* body(): AsyncGenerator<Buffer> {
    while (left > 0) {
      const bytes = await reader.some(left);
      if (bytes.length === 0) throw badPack("it is cut short in an artifact");
      left -= bytes.length;
      yield bytes;
    }
  }
  try {
    for (let frames = 0; ; frames++) {
      const [kind] = await reader.exactly(1);
      if (kind === undefined) return;
      if (frames + artifacts > 2 * packLimits.members) throw badPack(`it has over ${packLimits.members} members`);
      const fields = new Cursor(await readSized(reader, packLimits.segmentBytes));
      if (kind === kinds.history && frames === 0) {
        const entries = await entriesOf(memory, fields.varint(), fields.varint());
        coder = new TextCoder(...entries.map(({ text }) => `${text}\n`));
      } else if ((kind === kinds.segment || kind === kinds.nextSegment) && artifacts === 0) {
        const first = fields.varint();
        let previous = chainStart(chain);
        if (kind === kinds.segment) previous = fields.bytes(32).toString("hex");
        else if (first > 1) previous = (await entriesOf(memory, first - 1, 1))[0]?.hash ?? "";
        const signature = fields.bytes(64).toString("base64url");
        const lines = coder.decode(fields.rest(), packLimits.segmentBytes).toString();
        const bytes = encodeSegment({ ...chain, first, previous, signature, texts: lines.split("\n").slice(0, -1) });
        ledgerBytes += bytes.length;
        if (ledgerBytes > packLimits.ledgerBytes) throw badPack("its ledger is too large");
        yield { kind: "segment", name: `the segment from entry ${first}`, body: whole(bytes) };
      } else if (kind === kinds.recipe) {
        const header = await recipeHeader(fields, memory);
        [artifacts, left] = [artifacts + header.seqs.length, header.size - header.offset];
        yield { ...header, body: body() };
      } else if (kind === kinds.slice) {
        const [seq, offset, length] = [fields.varint(), fields.varint(), fields.varint()];
        if (seq < 1) throw badPack("a slice names entry 0");
        [artifacts, left] = [artifacts + 1, length];
        yield { kind: "slice", name: `the slice of entry ${seq}`, seq, offset, length, body: body() };
      } else if (kind === kinds.early && frames === 0) {
        yield earlyMember(fields, reader);
        if ((await reader.exactly(1)).length > 0) throw badPack("it goes on after its early bytes");
      } else if (kind === kinds.brotli && reader === source) reader = new Reader(decompressed(source.rest()));
      else throw badPack(`a frame of kind ${kind} is unknown or out of place`);
      if (left > 0) for await (const _ of body());
    }
  } finally {
    await reader.close();
  }
}

async function* whole(bytes: Buffer): AsyncGenerator<Buffer> {
  yield bytes;
}
