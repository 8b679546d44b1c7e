// What files and messages share in reading a format of lines.
import type { FormatDefinition, FormatOptions } from "./format.js";

/** Matches the lines that begin a record, where a record can have several. */
export function recordStartOf(format: FormatDefinition, options: FormatOptions): RegExp | undefined {
  const source = options.record_start ?? format.defaults?.record_start;
  return source === undefined ? undefined : new RegExp(source);
}

/** Lines end in LF, unless there is none and they end in CR, as on a serial line. */
export function lineEndOf(bytes: Buffer): number {
  return bytes.includes(0x0a) || !bytes.subarray(0, -1).includes(0x0d) ? 0x0a : 0x0d;
}
