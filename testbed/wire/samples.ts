// One small exchange on the compact wire, for vectors, properties and fuzzing.
import { buffer } from "node:stream/consumers";
import { brotliCompressSync } from "node:zlib";
import { type Asked, compactFields, memoId, readHead, writeHead } from "../../protocol/compact/envelope.js";
import {
  brotliFrame,
  ledgerFrames,
  type Memory,
  readFrames,
  recipeFrame,
  sliceFrame,
} from "../../protocol/compact/frames.js";
import { boxKeysOf, mac, SigningKey, sha256, sharedSecret } from "../../protocol/crypto.js";
import { chainHash, chainStart, type LedgerSegment, readSegment, signHead } from "../../protocol/ledger.js";
import { Reader } from "../../protocol/pack.js";

export const seeds = { spoke: "A".repeat(43), hub: `${"B".repeat(42)}A` };
export const secret = "correct horse";
export const key = new SigningKey(seeds.spoke);
export const chain = { spoke: "ship-1", hub: "shore", epoch: "5be1a8d3e7c09f42" };
export const stamp = { ...chain, nonce: "000102030405060708090a0b", timestamp: 1_800_000_030 };
export const hubSealKey = boxKeysOf(seeds.hub).publicKey.toString("base64url");
export const shared = sharedSecret(boxKeysOf(seeds.spoke).secretKey, hubSealKey);

const contactAt = (head: number, clock: number): string =>
  JSON.stringify({ key: key.publicKey, head, epoch: chain.epoch, clock });
export const memo = contactAt(1, 1_800_000_000_250);
export const contact = contactAt(2, 1_800_000_030_251);
export const texts = ["hello", "world"].map((content, at) =>
  JSON.stringify({
    kind: "artifact",
    at: 1_800_000_000_000 + at * 30_000,
    path: `notes/${at}.txt`,
    sha256: sha256(content),
    size: 5,
  }),
);

export const hashAfter = (all: string[]): string =>
  all.reduce((hash, text, at) => chainHash(hash, at + 1, text), chainStart(chain));

/** Entries `first` to `last` of a ledger, signed. */
export function segmentOf(all: string[], first: number, last = all.length): LedgerSegment {
  const signature = signHead(key, chain, last, hashAfter(all.slice(0, last)));
  return {
    ...chain,
    first,
    previous: hashAfter(all.slice(0, first - 1)),
    signature,
    texts: all.slice(first - 1, last),
  };
}

/** A hub that has these entries, and the sample's memo. */
export function memoryOf(held: string[]): Memory {
  const memos = new Map<string, Buffer>([[memoId(memo), Buffer.from(memo)]]);
  const entries = held.map((text, at) => ({ text, hash: hashAfter(held.slice(0, at + 1)) }));
  return {
    entries: async ([first, last]) => entries.slice(first - 1, last),
    recall: async (id) => memos.get(id),
    remember: async (text) => void memos.set(memoId(text), text),
  };
}

export function readerOf(...chunks: Buffer[]): Reader {
  async function* source(): AsyncGenerator<Buffer> {
    yield* chunks;
  }
  return new Reader(source());
}

export const macOf = (head: Buffer): string => mac(secret, ...compactFields(chain.hub, shared, head));
export const asked: Asked = { ...stamp, segments: [[2, 2, hashAfter(texts)]] };

/** Entry 2 and its file, to a hub that has entry 1. `withAll` adds a recipe, and compresses the file. */
export async function sampleRequest(withAll = false): Promise<Buffer> {
  const slice = await buffer(sliceFrame({ seq: 2, offset: 0, length: 5, body: [Buffer.from("world")] }));
  const recipe = { writer: 2, schema: Buffer.from('[["time","timestamp"]]'), values: Buffer.from("values") };
  return Buffer.concat([
    writeHead({ ...stamp, hasPack: true, remember: false }, contact, memo, macOf),
    ...ledgerFrames([segmentOf(texts, 2)], [{ seq: 1, text: texts[0] ?? "" }], () => true),
    ...(withAll ? [...recipeFrame(recipe, [1], false), brotliFrame, brotliCompressSync(slice)] : [slice]),
  ]);
}

/** All that a request holds, as a hub that has entry 1 reads it. */
export async function readRequest(bytes: Buffer): Promise<{ contact: string; members: unknown[] }> {
  const [reader, memory] = [readerOf(bytes), memoryOf(texts.slice(0, 1))];
  const head = await readHead(reader);
  const request = { contact: head.contactText(await memory.recall(head.memo ?? "")), members: [] as unknown[] };
  for await (const member of readFrames(reader, chain, memory)) {
    const body = await buffer(member.body);
    request.members.push(
      member.kind === "segment" ? readSegment(body, key.publicKey).entries[0]?.text : body.toString(),
    );
  }
  return request;
}

const label = { version: 1, through: ["port"], ...chain, key: key.publicKey, head: 2, abandoned: false, relay: false };
export const parcel = {
  label: JSON.stringify({ ...label, name: "ship-1", labels: {} }),
  segments: [segmentOf(texts, 1)],
  files: ["hello", "world"].map((content, at) => ({ seq: at + 1, bytes: Buffer.from(content) })),
};
