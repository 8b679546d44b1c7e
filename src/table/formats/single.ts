// The formats whose parsers are too short for a file each.
import { addObjects } from "../rows/objects.js";
import { bareValue } from "../value-types.js";
import type { LineParser, MessageParser } from "./format.js";
import { jsonLine } from "./json-text.js";
import { textOf } from "./message-text.js";

/** One column, `line`, or the named groups of `pattern`. */
export const patternLine: LineParser = (line, { options: { pattern, record_start } }) => {
  const groups =
    pattern === undefined ? { line } : new RegExp(pattern, record_start === undefined ? "" : "s").exec(line)?.groups;
  if (groups) return groups;
  throw new Error("it does not match the pattern");
};

export const jsonMessage: MessageParser = (bytes, write, options) =>
  addObjects(jsonLine(textOf(bytes), { options, memory: {} }), write, options);

/** A bare number, boolean or text, at the time of its arrival. */
export const valueMessage: MessageParser = (bytes, write, { table, onRow }) => {
  const [rows, [type, value]] = [write.table(table), bareValue(textOf(bytes))];
  rows.setMicros(rows.count, write.now * 1000);
  rows.column("value", type).add(rows.count, value);
  onRow?.(rows, rows.count);
  rows.count++;
};
