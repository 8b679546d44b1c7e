export const mediaTypes = {
  table: "text/plain; charset=utf-8",
  csv: "text/csv; charset=utf-8",
  json: "application/json",
  ndjson: "application/x-ndjson",
  parquet: "application/vnd.apache.parquet",
  arrow: "application/vnd.apache.arrow.stream",
};

export type Format = keyof typeof mediaTypes;
export const formats = Object.keys(mediaTypes) as Format[];

/** PostgreSQL's messages are offered only over its own protocol. */
export type Encoding = Format | "postgres";

export interface Style {
  /** Keeps a spreadsheet from taking text in a CSV answer for a formula. */
  spreadsheet?: boolean;
  /** Gives intervals as Arrow's durations, which more readers know than its intervals. */
  durations?: boolean;
  /** Which columns PostgreSQL's messages have in binary. */
  binary?: boolean[];
}

/** An encoder's output. `rows` counts the rows that the bytes complete. */
export type Encoded = AsyncGenerator<{ bytes: Uint8Array; rows: number }>;
