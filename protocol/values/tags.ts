// A file does not say which of its columns are tags, so the encoder finds those that make the others predictable.
import { keysOf, type Parts } from "./columns.js";
import { oneSeries, type Series, splitSeries } from "./lanes.js";
import type { Storage } from "./sheet.js";

export const maxTags = 8;
/** Shorter series do not repay what it costs to begin one. */
const leastSeriesRows = 4;
const sampleRows = 16_384;
const sampleColumns = 12;
const bitsToBegin = 8;

/** Roughly the bits that a column takes as differences within each series. */
function roughBits(numbers: Float64Array, { ids, count }: Series, unit: number): number {
  const lasts = new Float64Array(count).fill(Number.POSITIVE_INFINITY);
  let bits = count * bitsToBegin;
  numbers.forEach((number, row) => {
    const id = ids[row] as number;
    const last = lasts[id] === Number.POSITIVE_INFINITY ? (numbers[row - 1] ?? number) : (lasts[id] as number);
    if (Number.isNaN(number) !== Number.isNaN(last)) bits += 4;
    else if (Math.abs(number - last) > 0) bits += Math.min(64, 1 + Math.log2(1 + Math.abs(number - last) / unit));
    lasts[id] = number;
  });
  return bits;
}

/** The least gap between two values, which stands for the column's resolution. */
function unitOf(numbers: Float64Array): number {
  const sorted = numbers.slice(0, 1024).sort();
  return sorted.reduce((least, value, at) => {
    const gap = value - (sorted[at - 1] ?? value);
    return gap > 0 && gap < least ? gap : least;
  }, Number.MAX_VALUE);
}

/** The columns whose values together name a row's series. */
export function findTags(columns: Parts[], storages: Storage[], timeColumn: number): number[] {
  const length = columns[0]?.states.length ?? 0;
  const rows = Math.min(length, sampleRows);
  const mostSeries = Math.min(length / leastSeriesRows, rows / 2);
  const samples = columns.map(({ states, lanes }) => keysOf({ states: states.subarray(0, rows), lanes }));
  const varieties = samples.map((sample) => new Set(sample).size);
  const varied = [...columns.keys()].filter((index) => (varieties[index] as number) > 1 && index !== timeColumn);
  const few = varied.filter((index) => (varieties[index] as number) <= mostSeries);
  const texts = few.filter((index) => storages[index] === "bytes");
  // A device's number is a double when it comes from JSON.
  const isWhole = (index: number): boolean => !samples[index]?.some((value) => value % 1 > 0);
  const candidates = [...texts, ...few.filter((index) => !texts.includes(index) && isWhole(index))].slice(0, maxTags);
  if (candidates.length === 0) return [];
  const judged = varied.filter((index) => !texts.includes(index)).slice(0, sampleColumns);
  const units = judged.map((index) => unitOf(samples[index] as Float64Array));
  const whole = oneSeries(rows);
  const bitsWith = (tags: number[]): number => {
    const series = tags.reduce((some, tag) => splitSeries(some, samples[tag] as Float64Array), whole);
    if (series.count > mostSeries) return Number.POSITIVE_INFINITY;
    const bitsOf = (index: number, at: number): number =>
      roughBits(samples[index] as Float64Array, tags.includes(index) ? whole : series, units[at] as number);
    return judged.reduce((sum, index, at) => sum + bitsOf(index, at), 0);
  };
  // Two tags may tell series apart where neither does alone, so the search also starts from all of them.
  const searches = [[], texts.slice(0, maxTags)].slice(0, texts.length > 1 ? 2 : 1).map((start) => {
    let best = { tags: start, bits: bitsWith(start) };
    for (const candidate of candidates) {
      const isIn = best.tags.includes(candidate);
      const tags = isIn ? best.tags.filter((tag) => tag !== candidate) : [...best.tags, candidate];
      const bits = bitsWith(tags);
      if (isIn ? bits <= best.bits : bits < best.bits * 0.98) best = { tags, bits };
    }
    return best;
  });
  const { tags } = searches.reduce((a, b) => (b.bits < a.bits ? b : a));
  // Rows past the sample may hold many more series.
  const all = tags.reduce((some, tag) => splitSeries(some, keysOf(columns[tag] as Parts)), oneSeries(length));
  return all.count <= length / leastSeriesRows ? tags : [];
}
