// DuckDB takes many times longer over a footer than reading it here does. So it is asked about one file of a kind, and
// this gives the statistics of the others as it would.
import { viewOf } from "../../../protocol/values/sheet.js";
import { type Footer, unitsPerMs } from "../../table/writers/footer.js";
import { fold } from "../quote.js";
import { isTimestamp } from "./types.js";

/** One column of one row group. */
export type Chunk = [
  leaf: number,
  rows: number,
  values: number | null,
  min: string | null,
  max: string | null,
  from: number | null,
  to: number | null,
];

/** Well within the limits on a file, and few enough to keep for a whole batch. */
const mostChunks = 500;
const year10000Ms = 253_402_300_800_000n;

/** The same for files whose columns DuckDB reads alike. Only small, flat files have one. */
export function kindOf({ schema, elements, chunks, keys, metadata }: Footer): string | undefined {
  const isFlat = elements.every(({ physical, children }) => physical !== undefined && !children);
  // GeoParquet's metadata changes a column's type.
  if (!isFlat || chunks.length > mostChunks || chunks.length % elements.length !== 0 || keys.includes("geo"))
    return undefined;
  return metadata.size > 0 ? schema + JSON.stringify([...metadata]) : schema;
}

const integerIn = (bound: Uint8Array | undefined): bigint | undefined =>
  bound?.length === 8 ? viewOf(bound).getBigInt64(0, true) : undefined;

/** `columns` are the names and types of the file's kind. `undefined` if a bound that matters is not a plain one. */
export function chunksOf({ elements, chunks }: Footer, columns: string[][]): Chunk[] | undefined {
  const all: Chunk[] = [];
  for (const { rows, values, nulls, min, max } of chunks) {
    const leaf = all.length % elements.length;
    const [name = "", type = ""] = columns[leaf] ?? [];
    const chunk: Chunk = [leaf, rows, nulls === undefined ? null : values - nulls, null, null, null, null];
    all.push(chunk);
    if (values === nulls) continue;
    if (/^(DATE|DECIMAL|UBIGINT)/.test(type)) return undefined;
    const isTime = isTimestamp(type) && fold(name) === "time";
    if (!isTime && type !== "BIGINT") continue;
    const [least, greatest] = [integerIn(min), integerIn(max)];
    if (least === undefined || greatest === undefined) return undefined;
    [chunk[3], chunk[4]] = [`${least}`, `${greatest}`];
    if (!isTime) continue;
    const unit = unitsPerMs(elements[leaf] as Footer["elements"][number]);
    if (!unit || least < 0n || least > greatest || greatest / unit >= year10000Ms) return undefined;
    // DuckDB rounds to the nearest millisecond.
    [chunk[5], chunk[6]] = [Number((least + unit / 2n) / unit), Number((greatest + unit / 2n) / unit)];
  }
  return all;
}
