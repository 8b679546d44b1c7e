import { isUtf8 } from "node:buffer";
import { messageOf } from "../../../protocol/fault.js";
import { namesOf } from "../batch.js";
import type { FormatDefinition, LineParser, Piece, Row, StreamParser } from "./format.js";
import { lineEndOf, recordStartOf } from "./line-records.js";
import { rawBatchOf } from "./object-batch.js";

function utf8Of(latin1: string): string | undefined {
  const bytes = Buffer.from(latin1, "latin1");
  return isUtf8(bytes) ? bytes.toString() : undefined;
}

/** Where the last record begins. More lines of it may yet come. */
function startOfLast(bytes: Buffer, lineEnd: number, recordStart: RegExp): number {
  for (let end = bytes.length - 1; end > 0; ) {
    const start = bytes.lastIndexOf(lineEnd, end - 1) + 1;
    if (recordStart.test(bytes.toString("utf8", start, end).replace(/\r$/, ""))) return start;
    end = start - 1;
  }
  return 0;
}

/** Reads each complete record that holds something. One that `parse` throws on is broken, and costs only itself. */
export function streamOfLines(format: FormatDefinition, parse: LineParser): StreamParser {
  return (bytes, last, position, options) => {
    const [lineEnd, recordStart] = [lineEndOf(bytes), recordStartOf(format, options)];
    let length = last ? bytes.length : bytes.lastIndexOf(lineEnd) + 1;
    if (recordStart && !last) length = startOfLast(bytes.subarray(0, length), lineEnd, recordStart);
    const isSound = isUtf8(bytes.subarray(0, length));
    const texts = bytes.toString(isSound ? "utf8" : "latin1", 0, length).split(lineEnd === 0x0a ? /\r?\n/ : "\r");
    if (texts.at(-1) === "") texts.pop();
    const memory = structuredClone(position.memory ?? {});
    const context = { options, memory, file: { lines: texts, writtenAt: position.writtenAt ?? Date.now() } };
    const [found, lines, broken] = [[] as Row[], [] as number[], [] as Piece["broken"]];
    for (let at = 0; at < texts.length; ) {
      const line = position.line + at + 1;
      let raw = texts[at++] as string;
      if (raw.trim() === "" || line <= (options.skip ?? 0)) continue;
      while (recordStart && at < texts.length && !recordStart.test(texts[at] as string)) raw += `\n${texts[at++]}`;
      if (recordStart) raw = raw.trimEnd();
      const decoded = isSound ? raw : utf8Of(raw);
      const text = decoded ?? raw.replace(/[\x80-\xff]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16)}`);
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
    position.line += texts.length;
    if (Object.keys(memory).length > 0) position.memory = memory;
    const rows = found.length > 0 ? rawBatchOf(found) : undefined;
    if (rows && format.infersTypes?.(options))
      Object.assign(rows, { untyped: new Set(namesOf(rows.batch)), mayBeCode: true });
    return { length, lines, broken, rows };
  };
}
