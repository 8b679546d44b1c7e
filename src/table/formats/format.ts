import { Fault } from "../../../protocol/fault.js";
import type { TimedRows, Write } from "../rows/write.js";
import type { Spelling } from "../spelling.js";
import type { TimeParser } from "../time.js";
import type { RawBatch, TypingOptions } from "../typing.js";

export const maxColumns = 4096;
export const maxRecordBytes = 16 * 2 ** 20;

/** A batch has room for every cell, null or not. */
const maxCells = 8_000_000;

export type HeaderRow = "names" | "units" | "other";

export interface FormatOptions {
  /** One character, or `spaces` for columns that are aligned. */
  delimiter?: string;
  /** The time column, whose name shows which line is the header. */
  time?: string | string[];
  /** The columns' names, for a file that has no header. */
  header?: string[];
  /** Lines to pass over before the header. */
  skip?: number;
  /** What each line of a header with several is. */
  header_rows?: HeaderRow[];
  /** The character that starts a line which is no row. */
  comment?: string;
  /** Whether a row may have fewer fields than the header, or more. */
  short_rows?: boolean;
  long_rows?: boolean;
  /** A regular expression for the first line of a record that can have several. */
  record_start?: string;
  /** Globs that pick among an archive's files, and a workbook's sheets. */
  members?: string;
  sheet?: string;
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
  units?: string[];
  /** Where each name starts and ends on its line, where columns are aligned. */
  spans?: [number, number][];
  /** The header's other lines, which come again with it. */
  repeats?: string[];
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
  memory?: LineContext["memory"];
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
  /** Lines around a header that were taken for titles and notes. */
  passed?: string[];
  /** Warnings for the run's log. */
  notes?: string[];
  /** For a format whose records need no line break: whether the bytes left over only close the document. */
  closed?: boolean;
}

/**
 * Values by column. A string is text, a number is a double and a bigint is an integer. Lists and objects become JSON
 * text. `time` may be any text that names a time, or Unix time.
 */
export type Row = Record<string, unknown>;

export interface LineContext {
  options: FormatOptions;
  /** JSON values that a parser keeps from one line to the next, also across runs. */
  memory: Record<string, unknown>;
  /** For a message: when it came, in Unix milliseconds. */
  arrivedAt?: number;
  /** For a file: the lines that are read together with this one, and when the file was last written. */
  file?: { lines: string[]; writtenAt: number };
}

/** Gives a line's rows, or nothing for one that holds none. What it throws is the reason to quarantine the line. */
export type LineParser = (text: string, context: LineContext) => Row | Row[] | undefined;

/** Takes records from `bytes` and moves `position.line` on. `last` says that no more bytes will come. */
export type StreamParser = (bytes: Buffer, last: boolean, position: Position, options: FormatOptions) => Piece;

/** Reads a file that makes sense only as a whole. */
export type FileParser = (file: string, options: FormatOptions) => AsyncIterable<Omit<Piece, "length">>;

/** A file inside another. */
export interface Member {
  name: string;
  /** When it was last written, in Unix milliseconds. */
  writtenAt?: number;
  /** Set where the container has turned it into this format, with these options. */
  as?: FormatOptions & { format: string };
  /** Counts bytes that it unpacks to in its turn against the container's limit, and throws once that is passed. */
  spend?(bytes: number): void;
  /** To be read, or left, before the next member is asked for. */
  chunks(): Promise<AsyncIterable<Buffer> | Iterable<Buffer>>;
}

export type Unpacker = (file: string, options: FormatOptions) => AsyncIterable<Member>;

/** Nanoseconds in each unit that `precision` can name. InfluxDB 1 spells some differently. */
export const precisions = { ns: 1, n: 1, us: 1e3, u: 1e3, µ: 1e3, ms: 1e6, s: 1e9, m: 6e10, h: 3.6e12 };

export interface MessageOptions extends FormatOptions {
  /** Where the rows go, unless the format names tables. */
  table: string;
  /** The key that holds each row's time. Without it, `time` does, and a row that has none gets the time of arrival. */
  time?: string;
  times: TimeParser;
  /** With `auto`, each timestamp's size shows its unit. */
  precision?: keyof typeof precisions | "auto";
  /** Give the same object with each message of one sender. */
  memory?: LineContext["memory"];
  /** Called for each good row, to add values to it. */
  onRow?(rows: TimedRows, row: number): void;
  /** Sees the columns that each line of line protocol fills, and throws a `Misfit` to reject the line. */
  onLine?(table: string, columns: string[]): void;
}

/** Adds a whole message to `write`. It rejects a bad line there, and throws a `Misfit` if all of it is unreadable. */
export type MessageParser = (bytes: Buffer, write: Write, options: MessageOptions) => void;

/** Each parser is given as a function that loads it. Most formats need only `line`, which serves every source. */
export interface FormatDefinition {
  /** What `format:` says. */
  name: string;
  /** In lower case, without the dot. */
  extensions?: string[];
  /** The reading options that it takes, beyond those for times and types. */
  options?: string[];
  line?(): Promise<LineParser>;
  stream?(): Promise<StreamParser>;
  file?(): Promise<FileParser>;
  message?(): Promise<MessageParser>;
  /** For a file that holds others, which are then read as files are. */
  unpack?(): Promise<Unpacker>;
  /** Values for the reading options that a pipeline leaves out. */
  defaults?: FormatOptions & TypingOptions;
  /** Whether the strings that `line` gives are numbers where they look like numbers, as in CSV. */
  infersTypes?(options: FormatOptions): boolean;
  /** Columns that its rows are known to have, though a stream may go on for long without them. */
  columns?(): Promise<string[]>;
  /** Set where a message says which table each row is for. */
  namesTables?: boolean;
  /** Set where a bad message could take any amount of memory, so that the daemon must not read it itself. */
  isolated?: boolean;
}

/**
 * @example
 * defineFormat({ name: "scale", line: async () => (text) => ({ kg: Number(text.replace("kg", "")) }) });
 */
export function defineFormat(format: FormatDefinition): FormatDefinition {
  if (
    /^[a-z][a-z\d_]*$/.test(format.name) &&
    (format.line ?? format.stream ?? format.file ?? format.message ?? format.unpack)
  )
    return format;
  const remedy = "Give it a name of lower-case letters, digits and _, and a parser such as `line`.";
  throw new Fault("usage", "bad_plugin", `The format ${format.name} is not well defined.`, remedy);
}

/** Where text begins: after the byte-order mark that Windows programs put first. */
export const textStart = (bytes: Buffer): number =>
  bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf ? 3 : 0;

export function badFile(code: string, message: string, remedy: string): Fault {
  return new Fault("bad_data", code, message, remedy);
}

/** The reader tries again with fewer rows. */
export function checkCells(rows: number, columns: number): void {
  if (rows * columns <= maxCells) return;
  const message = `${rows} rows of ${columns} columns are over the limit of ${maxCells} cells for one document.`;
  throw badFile("too_many_cells", message, "Keep names that vary in values, not in keys, or split the file.");
}
