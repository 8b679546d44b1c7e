// Reads the common types straight from a chunk's memory. DuckDB's Node API makes an object of each value, which is
// several times slower, and drops a byte-order mark from the start of a text.
import { createRequire } from "node:module";
import type { DuckDBDataChunk } from "@duckdb/node-api";
import type * as Bindings from "@duckdb/node-bindings";

// The very copy that the API itself uses.
const api = createRequire(import.meta.url).resolve("@duckdb/node-api");
const bindings: typeof Bindings = createRequire(api)("@duckdb/node-bindings");

/** One column of a chunk. */
export class Vector {
  readonly length: number;
  /** A bit for each row that is not null, as in Arrow. Unset when none is null. */
  readonly validity: Uint8Array | undefined;
  readonly #vector: Bindings.Vector;

  constructor(chunk: DuckDBDataChunk, column: number) {
    this.length = chunk.rowCount;
    this.#vector = bindings.data_chunk_get_vector(chunk.chunk, column);
    this.validity = bindings.vector_get_validity(this.#vector, Math.ceil(this.length / 64) * 8) ?? undefined;
  }

  isNull(row: number): boolean {
    return this.validity !== undefined && ((this.validity[row >> 3] as number) & (1 << (row & 7))) === 0;
  }

  /** A copy of the values, each `width` bytes. Those of null rows are zero, not whatever was in memory. */
  fixed(width: number): ArrayBuffer {
    const bytes = new Uint8Array(bindings.vector_get_data(this.#vector, this.length * width));
    for (let row = 0; this.validity && row < this.length; row++) {
      if (this.isNull(row)) bytes.fill(0, row * width, (row + 1) * width);
    }
    return bytes.buffer;
  }

  /** Texts or blobs, end to end. Each has 16 bytes: its length, then up to 12 bytes of it or else a pointer. */
  packed(): { data: Buffer; offsets: Int32Array } {
    const buffer = this.fixed(16);
    const [words, inline] = [new Uint32Array(buffer), new Uint8Array(buffer)];
    const offsets = new Int32Array(this.length + 1);
    let total = 0;
    for (let row = 0; row < this.length; row++) {
      total += words[row * 4] as number;
      offsets[row + 1] = total;
    }
    const data = Buffer.allocUnsafe(total);
    const copiedTo = new Map<number, number>();
    for (let row = 0; row < this.length; row++) {
      const [start, length] = [offsets[row] as number, words[row * 4] as number];
      if (length <= 12) {
        for (let at = 0; at < length; at++) data[start + at] = inline[row * 16 + 4 + at] as number;
        continue;
      }
      // Following a pointer is a native call, and a dictionary's rows share a few. An address's top bits may be a tag.
      const address = ((words[row * 4 + 3] as number) & 0xfffff) * 2 ** 32 + (words[row * 4 + 2] as number);
      const same = copiedTo.get(address) ?? -1;
      if (words[same * 4] === length) data.copyWithin(start, offsets[same] as number, offsets[same + 1]);
      else {
        data.set(bindings.get_data_from_pointer(buffer, row * 16 + 8, length), start);
        copiedTo.set(address, row);
      }
    }
    return { data, offsets };
  }
}
