// The binary log from one place on, read as a replica reads it, with the rows of one table.
import { randomInt } from "node:crypto";
import { Readable } from "node:stream";
import type { AnyBinlogEvent, ColumnSchema, RowData, RowsEvent, TableMapEvent } from "@vlasky/zongji";
import { codeOf, Fault, messageOf } from "../../../../../../protocol/fault.js";
import { driver } from "../../../../../platform/driver.js";
import type { Cells } from "../changes/change-log.js";
import type { ReadOptions } from "../definition.js";
import { lacksPrivilege, type Place, type Setup } from "./capture-setup.js";
import { baseOf, type Column, fitsCode, hasUnclearLabels } from "./columns.js";
import { connectionOptions, mysqlFault } from "./connect.js";
import type { Mysql } from "./mysql.js";
import { type ValueReader, ValueReaders } from "./values.js";

export type Event =
  /** `created` tells a file from a later one of the same name. */
  | { kind: "file"; created: number }
  /** Everything before this place has been given, and no transaction is open. */
  | { kind: "boundary"; place: Place }
  | { kind: "begin"; millis: number }
  | { kind: "statement"; sql: string; schema: string }
  | { kind: "prepared"; xid: string }
  /** An event that is not understood, such as a LOAD DATA that was logged as a statement. */
  | { kind: "unknown" }
  | { kind: "row"; op: "insert" | "update" | "delete"; columns: Column[]; before?: Cells; after?: Cells };

/** The table's columns where the reading starts: known, to be taken from the log itself, or of no interest. */
export type Columns = Column[] | "from the log" | "no rows";

interface Shape {
  /** Those that are captured, and the place of each among all. */
  columns: Column[];
  places: number[];
  readers: ValueReader[];
}

type Item = { event: AnyBinlogEvent; shape?: Shape } | { error: unknown };

const ops = { WriteRows: "insert", UpdateRows: "update", DeleteRows: "delete" } as const;

export class Binlog {
  readonly #values: ValueReaders;

  constructor(
    db: Mysql,
    private readonly options: ReadOptions,
    private readonly setup: Setup,
    private readonly gap: (cause: string) => Fault,
  ) {
    this.#values = new ValueReaders(db);
  }

  /** It never ends of itself. */
  async *events(from: Place, columns: Columns): AsyncGenerator<Event> {
    let [place, isOpen] = [from, false];
    for await (const { event, shape } of this.#raw(from, columns)) {
      if (is(event, "Rotate")) {
        [place, isOpen] = [{ file: event.binlogName, offset: Number(event.position) }, false];
        continue;
      }
      if (is(event, "Heartbeat")) continue;
      if (is(event, "Format")) yield { kind: "file", created: event.timestamp };
      else if (is(event, "Gtid") || is(event, "AnonymousGtid") || is(event, "MariadbGtid")) {
        isOpen = is(event, "MariadbGtid") && !event.standalone;
        yield { kind: "begin", millis: event.timestamp };
        continue;
      } else if (is(event, "Query")) {
        if (/^(BEGIN$|XA START )/.test(event.query)) isOpen = true;
        if (/^(COMMIT$|ROLLBACK$|XA (COMMIT|ROLLBACK) )/.test(event.query)) isOpen = false;
        if (event.query !== "BEGIN") yield { kind: "statement", sql: event.query, schema: event.schema };
      } else if (is(event, "Xid")) isOpen = false;
      else if (is(event, "XaPrepare")) {
        isOpen = false;
        const parts = [event.xidGtrid, event.xidBqual].map((part) => `X'${part.toString("hex")}'`);
        if (!event.onePhase) yield { kind: "prepared", xid: `${parts},${event.xidFormatId}` };
      } else if (is(event, "Unknown")) {
        // The one that says that the server stopped is empty.
        if (event.size > 0) yield { kind: "unknown" };
      } else if (shape && "rows" in event) yield* this.#rows(event, shape);
      if (isOpen) continue;
      // What the server makes up for a reader has no place.
      if (event.nextPosition > place.offset) place = { ...place, offset: event.nextPosition };
      // An offset has 32 bits. After a huge transaction has overrun them, the next place is in the next file.
      else if (event.nextPosition > 0 && !is(event, "Format")) continue;
      yield { kind: "boundary", place };
    }
  }

  async *#rows(event: AnyBinlogEvent & RowsEvent & { rows: unknown[] }, shape: Shape): AsyncGenerator<Event> {
    const op = ops[event.getTypeName() as keyof typeof ops];
    const { columns, places, readers } = shape;
    const { columns_present_bitmap: first, columns_present_bitmap2: second = first } = Object(event);
    const has = (bitmap: Buffer, at: number): boolean => (((bitmap[at >> 3] ?? 0) >> (at & 7)) & 1) === 1;
    if (!places.every((at) => has(first, at) && has(second, at)))
      throw this.gap("a session whose binlog_row_image is not FULL logged only part of a row");
    const cellsOf = async (row: RowData): Promise<Cells> => {
      const cells: Cells = [];
      for (const at of places) {
        const cell = row[at] === null ? null : (readers[at] as ValueReader).read(row[at] as never);
        cells.push(cell instanceof Promise ? await cell : cell);
      }
      return cells;
    };
    for (const row of event.rows as RowData[]) {
      const { before, after } =
        op === "update" ? row : op === "insert" ? { before: undefined, after: row } : { before: row, after: undefined };
      yield {
        ...{ kind: "row", op, columns },
        before: before ? await cellsOf(before as RowData) : undefined,
        after: after ? await cellsOf(after as RowData) : undefined,
      };
    }
  }

  #shapeOf(event: TableMapEvent, known: Column[] | "from the log"): Shape {
    const logged = event.hasSelfDescribingMetadata() ? event.buildColumnSchemas() : undefined;
    const all = known === "from the log" ? logged?.map((schema) => this.#columnOf(schema)) : known;
    if (!all || (!logged && all.some(hasUnclearLabels)))
      throw this.gap("rows were written between two changes of the columns, and binlog_row_metadata was not FULL");
    const wires = event.columnTypes.map((code, at) => {
      const metadata = event.columnsMetadata[at] ?? {};
      return { type: Number(metadata.type ?? code), metadata };
    });
    if (!all.every((column, at) => fitsCode(column, wires[at]?.type ?? -1)))
      throw this.gap("the table's columns were changed by a statement that was not logged");
    // MariaDB logs hidden columns of its own after the table's.
    const readers = wires.map((wire, at) => {
      const column = all[at] ?? { name: "", type: "bigint", charset: null };
      const labels = hasUnclearLabels(column) ? (logged?.[at]?.ENUM_VALUES ?? logged?.[at]?.SET_VALUES) : undefined;
      return this.#values.of(column, wire, labels);
    });
    const places = all.flatMap(({ isVirtual }, at) => (isVirtual ? [] : [at]));
    return { columns: all.filter(({ isVirtual }) => !isVirtual), places, readers };
  }

  /** The log does not say which columns are virtual, nor which bytes are a UUID or an address. */
  #columnOf({ COLUMN_NAME: name, COLUMN_TYPE: type, CHARACTER_SET_NAME: charset }: ColumnSchema): Column {
    const now = this.setup.columns.find((column) => column.name === name);
    if (now && type.startsWith("binary") && /^(uuid|inet[46])$/.test(baseOf(now))) return now;
    return { name, type, charset, isVirtual: now?.isVirtual || /^DB_ROW_HASH_\d+$/.test(name) };
  }

  /** The library reads ahead, maybe past a change of the columns. So its errors too wait their turn. */
  async *#raw(from: Place, columns: Columns): AsyncGenerator<{ event: AnyBinlogEvent; shape?: Shape }> {
    const { default: Reader } = await driver("@vlasky/zongji", import("@vlasky/zongji"));
    const reader = new Reader(connectionOptions(this.options));
    const socket = (): Readable | undefined => Object(reader.connection).stream;
    const queue = new Readable({ objectMode: true, highWaterMark: 64, read: () => socket()?.resume() });
    const put = (item: Item): void => void (queue.push(item) || socket()?.pause());
    const fail = (error: unknown): void => put({ error });
    const shapes = new Map<number, Shape>();

    const describe = (event: TableMapEvent): void => {
      const shape = shapes.get(event.tableId) ?? this.#shapeOf(event, columns as Column[] | "from the log");
      shapes.clear();
      shapes.set(event.tableId, shape);
      Object.assign(reader.tableMap[event.tableId] ?? {}, {
        columns: shape.readers.map(({ info }, at) => ({ ...info, name: at })),
        columnSchemas: shape.readers.map(({ schema }) => ({ ...schema })),
      });
    };
    // Left to itself, it would read old rows by the catalog as it is now.
    Object.assign(reader, {
      _fetchTableInfo({ tableId, tableName, schemaName, columnCount }: TableMapEvent, next: () => void): void {
        const columnSchemas = Array.from({ length: columnCount }, () => ({}) as ColumnSchema);
        reader.tableMap[tableId] = { tableName, parentSchema: schemaName, columnSchemas };
        next();
      },
    });
    reader.on("error", fail).on("binlog", (event) => {
      try {
        if (is(event, "TableMap")) describe(event);
        else put({ event, shape: "tableId" in event ? shapes.get(event.tableId) : undefined });
      } catch (error) {
        fail(error);
      }
    });
    // The server's refusal of the request would otherwise be thrown where nothing catches it.
    reader.on("ready", () => Object.assign(Object(reader).BinlogClass.prototype, { onResult: fail }));

    const { schema, table, ignoresCase } = this.setup;
    const names = { [schema]: [table], ...(ignoresCase && { [schema.toLowerCase()]: [table, table.toLowerCase()] }) };
    // The server drops a replica that has the same ID, so this one is far from those that people choose.
    const serverId = randomInt(2 ** 31, 2 ** 32);
    reader.start({
      serverId,
      filename: from.file,
      position: from.offset,
      includeSchema: columns === "no rows" ? {} : names,
    });
    // A heartbeat shows the server that we have gone. The timeout lets it wait while we write.
    reader.connection?.query(
      "SET @master_heartbeat_period = 1000000000, net_write_timeout = 3600",
      (error) => error && fail(error),
    );
    try {
      for await (const item of queue as AsyncIterable<Item>) {
        if ("error" in item) throw this.#faultOf(item.error);
        yield item;
      }
    } finally {
      // Its own `stop` would KILL the connection by a number, which behind a proxy may be someone else's.
      socket()?.destroy();
      reader.connection?.destroy();
      reader.connection = null;
      const control = reader.ctrlConnection;
      await new Promise((resolve) => control?.end(resolve));
      reader.stop();
    }
  }

  #faultOf(error: unknown): Fault {
    const [{ errno, fatal }, message] = [Object(error), messageOf(error).replace(/\.$/, "")];
    const setting = /binlog_transaction_compression|binlog_row_value_options/.exec(message)?.[0];
    if (error instanceof Fault) return error;
    if (errno === 1236) return this.gap(`it was purged or reset. The server says: ${message}`);
    if (errno === 1227 || errno === 1045) return lacksPrivilege(this.setup.user, "REPLICATION SLAVE");
    if (setting) return this.gap(`a session had set ${setting}`);
    const isConnection = errno !== undefined || fatal || /^(E[A-Z]+$|PROTOCOL_)/.test(codeOf(error) ?? "");
    return isConnection ? mysqlFault(error, this.options) : this.gap(`an event could not be read: ${message}`);
  }
}

function is<Name extends ReturnType<AnyBinlogEvent["getTypeName"]>>(
  event: AnyBinlogEvent,
  name: Name,
): event is Extract<AnyBinlogEvent, { getTypeName(): Name }> {
  return event.getTypeName() === name;
}
