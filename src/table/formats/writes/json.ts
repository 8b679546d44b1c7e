import { isUtf8 } from "node:buffer";
import { isLosslessNumber, parse, stringify } from "lossless-json";
import { Fault, messageOf } from "../../../../protocol/fault.js";
import { extentOf, fitsDouble, toScaled } from "../../numbers.js";
import type { TimedRows, Write } from "../../rows/write.js";
import type { TimeParser } from "../../time.js";
import { decimalType, Misfit, maxDigits, type Type, type Value } from "../../types.js";
import { bodyStart } from "./text.js";

export const maxDocumentBytes = 2 ** 20;

export interface JsonOptions {
  table: string;
  /** The key that holds each row's time. Without it, `time` does, and a row that has none gets the time of arrival. */
  time?: string;
  times: TimeParser;
  onRow?(rows: TimedRows, row: number): void;
}

/** A plain number in the narrowest type that keeps every digit. */
export function exactNumber(text: string): [Type, NonNullable<Value>] {
  if (/^-?\d{1,19}$/.test(text) && BigInt.asIntN(64, BigInt(text)) === BigInt(text)) return ["integer", BigInt(text)];
  const { whole, scale } = extentOf(text);
  if (Number.isFinite(whole) && fitsDouble(text)) return ["double", Number(text)];
  return whole + scale <= maxDigits ? [decimalType(scale), toScaled(text, scale)] : ["text", text];
}

export function textOf(bytes: Buffer): string {
  if (bytes.length > maxDocumentBytes) throw new Misfit(`it is over the limit of ${maxDocumentBytes} bytes`);
  if (!isUtf8(bytes)) throw new Misfit("it is not UTF-8 text");
  return bytes.toString("utf8", bodyStart(bytes));
}

/** The library recurses, and its messages quote little, so both kinds of failure can be passed on. */
function asMisfit<T>(work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (error instanceof Misfit) throw error;
    if (error instanceof RangeError) throw new Misfit("it is nested too deeply");
    throw new Misfit(`it is not JSON (${messageOf(error).slice(0, 100)})`);
  }
}

/** The library drops the first of these keys, and takes an object that has the second for a number. */
function refuseMisreadKeys(text: string): void {
  if (!/__proto__|isLosslessNumber|\\u00[4-7]/.test(text)) return;
  asMisfit(() =>
    JSON.parse(text, (key) => {
      if (key === "__proto__" || key === "isLosslessNumber") throw new Misfit(`a key cannot be called ${key}`);
    }),
  );
}

function typed(value: unknown): [Type, NonNullable<Value>] {
  // UTF-8 has no form for half of a surrogate pair.
  if (typeof value === "string" && /\p{Surrogate}/u.test(value)) throw new Misfit("its text has half of a \\u pair");
  if (typeof value === "string") return ["text", value];
  if (typeof value === "boolean") return ["boolean", value];
  return isLosslessNumber(value) ? exactNumber(value.value) : ["text", asMisfit(() => stringify(value) ?? "")];
}

function nanosOf(value: unknown, times: TimeParser): bigint {
  if (typeof value !== "string" && !isLosslessNumber(value)) throw new Misfit("the time is neither text nor a number");
  if (String(value).length > 100) throw new Misfit("the time is too long to be one");
  try {
    return times.parse(String(value));
  } catch (error) {
    throw error instanceof Fault ? new Misfit(`${error.message.replace(/\.$/, "")}; set time_format`) : error;
  }
}

function addObject(object: unknown, rows: TimedRows, write: Write, { time, times, onRow }: JsonOptions): void {
  if (typeof object !== "object" || object === null || Array.isArray(object) || isLosslessNumber(object)) {
    throw new Misfit("it is not a JSON object");
  }
  const entries = Object.entries(object).filter(([, value]) => value !== null);
  const wanted = time ?? "time";
  const stamp =
    entries.find(([key]) => key === wanted) ?? entries.find(([key]) => key.toLowerCase() === wanted.toLowerCase());
  write.spend(entries.length + 1);
  if (stamp) rows.setNanos(rows.count, nanosOf(stamp[1], times));
  else if (time === undefined) rows.setMicros(rows.count, write.now * 1000);
  else throw new Misfit(`it has no ${time}`);
  for (const entry of entries) {
    if (entry === stamp) continue;
    const [key] = entry;
    const [type, value] = typed(entry[1]);
    rows.beside(key, type).add(rows.count, value);
  }
  onRow?.(rows, rows.count);
  rows.count++;
}

/** Adds an object or a list of objects, whole or not at all. Lists and objects inside one stay JSON text. */
export function readJson(text: string, write: Write, options: JsonOptions): void {
  const document = asMisfit(() => parse(text));
  refuseMisreadKeys(text);
  const rows = write.table(options.table);
  const before = rows.count;
  try {
    for (const object of Array.isArray(document) ? document : [document]) addObject(object, rows, write, options);
  } catch (error) {
    rows.truncate(before);
    throw error;
  }
}

export function readNdjson(bytes: Buffer, write: Write, options: JsonOptions): void {
  for (let start = 0, line = 1; start < bytes.length; line++) {
    const found = bytes.indexOf(10, start);
    const end = found < 0 ? bytes.length : found;
    try {
      const text = end > start ? textOf(bytes.subarray(start, end)) : "";
      if (/\S/.test(text)) readJson(text, write, options);
    } catch (error) {
      write.reject(line, error);
    }
    start = end + 1;
  }
}
