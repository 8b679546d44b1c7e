import { isUtf8 } from "node:buffer";
import { messageOf } from "../../../protocol/fault.js";
import { batchOf } from "../batch.js";
import { columnOf } from "../column.js";
import type { Format, Piece, Position } from "./format.js";
import { isObject, type JsonObject, parseExact, rawBatchOf } from "./json-rows.js";

function utf8Of(latin1: string): string | undefined {
  const bytes = Buffer.from(latin1, "latin1");
  return isUtf8(bytes) ? bytes.toString() : undefined;
}

/** Reads each complete line that holds something. A line that `read` throws on is broken, and costs only itself. */
function eachLine<Row>(
  bytes: Buffer,
  last: boolean,
  position: Position,
  read: (text: string) => Row,
): Piece & { found: Row[] } {
  const length = last ? bytes.length : bytes.lastIndexOf(0x0a) + 1;
  const isSound = isUtf8(bytes.subarray(0, length));
  const texts = bytes.toString(isSound ? "utf8" : "latin1", 0, length).split(/\r?\n/);
  if (texts.at(-1) === "") texts.pop();
  const [found, lines, broken] = [[] as Row[], [] as number[], [] as Piece["broken"]];
  for (const raw of texts) {
    const line = ++position.line;
    const decoded = isSound ? raw : utf8Of(raw);
    const text = decoded ?? raw.replace(/[\x80-\xff]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16)}`);
    if (text.trim() === "") continue;
    try {
      if (decoded === undefined) throw new Error("it is not UTF-8; if the file is in another encoding, set `encoding`");
      found.push(read(text));
      lines.push(line);
    } catch (error) {
      broken.push({ line, text, reason: messageOf(error) });
    }
  }
  return { length, found, lines, broken };
}

export const ndjson: Format = (bytes, last, position) => {
  const { found, ...piece } = eachLine(bytes, last, position, (text): JsonObject => {
    const value = parseExact(text);
    if (isObject(value) && Object.keys(value).length > 0) return value;
    throw new Error("it is not a JSON object with fields");
  });
  return { ...piece, rows: found.length > 0 ? rawBatchOf(found) : undefined };
};

/** One column, `line`, or the named groups of `pattern`. */
export const lines: Format = (bytes, last, position, options) => {
  const pattern = options.pattern === undefined ? undefined : new RegExp(options.pattern);
  const { found, ...piece } = eachLine(bytes, last, position, (line): Record<string, string | undefined> => {
    const groups = pattern ? pattern.exec(line)?.groups : { line };
    if (groups) return groups;
    throw new Error("it does not match the pattern");
  });
  const names = Object.keys(found[0] ?? {});
  const textsOf = (name: string): (string | null)[] => found.map((groups) => groups[name] ?? null);
  const batch = batchOf(names.map((name) => [name, columnOf("text", textsOf(name))]));
  return { ...piece, rows: found.length > 0 ? { batch, untyped: new Set(pattern ? names : []) } : undefined };
};
