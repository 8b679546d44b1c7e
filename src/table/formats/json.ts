import { messageOf } from "../../../protocol/fault.js";
import { badFile, type Piece, type Row, type StreamParser } from "./format.js";
import { isObject, parseExact, valueAt } from "./json-text.js";
import { rawBatchOf } from "./object-batch.js";

const [quote, backslash, comma, openList, closeList, openObject, closeObject] = Buffer.from('"\\,[]{}');

/** Where the value that starts at `start` ends, or -1 if it goes past the bytes. The parser checks its syntax. */
function endOfValue(bytes: Buffer, start: number): number {
  let depth = 0;
  for (let at = start; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte === quote) {
      for (at++; at < bytes.length && bytes[at] !== quote; at++) if (bytes[at] === backslash) at++;
    } else if (byte === openList || byte === openObject) depth++;
    else if (depth === 0 && at > start && (byte === comma || byte === closeList)) return at;
    else if ((byte === closeList || byte === closeObject) && --depth <= 0) return at + 1;
  }
  return -1;
}

/** A document's rows: the list at `records`, the document's only list of objects, or the document itself. */
export function recordsOf(document: unknown, records?: string): unknown[] {
  const found = records === undefined || records === "." ? document : valueAt(document, records);
  if (Array.isArray(found)) return found;
  if (!isObject(found)) {
    const message = records === undefined ? "The JSON holds no objects." : `The JSON has no list at ${records}.`;
    throw badFile("no_records", message, "Set `records` to the path of the list of rows, such as data.items.");
  }
  const lists = Object.keys(found).filter((key) => Array.isArray(found[key]) && found[key].every(isObject));
  if (records !== undefined || lists.length === 0) return [found];
  if (Object.keys(found).length === 1) return found[lists[0] as string] as unknown[];
  const remedy = `Set \`records: ${lists[0]}\` to read that list, or \`records: .\` to read the whole as one row.`;
  throw badFile("ambiguous_records", `The JSON could be one row, or hold its rows in ${lists.join(" or ")}.`, remedy);
}

/** A list of objects is read an element at a time, so its size is not limited. So is a series of documents. */
export const json: StreamParser = (bytes, last, position, options) => {
  const [objects, lines, broken] = [[] as Row[], [] as number[], [] as Piece["broken"]];
  const refuse = (problem: string): Error =>
    badFile(
      "bad_json",
      `It is not valid JSON after record ${position.line}: ${problem}.`,
      "Correct the file, or move it away.",
    );
  let length = 0;
  let inList = position.json === "in_list";
  for (let at = 0; at < bytes.length; ) {
    const byte = bytes[at] as number;
    if (byte <= 0x20 || (inList && byte === comma)) {
      at++;
    } else if (byte === (inList ? closeList : openList)) {
      inList = !inList;
      at++;
    } else {
      const end = endOfValue(bytes, at);
      if (end < 0 && last) throw refuse("it ends in the middle of a value");
      if (end < 0) break;
      const text = bytes.toString("utf8", at, end);
      let value: unknown;
      try {
        value = parseExact(text);
      } catch (error) {
        throw refuse(messageOf(error));
      }
      const isRow = inList || (options.records === undefined && position.line > 0 && !position.json);
      for (const record of isRow ? [value] : recordsOf(value, options.records)) {
        const line = ++position.line;
        if (isObject(record) && Object.keys(record).length > 0) lines[objects.push(record) - 1] = line;
        else broken.push({ line, text: isRow ? text : String(record), reason: "it is not a JSON object with fields" });
      }
      // The cursor stays before the closing bracket, so a list that is saved again with more rows goes on from here.
      if (inList) position.json = "in_list";
      else if (!isRow && objects.at(-1) !== value) position.json = "wrapped";
      length = at = end;
    }
  }
  if (last && inList) throw refuse("its list is never closed");
  const rows = objects.length > 0 ? rawBatchOf(objects) : undefined;
  return {
    length,
    rows,
    lines,
    broken,
    closed: !inList && /^[\s[\]]*$/.test(bytes.toString("latin1", length, length + 4096)),
  };
};
