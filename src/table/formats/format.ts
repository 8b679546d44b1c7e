import { Fault } from "../../../protocol/fault.js";
import type { RawBatch, Spelling } from "../typing.js";

export const maxColumns = 4096;
export const maxRecordBytes = 16 * 2 ** 20;

export interface FormatOptions {
  delimiter?: string;
  /** The time column, whose name shows which line is the header. */
  time?: string | string[];
  /** The columns' names, for a file that has no header. */
  header?: string[];
  /** Lines to pass over before the header. */
  skip?: number;
  /** Where a JSON document keeps its rows, such as `data.items`. */
  records?: string;
  /** A regular expression whose named groups are a line's columns. */
  pattern?: string;
}

export interface CsvLayout {
  delimiter: string;
  names: string[];
  /** Set where the header has a space after each delimiter, which is then no part of a value. */
  padded?: boolean;
}

/** All that is needed to go on reading from the middle of a stream. It is kept in a file's cursor. */
export interface Position extends Spelling {
  offset: number;
  /** Lines, or JSON records, before `offset`. */
  line: number;
  /** Set when the last line was taken without its line break. */
  unterminated?: boolean;
  csv?: CsvLayout;
  json?: "in_list" | "wrapped";
}

/** The complete records at the start of some bytes. */
export interface Piece {
  /** How many bytes they take. */
  length: number;
  rows?: RawBatch;
  /** The line number of each row. */
  lines?: ArrayLike<number>;
  /** Records that are not rows. */
  broken: { line?: number; text: string; reason: string }[];
  /** Lines above a header that were taken for a title. */
  passed?: string[];
  /** Set when the bytes left over only close the document. */
  closed?: boolean;
}

/** Takes records from `bytes` and moves `position.line` on. `last` says that no more bytes will come. */
export type Format = (bytes: Buffer, last: boolean, position: Position, options: FormatOptions) => Piece;

export function badFile(code: string, message: string, remedy: string): Fault {
  return new Fault("bad_data", code, message, remedy);
}
