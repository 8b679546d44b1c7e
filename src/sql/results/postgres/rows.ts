import {
  type DuckDBDataChunk,
  type DuckDBPreparedStatement,
  type DuckDBResult,
  type DuckDBType,
  DuckDBTypeId,
} from "@duckdb/node-api";
import { cellReader } from "../cells.js";
import type { Encoded } from "../formats.js";
import { Vector } from "../vectors.js";
import { isBinaryAt, parameterDescription, rowDescription } from "./frames.js";
import { type PostgresType, postgresType } from "./types.js";
import { formsOf, fromText } from "./values.js";

type Cell = string | Buffer | null;
type Columns = Pick<DuckDBResult, "columnCount" | "columnName" | "columnType">;

const typeOf = (type: DuckDBType): PostgresType => postgresType(type.alias === "JSON" ? "JSON" : String(type));

function describe(columns: Columns, binary: boolean[]): Buffer {
  const described = Array.from({ length: columns.columnCount }, (_, at) => ({
    name: columns.columnName(at),
    ...typeOf(columns.columnType(at)),
  }));
  return rowDescription(described, binary);
}

function reader(type: DuckDBType, isBinary: boolean): (chunk: DuckDBDataChunk, column: number) => Cell[] {
  const [postgres, form] = [typeOf(type), isBinary ? ("binary" as const) : ("text" as const)];
  const finish = !postgres.isArray && fromText[postgres.scalar]?.[form];
  if (!finish) {
    const write = formsOf(type, postgres)[form];
    return (chunk, column) => chunk.getColumnValues(column).map((value) => (value === null ? null : write(value)));
  }
  const read = cellReader(type, (text) => text, "");
  return (chunk, column) => {
    const vector = new Vector(chunk, column);
    return read(chunk, column).map((text, row) => (vector.isNull(row) ? null : finish(text)));
  };
}

function dataRows(columns: Cell[][], count: number): Buffer {
  let size = count * (7 + 4 * columns.length);
  for (const cells of columns) for (const cell of cells) if (cell !== null) size += Buffer.byteLength(cell);
  const bytes = Buffer.allocUnsafe(size);
  for (let row = 0, at = 0; row < count; row++) {
    const start = at;
    bytes[start] = 0x44;
    at = bytes.writeUInt16BE(columns.length, start + 5);
    for (const cells of columns) {
      const cell = cells[row] ?? null;
      const length =
        cell === null ? -1 : typeof cell === "string" ? bytes.write(cell, at + 4) : cell.copy(bytes, at + 4);
      at = bytes.writeInt32BE(length, at) + Math.max(0, length);
    }
    bytes.writeInt32BE(at - start - 1, start + 1);
  }
  return bytes;
}

/** A RowDescription, then a DataRow for each row. No message is ever split between two parts. */
export async function* postgresBytes(result: DuckDBResult, binary: boolean[]): Encoded {
  const readers = result.columnTypes().map((type, at) => reader(type, isBinaryAt(binary, at)));
  yield { bytes: describe(result, binary), rows: 0 };
  for await (const chunk of result) {
    const columns = readers.map((read, at) => read(chunk, at));
    yield { bytes: dataRows(columns, chunk.rowCount), rows: chunk.rowCount };
  }
}

/** DuckDB's API throws for a type that it could not work out. */
function known(read: () => DuckDBType): DuckDBType | undefined {
  try {
    const type = read();
    return type.typeId === DuckDBTypeId.ANY ? undefined : type;
  } catch {
    return undefined;
  }
}

/** A ParameterDescription and a RowDescription. `start` runs the statement, if only that will tell its columns. */
export async function* postgresShape(prepared: DuckDBPreparedStatement, start: () => Promise<DuckDBResult>): Encoded {
  const oids: number[] = [];
  for (let at = 1; at <= prepared.parameterCount; at++) {
    const type = known(() => prepared.parameterType(at));
    oids[Number(prepared.parameterName(at)) - 1] = type ? typeOf(type).oid : 0;
  }
  const types = Array.from({ length: prepared.columnCount }, (_, at) => known(() => prepared.columnType(at)));
  const columns = types.every(Boolean) ? prepared : await start();
  yield {
    bytes: Buffer.concat([parameterDescription(Array.from(oids, (oid) => oid ?? 0)), describe(columns, [])]),
    rows: 0,
  };
}
