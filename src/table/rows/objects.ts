import { isLosslessNumber, stringify } from "lossless-json";
import { Fault } from "../../../protocol/fault.js";
import type { MessageOptions, Row } from "../formats/format.js";
import type { TimeParser } from "../time.js";
import { Misfit } from "../types.js";
import { bareValue, exactNumber, type TypedValue } from "../value-types.js";
import type { TimedRows, Write } from "./write.js";

function typed(value: unknown, infers: boolean): TypedValue {
  // UTF-8 has no form for half of a surrogate pair.
  if (typeof value === "string" && /\p{Surrogate}/u.test(value)) throw new Misfit("its text has half of a \\u pair");
  if (typeof value === "string") return infers ? bareValue(value) : ["text", value];
  if (typeof value === "boolean") return ["boolean", value];
  if (typeof value === "number") return ["double", value];
  if (typeof value === "bigint" || isLosslessNumber(value)) return exactNumber(String(value));
  try {
    return ["text", stringify(value) ?? ""];
  } catch {
    throw new Misfit("it is nested too deeply");
  }
}

function nanosOf(value: unknown, times: TimeParser): bigint {
  if (typeof value === "boolean" || (typeof value === "object" && !isLosslessNumber(value)))
    throw new Misfit("the time is neither text nor a number");
  if (String(value).length > 100) throw new Misfit("the time is too long to be one");
  try {
    return times.parse(String(value));
  } catch (error) {
    throw error instanceof Fault ? new Misfit(`${error.message} ${error.remedy}`.replace(/\.$/, "")) : error;
  }
}

function addObject(
  object: Row,
  rows: TimedRows,
  write: Write,
  { time, times, onRow }: MessageOptions,
  infers: boolean,
): void {
  const entries = Object.entries(object).filter(([, value]) => value !== null && value !== undefined);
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
    const [type, value] = typed(entry[1], infers);
    rows.beside(key, type).add(rows.count, value);
  }
  onRow?.(rows, rows.count);
  rows.count++;
}

/** Adds rows whole or not at all. `infers` says that text which looks like a number is one. */
export function addObjects(
  objects: Row | Row[] | undefined,
  write: Write,
  options: MessageOptions,
  infers = false,
): void {
  const rows = write.table(options.table);
  const before = rows.count;
  options.times.writtenAt = write.now;
  try {
    for (const object of [objects ?? []].flat()) addObject(object, rows, write, options, infers);
  } catch (error) {
    rows.truncate(before);
    throw error;
  }
}
