// MySQL's and MariaDB's changes. Nothing is made on the server: the position is ours alone.
import { Fault } from "../../../../../../protocol/fault.js";
import { formatDuration } from "../../../../../platform/text/format.js";
import { type CaptureRun, type ChangeSource, columnFilter, type Snapshot } from "../changes/capture.js";
import { ChangeLog } from "../changes/change-log.js";
import type { ReadOptions } from "../definition.js";
import { Binlog } from "./binlog.js";
import {
  findColumns,
  findSetup,
  isDenied,
  lacksPrivilege,
  logStatus,
  type Place,
  type Setup,
} from "./capture-setup.js";
import { type Column, fieldOf, selectionOf } from "./columns.js";
import { quote } from "./connect.js";
import { atLeast, type BinlogPosition, Follower, type Mark, numberOf } from "./follower.js";
import { type Mysql, openMysql } from "./mysql.js";

const triesOfEachLock = 3;

export class MysqlChanges implements ChangeSource<BinlogPosition, Mark> {
  #setup!: Setup;
  #prepared: BinlogPosition["prepared"] = {};

  constructor(
    private readonly db: Mysql,
    private readonly options: ReadOptions,
  ) {}

  async problems(): Promise<Fault[]> {
    this.#setup = await findSetup(this.db, this.options);
    return this.#setup.problems;
  }

  async finding(): Promise<string> {
    const { problems, keptSeconds, isMariadb } = this.#setup;
    if (problems.length > 0) return "";
    const unreadable = (cause: string): Fault =>
      new Fault("integrity", "source_gap", `The binary log: ${cause}.`, "Try again.");
    await this.#createdAt(new Binlog(this.db, this.options, this.#setup, unreadable), await logStatus(this.db));
    if (!isMariadb) await this.#mayLock();
    const kept = keptSeconds > 0 ? `for ${formatDuration(keptSeconds * 1000)}` : "until it is purged";
    return `The server keeps its binary log ${kept}.`;
  }

  preview(run: CaptureRun): Promise<void> {
    return this.#copy(run, this.#setup.columns);
  }

  async resume(run: CaptureRun, saved: BinlogPosition | undefined): Promise<BinlogPosition | undefined> {
    if (saved && saved.identity !== this.#setup.identity)
      throw this.#gap(run, "the server, its binlog_checksum, the table or its key is not what it was");
    return saved;
  }

  async follow(run: CaptureRun, position: BinlogPosition, until?: Mark): Promise<BinlogPosition> {
    const mark = until ?? (await this.#end());
    if (numberOf(mark.place) < numberOf(position.place))
      throw this.#gap(run, "it was reset, or the server was restored");
    const setup = { ...this.#setup, chunk: this.options.chunk, gap: (cause: string) => this.#gap(run, cause) };
    const next = await new Follower(run, this.#binlog(run), this.#logOf(run), setup, position, mark).read();
    this.#prepared = next.prepared;
    return next;
  }

  async snapshot(run: CaptureRun): Promise<Snapshot<BinlogPosition, Mark>> {
    const { db } = this;
    await db.rows("SET net_write_timeout = 3600");
    const mark = await this.#startSnapshot();
    const created = await this.#createdAt(this.#binlog(run), mark.place);
    const copy = async (floor: bigint): Promise<BinlogPosition> => {
      const position = atLeast(floor, mark.place);
      await this.#copy(run, mark.columns, position);
      await db.rows("COMMIT");
      // The snapshot takes out the rows of those that are not yet committed.
      const prepared = Object.fromEntries(Object.entries(this.#prepared).filter(([, isLogged]) => !isLogged));
      return { ...mark, created, prepared, floor: `${position + 1n}`, identity: this.#setup.identity };
    };
    return { mark, copy };
  }

  /** Until the transaction ends, no one can change these columns. */
  async #holdColumns(): Promise<Column[]> {
    await this.db.rows(`SELECT 1 FROM ${this.#setup.sql} LIMIT 0`);
    return findColumns(this.db, this.#setup);
  }

  async #end(): Promise<Mark> {
    await this.db.rows("START TRANSACTION");
    const columns = await this.#holdColumns();
    const { file, offset } = await logStatus(this.db);
    await this.db.rows("COMMIT");
    return { place: { file, offset }, columns };
  }

  /** Leaves open a transaction that sees just what is in the log before the mark. */
  async #startSnapshot(): Promise<Mark> {
    const { db } = this;
    const start = async (): Promise<void> => {
      await db.rows("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ");
      await db.rows("START TRANSACTION WITH CONSISTENT SNAPSHOT");
    };
    for (;;) {
      const before = await findColumns(db, this.#setup);
      let place: Place;
      if (this.#setup.isMariadb) {
        await start();
        const [[, file = ""] = [], [, offset] = []] = await db.rows("SHOW SESSION STATUS LIKE 'Binlog_snapshot_%'");
        place = { file, offset: Number(offset) };
      } else place = await this.#whileUnwritten(start);
      const columns = await this.#holdColumns();
      if (JSON.stringify(columns) === JSON.stringify(before)) return { place, columns };
      await db.rows("COMMIT");
    }
  }

  /** MySQL does not say where in the log a snapshot is. So the table's writers wait for the moment that it takes. */
  async #whileUnwritten(work: () => Promise<void>): Promise<Place> {
    const { sql, user, schema } = this.#setup;
    // The first waits for a pause in the writing. The second, for a table that has none, makes new writers queue.
    const locks = [
      [`LOCK TABLES ${sql} READ`, lacksPrivilege(user, "LOCK TABLES", `${quote(schema)}.*`)],
      [`FLUSH TABLES ${sql} WITH READ LOCK`, lacksPrivilege(user, "FLUSH_TABLES")],
    ] as const;
    const locker = await openMysql(this.options);
    try {
      // If we hang, the server closes the connection, and the lock goes with it.
      await locker.rows("SET lock_wait_timeout = 1, wait_timeout = 5");
      await locker.rows("SET SESSION TRANSACTION READ WRITE");
      for (const [statement, denial] of locks.flatMap((lock) => Array<typeof lock>(triesOfEachLock).fill(lock))) {
        const error = await locker.rows(statement).then(() => undefined, Fault.from);
        if (isDenied(error)) throw denial;
        if (error && /Lock wait timeout|Deadlock found/.test(error.message)) continue;
        if (error) throw error;
        await work();
        const { file, offset } = await logStatus(locker);
        return { file, offset };
      }
    } finally {
      await locker.close();
    }
    const message = `A snapshot of ${sql} could not start, because a transaction that wrote to it stayed open.`;
    throw new Fault("busy", "table_busy", message, "The next run tries again.");
  }

  /** `doctor` takes no lock to find out. */
  async #mayLock(): Promise<void> {
    const { schema, user } = this.#setup;
    const grants = await this.db.rows("SHOW GRANTS");
    if (!/LOCK TABLES|ALL PRIVILEGES/.test(grants.join()))
      throw lacksPrivilege(user, "LOCK TABLES", `${quote(schema)}.*`);
  }

  async #createdAt(binlog: Binlog, place: Place): Promise<number> {
    for await (const event of binlog.events(place, "no rows")) if (event.kind === "file") return event.created;
    throw new Error("the binary log ended");
  }

  #copy(run: CaptureRun, columns: Column[], position?: bigint): Promise<void> {
    const stored = columns.filter(({ isVirtual }) => !isVirtual);
    const [sql, fields] = [`SELECT ${stored.map(selectionOf).join(", ")} FROM ${this.#setup.sql}`, stored.map(fieldOf)];
    return this.#logOf(run).snapshot(fields, this.db.pages({ sql, values: [] }, fields), position);
  }

  #logOf(run: CaptureRun): ChangeLog {
    const { key, columns } = this.#setup;
    const names = columns.filter(({ isVirtual }) => !isVirtual).map(({ name }) => name);
    return new ChangeLog({ key, isWanted: columnFilter(this.options, names) }, run.emit);
  }

  #binlog(run: CaptureRun): Binlog {
    return new Binlog(this.db, this.options, this.#setup, (cause) => this.#gap(run, cause));
  }

  #gap(run: CaptureRun, cause: string): Fault {
    return run.gap(`the binary log of ${this.#setup.sql}`, cause);
  }
}
