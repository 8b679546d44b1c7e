// Reads whole messages, as a request, a broker or a socket brings them. It needs no Arrow, so the daemon can.
import { isUtf8 } from "node:buffer";
import { messageOf } from "../../../protocol/fault.js";
import { addObjects } from "../rows/objects.js";
import { Misfit } from "../types.js";
import { type FormatDefinition, type LineContext, type LineParser, type MessageParser, textStart } from "./format.js";
import { formatNamed } from "./registry.js";

export const maxDocumentBytes = 2 ** 20;

export function textOf(bytes: Buffer): string {
  if (bytes.length > maxDocumentBytes) throw new Misfit(`it is over the limit of ${maxDocumentBytes} bytes`);
  if (!isUtf8(bytes)) throw new Misfit("it is not UTF-8 text");
  return bytes.toString("utf8", textStart(bytes));
}

function messageOfLines(format: FormatDefinition, parse: LineParser): MessageParser {
  const rowsOf = (text: string, context: LineContext): ReturnType<LineParser> => {
    try {
      return parse(text, context);
    } catch (error) {
      throw new Misfit(messageOf(error));
    }
  };
  return (bytes, write, options) => {
    const context = { options, memory: options.memory ?? {} };
    for (let start = 0, line = 1; start < bytes.length; line++) {
      const found = bytes.indexOf(10, start);
      const end = found < 0 ? bytes.length : found;
      try {
        const text = end > start ? textOf(bytes.subarray(start, bytes[end - 1] === 13 ? end - 1 : end)) : "";
        if (/\S/.test(text)) addObjects(rowsOf(text, context), write, options, format.infersTypes?.(options));
      } catch (error) {
        write.reject(line, error);
      }
      start = end + 1;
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
