import type { Cells, Sheet } from "./sheet.js";

function putShifted(target: Int32Array, at: number, numbers: Int32Array, shift: number): void {
  for (let own = 0; own < numbers.length; own++) target[at + own] = (numbers[own] as number) + shift;
}

function joinColumn(sheets: Sheet[], index: number, length: number): Cells {
  const pieces = sheets.map(({ columns }) => columns[index] as Cells);
  if (pieces.length === 1) return pieces[0] as Cells;
  const count = pieces.reduce((sum, piece) => sum + piece.count, 0);
  const rows = count < length ? new Int32Array(count) : undefined;
  const ends = pieces[0]?.ends && new Int32Array(count);
  let [at, firstRow, start] = [0, 0, 0];
  pieces.forEach((piece, sheet) => {
    if (rows && piece.rows) putShifted(rows, at, piece.rows.subarray(0, piece.count), firstRow);
    else if (rows) for (let own = 0; own < piece.count; own++) rows[at + own] = firstRow + own;
    if (ends && piece.ends) putShifted(ends, at, piece.ends.subarray(0, piece.count), start);
    at += piece.count;
    firstRow += (sheets[sheet] as Sheet).length;
    start += piece.values.length;
  });
  return { count, rows, ends, values: Buffer.concat(pieces.map(({ values }) => values)) };
}

/** Sheets with the same fields, one below the other. */
export function joinSheets(sheets: Sheet[]): Sheet {
  const { fields } = sheets[0] as Sheet;
  const length = sheets.reduce((sum, sheet) => sum + sheet.length, 0);
  return { fields, length, columns: fields.map((_, index) => joinColumn(sheets, index, length)) };
}

/** A column's part in each of the sheets that were joined, which have these lengths. */
export function splitColumn({ rows, values, ends }: Cells, width: number, lengths: number[]): Cells[] {
  let [from, firstRow] = [0, 0];
  const startOf = (index: number): number => (ends ? (ends[index - 1] ?? 0) : index * width);
  return lengths.map((length) => {
    let to = rows ? from : from + length;
    while (rows && to < rows.length && (rows[to] as number) < firstRow + length) to++;
    const piece = {
      count: to - from,
      rows: to - from < length ? rows?.subarray(from, to).map((row) => row - firstRow) : undefined,
      values: values.subarray(startOf(from), startOf(to)),
      ends: ends?.subarray(from, to).map((end) => end - startOf(from)),
    };
    [from, firstRow] = [to, firstRow + length];
    return piece;
  });
}
