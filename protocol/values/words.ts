// The different values of a column of text or bytes.
import { brotliCompressSync, brotliDecompressSync, constants } from "node:zlib";
import { badRecipe } from "./coder.js";
import { codeLane } from "./lanes.js";
import type { Model } from "./model.js";
import { checkIndexes } from "./numbers.js";

/** Below this, brotli has nothing to find. */
const leastPacked = 64;

function pack(bytes: Uint8Array): Uint8Array {
  const params = {
    [constants.BROTLI_PARAM_QUALITY]: bytes.length < 32_768 ? 10 : 6,
    [constants.BROTLI_PARAM_LGWIN]: Math.max(10, Math.min(22, 33 - Math.clz32(bytes.length))),
  };
  return brotliCompressSync(bytes, { params });
}

function unpack(packed: Uint8Array, length: number): Uint8Array {
  try {
    const bytes = brotliDecompressSync(packed, { maxOutputLength: length });
    if (bytes.length === length) return bytes;
  } catch {}
  throw badRecipe("its text is damaged, or not as long as it says");
}

function codeLetters(model: Model, bytes: Uint8Array): void {
  for (let at = 0; at < bytes.length; at++) bytes[at] = model.symbol("bytes", 256, bytes[at]);
}

function codeBytes(model: Model, bytes: Uint8Array): void {
  const mayPack = bytes.length >= leastPacked;
  const given = mayPack && model.isWriting ? pack(bytes) : undefined;
  const sample = bytes.subarray(0, 65_536);
  const letterBits = given ? (model.cost((trial) => codeLetters(trial, sample)) * bytes.length) / sample.length : 0;
  const isPacked = given && given.length <= bytes.length && given.length * 8 + 16 < letterBits;
  if (!mayPack || !model.flag("brotli", isPacked)) {
    codeLetters(model, bytes);
    return;
  }
  const length = model.whole("count", given?.length, bytes.length);
  const packed = (given ?? new Uint8Array(length)).map((byte) => model.coder.uniform(256, byte));
  if (!given) bytes.set(unpack(packed, bytes.length));
}

function sharedStart(word: Uint8Array, before?: Uint8Array): number {
  let length = 0;
  while (before && length < word.length && word[length] === before[length]) length++;
  return length;
}

/** Words end to end, and where each one ends. */
export interface Words {
  bytes: Uint8Array;
  ends: Float64Array;
}

/** Each word is the start of the one before, and some more bytes. Only a decoder gets the words back. */
export function codeWords(model: Model, given: Uint8Array[], mostWords: number, mostBytes: number): Words {
  const count = model.whole("count", given.length, mostWords);
  const [kept, added] = [new Float64Array(count), new Float64Array(count)];
  const tails = given.map((word, at) => {
    kept[at] = sharedStart(word, given[at - 1]);
    added[at] = word.length - kept[at];
    return word.subarray(kept[at]);
  });
  for (const lengths of [kept, added]) {
    codeLane(model, lengths);
    checkIndexes(lengths, 2 ** 31);
  }
  let [size, addedSize] = [0, 0];
  const ends = kept.map((length, at) => {
    if (length > (kept[at - 1] ?? 0) + (added[at - 1] ?? 0)) throw badRecipe("its text is damaged");
    size += length + (added[at] as number);
    addedSize += added[at] as number;
    return size;
  });
  if (size > mostBytes) throw badRecipe("it expands past its declared size");
  const addedBytes = model.isWriting ? Buffer.concat(tails) : new Uint8Array(addedSize);
  codeBytes(model, addedBytes);
  const bytes = new Uint8Array(model.isWriting ? 0 : size);
  for (let at = 0, from = 0; !model.isWriting && at < count; at++) {
    const [before, start, length] = [ends[at - 2] ?? 0, ends[at - 1] ?? 0, kept[at] as number];
    bytes.copyWithin(start, before, before + length);
    bytes.set(addedBytes.subarray(from, from + (added[at] as number)), start + length);
    from += added[at] as number;
  }
  return { bytes, ends };
}
