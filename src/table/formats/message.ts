// Reads whole messages, as a request, a broker or a socket brings them. It needs no Arrow, so the daemon can.

import { messageOf } from "../../../protocol/fault.js";
import { addObjects } from "../rows/objects.js";
import { Misfit } from "../types.js";
import type { FormatDefinition, LineContext, LineParser, MessageParser } from "./format.js";
import { lineEndOf, recordStartOf } from "./line-records.js";
import { textOf } from "./message-text.js";
import { formatNamed } from "./registry.js";

export function messageOfLines(format: FormatDefinition, parse: LineParser): MessageParser {
  const rowsOf = (text: string, context: LineContext): ReturnType<LineParser> => {
    try {
      return parse(text, context);
    } catch (error) {
      throw new Misfit(messageOf(error));
    }
  };
  return (bytes, write, options) => {
    const context = { options, memory: options.memory ?? {}, arrivedAt: write.now };
    const [lineEnd, recordStart] = [lineEndOf(bytes), recordStartOf(format, options)];
    const endOf = (start: number): number => (bytes.indexOf(lineEnd, start) + 1 || bytes.length + 1) - 1;
    for (let start = 0, line = 1; start < bytes.length; line++) {
      let [end, more] = [endOf(start), 0];
      for (; recordStart && end + 1 < bytes.length; end = endOf(end + 1), more++) {
        if (recordStart.test(bytes.toString("utf8", end + 1, endOf(end + 1)))) break;
      }
      // A power cut leaves NULs before a line, and some senders end a message with one.
      let [from, to] = [start, end];
      while (from < to && bytes[from] === 0) from++;
      while (from < to && (bytes[to - 1] === 13 || bytes[to - 1] === 0)) to--;
      try {
        const text = to > from ? textOf(bytes.subarray(from, to)) : "";
        const record = more > 0 ? text.replace(/\r\n?/g, "\n").trimEnd() : text;
        if (/\S/.test(text)) addObjects(rowsOf(record, context), write, options, format.infersTypes?.(options));
      } catch (error) {
        write.reject(line, error);
      }
      [start, line] = [end + 1, line + more];
    }
  };
}

/** `name` is one of `formatsFor("message")`. */
export async function messageParser(name: string): Promise<MessageParser> {
  const format = formatNamed(name);
  if (format.message) return format.message();
  if (format.line) return messageOfLines(format, await format.line());
  throw new Misfit(`a message cannot be in the format ${name}`);
}
