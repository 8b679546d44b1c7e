import { Fault } from "../../../../protocol/fault.js";
import { plural } from "../../../platform/text/format.js";
import { type Batch, batchOf, columnsOf, groupRows, keep, namesOf, take } from "../../../table/batch.js";
import { columnOf, readerOf, typeOf, valuesOf } from "../../../table/column.js";
import type { FormatOptions, Piece } from "../../../table/formats/format.js";
import { readText } from "../../../table/formats/read.js";
import { formatNamed, withDefaults } from "../../../table/formats/registry.js";
import type { Spelling } from "../../../table/spelling.js";
import type { Type } from "../../../table/types.js";
import { Typing, type TypingOptions } from "../../../table/typing.js";
import type { StepContext } from "../../step.js";

export type RecordFeedOptions = TypingOptions & FormatOptions & { format?: string };

const repeated = (text: string, rows: number): ReturnType<typeof columnOf> => columnOf("text", Array(rows).fill(text));

/** In a backfill, the rows whose time is in the run's interval. */
export function inInterval(batch: Batch, { run }: StepContext): Batch {
  if (run.trigger !== "backfill") return batch;
  const time = columnsOf(batch).get("time");
  if (!time || typeOf(time) !== "timestamp") {
    throw new Fault("usage", "no_time", "A backfill picks rows by their time, and these have none.", "Set `time`.");
  }
  const read = readerOf(time) as (row: number) => bigint;
  const [from, to] = [BigInt(run.interval.from) * 1000n, BigInt(run.interval.to) * 1000n];
  return keep(batch, (row) => read(row) >= from && read(row) < to);
}

/** What every source does with the records that it finds: types them, and quarantines those that do not fit. */
export class RecordFeed {
  readonly #typing: Typing;
  readonly #noted = new Set<string>();
  readonly #badCells = new Map<string, number>();

  constructor(
    private readonly options: RecordFeedOptions,
    private readonly context: StepContext,
  ) {
    this.#typing = new Typing(
      withDefaults(options.format, options),
      new Map(context.state.get<[string, Type][]>("types")),
    );
  }

  /** A piece's rows that fit. If it throws, nothing of the piece was taken. `spelling` learns from it. */
  admit(
    { rows, lines, broken, passed, notes = [] }: Omit<Piece, "length">,
    source: string,
    spelling: Spelling = {},
  ): Batch | undefined {
    const { context } = this;
    const typed = rows && this.#typing.apply(rows, spelling);
    const place = (line?: number): string => (line === undefined ? source : `${source}:${line}`);
    if (passed?.length)
      context.log(
        "info",
        `${source}: passed over ${JSON.stringify(passed.join("\n").slice(0, 200))} around the header.`,
      );
    for (const note of notes) context.log("warn", `${source}: ${note}`);
    if (broken.length > 0) {
      const texts = batchOf([
        [
          "_line",
          columnOf(
            "text",
            broken.map(({ text }) => text),
          ),
        ],
      ]);
      context.reject(texts, new Map(broken.map(({ line, reason }, row) => [row, `${place(line)}: ${reason}`])));
    }
    if (!rows || !typed) return undefined;
    for (const note of typed.notes.filter((one) => !this.#noted.has(one))) {
      this.#noted.add(note);
      context.log("warn", `${source}: ${note}`);
    }
    for (const [name, count] of typed.badCells) this.#badCells.set(name, (this.#badCells.get(name) ?? 0) + count);
    if (this.#typing.types.size > 0) context.state.set("types", [...this.#typing.types]);
    if (typed.reasons.size === 0) return typed.batch;
    const kept = columnsOf(rows.batch);
    // A replay must read `1.234` and `03/04/2026` as the rest of their file did.
    const { mark, order, counts } = spelling;
    const { format, time_format } = this.options;
    const lacksYear = format === "syslog" || (time_format?.includes("%") && !/%[YyF]/.test(time_format));
    const writtenAt = lacksYear ? spelling.writtenAt : undefined;
    if (mark === "," || order || writtenAt)
      kept.set("_spelling", repeated(JSON.stringify({ mark, order, counts, writtenAt }), rows.batch.numRows));
    const reasons = new Map([...typed.reasons].map(([row, reason]) => [row, `${place(lines?.[row])}: ${reason}`]));
    return context.reject(batchOf(kept), reasons, typed.batch);
  }

  /** Puts the count of bad cells in the run's record. A source calls it before each commit. */
  async save(): Promise<void> {
    if (this.#badCells.size === 0) return;
    const counts = [...this.#badCells];
    const failed = counts.reduce((sum, [, count]) => sum + count, 0);
    const where = counts.slice(0, 10).map(([name, count]) => `${count} in ${name}`);
    this.context.checked({ check: "bad_cells", action: "warn", failed });
    this.context.log(
      "warn",
      `${plural(failed, "bad cell")} became null: ${where.join(", ")}. _bad_cells has the text.`,
    );
    this.#badCells.clear();
  }

  /** Takes rows that it once rejected through the options as they are now. */
  async replay(batch: Batch): Promise<void> {
    const columns = columnsOf(batch);
    const texts = columns.get("_line");
    if (texts) return this.#replayLines(valuesOf(texts) as string[]);
    const spellings = valuesOf(columns.get("_spelling") ?? repeated("{}", batch.numRows));
    columns.delete("_spelling");
    for (const [spelling, members] of groupRows(batch.numRows, (row) => String(spellings[row]))) {
      const part = take(batchOf(columns), members);
      const rows = {
        batch: part,
        untyped: new Set(namesOf(part).filter((name) => typeOf(columns.get(name) ?? repeated("", 0)) === "text")),
        localized: true,
      };
      const typed = this.admit({ rows, broken: [] }, "replay", JSON.parse(spelling));
      if (typed) await this.context.emit(typed);
    }
  }

  async #replayLines(texts: string[]): Promise<void> {
    const { format, pattern } = this.options;
    const own = format && formatNamed(format).line ? format : pattern && "lines";
    const bytes = Buffer.from(texts.map((text) => (own ? text : text.replaceAll("\n", "\\n"))).join("\n"));
    for await (const piece of readText(
      [bytes],
      own ?? "ndjson",
      { ...this.options, skip: 0 },
      { offset: 0, line: 0 },
      () => true,
    )) {
      if (!own) for (const line of piece.broken) line.reason = "the line still cannot be read as a row";
      const typed = this.admit(piece, "replay");
      if (typed) await this.context.emit(typed);
    }
  }
}
