// After a power cut a file can have a run of NUL bytes where its last writes should be. Some loggers also make their
// files in advance, full of NULs, and write over them.
import type { Piece, Position } from "./format.js";

interface Gap {
  /** Where it was, in the bytes that are left. */
  at: number;
  nuls: number;
  /** The start of a line that the run cut off. */
  cut: Buffer;
}

const isBreak = (byte: number | undefined): boolean => byte === 0x0a || byte === 0x0d;

function withoutRuns(bytes: Buffer, last: boolean): { left: Buffer; gaps: Gap[] } {
  const [parts, gaps] = [[] as Buffer[], [] as Gap[]];
  let [from, size, limit] = [0, 0, bytes.length];
  for (let start = bytes.indexOf(0), end = 0; start >= 0; start = bytes.indexOf(0, end)) {
    for (end = start; bytes[end] === 0; ) end++;
    const startsLine = start === 0 || isBreak(bytes[start - 1]);
    // What comes in place of the last NULs is not known yet.
    if (end === bytes.length && (startsLine || !last)) {
      limit = start;
      break;
    }
    // One NUL inside a line is the source's own.
    if (end === start + 1 && !startsLine && !isBreak(bytes[end])) continue;
    let kept = start;
    if (!isBreak(bytes[end])) while (kept > from && !isBreak(bytes[kept - 1])) kept--;
    parts.push(bytes.subarray(from, kept));
    size += kept - from;
    gaps.push({ at: size, nuls: end - start, cut: bytes.subarray(kept, start) });
    from = end;
  }
  return { left: Buffer.concat([...parts, bytes.subarray(from, limit)]), gaps };
}

/** Parses bytes as if their runs of NULs were not there. A line that a run cut short is broken. */
export function aroundNulRuns(
  bytes: Buffer,
  last: boolean,
  { line }: Position,
  parse: (bytes: Buffer) => Piece,
): Piece {
  if (!bytes.includes(0)) return parse(bytes);
  const { left, gaps } = withoutRuns(bytes, last);
  const piece = parse(left);
  const met = gaps.filter(({ at }) => at < piece.length || (last && at === piece.length));
  let [counted, nuls] = [0, 0];
  for (const gap of met) {
    for (; counted < gap.at; counted++) if (left[counted] === 0x0a) line++;
    piece.length += gap.nuls + gap.cut.length;
    nuls += gap.nuls;
    if (gap.cut.length > 0)
      piece.broken.push({
        line: line + 1,
        text: gap.cut.toString(),
        reason: "NUL bytes cut it short, as after a power cut",
      });
  }
  if (nuls > 0)
    piece.notes = [
      `passed over ${nuls} NUL bytes near line ${line + 1}. A power cut leaves them, and rows may be missing there.`,
    ];
  return piece;
}
