import { isUtf8 } from "node:buffer";
import { codeOf } from "../../../protocol/fault.js";
import { badFile, type FormatOptions, maxRecordBytes, type Piece, type Position, textStart } from "./format.js";
import { streamOfLines } from "./lines.js";
import { aroundNulRuns } from "./nul-runs.js";
import { formatNamed, withDefaults } from "./registry.js";

/** A pipe gives small chunks, and types are inferred from a batch. */
const leastBytes = 128 * 1024;
const isBreak = (byte: number | undefined): boolean => byte === 0x0a || byte === 0x0d;

export interface Progress extends Piece {
  /** Where reading goes on once this piece is dealt with. */
  position: Position;
}

const isUtf16 = (bytes: Buffer): boolean =>
  /^(fffe|feff|([2-7].00){2}|(00[2-7].){2})/.test(bytes.toString("hex", 0, 4));

function notUtf8(bytes: Buffer, line: number): Error {
  const at = bytes.toString().split("\ufffd", 1)[0]?.split("\n").length ?? 1;
  const remedy = `Save it as UTF-8, or set \`encoding\`, such as ${isUtf16(bytes) ? "utf-16le" : "windows-1252"}.`;
  return badFile("bad_encoding", `Line ${line + at} is not UTF-8 text.`, remedy);
}

/**
 * Cuts a stream of UTF-8, which starts at `from`, into pieces of whole records. An unfinished last record is left
 * unread unless `isComplete()` says, at the end, that nothing more will come. Returns whether anything was left.
 */
export async function* readText(
  chunks: AsyncIterable<Buffer> | Iterable<Buffer>,
  name: string,
  given: FormatOptions,
  from: Position,
  isComplete: () => boolean,
): AsyncGenerator<Progress, boolean> {
  const format = formatNamed(name);
  const options = withDefaults(name, given);
  const parse = format.line ? streamOfLines(format, await format.line()) : await format.stream?.();
  let position = { ...from };
  let rest: Buffer = Buffer.alloc(0);
  let closed = false;
  // Logs pick up stray bytes, and there a line that has some costs only itself.
  const isText = (bytes: Buffer): boolean => format.line !== undefined || isUtf8(bytes);

  function cut(last: boolean): Progress | undefined {
    if (!parse) throw badFile("unknown_format", `${name} is not a format of text.`, "Correct `format`.");
    let next = { ...position };
    const mark = position.offset === 0 ? textStart(rest) : 0;
    let piece: Piece;
    if (position.unterminated && !isBreak(rest[0])) {
      const length = rest.indexOf(0x0a) + 1 || (last ? rest.length : 0);
      const reason = "it goes on from a last line that was read after the file had settled";
      piece = { length, broken: [{ line: position.line, text: rest.toString("utf8", 0, length).trimEnd(), reason }] };
    } else {
      if (position.offset === 0 && (isUtf16(rest) || !isText(rest.subarray(0, rest.lastIndexOf(0x0a) + 1))))
        throw notUtf8(rest, 0);
      const read = (bytes: Buffer, isLast = last): Piece => {
        next = { ...position };
        try {
          return parse(bytes, isLast, next, options);
        } catch (error) {
          // Rows with few of their many columns make a batch far larger than their text.
          const fewer = codeOf(error) === "too_many_cells" && read(bytes.subarray(0, bytes.length >> 1), false);
          if (fewer && fewer.length > 0) return fewer;
          throw error;
        }
      };
      // To JSON a NUL between values is white space.
      piece = name === "json" ? read(rest.subarray(mark)) : aroundNulRuns(rest.subarray(mark), last, position, read);
    }
    closed = piece.closed ?? false;
    if (piece.length === 0) return undefined;
    const taken = rest.subarray(0, mark + piece.length);
    if (!isText(taken)) throw notUtf8(taken, position.line);
    next.offset += taken.length;
    next.unterminated = (piece.closed === undefined && !isBreak(taken.at(-1)) && taken.at(-1) !== 0) || undefined;
    rest = rest.subarray(taken.length);
    position = next;
    return { ...piece, position };
  }

  // Waiting for twice the bytes after a miss keeps one long record from being scanned over and over.
  let wanted = leastBytes;
  for await (const chunk of chunks) {
    // The newest chunk waits for the next, so that the last is cut knowing that it is, and a small file as a whole.
    while (rest.length >= wanted) {
      const piece = cut(false);
      wanted = piece ? leastBytes : Math.min(maxRecordBytes, rest.length * 2);
      if (!piece) break;
      yield piece;
    }
    if (rest.length > maxRecordBytes) {
      const message = `The record after line ${position.line} is longer than the limit of 16 MiB.`;
      throw badFile("long_record", message, "Look for a quote that never closes, or set the right `format`.");
    }
    rest = Buffer.concat([rest, chunk]);
  }
  for (let last = isComplete(); rest.length > 0; ) {
    const piece = cut(last);
    if (!piece) return !last && !closed;
    yield piece;
  }
  return false;
}
