import { messageOf } from "../../../protocol/fault.js";
import { type Batch, batchOf, columnsOf } from "../../table/batch.js";
import { columnOf } from "../../table/column.js";
import { csvLine } from "../../table/formats/csv/line.js";
import type { MessageOptions, MessageParser } from "../../table/formats/format.js";
import { recordStartOf } from "../../table/formats/line-records.js";
import { messageOfLines, messageParser } from "../../table/formats/message.js";
import { formatNamed } from "../../table/formats/registry.js";
import { batchesOfSparse } from "../../table/rows/batches.js";
import { addObjects } from "../../table/rows/objects.js";
import { Write } from "../../table/rows/write.js";
import { TimeParser } from "../../table/time.js";
import { type Frame, restoreReading } from "./frames.js";
import type { LineOptions } from "./line-options.js";

const limits = { max_tables: 1000, max_columns: 1000 };
const [database, table] = ["live", "rows"];
/** A write takes only so many bad lines. */
const framesPerWrite = 5000;
const mostSenders = 100;
/** The formats in which the end of a line cannot be read as a line. */
const showsItsStart = ["nmea", "ndjson", "json"];

/** What a format remembers from one line to the next, by sender. */
export type Memories = [sender: string, memory: Record<string, unknown>][];

export interface BadFrame {
  frame: Frame;
  reason: string;
}

/** Turns frames into rows, by the rules for messages. A frame that cannot be read costs only itself. */
export class FrameParser {
  readonly #times: TimeParser;
  readonly #memories: Map<string, Record<string, unknown>>;
  readonly #namesTables: boolean;
  /** Set where each line of a datagram stands alone. */
  readonly #splitsLines: boolean;

  private constructor(
    private readonly options: Partial<LineOptions>,
    private readonly parse: MessageParser,
    memories: Memories,
  ) {
    const format = formatNamed(options.format ?? "lines");
    this.#times = new TimeParser(options);
    this.#memories = new Map(memories);
    this.#namesTables = format.namesTables === true;
    this.#splitsLines = /^(csv|line_protocol)$/.test(format.name) || (!!format.line && !recordStartOf(format, {}));
  }

  static async open(options: Partial<LineOptions>, memories: Memories = []): Promise<FrameParser> {
    const { format = "lines" } = options;
    const csv = { name: "csv", infersTypes: () => true };
    return new FrameParser(
      options,
      format === "csv" ? messageOfLines(csv, csvLine) : await messageParser(format),
      memories,
    );
  }

  get memories(): Memories {
    return [...this.#memories].filter(([, memory]) => Object.keys(memory).length > 0);
  }

  *read(frames: Frame[]): Generator<{ batches: Batch[]; bad: BadFrame[] }> {
    const parts = frames.flatMap((frame) => this.#partsOf(frame));
    for (let start = 0; start < parts.length; start += framesPerWrite) {
      const write = new Write(database, limits, 0);
      const bad = parts.slice(start, start + framesPerWrite).flatMap((frame) => {
        const reason = frame.bad ?? this.#add(frame, write);
        return reason === undefined ? [] : { frame, reason };
      });
      const batches = write
        .finish()
        .flatMap((rows) => [...batchesOfSparse([rows])].map((batch) => this.#named(batch, rows.table)));
      yield { batches, bad };
    }
  }

  #partsOf(frame: Frame): Frame[] {
    if (frame.bytes === undefined) return frame.reading ? [frame] : [];
    if (frame.bad || !this.#splitsLines || !/[\r\n]/.test(frame.bytes)) return [frame];
    return frame.bytes.split(/[\r\n]+/).map((bytes) => ({ ...frame, bytes }));
  }

  /** Returns why it could not. */
  #add({ at, bytes = "", reading, sender = "", mayLackStart }: Frame, write: Write): string | undefined {
    const { sender: column, format = "lines" } = this.options;
    if (mayLackStart && !showsItsStart.includes(format))
      return "it is the first line that was heard, and may lack its start";
    const options: MessageOptions = {
      ...this.options,
      table,
      times: this.#times,
      memory: this.#memoryOf(sender),
      onRow: column ? (rows, row) => rows.beside(column, "text").add(row, sender) : undefined,
    };
    write.now = at;
    try {
      if (reading) addObjects(restoreReading(reading), write, options);
      else this.parse(Buffer.from(bytes, "latin1"), write, options);
      return write.rejections.splice(0)[0]?.reason;
    } catch (error) {
      return messageOf(error);
    }
  }

  #memoryOf(sender: string): Record<string, unknown> {
    const known = this.#memories.get(sender);
    if (known) return known;
    const [oldest = ""] = this.#memories.keys();
    if (this.#memories.size >= mostSenders) this.#memories.delete(oldest);
    const memory = {};
    this.#memories.set(sender, memory);
    return memory;
  }

  /** Where the format names tables, that name becomes a column. */
  #named(batch: Batch, name: string): Batch {
    if (!this.#namesTables) return batch;
    const names = columnOf("text", Array(batch.numRows).fill(decodeURIComponent(name.slice(database.length + 1))));
    return batchOf([...columnsOf(batch), ["_measurement", names]]);
  }
}
