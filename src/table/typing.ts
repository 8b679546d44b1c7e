import { Fault } from "../../protocol/fault.js";
import { suggestion } from "../platform/text/suggest.js";
import { type Batch, batchOf, columnsOf, matchName, namesOf } from "./batch.js";
import { asBuffer, type Column, columnOf, readerOf, typeOf } from "./column.js";
import { convertColumn, Reasons, textReader } from "./convert.js";
import { typeColumn } from "./infer.js";
import { type DecimalMark, markOf, plainNumber } from "./numbers.js";
import { type DateOrder, dateOrderOf, looksLikeDate, type TimeOptions, TimeParser } from "./time.js";
import { timeColumns } from "./time-column.js";
import { isTemporal, type Type } from "./types.js";
import { isBlank } from "./value-types.js";

export interface TypingOptions extends TimeOptions {
  /** The column that becomes `time`, or those that do together, such as a date and a time of day. */
  time?: string | string[];
  columns?: Record<string, Type>;
  decimal?: DecimalMark;
}

/** Rows as a reader found them. */
export interface RawBatch {
  batch: Batch;
  /** Text columns whose type is to be inferred. The others have theirs already. */
  untyped: ReadonlySet<string>;
  /** Whether numbers may be spelled as people type them, as in CSV but not in JSON. */
  localized?: boolean;
  /** Set for CSV that quotes even its numbers, where `""` is no sign of a text column. */
  quotesAll?: boolean;
}

/** How one file spells numbers and dates, once its values have shown that. */
export interface Spelling {
  mark?: DecimalMark;
  order?: DateOrder;
  /** For each column of local times, where it stood at the last change of clocks. */
  reached?: Record<string, number>;
}

function textsOf(column: Column, limit = column.length): string[] {
  const read = readerOf(column);
  const values = Array.from({ length: Math.min(limit, column.length) }, (_, row) => read(row));
  return values.filter((value) => typeof value === "string" && !isBlank(value)) as string[];
}

/** Says why a column that looks numeric was kept as text. */
function whyText(name: string, column: Column, mark?: DecimalMark): string[] {
  const texts = textsOf(column, 2000);
  const odd = texts.filter((text) => plainNumber(text, mark) === undefined);
  if (odd.length === 0 || odd.length * 2 > texts.length) return [];
  return [
    `${name} is kept as text because of values such as ${JSON.stringify(odd[0]?.slice(0, 40))}. To have numbers, give its type in \`columns\`.`,
  ];
}

/** Turns readers' batches into typed ones. A column's type only ever widens, in `types`, which the caller keeps. */
export class Typing {
  readonly #times: TimeParser;

  constructor(
    private readonly options: TypingOptions,
    readonly types = new Map<string, Type>(),
  ) {
    this.#times = new TimeParser(options);
  }

  /** Rows with a reason hold nulls in place of their misfits, and are for the caller to set aside. */
  apply(raw: RawBatch, spelling: Spelling = {}): { batch: Batch; reasons: Reasons; notes: string[] } {
    const reasons = new Reasons();
    const notes: string[] = [];
    const source = columnsOf(raw.batch);
    const [time, ...moreTime] = this.#timeNames(raw);
    if (time !== undefined && moreTime.length > 0) {
      const parts = [time, ...moreTime].map((name) => textReader(source.get(name) as Column));
      const joined = Array.from({ length: raw.batch.numRows }, (_, row) => parts.map((read) => read(row)?.trim()));
      source.set(
        time,
        columnOf(
          "text",
          joined.map((texts) => (texts.every(Boolean) ? texts.join(" ") : null)),
        ),
      );
      for (const name of moreTime) source.delete(name);
    }
    const declared = this.options.columns ?? {};
    const typed: (readonly [string, Column])[] = [];
    const { zone } = this.#times;
    for (const [name, column] of source) {
      if (zone) zone.reached = new Map(Object.entries(spelling.reached ?? {})).get(name);
      const wanted = declared[matchName(Object.keys(declared), name) ?? ""];
      if (name === time || (wanted && isTemporal(wanted))) this.#findOrder(column, spelling);
      if (name === time) {
        typed.push(...timeColumns(name, column, this.#times, reasons));
        this.#noteReached(name, spelling);
        continue;
      }
      // Another column called `time` gives way, and is kept.
      const target = time !== undefined && name.toLowerCase() === "time" ? `${name}_original` : name;
      const known = wanted ?? this.types.get(name) ?? "null";
      const isText = typeOf(column) === "text";
      if (raw.untyped.has(name) || (isText && known !== "null")) {
        const mark = raw.localized && known !== "text" ? this.#findMark(raw, name, spelling) : undefined;
        const result = typeColumn(
          name,
          column,
          known,
          wanted !== undefined,
          { mark, times: this.#times, quotesAll: raw.quotesAll },
          reasons,
        );
        const open = known === "null" && typeOf(result) === "text" && textsOf(column).length === 0;
        if (!wanted && !open) this.types.set(name, typeOf(result));
        if (!wanted && !open && raw.untyped.has(name) && known !== "text" && typeOf(result) === "text")
          notes.push(...whyText(name, column, mark));
        typed.push([target, result]);
      } else {
        typed.push([target, wanted ? convertColumn(name, column, wanted, reasons, { times: this.#times }) : column]);
      }
      this.#noteReached(name, spelling);
    }
    return { batch: batchOf(typed), reasons, notes };
  }

  #noteReached(name: string, spelling: Spelling): void {
    const reached = this.#times.zone?.reached;
    if (reached !== undefined) spelling.reached = { ...spelling.reached, [name]: reached };
  }

  #timeNames({ batch }: RawBatch): string[] {
    const { time, columns = {} } = this.options;
    const names = namesOf(batch);
    const find = (wanted: string): string => {
      const found = matchName(names, wanted);
      if (found !== undefined) return found;
      const message = `There is no column ${wanted}, only ${names.slice(0, 30).join(", ")}.`;
      throw new Fault("bad_data", "no_column", message, `${suggestion(wanted, names)}Correct \`time\`, or the header.`);
    };
    if (time !== undefined) return [time].flat().map(find);
    const name = matchName(names, "time");
    if (name === undefined) return [];
    // A column that is already called `time` needs no setting, if it holds dates.
    const column = columnsOf(batch).get(name) as Column;
    const type = columns[name] ?? this.types.get(name) ?? typeOf(column);
    const dated =
      isTemporal(type) || (!columns[name] && !this.types.has(name) && textsOf(column, 20).some(looksLikeDate));
    if (dated) this.types.set(name, "timestamp");
    return dated ? [name] : [];
  }

  #findOrder(column: Column, spelling: Spelling): void {
    if (!spelling.order && textsOf(column, 20).some((text) => /^\s*\d\d?[-/]\d/.test(text))) {
      spelling.order = textsOf(column).map(dateOrderOf).find(Boolean);
    }
    this.#times.order = spelling.order;
  }

  /** A column's own values decide, then the rest of the file's. `1.234` alone is a fraction; `1,234` is refused. */
  #findMark({ batch }: RawBatch, name: string, spelling: Spelling): DecimalMark {
    if (this.options.decimal) return this.options.decimal;
    const columns = columnsOf(batch);
    const column = columns.get(name) as Column;
    const hasComma = (values: Uint8Array): boolean => asBuffer(values).includes(0x2c);
    if (spelling.mark !== "," && ![...columns.values()].some(({ values }) => values && hasComma(values))) return ".";
    const proven = (texts: string[]): DecimalMark | undefined => {
      const marks = texts.map(markOf);
      const [points, commas] = [".", ","].map((mark) => marks.filter((other) => other === mark).length) as [
        number,
        number,
      ];
      // A few numbers among words prove nothing.
      if (marks.filter((mark, at) => mark || /^[\d\s+-]+$/.test(texts[at] ?? "")).length * 2 <= texts.length) return;
      return points + commas === 0 ? undefined : commas > points ? "," : ".";
    };
    const sample = 2000;
    const own = proven(textsOf(column, sample));
    spelling.mark ??= own ?? [...columns.values()].map((other) => proven(textsOf(other, sample))).find(Boolean);
    const mark = own ?? spelling.mark ?? (hasComma(column.values) ? proven(textsOf(column)) : ".");
    const unclear = mark ? undefined : textsOf(column).find((text) => text.includes(",") && markOf(text) === "either");
    if (unclear === undefined) return mark ?? ".";
    const message = `In column ${name}, the comma of ${unclear} could mark decimals or thousands.`;
    throw new Fault("bad_data", "ambiguous_number", message, 'Set decimal to "," or ".".');
  }
}
