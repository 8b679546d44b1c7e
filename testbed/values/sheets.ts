import fc from "fast-check";
import { type Cells, cellsOfBytes, type Sheet, storageOf, viewOf, widths } from "../../protocol/values/sheet.js";

/** A `bigint` in a column of doubles stands for its 64 bits, so that a NaN keeps its payload. */
export type Cell = null | number | bigint | string | Uint8Array;

function cellsOf(type: string, cells: Cell[]): Cells {
  const filled = Int32Array.from(cells.keys()).filter((row) => cells[row] !== null);
  const [rows, present] = [filled.length < cells.length ? filled : undefined, cells.filter((cell) => cell !== null)];
  const storage = storageOf(type) ?? "bytes";
  if (storage === "bytes") return { ...cellsOfBytes(present.map((cell) => Buffer.from(cell as string))), rows };
  const values = new Uint8Array(present.length * widths[storage]);
  present.forEach((cell, at) => {
    const view = viewOf(values.subarray(at * widths[storage]));
    if (storage === "double" && typeof cell === "number") view.setFloat64(0, cell, true);
    else view.setBigInt64(0, BigInt(cell as bigint), true);
    if (storage === "int128") view.setBigInt64(8, BigInt(cell as bigint) >> 64n, true);
  });
  return { count: present.length, rows, values };
}

export function sheetOfRows(types: Record<string, string>, rows: Cell[][]): Sheet {
  const fields = Object.entries(types).map(([name, type]) => ({ name, type }));
  const columns = fields.map(({ type }, index) =>
    cellsOf(
      type,
      rows.map((row) => row[index] ?? null),
    ),
  );
  return { fields, length: rows.length, columns };
}

/** A sheet in a form that is equal for equal bits. */
export function spelled({ fields, length, columns }: Sheet): object {
  const spell = ({ count, rows, values, ends }: Cells): object => ({
    ...{ count, rows: rows?.join(), ends: ends?.join() },
    values: Buffer.from(values).toString("hex"),
  });
  return { fields, length, columns: columns.map(spell) };
}

const between = (min: bigint, max: bigint): fc.Arbitrary<Cell> => fc.bigInt({ min, max });
const signed = (bits: bigint): fc.Arbitrary<Cell> => between(-(2n ** (bits - 1n)), 2n ** (bits - 1n) - 1n);
const decimals = fc
  .tuple(fc.integer({ min: -1e6, max: 1e6 }), fc.constantFrom(1, 10, 1e3, 1e5, 1e9))
  .map(([a, b]) => a / b + 0);
const times = (unit: bigint): fc.Arbitrary<Cell> =>
  fc.nat(1e9).map((step) => (1_700_000_000_000n + BigInt(step)) * unit);
const bytes = fc.uint8Array({ maxLength: 90 });

/** For each type, the kinds of value that a column may be made of. The small writer takes these types. */
export const commonCells: Record<string, fc.Arbitrary<Cell>[]> = {
  null: [fc.constant(null)],
  boolean: [between(0n, 1n)],
  integer: [signed(64n), signed(51n), signed(50n), signed(8n)],
  double: [
    ...[signed(64n), fc.double(), fc.float(), decimals, decimals.map(Math.fround), fc.nat(999).map((one) => one * 0.1)],
    fc.constantFrom<Cell>(-0, Number.POSITIVE_INFINITY, 0x7ff0000000000001n, -1n, 5e-324, Number.MAX_VALUE, 2 ** 49),
  ],
  "decimal(38,4)": [between(1n - 10n ** 38n, 10n ** 38n - 1n), signed(20n)],
  "decimal(5,2)": [between(-99_999n, 99_999n)],
  "decimal(20,0)": [between(0n, 2n ** 64n - 1n)],
  text: [fc.string({ unit: "grapheme" }), fc.nat(30).map((one) => `the pump in hall ${one}`)],
  binary: [bytes],
  date: [signed(20n)],
  timestamp: [times(1000n), signed(56n)],
  timestamp_ns: [times(1_000_000n), signed(63n)],
};

export const allCells: typeof commonCells = {
  ...commonCells,
  ...{ int8: [signed(8n)], int16: [signed(16n)], int32: [signed(32n)], uint64: [signed(64n)] },
  ...{ uint8: [between(0n, 255n)], uint16: [between(0n, 65_535n)], uint32: [between(0n, 2n ** 32n - 1n)] },
  ...{ float: [fc.float()], timestamp_ms: [times(1n)], local_timestamp: [times(1000n)] },
};

/** Values of one or two kinds, with nulls or without, that are free, or come from a few, or come round in turn. */
function column(kinds: fc.Arbitrary<Cell>[], length: number): fc.Arbitrary<Cell[]> {
  const exactly = { minLength: length, maxLength: length };
  return fc.subarray([...kinds, fc.constant(null)], { minLength: 1, maxLength: 2 }).chain((some) => {
    const few = fc.array(fc.oneof(...some), { minLength: 1, maxLength: 5 });
    return fc.oneof(
      fc.array(fc.oneof(...some), exactly),
      few.chain((cells) => fc.array(fc.constantFrom(...cells), exactly)),
      few.map((cells) => Array.from({ length }, (_, row) => cells[row % cells.length] as Cell)),
    );
  });
}

/** One to three sheets with the same fields. */
export function anySheets(cells = allCells): fc.Arbitrary<Sheet[]> {
  const types = fc.array(fc.constantFrom(...Object.keys(cells)), { minLength: 1, maxLength: 5 });
  const lengths = fc.array(fc.oneof(fc.integer({ min: 1, max: 12 }), fc.integer({ min: 1, max: 150 })), {
    minLength: 1,
    maxLength: 3,
  });
  return fc.tuple(types, lengths).chain(([types, lengths]) => {
    const total = lengths.reduce((sum, length) => sum + length);
    const named = Object.fromEntries(types.map((type, index) => [`c${index}`, type]));
    return fc.tuple(...types.map((type) => column(cells[type] ?? [], total))).map((columns) => {
      const rows = Array.from({ length: total }, (_, row) => columns.map((cells) => cells[row] as Cell));
      return lengths.map((length) => sheetOfRows(named, rows.splice(0, length)));
    });
  });
}
