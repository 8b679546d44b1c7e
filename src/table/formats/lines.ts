import { isUtf8 } from "node:buffer";
import { messageOf } from "../../../protocol/fault.js";
import { namesOf } from "../batch.js";
import type { FormatDefinition, LineParser, Piece, Row, StreamParser } from "./format.js";
import { rawBatchOf } from "./object-batch.js";

function utf8Of(latin1: string): string | undefined {
  const bytes = Buffer.from(latin1, "latin1");
  return isUtf8(bytes) ? bytes.toString() : undefined;
}

/** Reads each complete line that holds something. A line that `parse` throws on is broken, and costs only itself. */
export function streamOfLines(format: FormatDefinition, parse: LineParser): StreamParser {
  return (bytes, last, position, options) => {
    const length = last ? bytes.length : bytes.lastIndexOf(0x0a) + 1;
    const isSound = isUtf8(bytes.subarray(0, length));
    const texts = bytes.toString(isSound ? "utf8" : "latin1", 0, length).split(/\r?\n/);
    if (texts.at(-1) === "") texts.pop();
    const context = { options, memory: structuredClone(position.memory ?? {}) };
    const [found, lines, broken] = [[] as Row[], [] as number[], [] as Piece["broken"]];
    for (const raw of texts) {
      const line = ++position.line;
      const decoded = isSound ? raw : utf8Of(raw);
      const text = decoded ?? raw.replace(/[\x80-\xff]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16)}`);
      if (text.trim() === "") continue;
      try {
        if (decoded === undefined)
          throw new Error("it is not UTF-8; if the file is in another encoding, set `encoding`");
        const given = parse(text, context) ?? [];
        const rows = Array.isArray(given) ? given : [given];
        if (rows.some((row) => Object.keys(row).length === 0)) throw new Error("it has no fields");
        for (const row of rows) lines[found.push(row) - 1] = line;
      } catch (error) {
        broken.push({ line, text, reason: messageOf(error) });
      }
    }
    if (Object.keys(context.memory).length > 0) position.memory = context.memory;
    const rows = found.length > 0 ? rawBatchOf(found) : undefined;
    if (rows && format.infersTypes?.(options)) rows.untyped = new Set(namesOf(rows.batch));
    return { length, lines, broken, rows };
  };
}
