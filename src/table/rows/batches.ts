// Sparse rows as Arrow batches. Only child processes load this.
import { util } from "apache-arrow";
import { type Batch, batchOf } from "../batch.js";
import { arrowType, type Column, columnOf, Validity } from "../column.js";
import { Reasons, textReader } from "../convert.js";
import { typeColumn } from "../infer.js";
import { isNumeric, type Type } from "../types.js";
import { type Rows, type SparseColumn, widthOf } from "./rows.js";

/** A batch holds every cell, null or not, so this bounds its memory. */
const maxCells = 500_000;
/** As the hub names the column for values whose type clashes. */
const suffixes: Record<string, string> = { text: "varchar", integer: "bigint", binary: "blob" };

/** The values `from` to `to` of a column, which land `shift` rows further on in the batch. */
interface Piece {
  column: SparseColumn;
  from: number;
  to: number;
  shift: number;
}

/** Pieces that become one column: they are of one kind, and no two of them have a value in the same row. */
interface Group {
  name: string;
  type: Type;
  pieces: Piece[];
  filled: Uint8Array;
}

const rowOf = ({ column, shift }: Piece, index: number): number => (column.rows?.[index] ?? index) + shift;
const startOf = ({ ends }: SparseColumn, index: number): number => (index === 0 ? 0 : (ends?.[index - 1] ?? 0));
const wordsOf = ({ buffer, byteOffset, length }: Uint8Array): Int32Array =>
  new Int32Array(buffer, byteOffset, length / 4);

/** How many of a column's values come before a row. */
function valuesBefore({ rows }: SparseColumn, row: number): number {
  if (!rows) return row;
  let [low, high] = [0, rows.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((rows[middle] as number) < row) low = middle + 1;
    else high = middle;
  }
  return low;
}

function mark(filled: Uint8Array, piece: Piece): void {
  if (!piece.column.rows) filled.fill(1, piece.from + piece.shift, piece.to + piece.shift);
  else for (let index = piece.from; index < piece.to; index++) filled[rowOf(piece, index)] = 1;
}

function overlaps(filled: Uint8Array, piece: Piece): boolean {
  if (!piece.column.rows) return filled.subarray(piece.from + piece.shift, piece.to + piece.shift).includes(1);
  for (let index = piece.from; index < piece.to; index++) if (filled[rowOf(piece, index)]) return true;
  return false;
}

function spreadFixed(pieces: Piece[], words: number, length: number): Int32Array {
  const spread = new Int32Array(length * words);
  for (const piece of pieces) {
    const { column, from, to, shift } = piece;
    const source = wordsOf(column.values);
    if (!column.rows) spread.set(source.subarray(from * words, to * words), (from + shift) * words);
    else {
      for (let index = from; index < to; index++) {
        const at = rowOf(piece, index) * words;
        for (let word = 0; word < words; word++) spread[at + word] = source[index * words + word] as number;
      }
    }
  }
  return spread;
}

/** For pieces that leave out no row between them. */
function joinBytes(pieces: Piece[], length: number): [Uint8Array, Int32Array] {
  const offsets = new Int32Array(length + 1);
  const parts = pieces.map(({ column, from, to, shift }) => {
    const [ends, start] = [column.ends as Int32Array, startOf(column, from)];
    const moved = (offsets[from + shift] as number) - start;
    for (let index = from; index < to; index++) offsets[index + shift + 1] = (ends[index] as number) + moved;
    return column.values.subarray(start, startOf(column, to));
  });
  return [Buffer.concat(parts), offsets];
}

function spreadBytes(pieces: Piece[], length: number): [Uint8Array, Int32Array] {
  const offsets = new Int32Array(length + 1);
  for (const piece of pieces) {
    const ends = piece.column.ends as Int32Array;
    for (let index = piece.from, start = startOf(piece.column, index); index < piece.to; index++) {
      offsets[rowOf(piece, index) + 1] = (ends[index] as number) - start;
      start = ends[index] as number;
    }
  }
  for (let row = 0; row < length; row++) offsets[row + 1] = (offsets[row + 1] as number) + (offsets[row] as number);
  const bytes = new Uint8Array(offsets[length] as number);
  for (const piece of pieces) {
    const { column, from, to } = piece;
    const step = column.rows ? 1 : to - from;
    for (let index = from; index < to; index += step) {
      const value = column.values.subarray(startOf(column, index), startOf(column, index + step));
      bytes.set(value, offsets[rowOf(piece, index)]);
    }
  }
  return [bytes, offsets];
}

function spread(type: Type, pieces: Piece[], filled: Uint8Array): Column {
  const { length } = filled;
  const validity = new Validity(length);
  for (let row = filled.indexOf(0); row >= 0 && row < length; row++) if (!filled[row]) validity.clear(row);
  if (widthOf(type) === 0) {
    const isWhole = validity.nullCount === 0 && pieces.every(({ column }) => !column.rows);
    return validity.column(arrowType(type), ...(isWhole ? joinBytes : spreadBytes)(pieces, length));
  }
  const words = spreadFixed(pieces, widthOf(type) / 4, length);
  const lowWords = (): Int32Array => new Int32Array(length).map((_, row) => words[row * 2] as number);
  if (type === "boolean") return validity.column(arrowType(type), util.packBools(lowWords()));
  return validity.column(arrowType(type), type === "date" ? lowWords() : new (arrowType(type).ArrayType)(words.buffer));
}

/** Integers as doubles, if that loses nothing. */
function asDoubles(piece: Piece): Piece {
  if (piece.column.type !== "integer") return piece;
  const { column, from, to } = piece;
  const words = wordsOf(column.values);
  const doubles = new Float64Array(to - from).map(
    (_, index) => (words[(from + index) * 2 + 1] as number) * 2 ** 32 + ((words[(from + index) * 2] as number) >>> 0),
  );
  if (!doubles.every(Number.isSafeInteger)) return piece;
  const [rows, values] = [column.rows?.subarray(from, to), new Uint8Array(doubles.buffer)];
  const shift = piece.shift + (rows ? 0 : from);
  return { column: { ...column, type: "double", rows, values }, from: 0, to: to - from, shift };
}

/** Numbers of several types take the narrowest one that keeps every digit. */
function unite({ name, pieces: given, filled }: Group): Column {
  const pieces = given.some(({ column }) => column.type === "double") ? given.map(asDoubles) : given;
  const types = [...new Set(pieces.map(({ column }) => column.type))];
  if (types.length === 1) return spread(types[0] as Type, pieces, filled);
  const texts: (string | null)[] = Array(filled.length).fill(null);
  for (const type of types) {
    const some = pieces.filter(({ column }) => column.type === type);
    const read = textReader(spread(type, some, filled));
    for (const piece of some) {
      for (let index = piece.from; index < piece.to; index++) texts[rowOf(piece, index)] = read(rowOf(piece, index));
    }
  }
  return typeColumn(name, columnOf("text", texts), "null", false, {}, new Reasons());
}

function assemble(pieces: Piece[], length: number): Batch {
  const byName = new Map<string, Group[]>();
  for (const piece of pieces) {
    const { name, type } = piece.column;
    // SQL cannot tell `Temp` from `temp`.
    const groups = byName.get(name.toLowerCase()) ?? [];
    byName.set(name.toLowerCase(), groups);
    const fits = (group: Group): boolean =>
      (group.type === type || (isNumeric(group.type) && isNumeric(type))) && !overlaps(group.filled, piece);
    let group = groups.find(fits);
    if (!group) {
      group = { name, type, pieces: [], filled: new Uint8Array(length) };
      groups.push(group);
    }
    group.pieces.push(piece);
    mark(group.filled, piece);
  }
  const taken = new Set(byName.keys());
  const columns: [string, Column][] = [];
  for (const groups of byName.values()) {
    // Text gives way, so that one `ERR` does not take a column of readings out of arithmetic.
    groups.sort((a, b) => Number(a.type === "text") - Number(b.type === "text"));
    for (const [index, group] of groups.entries()) {
      const stem = index === 0 ? group.name : `${group.name}__${suffixes[group.type] ?? /[a-z]+/.exec(group.type)}`;
      let name = stem;
      for (let copy = 2; index > 0 && taken.has(name.toLowerCase()); copy++) name = `${stem}_${copy}`;
      taken.add(name.toLowerCase());
      if (name === "_nanos" && group.type === "integer") group.filled.fill(1);
      columns.push([name, unite(group)]);
    }
  }
  return batchOf(columns);
}

/** All of `rows` as one batch. */
export function batchOfSparse({ columns, count }: Rows): Batch {
  return assemble(
    columns.map((column) => ({ column, from: 0, to: column.count, shift: 0 })),
    count,
  );
}

/** Writes to one table as few batches of bounded size. Each has the columns of all the writes in it. */
export function* batchesOfSparse(writes: Rows[]): Generator<Batch> {
  const width = new Set(writes.flatMap(({ columns }) => columns.map(({ name, type }) => `${type} ${name}`))).size;
  const maxRows = Math.max(1000, Math.floor(maxCells / width));
  let pieces: Piece[] = [];
  let length = 0;
  for (const { columns, count } of writes) {
    for (let first = 0; first < count; ) {
      const end = Math.min(count, first + maxRows - length);
      for (const column of columns) {
        pieces.push({
          column,
          from: valuesBefore(column, first),
          to: valuesBefore(column, end),
          shift: length - first,
        });
      }
      length += end - first;
      first = end;
      if (length < maxRows) continue;
      yield assemble(pieces, length);
      [pieces, length] = [[], 0];
    }
  }
  if (length > 0) yield assemble(pieces, length);
}
