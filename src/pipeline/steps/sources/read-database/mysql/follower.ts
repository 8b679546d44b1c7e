// One pass over the binary log, from a saved position to a mark.
import type { Fault } from "../../../../../../protocol/fault.js";
import type { CaptureRun, Position } from "../changes/capture.js";
import type { ChangeLog } from "../changes/change-log.js";
import type { Binlog, Event } from "./binlog.js";
import type { Place, Setup } from "./capture-setup.js";
import { type Column, fieldOf } from "./columns.js";
import { type Effect, effectOf } from "./statements.js";

/** A place in the log, and the table's columns there. */
export interface Mark {
  place: Place;
  columns: Column[];
}

export interface BinlogPosition extends Position, Mark {
  identity: string;
  /** When the place's file was started. */
  created: number;
  /** The XA transactions that await their commit, and whether each has rows in our log. */
  prepared: Record<string, boolean>;
}

/** A file's number and an offset in it, as one number that rises with the log. */
export const numberOf = ({ file, offset }: Place): bigint =>
  (BigInt(/\d*$/.exec(file)?.[0] ?? 0) << 32n) + BigInt(offset);

export const atLeast = (floor: bigint, place: Place): bigint => (numberOf(place) > floor ? numberOf(place) : floor);

const textOf = ({ file, offset }: Place): string => `${file}:${offset}`;

/** A statement that changes the columns, and where it ends. */
interface Reshape {
  end: bigint;
  columns: Effect["columns"];
}

export class Follower {
  readonly #position: BinlogPosition;
  /** False between two changes of the columns that say too little to work them out. */
  #areColumnsKnown = true;
  #described?: Column[];
  #transaction = { millis: 0, isLogged: false, reshapes: false };
  #uncommitted: { rows: number; from: Place };
  /** Every change of the columns from the first one to the mark. */
  #reshapes?: Reshape[];

  constructor(
    private readonly run: CaptureRun,
    private readonly binlog: Binlog,
    private readonly log: ChangeLog,
    private readonly setup: Setup & { chunk: number; gap(cause: string): Fault },
    position: BinlogPosition,
    private readonly mark: Mark,
  ) {
    this.#position = structuredClone(position);
    this.#uncommitted = { rows: 0, from: position.place };
  }

  async read(): Promise<BinlogPosition> {
    const [position, { columns }] = [this.#position, this.mark];
    await this.log.describe(position.columns.filter(({ isVirtual }) => !isVirtual).map(fieldOf));
    while (await this.#readToReshape()) await this.#workOutColumns();
    await this.#flush();
    if (JSON.stringify(position.columns) !== JSON.stringify(columns))
      position.stale ??= "the table's columns were changed";
    return { ...position, columns };
  }

  /** Returns true after a statement that changed the columns, and false at the mark. */
  async #readToReshape(): Promise<boolean> {
    const position = this.#position;
    let isFirstFile = true;
    for await (const event of this.binlog.events(
      position.place,
      this.#areColumnsKnown ? position.columns : "from the log",
    )) {
      if (event.kind === "file") {
        if (isFirstFile && event.created !== position.created)
          throw this.setup.gap("it was reset, or the server was restored");
        [isFirstFile, position.created] = [false, event.created];
      } else if (event.kind === "boundary") {
        const { reshapes } = this.#transaction;
        this.#transaction = { ...this.#transaction, isLogged: false, reshapes: false };
        position.place = event.place;
        if (reshapes) return true;
        if (numberOf(event.place) >= numberOf(this.mark.place)) break;
        if (this.#uncommitted.rows >= this.setup.chunk && this.#areColumnsKnown) await this.#checkpoint();
      } else await this.#apply(event);
    }
    return false;
  }

  async #apply(event: Exclude<Event, { kind: "file" | "boundary" }>): Promise<void> {
    const [position, transaction] = [this.#position, this.#transaction];
    if (event.kind === "begin") transaction.millis = event.millis;
    else if (event.kind === "unknown") position.stale ??= "the binary log has an event that may have changed any table";
    else if (event.kind === "prepared") position.prepared[event.xid] = transaction.isLogged;
    else if (event.kind === "statement") await this.#statement(event.sql, event.schema);
    else {
      if (event.columns !== this.#described && JSON.stringify(event.columns) !== JSON.stringify(this.#described))
        await this.log.describe(event.columns.map(fieldOf));
      this.#described = event.columns;
      // The log's own account of the columns leaves some types and character sets to a guess.
      if (!this.#areColumnsKnown) position.stale ??= "rows were written between two changes of the columns";
      this.#begin();
      await this.log.change(event.op, event.before, event.after);
    }
  }

  async #statement(sql: string, schema: string): Promise<void> {
    const [position, transaction] = [this.#position, this.#transaction];
    if (sql.startsWith("ROLLBACK") && transaction.isLogged) position.stale ??= "rows that were logged were rolled back";
    const [, outcome, xid = ""] = /^XA (COMMIT|ROLLBACK) (\S+)$/.exec(sql) ?? [];
    if (outcome) {
      const isLogged = position.prepared[xid];
      delete position.prepared[xid];
      if (outcome === "ROLLBACK" && isLogged) position.stale ??= "a prepared XA transaction was rolled back";
      // MySQL's snapshot waits for those that wrote to the table.
      if (outcome === "COMMIT" && isLogged === undefined && this.setup.isMariadb)
        position.stale ??= "an XA transaction from before the snapshot was committed";
    }
    const { truncates, writes, alters, columns } = effectOf(sql, schema, this.setup);
    if (writes === "here") throw this.setup.gap("a session whose binlog_format is not ROW wrote to the table");
    if (writes)
      position.stale ??=
        "a session whose binlog_format is not ROW may have written to the table through a trigger or view";
    if (alters) position.stale ??= "the table was altered in a way that logs no rows";
    if (columns !== undefined) transaction.reshapes = true;
    if (!truncates) return;
    this.#begin();
    await this.log.truncate();
  }

  /** Comes before each row of our log. */
  #begin(): void {
    const [position, transaction] = [this.#position, this.#transaction];
    this.#uncommitted.rows++;
    if (transaction.isLogged) return;
    const number = atLeast(BigInt(position.floor), position.place);
    this.log.begin(number, BigInt(transaction.millis) * 1000n);
    [position.floor, transaction.isLogged] = [`${number + 1n}`, true];
  }

  /** The columns here are those at the mark, less any that later statements add at the end. */
  async #workOutColumns(): Promise<void> {
    const { place } = this.#position;
    this.#reshapes ??= await this.#findReshapes(place);
    const later = this.#reshapes.filter(({ end }) => end > numberOf(place));
    const added = later.reduce((sum, { columns }) => sum + Number(columns), 0);
    this.#areColumnsKnown = later.every(({ columns }) => columns !== "any");
    if (this.#areColumnsKnown) this.#position.columns = this.mark.columns.slice(0, this.mark.columns.length - added);
  }

  async #findReshapes(from: Place): Promise<Reshape[]> {
    const found: Reshape[] = [];
    let columns: Effect["columns"];
    for await (const event of this.binlog.events(from, "no rows")) {
      if (event.kind === "statement") columns ??= effectOf(event.sql, event.schema, this.setup).columns;
      if (event.kind !== "boundary") continue;
      if (columns !== undefined) found.push({ end: numberOf(event.place), columns });
      columns = undefined;
      if (numberOf(event.place) >= numberOf(this.mark.place)) break;
    }
    return found;
  }

  async #flush(): Promise<void> {
    const [{ rows, from }, { place }] = [this.#uncommitted, this.#position];
    await this.log.flush();
    if (rows > 0) this.run.context.covered(this.run.name, textOf(from), textOf(place));
    this.#uncommitted = { rows: 0, from: place };
  }

  async #checkpoint(): Promise<void> {
    await this.#flush();
    this.run.save(structuredClone(this.#position));
    await this.run.context.checkpoint();
  }
}
