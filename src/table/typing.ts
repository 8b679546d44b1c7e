import { Fault } from "../../protocol/fault.js";
import { suggestion } from "../platform/text/suggest.js";
import { type Batch, batchOf, type Columns, columnsOf, matchName } from "./batch.js";
import { type Column, columnOf, typeOf, unitOf, withUnit } from "./column.js";
import { convertColumn, Reasons, textReader } from "./convert.js";
import { typeColumn } from "./infer.js";
import { type NullValues, withoutMarkers, withoutRows } from "./null-values.js";
import { type DecimalMark, plainNumber } from "./numbers.js";
import { setOddAside } from "./odd-numbers.js";
import { findMark, hasComma, type Spelling, studyDates, textsOf } from "./spelling.js";
import { couldBeDate, isTimeOfDay, looksLikeDate, type TimeOptions, TimeParser } from "./time.js";
import { timeColumns } from "./time-column.js";
import { isNumeric, isTemporal, type Type } from "./types.js";
import { zoneInText } from "./zone-names.js";

export interface TypingOptions extends TimeOptions {
  /** The column that becomes `time`, or those that do together, such as a date and a time of day. */
  time?: string | string[];
  columns?: Record<string, Type>;
  units?: Record<string, string>;
  decimal?: DecimalMark;
  null_values?: NullValues;
  /** With `keep`, a cell that does not fit is null, and its text goes to `_bad_cells`. */
  bad_cells?: "quarantine" | "keep";
}

/** Rows as a reader found them. */
export interface RawBatch {
  batch: Batch;
  /** Text columns whose type is to be inferred. The others have theirs already. */
  untyped: ReadonlySet<string>;
  /** Whether numbers may be spelled as people type them, as in CSV but not in JSON. */
  localized?: boolean;
  /** Set where nothing tells a number from a code, as in CSV but not in JSON. */
  mayBeCode?: boolean;
  /** Set for CSV that quotes even its numbers, where `""` is no sign of a text column. */
  quotesAll?: boolean;
}

export interface Typed {
  /** Rows with a reason hold nulls in place of their misfits, and are for the caller to set aside. */
  batch: Batch;
  reasons: Reasons;
  notes: string[];
  /** How many cells of each column went to `_bad_cells`. */
  badCells: Map<string, number>;
}

/** One batch while it is typed. */
interface Work extends Omit<Typed, "batch"> {
  /** Columns for odd numbers, and all names in use, in lower case. */
  beside: [string, Column][];
  taken: Set<string>;
  raw: RawBatch;
  source: Columns;
  spelling: Spelling;
  /** All the columns, if any of them has a comma. */
  withCommas(): Column[];
  /** The rows that have no time. */
  timeless?: ReadonlySet<number>;
}

/** Finds a column's entry in an option, whatever the case of its name. An exact match wins. */
function byName<T>(entries: Record<string, T> = {}): (name: string) => T | undefined {
  const folded = new Map(
    Object.entries(entries)
      .reverse()
      .map(([name, value]) => [name.toLowerCase(), value]),
  );
  return (name) => (Object.hasOwn(entries, name) ? entries[name] : folded.get(name.toLowerCase()));
}

/** Says why a column that looks numeric was kept as text. */
function whyText(name: string, column: Column, mark?: DecimalMark): string[] {
  const texts = textsOf(column, 2000);
  if (/^time$/i.test(name) && texts.length > 0 && texts.every(couldBeDate))
    return [`${name} is kept as text. To have times, set \`time\`.`];
  const odd = texts.filter((text) => plainNumber(text, mark) === undefined);
  if (odd.length === 0 || odd.length * 2 > texts.length) return [];
  const example = JSON.stringify(odd[0]?.slice(0, 40));
  return [
    `${name} is kept as text because of values such as ${example}. To have numbers, give its type in \`columns\`, or list such values in \`null_values\`.`,
  ];
}

export function joinColumns(parts: Column[]): Column {
  const readers = parts.map(textReader);
  const joined = Array.from({ length: parts[0]?.length ?? 0 }, (_, row) => {
    const texts = readers.map((read) => read(row)?.trim());
    if (!texts.every(Boolean)) return null;
    // Spreadsheets and databases give a time of day their calendar's first date, and a date its own midnight.
    return texts
      .join(" ")
      .replace(/ (1899-12-3[01]|1900-01-01)[ T](?=\d)/, " ")
      .replace(/[ T]0?0:00(:00)?Z?(?= \d\d?:\d\d)/, "");
  });
  return columnOf("text", joined);
}

/** Turns readers' batches into typed ones. A column's type only ever widens, in `types`, which the caller keeps. */
export class Typing {
  readonly #declared: (name: string) => Type | undefined;
  readonly #unit: (name: string) => string | undefined;
  readonly #markers: (name: string) => string[] | undefined;
  readonly #parsers = new Map<string | undefined, TimeParser>();

  constructor(
    private readonly options: TypingOptions,
    readonly types = new Map<string, Type>(),
  ) {
    const { columns, units, null_values } = options;
    this.#declared = byName(columns);
    this.#unit = byName(units);
    this.#markers = Array.isArray(null_values) ? () => null_values : byName(null_values);
  }

  apply(raw: RawBatch, spelling: Spelling = {}): Typed {
    const source = columnsOf(raw.batch);
    let commas: Column[] | undefined;
    const withCommas = (): Column[] => (commas ??= [...source.values()].some(hasComma) ? [...source.values()] : []);
    const taken = new Set([...source.keys()].map((name) => name.toLowerCase()));
    const work: Work = {
      raw,
      source,
      spelling,
      withCommas,
      reasons: new Reasons(),
      notes: [],
      badCells: new Map(),
      taken,
      beside: [],
    };
    const [time, ...moreTime] = this.#timeNames(source);
    const times = time === undefined ? [] : this.#time(work, time, moreTime);
    work.timeless = new Set(work.reasons.keys());
    for (const name of moreTime) source.delete(name);
    for (const [name, column] of source)
      if (name !== time) source.set(name, withoutMarkers(column, this.#markers(name) ?? []));
    const keeps = this.options.bad_cells === "keep";
    const badTexts = new Map<number, [string, string | null][]>();
    const typed = [...source].flatMap(([name, column]): (readonly [string, Column])[] => {
      if (name === time) return times;
      const reasons = keeps ? new Reasons() : work.reasons;
      const result = this.#column(work, name, column, reasons);
      if (keeps && reasons.size > 0) {
        const read = textReader(column);
        const rows = [...reasons.keys()].filter((row) => !work.timeless?.has(row));
        for (const row of rows) badTexts.set(row, [...(badTexts.get(row) ?? []), [name, read(row)]]);
        if (rows.length > 0) work.badCells.set(name, rows.length);
      }
      const unit = unitOf(column) ?? this.#unit(name);
      // Another column called `time` gives way, and is kept. So does a `_nanos`, if the time needs that name.
      const isTaken = times.some(([own]) => own === name.toLowerCase());
      return [[isTaken ? `${name}_original` : name, withUnit(result, unit)]];
    });
    typed.push(...work.beside);
    if (keeps) {
      const texts: (string | null)[] = Array(raw.batch.numRows).fill(null);
      for (const [row, cells] of badTexts) texts[row] = JSON.stringify(Object.fromEntries(cells));
      typed.push(["_bad_cells", columnOf("text", texts)]);
    }
    return { batch: batchOf(typed), reasons: work.reasons, notes: work.notes, badCells: work.badCells };
  }

  /** Lends `use` the parser for a column's times, set up with what the file has shown so far. */
  #withTimes<T>({ spelling }: Work, name: string, column: Column, use: (times: TimeParser) => T): T {
    const timezone = this.#zoneOf(name);
    const times = this.#parsers.get(timezone) ?? new TimeParser({ ...this.options, timezone });
    this.#parsers.set(timezone, times);
    studyDates(column, spelling);
    const { order, counts = false, writtenAt = times.writtenAt } = spelling;
    Object.assign(times, { order, counts, writtenAt });
    if (times.zone) times.zone.reached = new Map(Object.entries(spelling.reached ?? {})).get(name);
    const result = use(times);
    if (times.zone?.reached !== undefined) spelling.reached = { ...spelling.reached, [name]: times.zone.reached };
    return result;
  }

  /** `timezone` speaks for the heading that `time` names. A file whose heading names another zone knows better. */
  #zoneOf(name: string): string | undefined {
    const { timezone, time = name, columns = {} } = this.options;
    const isAsGiven = matchName([time, Object.keys(columns)].flat(), name) !== undefined;
    const zones = timezone !== undefined && isAsGiven ? undefined : zoneInText(name)?.zones;
    if (!zones || zones.length === 1) return zones?.[0] ?? timezone;
    const message = `The zone in the heading ${name} could be ${zones.join(" or ")}.`;
    throw new Fault("bad_data", "ambiguous_date", message, "Set timezone.");
  }

  #time(work: Work, name: string, more: string[]): [string, Column][] {
    const { source, reasons, notes } = work;
    const parts = [name, ...more].map((part) => source.get(part) as Column);
    const column = more.length > 0 ? joinColumns(parts) : (parts[0] as Column);
    const [first] = textsOf(column, 1);
    if (first && more.length === 0 && first.length <= 11 && couldBeDate(first)) {
      const clock = [...source].find(([, other]) => textsOf(other, 1).some(isTimeOfDay))?.[0];
      if (clock)
        notes.push(
          `${name} has no time of day, so every row is at midnight. If ${clock} has it, set \`time: [${name}, ${clock}]\`.`,
        );
    }
    return this.#withTimes(work, name, column, (times) =>
      timeColumns(name, column, times, reasons, (note) => notes.push(note)),
    );
  }

  #column(work: Work, name: string, column: Column, reasons: Reasons): Column {
    const { raw, spelling, timeless } = work;
    const { decimal } = this.options;
    const wanted = this.#declared(name);
    const known = wanted ?? this.types.get(name) ?? "null";
    const isText = typeOf(column) === "text";
    const convert = (times?: TimeParser): Column => {
      if (!raw.untyped.has(name) && !(isText && known !== "null"))
        return wanted ? convertColumn(name, column, wanted, reasons, { times }) : column;
      const mark =
        raw.localized && known !== "text"
          ? (decimal ?? findMark(name, column, work.withCommas(), spelling))
          : undefined;
      const reading = { mark, times, quotesAll: raw.quotesAll, mayBeCode: raw.mayBeCode };
      const infer = (values: Column): Column => typeColumn(name, values, known, wanted !== undefined, reading, reasons);
      let result = infer(column);
      // A footer or a stray heading is quarantined for its time, and must not make the readings text.
      if (raw.localized && known === "null" && typeOf(result) === "text" && timeless?.size) {
        const others = infer(withoutRows(column, (row) => timeless.has(row)));
        if (isNumeric(typeOf(others))) result = others;
      }
      if (!wanted && known !== "text" && typeOf(result) === "text") {
        const apart = setOddAside([name, column], { known, mark, taken: work.taken }, infer);
        if (apart) {
          result = apart.numbers;
          work.beside.push(apart.beside);
          work.notes.push(`${name} has values that do not fit among its numbers. They are in ${apart.beside[0]}.`);
        }
      }
      if (wanted || (known === "null" && typeOf(result) === "text" && textsOf(result).length === 0)) return result;
      this.types.set(name, typeOf(result));
      if (raw.untyped.has(name) && known !== "text" && typeOf(result) === "text")
        work.notes.push(...whyText(name, column, mark));
      return result;
    };
    return isTemporal(known) ? this.#withTimes(work, name, column, convert) : convert();
  }

  #timeNames(source: Columns): string[] {
    const { time, columns = {} } = this.options;
    const names = [...source.keys()];
    const find = (wanted: string): string => {
      // A logger's heading names its zone, which changes in summer.
      const rest = zoneInText(wanted)?.rest;
      const found =
        matchName(names, wanted) ?? (rest ? names.find((name) => zoneInText(name)?.rest === rest) : undefined);
      if (found !== undefined) return found;
      const message = `There is no column ${wanted}, only ${names.slice(0, 30).join(", ")}.`;
      throw new Fault("bad_data", "no_column", message, `${suggestion(wanted, names)}Correct \`time\`, or the header.`);
    };
    if (time !== undefined) return [time].flat().map(find);
    const name = matchName(names, "time");
    if (name === undefined) return [];
    // A column that is already called `time` needs no setting, if it holds dates.
    const column = source.get(name) as Column;
    const type = columns[name] ?? this.types.get(name) ?? typeOf(column);
    const dated =
      isTemporal(type) || (!columns[name] && !this.types.has(name) && textsOf(column, 20).some(looksLikeDate));
    if (dated) this.types.set(name, "timestamp");
    return dated ? [name] : [];
  }
}
