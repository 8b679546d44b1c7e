// A column as lanes of plain numbers, and back.
import { badRecipe } from "./coder.js";
import { integerLimit } from "./integers.js";
import { codeLane, type Series } from "./lanes.js";
import type { Model } from "./model.js";
import { checkIndexes } from "./numbers.js";
import { type Cells, distinct, type Storage, viewOf, widths } from "./sheet.js";
import { codeWords, type Words } from "./words.js";

const [plain, missing, firstOddity] = [0, 1, 2];

/** A column, taken apart. */
export interface Parts {
  /** For each row: `plain`, `missing`, or from `firstOddity` on, which oddity it holds. */
  states: Float64Array;
  /** A number for each plain row. Integers that lie too far apart for one lane have one for each 32 bits. */
  lanes: Float64Array[];
  /** Text and bytes, which the lane indexes. For doubles the oddities: NaNs, infinities and -0, by their bits. */
  words: Uint8Array[];
  /** An integer is `base` and its lane's number of thousands to the power of `power`. */
  base: bigint;
  power: number;
}

function integerParts({ count, values }: Cells, width: number): Partial<Parts> {
  const view = viewOf(values);
  const read = (at: number): bigint =>
    width === 8
      ? view.getBigInt64(at * 8, true)
      : (view.getBigInt64(at * 16 + 8, true) << 64n) | view.getBigUint64(at * 16, true);
  const [base, lane] = [count > 0 ? read(0) : 0n, new Float64Array(count)];
  for (let power = 0; power < 4; power++) {
    const unit = 1000n ** BigInt(power);
    let at = 0;
    for (; at < count; at++) {
      const offset = read(at) - base;
      lane[at] = Number(power === 0 ? offset : offset / unit);
      if (Math.abs(lane[at] as number) >= integerLimit || (power > 0 && offset % unit !== 0n)) break;
    }
    if (at === count) return { lanes: [lane], base, power };
  }
  const limb = (_: unknown, index: number): Float64Array =>
    lane.map((_, at) => view.getInt32(at * width + index * 4, true));
  return { lanes: Array.from({ length: width / 4 }, limb) };
}

function doubleParts({ count, rows, values }: Cells, states: Float64Array): Partial<Parts> {
  const [view, lane, words, known] = [
    viewOf(values),
    new Float64Array(count),
    [] as Uint8Array[],
    new Map<bigint, number>(),
  ];
  let length = 0;
  for (let at = 0; at < count; at++) {
    const value = view.getFloat64(at * 8, true);
    if (Number.isFinite(value) && !Object.is(value, -0)) lane[length++] = value;
    else {
      const bits = view.getBigUint64(at * 8);
      if (!known.has(bits)) known.set(bits, words.push(values.subarray(at * 8, at * 8 + 8)) - 1);
      states[rows?.[at] ?? at] = firstOddity + (known.get(bits) as number);
    }
  }
  return { lanes: [lane.subarray(0, length)], words };
}

export function partsOf(cells: Cells, storage: Storage, length: number): Parts {
  const states = new Float64Array(length).fill(cells.rows ? missing : plain);
  for (const row of cells.rows ?? []) states[row] = plain;
  const parts: Parts = { states, lanes: [], words: [], base: 0n, power: 0 };
  if (storage === "double") return { ...parts, ...doubleParts(cells, states) };
  if (storage !== "bytes") return { ...parts, ...integerParts(cells, widths[storage]) };
  const { words, indexes } = distinct(cells);
  return { ...parts, words, lanes: [indexes] };
}

/** The first lane's number for each row, and NaN for rows that have none. */
export function keysOf({ states, lanes: [lane] }: Pick<Parts, "states" | "lanes">): Float64Array {
  let at = 0;
  return states.map((state) => (state === plain ? (lane?.[at++] as number) : Number.NaN));
}

/** In pieces of 15 digits, the lowest first. */
function codeBase(model: Model, given: bigint): bigint {
  const piece = 10n ** 15n;
  let [base, rest] = [0n, given];
  const pieces = model.symbol("pieces", 3, Math.ceil(String(given < 0n ? -given : given).length / 15) - 1) + 1;
  for (let at = 0n; at < pieces; at++, rest /= piece)
    base += BigInt(model.round("first", Number(rest % piece))) * piece ** at;
  return base;
}

/** What a decoder knows of a column before it lays the values out. */
export interface Coded extends Omit<Parts, "words"> {
  words: Words;
}

export function codeColumn(model: Model, storage: Storage, series: Series, mostBytes: number, given?: Parts): Coded {
  const { length } = series.ids;
  const states = given?.states ?? new Float64Array(length);
  const hasGaps = model.flag("gaps", given?.states.some(Boolean));
  let words: Words = { bytes: new Uint8Array(), ends: new Float64Array() };
  if (storage === "bytes") words = codeWords(model, given?.words ?? [], length, mostBytes);
  else if (storage === "double" && hasGaps) words = codeWords(model, given?.words ?? [], length, length * 8);
  let own = series;
  if (hasGaps) {
    codeLane(model, states, series);
    checkIndexes(states, firstOddity + (storage === "double" ? words.ends.length : 0));
    own = { ids: series.ids.filter((_, row) => states[row] === plain), count: series.count };
  }
  let [laneCount, base, power] = [1, 0n, 0];
  if (storage === "int64" || storage === "int128") {
    if (model.flag("wide", given && given.lanes.length > 1)) laneCount = widths[storage] / 4;
    else [base, power] = [codeBase(model, given?.base ?? 0n), model.symbol("power", 4, given?.power)];
  }
  const lanes = given?.lanes ?? Array.from({ length: laneCount }, () => new Float64Array(own.ids.length));
  for (const lane of lanes) codeLane(model, lane, own);
  return { states, lanes, words, base, power };
}

function layOutBytes({ lanes, words }: Coded, mostBytes: number): Pick<Cells, "values" | "ends"> {
  const indexes = lanes[0] as Float64Array;
  checkIndexes(indexes, words.ends.length);
  const ends = new Int32Array(indexes.length);
  let size = 0;
  indexes.forEach((index, at) => {
    size += (words.ends[index] as number) - (words.ends[index - 1] ?? 0);
    ends[at] = size;
  });
  if (size > mostBytes) throw badRecipe("it expands past its declared size");
  const values = new Uint8Array(size);
  indexes.forEach((index, at) => {
    values.set(words.bytes.subarray(words.ends[index - 1] ?? 0, words.ends[index]), ends[at - 1] ?? 0);
  });
  return { values, ends };
}

function layOutDoubles({ states, lanes, words }: Coded, count: number): Uint8Array {
  if (words.ends.some((end, at) => end !== at * 8 + 8)) throw badRecipe("a double does not have 8 bytes");
  const [values, lane] = [new Uint8Array(count * 8), lanes[0] as Float64Array];
  const view = viewOf(values);
  let [at, taken] = [0, 0];
  for (const state of states) {
    if (state === plain) view.setFloat64(at++ * 8, lane[taken++] as number, true);
    else if (state !== missing) values.set(words.bytes.subarray((state - 2) * 8, (state - 1) * 8), at++ * 8);
  }
  return values;
}

function layOutIntegers({ lanes, base, power }: Coded, count: number, width: number): Uint8Array {
  const [values, unit] = [new Uint8Array(count * width), 1000n ** BigInt(power)];
  const view = viewOf(values);
  lanes.forEach((lane, limb) => {
    lane.forEach((number, at) => {
      if (!Number.isSafeInteger(number)) throw badRecipe("an integer is not whole");
      if (lanes.length > 1) view.setInt32(at * width + limb * 4, number, true);
      else {
        const value = base + BigInt(number) * unit;
        view.setBigInt64(at * width, value, true);
        if (width === 16) view.setBigInt64(at * width + 8, value >> 64n, true);
      }
    });
  });
  return values;
}

export function cellsOf(coded: Coded, storage: Storage, mostBytes: number): Cells {
  const { states } = coded;
  const rows = states.includes(missing)
    ? new Int32Array(states.length).map((_, row) => row).filter((row) => states[row] !== missing)
    : undefined;
  const count = rows?.length ?? states.length;
  if (storage === "bytes") return { count, rows, ...layOutBytes(coded, mostBytes) };
  const values = storage === "double" ? layOutDoubles(coded, count) : layOutIntegers(coded, count, widths[storage]);
  return { count, rows, values };
}
