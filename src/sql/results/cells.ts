import { isAscii } from "node:buffer";
import { type DuckDBDataChunk, type DuckDBType, DuckDBTypeId as Id } from "@duckdb/node-api";
import { textWriter, timeText, writeDouble } from "./values.js";
import { Vector } from "./vectors.js";

type Cell = (row: number) => string;

/** `write` gets a 64-bit integer as a double, which is far cheaper than a bigint, whenever that is exact. */
function integers(vector: Vector, write: (value: number) => string, otherwise: Cell): Cell {
  const words = new Int32Array(vector.fixed(8));
  return (row) => {
    const value = (words[row * 2 + 1] as number) * 2 ** 32 + ((words[row * 2] as number) >>> 0);
    return Number.isSafeInteger(value) ? write(value) : otherwise(row);
  };
}

function texts(vector: Vector): Cell {
  const { data, offsets } = vector.packed();
  if (!isAscii(data)) return (row) => data.toString("utf8", offsets[row], offsets[row + 1]);
  const all = data.toString("latin1");
  return (row) => all.slice(offsets[row], offsets[row + 1]);
}

function microseconds(): (value: number) => string {
  let [minute, prefix] = [Number.NaN, ""];
  return (micros) => {
    const within = ((micros % 60e6) + 60e6) % 60e6;
    if (micros - within !== minute) {
      minute = micros - within;
      prefix = new Date(minute / 1000).toISOString().slice(0, -7);
    }
    return timeText(prefix, within, 6);
  };
}

function fastCell(type: DuckDBType, vector: Vector, otherwise: Cell): Cell {
  switch (type.typeId) {
    case Id.VARCHAR:
      return texts(vector);
    case Id.BIGINT:
      return integers(vector, String, otherwise);
    case Id.TIMESTAMP:
    case Id.TIMESTAMP_TZ:
      return integers(vector, microseconds(), otherwise);
    case Id.DOUBLE: {
      const values = new Float64Array(vector.fixed(8));
      return (row) => writeDouble(values[row] as number);
    }
    default:
      return otherwise;
  }
}

/** Reads a column of each chunk as text. `finish` adds what the format needs, such as quotes. */
export function cellReader(
  type: DuckDBType,
  finish: (text: string) => string,
  whenNull: string,
): (chunk: DuckDBDataChunk, column: number) => string[] {
  const write = textWriter(type);
  return (chunk, column) => {
    const vector = new Vector(chunk, column);
    const cell = fastCell(type, vector, (row) => write(chunk.getColumnVector(column).getItem(row)));
    const cells = new Array<string>(vector.length);
    for (let row = 0; row < vector.length; row++) cells[row] = vector.isNull(row) ? whenNull : finish(cell(row));
    return cells;
  };
}
