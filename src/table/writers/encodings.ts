// Parquet's encodings, as the small writer uses them. Frozen: see docs/values.md.
import { viewOf } from "../../../protocol/values/sheet.js";
import { type Cursor, signedVarint, varint } from "./thrift.js";

/** Values of up to 24 bits, lowest bit first. */
export function packBits(values: ArrayLike<number>, width: number, padTo = values.length): Uint8Array {
  const bytes = new Uint8Array(Math.ceil((padTo * width) / 8));
  for (let at = 0; at < values.length; at++) {
    let index = (at * width) >> 3;
    for (let rest = (values[at] as number) << ((at * width) & 7); rest > 0; rest >>= 8)
      (bytes[index++] as number) |= rest;
  }
  return bytes;
}

export function unpackBits(bytes: Uint8Array, width: number, count: number): Int32Array {
  const padded = viewOf(Buffer.concat([bytes], bytes.length + 4));
  const valueAt = (bit: number): number => (padded.getUint32(bit >> 3, true) >>> (bit & 7)) & ((1 << width) - 1);
  return new Int32Array(count).map((_, at) => valueAt(at * width));
}

/** The hybrid of run lengths and bit packing, as a single run of one or the other. */
export function encodeRun(values: Float64Array | Uint8Array, width: number): Uint8Array {
  if (values.every((value) => value === values[0])) {
    return Buffer.concat([Buffer.from(varint(values.length * 2)), packBits(values.subarray(0, 1), width)]);
  }
  const groups = Math.ceil(values.length / 8);
  return Buffer.concat([Buffer.from(varint(groups * 2 + 1)), packBits(values, width, groups * 8)]);
}

export function decodeRun(cursor: Cursor, width: number, count: number): Int32Array {
  const head = Number(cursor.varint());
  if (head % 2 === 1) return unpackBits(cursor.take(((head - 1) / 2) * width), width, count);
  return new Int32Array(count).fill(unpackBits(cursor.take(Math.ceil(width / 8)), width, 1)[0] as number);
}

const [blockLength, miniblocks, miniblockLength] = [128, 4, 32];

/** DELTA_BINARY_PACKED, of one or more 64-bit integers. */
export function encodeDeltas(values: Uint8Array): Uint8Array {
  const [view, count] = [viewOf(values), values.length / 8];
  const valueAt = (at: number): bigint => view.getBigInt64(at * 8, true);
  const out = [...varint(blockLength), miniblocks, ...varint(count), ...signedVarint(valueAt(0))];
  for (let first = 1; first < count; first += blockLength) {
    const deltas = Array.from({ length: Math.min(blockLength, count - first) }, (_, at) =>
      BigInt.asIntN(64, valueAt(first + at) - valueAt(first + at - 1)),
    );
    const least = BigInt64Array.from(deltas).sort()[0] as bigint;
    const parts = Array.from({ length: miniblocks }, (_, part) => {
      const excesses = deltas.slice(part * miniblockLength, (part + 1) * miniblockLength).map((delta) => delta - least);
      const bits = excesses.reduce((a, b) => a | b, 0n);
      return { excesses, width: bits === 0n ? 0 : bits.toString(2).length };
    });
    out.push(...signedVarint(least), ...parts.map(({ width }) => width));
    for (const { excesses, width } of parts) {
      let [held, heldBits] = [0n, 0];
      for (let at = 0; width > 0 && at < miniblockLength; at++) {
        held |= (excesses[at] ?? 0n) << BigInt(heldBits);
        for (heldBits += width; heldBits >= 8; heldBits -= 8, held >>= 8n) out.push(Number(held & 255n));
      }
    }
  }
  return Uint8Array.from(out);
}

export function decodeDeltas(cursor: Cursor, count: number): Uint8Array {
  const values = new Uint8Array(count * 8);
  const view = viewOf(values);
  for (let skipped = 0; skipped < 3; skipped++) cursor.varint();
  let value = cursor.signedVarint();
  view.setBigInt64(0, value, true);
  for (let at = 1; at < count; ) {
    const least = cursor.signedVarint();
    for (const width of cursor.take(miniblocks)) {
      const bytes = cursor.take((width * miniblockLength) / 8);
      let [held, heldBits, taken] = [0n, 0, 0];
      for (const end = Math.min(count, at + miniblockLength); at < end; at++) {
        for (; heldBits < width; heldBits += 8) held |= BigInt(bytes[taken++] as number) << BigInt(heldBits);
        value += least + BigInt.asUintN(width, held);
        view.setBigInt64(at * 8, value, true);
        [held, heldBits] = [held >> BigInt(width), heldBits - width];
      }
    }
  }
  return values;
}
