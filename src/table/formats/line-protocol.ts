// InfluxDB's line protocol: `measurement,tag=value field=1.5,other="text" 1700000000000000000`.
import { isUtf8 } from "node:buffer";
import { nextMark } from "../marks.js";
import { digitsAt, shortNumberAt } from "../rows/digits.js";
import type { ColumnBuilder } from "../rows/rows.js";
import { quote, type TimedRows, type Write } from "../rows/write.js";
import { Misfit, type Type } from "../types.js";
import { type MessageOptions, precisions, textStart } from "./format.js";

const tab = 9;
const newline = 10;
const carriageReturn = 13;
const space = 32;
const quotation = 34;
const hash = 35;
const comma = 44;
const equals = 61;
const backslash = 92;
const letterI = 105;
const letterU = 117;
const sampleRows = 32;
const booleans = new Map([
  ...["t", "T", "true", "True", "TRUE"].map((word) => [word, 1] as const),
  ...["f", "F", "false", "False", "FALSE"].map((word) => [word, 0] as const),
]);

/** A name as it was spelled in the body, and what it stood for. Lines mostly repeat the names of the one before. */
interface Seen<T> {
  start: number;
  end: number;
  kind: string;
  meaning: T;
}

interface Measurement {
  rows: TimedRows;
  /** The column last seen at each place in a line. */
  places: Seen<ColumnBuilder>[];
}

type LineOptions = Pick<MessageOptions, "precision" | "onRow" | "onLine">;

/** InfluxDB 3's rule, which holds from 1970-03 until 2128. */
function unitBySize(bytes: Buffer, start: number, end: number): number {
  if (end - start > 17) return precisions.ns;
  const size = Math.abs(Number(bytes.toString("latin1", start, end)));
  return precisions[size < 5e9 ? "s" : size < 5e12 ? "ms" : size < 5e15 ? "us" : "ns"];
}

/** Its members are `private` and not `#private`, which on Node 20 would make a parse take nearly twice as long. */
class Parser {
  private at = 0;
  private readonly view: DataView;
  private readonly onRow: LineOptions["onRow"];
  private readonly onLine: LineOptions["onLine"];
  /** Nanoseconds in the unit of the timestamps, if they all have the same. */
  private readonly unit?: number;
  private escaped = false;
  private place = 0;
  /** Whether the key just read is spelled as the last one in its place was. */
  private sameKey = false;
  private last?: Seen<Measurement>;
  private rows?: TimedRows;
  private readonly measurements = new Map<string, Measurement>();

  constructor(
    private readonly bytes: Buffer,
    private readonly write: Write,
    options: LineOptions,
  ) {
    this.at = textStart(bytes);
    this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    this.onRow = options.onRow;
    this.onLine = options.onLine;
    this.unit = options.precision === "auto" ? undefined : precisions[options.precision ?? "ns"];
  }

  readAll(): void {
    const { bytes, write } = this;
    const allUtf8 = isUtf8(bytes);
    let [line, counted, wasted] = [1, 0, 0];
    while (this.at < bytes.length) {
      const start = this.at;
      const byte = bytes[start];
      if (byte === newline || byte === space || byte === tab || byte === carriageReturn) this.at++;
      else if (byte === hash) this.at = this.endOfLine(start);
      else {
        try {
          const rows = this.line();
          if (!allUtf8 && !isUtf8(bytes.subarray(start, this.at))) throw new Misfit("it is not UTF-8 text");
          this.onRow?.(rows, rows.count);
          if (++rows.count === sampleRows && this.measurements.size === 1) this.reserve(rows);
        } catch (error) {
          for (; counted < start; counted++) if (bytes[counted] === newline) line++;
          write.reject(line, error);
          this.rows?.truncate();
          // An open quote reads on into later lines. They get their own turn, as long as that stays linear.
          wasted += this.at - start;
          if (wasted > bytes.length * 4) throw write.unreadable();
          this.at = this.endOfLine(start);
        }
      }
    }
  }

  /** The first lines tell about how many more there are. */
  private reserve(rows: TimedRows): void {
    rows.reserve(Math.min(20_000, Math.ceil((this.bytes.length / this.at) * sampleRows * 1.05)));
  }

  private endOfLine(from: number): number {
    const end = this.bytes.indexOf(newline, from);
    return end < 0 ? this.bytes.length : end;
  }

  private line(): TimedRows {
    const { bytes } = this;
    this.place = 0;
    const measurement = this.measurement();
    const { rows } = measurement;
    this.rows = rows;
    while (bytes[this.at] === comma) this.tag(measurement);
    this.skipBlanks();
    if (this.atEnd()) throw new Misfit("it has no fields");
    this.field(measurement);
    while (bytes[this.at] === comma) {
      this.at++;
      this.field(measurement);
    }
    if (!this.skipBlanks() && !this.atEnd()) throw new Misfit("there is text right after a closing quote");
    if (this.atEnd()) rows.setMicros(rows.count, this.write.now * 1000);
    else this.time(rows);
    this.skipBlanks();
    if (!this.atEnd()) throw new Misfit("there is text after the timestamp");
    this.write.spend(this.place + 1);
    this.onLine?.(rows.table, [
      ...rows.timeColumns,
      ...measurement.places.slice(0, this.place).map(({ meaning }) => meaning.name),
    ]);
    return rows;
  }

  private atEnd(): boolean {
    return this.at >= this.bytes.length || this.bytes[this.at] === newline;
  }

  private skipBlanks(): boolean {
    const start = this.at;
    for (let byte = this.bytes[start]; byte === space || byte === tab || byte === carriageReturn; ) {
      byte = this.bytes[++this.at];
    }
    return this.at > start;
  }

  /** Moves to the next space, comma, line end or `stop` that no backslash precedes, and returns where it began. */
  private name(stop: number): number {
    const { bytes } = this;
    const start = this.at;
    let at = start;
    this.escaped = false;
    for (; at < bytes.length; at++) {
      const byte = bytes[at] as number;
      if (byte > equals) continue;
      if (byte === newline) break;
      if (byte !== space && byte !== comma && byte !== stop) continue;
      if (at === start || bytes[at - 1] !== backslash) break;
      this.escaped = true;
    }
    this.at = at;
    return start;
  }

  /** Moves past a number or a boolean, and returns where it began. */
  private word(): number {
    const start = this.at;
    this.at = nextMark(this.view, start, this.bytes.length, comma, space + 1);
    return start;
  }

  private text(start: number, end: number, escapes = /\\([ ,=])/g): string {
    return this.bytes.toString("utf8", start, end).replace(escapes, "$1");
  }

  /** InfluxDB allows a tab in a name, and a table or column cannot have one. */
  private nameText(start: number, end: number): string {
    return this.text(start, end).replaceAll("\t", "\\x09");
  }

  /** Moves past a name and the mark that ends it, if they are next. */
  private skipRepeat({ start, end }: Seen<unknown>): boolean {
    const { bytes, view } = this;
    const shift = this.at - start;
    if (end + shift >= bytes.length) return false;
    let at = start;
    for (; at + 3 <= end; at += 4) if (view.getInt32(at, true) !== view.getInt32(at + shift, true)) return false;
    for (; at <= end; at++) if (bytes[at] !== bytes[at + shift]) return false;
    this.at = at + shift;
    return true;
  }

  private measurement(): Measurement {
    if (this.last && this.skipRepeat(this.last)) {
      this.at--;
      return this.last.meaning;
    }
    const start = this.name(comma);
    const end = this.at;
    if (start === end) throw new Misfit("it has no measurement");
    if (this.atEnd()) throw new Misfit("it has no fields");
    const name = this.nameText(start, end);
    const meaning = this.measurements.get(name) ?? { rows: this.write.table(name), places: [] };
    this.measurements.set(name, meaning);
    this.last = { start, end, kind: "", meaning };
    return meaning;
  }

  private column(
    { rows, places }: Measurement,
    start: number,
    end: number,
    type: Type,
    kind: string = type,
  ): ColumnBuilder {
    let seen = places[this.place];
    if (!seen || seen.kind !== kind || !this.sameKey) {
      seen = { start, end, kind, meaning: this.columnNamed(rows, this.nameText(start, end), type, kind) };
      places[this.place] = seen;
    }
    this.place++;
    if (seen.meaning.last === rows.count) {
      if (kind === "tag") throw new Misfit(`${quote(seen.meaning.name)} appears twice`);
      // Of a field's two values, InfluxDB keeps the last.
      seen.meaning.undo();
    }
    return seen.meaning;
  }

  private columnNamed(rows: TimedRows, name: string, type: Type, kind: string): ColumnBuilder {
    return name === "time" ? rows.column("time_original", type, `${kind} time`) : rows.column(name, type, kind);
  }

  /** Moves past `key=`, and returns where the key began. */
  private key({ places }: Measurement, what: string): number {
    const start = this.at;
    const seen = places[this.place];
    this.sameKey = seen !== undefined && this.skipRepeat(seen);
    if (!this.sameKey) this.newKey(what);
    return start;
  }

  private newKey(what: string): void {
    const start = this.name(equals);
    if (start === this.at) throw new Misfit(`a ${what} has no name`);
    if (this.bytes[this.at] !== equals)
      throw new Misfit(`the ${what} ${quote(this.text(start, this.at))} has no value`);
    this.at++;
  }

  private tag(measurement: Measurement): void {
    this.at++;
    const key = this.key(measurement, "tag");
    const column = this.column(measurement, key, this.at - 1, "text", "tag");
    const start = this.name(equals);
    // InfluxDB lets a value begin with one.
    if (start === this.at && this.bytes[start] === equals) {
      this.at++;
      this.name(equals);
    }
    if (this.bytes[this.at] === equals) throw new Misfit(`the tag ${quote(column.name)} has an = with no backslash`);
    if (start === this.at) throw new Misfit(`the tag ${quote(column.name)} has no value`);
    if (this.escaped) column.add(measurement.rows.count, this.text(start, this.at));
    else column.addBytes(measurement.rows.count, this.bytes, start, this.at);
  }

  private field(measurement: Measurement): void {
    const { bytes } = this;
    const row = measurement.rows.count;
    const key = this.key(measurement, "field");
    const keyEnd = this.at - 1;
    if (bytes[this.at] === quotation) {
      this.string(this.column(measurement, key, keyEnd, "text"), row);
      return;
    }
    const start = this.word();
    const end = this.at;
    const whole = bytes[end - 1] === letterI;
    const short = whole ? shortNumberAt(bytes, start, end - 1, 0) : shortNumberAt(bytes, start, end);
    if (Number.isNaN(short)) this.unusualValue(measurement, key, keyEnd);
    else if (whole) this.column(measurement, key, keyEnd, "integer").addWhole(row, short);
    else this.column(measurement, key, keyEnd, "double").addDouble(row, short);
  }

  private unusualValue(measurement: Measurement, key: number, keyEnd: number): void {
    const row = measurement.rows.count;
    const text = this.bytes.toString("latin1", keyEnd + 1, this.at);
    const column = (type: Type): ColumnBuilder => this.column(measurement, key, keyEnd, type);
    const refusal = (problem: string): Misfit =>
      new Misfit(`the field ${quote(this.text(key, keyEnd))} ${problem}: ${quote(this.text(keyEnd + 1, this.at))}`);
    const truth = booleans.get(text);
    if (truth !== undefined) column("boolean").addWhole(row, truth);
    else if (/^-?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(text)) {
      const value = Number(text);
      if (!Number.isFinite(value)) throw refusal("is out of range");
      column("double").addDouble(row, value);
    } else if (/^(-?\d{1,40}i|\d{1,40}u)$/.test(text)) {
      const value = BigInt(text.slice(0, -1));
      const unsigned = this.bytes[this.at - 1] === letterU;
      if ((unsigned ? BigInt.asUintN(64, value) : BigInt.asIntN(64, value)) !== value) throw refusal("is out of range");
      column(unsigned ? "decimal(20,0)" : "integer").add(row, value);
    } else throw refusal("is not a number, a boolean or a quoted string");
  }

  private string(column: ColumnBuilder, row: number): void {
    const { bytes } = this;
    const start = this.at + 1;
    let escaped = false;
    let end = start;
    for (; end < bytes.length && bytes[end] !== quotation; end++) {
      if (bytes[end] !== backslash) continue;
      escaped = true;
      end++;
    }
    this.at = end + 1;
    if (end >= bytes.length) throw new Misfit(`the field ${quote(column.name)} has no closing quote`);
    if (escaped) column.add(row, this.text(start, end, /\\(["\\])/g));
    else column.addBytes(row, bytes, start, end);
  }

  private time(rows: TimedRows): void {
    const { bytes } = this;
    const start = this.word();
    const end = this.at;
    const unit = this.unit ?? unitBySize(bytes, start, end);
    const micros = unit === 1 ? digitsAt(bytes, start, end - 3) : digitsAt(bytes, start, end) * (unit / 1000);
    const nanos = unit === 1 && micros >= 0 ? digitsAt(bytes, end - 3, end) : 0;
    if (Number.isSafeInteger(micros) && nanos >= 0) {
      rows.setMicros(rows.count, micros, nanos);
      return;
    }
    const text = bytes.toString("utf8", start, end);
    if (!/^-?\d{1,40}$/.test(text)) throw new Misfit(`the timestamp ${quote(text)} is not a whole number`);
    rows.setNanos(rows.count, BigInt(text) * BigInt(unit));
  }
}

/** Adds each good line to `write`, and rejects each bad one by its number. */
export function readLineProtocol(bytes: Buffer, write: Write, options: LineOptions): void {
  new Parser(bytes, write, options).readAll();
}
