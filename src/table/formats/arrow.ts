// Arrow's reader trusts the lengths that it is given, so only the worker process loads this.
import { DataType, RecordBatchReader } from "apache-arrow";
import { Fault, messageOf } from "../../../protocol/fault.js";
import { type Batch, columnsOf, matchName, namesOf } from "../batch.js";
import { type Column, readerOf, typeOf, valuesOf } from "../column.js";
import { Reasons, rangeOf } from "../convert.js";
import { overLimit, quote, type TimedRows, type Write } from "../rows/write.js";
import type { TimeParser } from "../time.js";
import { timeColumns } from "../time-column.js";
import { isDecimal, Misfit, parseType, type Value } from "../types.js";
import type { MessageOptions } from "./format.js";

/** A dictionary can repeat one long value in every row. */
const maxTextBytes = 64 * 2 ** 20;

function addTimes(name: string, column: Column, rows: TimedRows, times: TimeParser): void {
  const reasons = new Reasons();
  const [micros, nanos] = timeColumns(name, column, times, reasons).map(([, part]) => readerOf(part));
  for (let row = 0; row < column.length; row++) {
    const value = micros?.(row) as bigint | null;
    if (value === null) throw new Misfit(`row ${rows.count + row + 1}: ${reasons.get(row) ?? "the time is missing"}`);
    rows.setNanos(rows.count + row, value * 1000n + ((nanos?.(row) as bigint | undefined) ?? 0n));
  }
}

/** Returns the bytes of text that it added. */
function addValues(name: string, column: Column, rows: TimedRows, room: number, isNanos: boolean): number {
  const type = typeOf(column);
  if (type === "null") return 0;
  if (isDecimal(type) && !parseType(type)) throw new Misfit(`${quote(name)} is ${type}, over the limit of 38 digits`);
  const plain = !DataType.isDictionary(column.type) && !DataType.isBool(column.type);
  const offsets = column.valueOffsets;
  if (plain && column.children.length === 0) {
    const needed = offsets ? Number(offsets[column.length]) : column.length * column.stride;
    if (!(column.values.length >= needed)) throw new Misfit(`the values of ${quote(name)} are cut short`);
  }
  const [builder, read, inRange] = [
    isNanos ? rows.column(name, type, "nanos") : rows.beside(name, type),
    readerOf(column),
    rangeOf(type),
  ];
  let size = 0;
  for (let row = 0; row < column.length; row++) {
    const value: Value = read(row);
    if (value === null) continue;
    if (typeof value === "string" || typeof value === "object") size += value.length;
    if (size > room) throw overLimit(`The write has over ${maxTextBytes} bytes of text.`);
    builder.add(rows.count + row, typeof value === "bigint" ? inRange(value) : value);
  }
  return size;
}

/** As in Hubward's own answers: 0 to 999, beside a time in microseconds. */
function areLastDigits(nanos: Column, time: Column): boolean {
  if (typeOf(time) !== "timestamp" || !DataType.isInt(nanos.type) || !(nanos.values.length >= nanos.length))
    return false;
  return valuesOf(nanos).every((value) => Number(value) >= 0 && Number(value) < 1000);
}

function addBatch(batch: Batch, write: Write, options: MessageOptions, room: number): number {
  const rows = write.table(options.table);
  const columns = columnsOf(batch);
  const time = matchName(namesOf(batch), options.time ?? "time");
  if (options.time !== undefined && time === undefined) throw new Misfit(`there is no column ${quote(options.time)}`);
  if (columns.size < batch.numCols) throw new Misfit("two columns have the same name");
  if (!(batch.numRows >= 0)) throw new Misfit("a batch has no valid length");
  write.spend(batch.numRows * (batch.numCols + (time === undefined ? 1 : 0)));
  let size = 0;
  for (const [name, column] of columns) {
    if (column.length !== batch.numRows) throw new Misfit(`${quote(name)} is not as long as its batch`);
    const isNanos = name === "_nanos" && time !== undefined && areLastDigits(column, columns.get(time) as Column);
    if (name === time) addTimes(name, column, rows, options.times);
    else size += addValues(name, column, rows, room - size, isNanos);
  }
  if (time === undefined)
    for (let row = 0; row < batch.numRows; row++) rows.setMicros(rows.count + row, write.now * 1000);
  rows.count += batch.numRows;
  return size;
}

/** Adds all of an IPC stream or file to `write`, or throws. */
export function readArrow(bytes: Uint8Array, write: Write, options: MessageOptions): void {
  let room = maxTextBytes;
  try {
    // The reader takes a cut for the end, so the end must be there.
    if (!/(ffffffff00000000|4152524f5731)$/.test(Buffer.from(bytes.subarray(-8)).toString("hex"))) {
      throw new Error("it has no end-of-stream marker");
    }
    for (const reader of RecordBatchReader.readAll(bytes)) {
      for (const batch of reader) room -= addBatch(batch, write, options, room);
    }
  } catch (error) {
    if (error instanceof Fault || error instanceof Misfit) throw error;
    throw new Misfit(`the body is not whole, uncompressed Arrow IPC (${messageOf(error).slice(0, 200)})`);
  }
}
