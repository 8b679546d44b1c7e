// Sparse rows as sheets, with one column for each name. The daemon can do this without Arrow.
import type { Cells, Sheet } from "../../../protocol/values/sheet.js";
import { isNumeric, type Type } from "../types.js";
import { type Rows, type SparseColumn, widthOf } from "./rows.js";

/** A batch holds every cell, null or not, so this bounds its memory. */
const maxCells = 500_000;
/** Writes that have this many values anyway may have as many cells, so that a segment of the log is one batch. */
const maxDenseCells = 1_200_000;
/** As the hub names the column for values whose type clashes. */
const suffixes: Record<string, string> = { text: "varchar", integer: "bigint", binary: "blob" };

/** A free name for a column of misfits. `taken` has the names in use, in lower case, and gains this one. */
export function besideName(name: string, type: Type, taken: Set<string>): string {
  const stem = `${name}__${suffixes[type] ?? /[a-z]+/.exec(type)}`;
  let free = stem;
  for (let copy = 2; taken.has(free.toLowerCase()); copy++) free = `${stem}_${copy}`;
  taken.add(free.toLowerCase());
  return free;
}

/** Rows by column. A column has several parts where its numbers differ in type, and each row is in at most one. */
export interface Assembled {
  length: number;
  columns: { name: string; parts: { type: Type; cells: Cells }[] }[];
}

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
/** Where a value goes among the column's values. `places` has that for each row, unless no row is missing. */
const placeOf = (piece: Piece, index: number, places?: Int32Array): number =>
  places ? (places[rowOf(piece, index)] as number) : rowOf(piece, index);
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

function gatherFixed(pieces: Piece[], words: number, count: number, places?: Int32Array): Uint8Array {
  const gathered = new Int32Array(count * words);
  for (const piece of pieces) {
    const { column, from, to } = piece;
    const source = wordsOf(column.values);
    if (from === to) continue;
    if (!column.rows) gathered.set(source.subarray(from * words, to * words), placeOf(piece, from, places) * words);
    else {
      for (let index = from; index < to; index++) {
        const at = placeOf(piece, index, places) * words;
        for (let word = 0; word < words; word++) gathered[at + word] = source[index * words + word] as number;
      }
    }
  }
  return new Uint8Array(gathered.buffer);
}

/** Puts the length of each of a piece's values after its place. */
function putLengths(offsets: Int32Array, { column, from, to, shift }: Piece, places?: Int32Array): void {
  const { rows, ends } = column as Required<SparseColumn>;
  for (let index = from, start = startOf(column, from); index < to; index++) {
    const row = (rows ? (rows[index] as number) : index) + shift;
    offsets[(places ? (places[row] as number) : row) + 1] = (ends[index] as number) - start;
    start = ends[index] as number;
  }
}

function accumulate(numbers: Int32Array): void {
  for (let at = 0, sum = 0; at < numbers.length; at++) {
    sum = (sum + (numbers[at] as number)) | 0;
    numbers[at] = sum;
  }
}

function gatherBytes(pieces: Piece[], count: number, places?: Int32Array): Pick<Cells, "values" | "ends"> {
  const offsets = new Int32Array(count + 1);
  for (const piece of pieces) putLengths(offsets, piece, places);
  accumulate(offsets);
  const values = new Uint8Array(offsets[count] as number);
  for (const piece of pieces) {
    const { column, from, to } = piece;
    const step = column.rows ? 1 : to - from;
    for (let index = from; index < to; index += step) {
      const value = column.values.subarray(startOf(column, index), startOf(column, index + step));
      values.set(value, offsets[placeOf(piece, index, places)]);
    }
  }
  return { values, ends: offsets.subarray(1) };
}

/** A row that is `filled` and has no value in the pieces gets zero. */
function gather(type: Type, pieces: Piece[], filled: Uint8Array): Cells {
  let count = filled.length;
  let rows: Int32Array | undefined;
  let places: Int32Array | undefined;
  if (filled.includes(0)) {
    [rows, places, count] = [new Int32Array(count), new Int32Array(count), 0];
    for (let row = 0; row < filled.length; row++) {
      places[row] = count;
      if (filled[row]) rows[count++] = row;
    }
    rows = rows.subarray(0, count);
  }
  if (widthOf(type) === 0) return { count, rows, ...gatherBytes(pieces, count, places) };
  return { count, rows, values: gatherFixed(pieces, widthOf(type) / 4, count, places) };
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

function partsOf({ pieces: given, filled }: Group): Assembled["columns"][number]["parts"] {
  const pieces = given.some(({ column }) => column.type === "double") ? given.map(asDoubles) : given;
  const types = [...new Set(pieces.map(({ column }) => column.type))];
  return types.map((type) => {
    if (types.length === 1) return { type, cells: gather(type, pieces, filled) };
    const [some, own] = [pieces.filter(({ column }) => column.type === type), new Uint8Array(filled.length)];
    for (const piece of some) mark(own, piece);
    return { type, cells: gather(type, some, own) };
  });
}

function assemble(pieces: Piece[], length: number): Assembled {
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
  const columns: Assembled["columns"] = [];
  for (const groups of byName.values()) {
    // Text gives way, so that one `ERR` does not take a column of readings out of arithmetic.
    groups.sort((a, b) => Number(a.type === "text") - Number(b.type === "text"));
    for (const [index, group] of groups.entries()) {
      const name = index === 0 ? group.name : besideName(group.name, group.type, taken);
      if (name === "_nanos" && group.type === "integer") group.filled.fill(1);
      columns.push({ name, parts: partsOf(group) });
    }
  }
  return { length, columns };
}

export function assembleWhole({ columns, count }: Rows): Assembled {
  return assemble(
    columns.map((column) => ({ column, from: 0, to: column.count, shift: 0 })),
    count,
  );
}

/** Writes to one table as few batches of bounded size. Each has the columns of all the writes in it. */
export function* assembleWrites(writes: Rows[]): Generator<Assembled> {
  const width = new Set(writes.flatMap(({ columns }) => columns.map(({ name, type }) => `${type} ${name}`))).size;
  const values = writes.flatMap(({ columns }) => columns).reduce((sum, { count }) => sum + count, 0);
  const maxRows = Math.max(1000, Math.floor(Math.max(maxCells, Math.min(values, maxDenseCells)) / width));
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

/** `undefined` if a column's numbers differ in type, since uniting them takes Arrow. */
export function sheetOfAssembled({ length, columns }: Assembled): Sheet | undefined {
  const whole = columns.flatMap(({ name, parts }) => parts.map((part) => ({ name, ...part })));
  if (whole.length > columns.length) return undefined;
  return { length, fields: whole.map(({ name, type }) => ({ name, type })), columns: whole.map(({ cells }) => cells) };
}
