// PostgreSQL's changes. They are only peeked at, and the slot moves once they are in a durable artifact.
import type pg from "pg";
import { Fault } from "../../../../../../protocol/fault.js";
import { formatBytes } from "../../../../../platform/text/format.js";
import { type CaptureRun, type ChangeSource, columnFilter, type Position, type Snapshot } from "../changes/capture.js";
import { ChangeLog } from "../changes/change-log.js";
import { doubleQuoted } from "../database.js";
import { type CaptureOptions, findSetup, findSlot, formatLsn, parseLsn, type Setup } from "./capture-setup.js";
import { begin, connectPostgres, postgresFault } from "./connect.js";
import { ChangeDecoder } from "./decoder.js";
import { findLayout, type Layout, type Seen, unloggedChange } from "./layout.js";
import { requireDistinctKeys } from "./loose-keys.js";
import { decodeMessage } from "./pgoutput.js";
import { Postgres } from "./postgres.js";

/** Numbers are decimal text. */
interface SlotPosition extends Position {
  slot: string;
  /** Every transaction that committed before this is stored. Unset until the snapshot is. */
  lsn?: string;
  /** Added to an LSN to give `_position`, which must keep rising when a server is restored or replaced. */
  shift: string;
  identity?: string;
  layout?: Layout;
  seen?: Seen;
  /** In place of `layout`, 0.1.0 saved each column's number and name. */
  columns?: string[];
}

const peek = `SELECT encode(data, 'base64') FROM pg_logical_slot_peek_binary_changes($1, $2::pg_lsn, $3::int,
  'proto_version', '1', 'publication_names', $4)`;

const movedTo = (position: SlotPosition, lsn: bigint): SlotPosition => ({
  ...position,
  lsn: `${lsn}`,
  floor: `${lsn + BigInt(position.shift)}`,
});

const layoutOf = ({ layout, columns = [] }: SlotPosition): Layout =>
  layout ?? {
    columns: columns.map((text) => ({ number: Number.parseInt(text, 10), name: text.slice(text.indexOf(" ") + 1) })),
  };

export class PostgresChanges implements ChangeSource<SlotPosition, bigint> {
  readonly #slot: string;
  #lookup?: Promise<Postgres>;
  /** The connection that made a slot for a snapshot, until the snapshot is stored. */
  #maker?: pg.Client;
  #isSlotNew = false;
  #snapshotRead = false;
  /** The connection whose open transaction keeps other runs from the slot. */
  #locker?: pg.Client;

  constructor(
    private readonly db: Postgres,
    private readonly options: CaptureOptions,
  ) {
    this.#slot = options.changes.slot;
  }

  async problems(): Promise<Fault[]> {
    return (await findSetup(this.db, this.options)).problems;
  }

  async finding(): Promise<string> {
    const [name, slot] = [this.#slot, await findSlot(this.db, this.#slot)];
    if (!slot) return `The first run makes the slot ${name}.`;
    if (!slot.lost) return `The slot ${name} holds ${formatBytes(slot.retainedBytes)} of WAL.`;
    const message = `The server has discarded WAL that the slot ${name} needed.`;
    throw new Fault("integrity", "source_gap", message, "Raise max_slot_wal_keep_size, and run with --reset.");
  }

  preview(run: CaptureRun): Promise<void> {
    return this.db.transaction("READ ONLY", async () => this.#copy(run, await this.#setup()));
  }

  async resume(run: CaptureRun, saved: SlotPosition | undefined): Promise<SlotPosition | undefined> {
    await this.#lockSlot();
    if (saved && saved.slot !== this.#slot) throw this.#gap(run, "the step read from somewhere else until now");
    return saved?.lsn ? saved : undefined;
  }

  /** Only a new slot gives a snapshot at a known LSN, so each after the first takes a temporary one. */
  async snapshot(run: CaptureRun, previous?: SlotPosition): Promise<Snapshot<SlotPosition, bigint>> {
    const { db, options } = this;
    if (!previous) await this.#prepareSlot(run);
    const maker = await connectPostgres(options, { replication: "database", application_name: "hubward" });
    this.#maker = maker;
    const temporary = `hubward_snapshot_${run.context.system.random(8).toString("hex")} TEMPORARY`;
    const made = await maker
      .query(
        `CREATE_REPLICATION_SLOT ${previous ? temporary : doubleQuoted(this.#slot)} LOGICAL pgoutput EXPORT_SNAPSHOT`,
      )
      .catch((error: unknown) => Promise.reject(postgresFault(error, options)));
    this.#isSlotNew = !previous;
    const lsn = parseLsn(made.rows[0].consistent_point);
    const copy = async (floor: bigint): Promise<SlotPosition> => {
      const shift = lsn > floor ? 0n : floor - lsn + 1n;
      // Read in the snapshot, the catalog too is as it was then.
      const setup = await this.#setup();
      const layout = await findLayout(db, setup);
      if (!setup.isKeyEnforced) await requireDistinctKeys(db, setup);
      await this.#copy(run, setup, lsn + shift - 1n);
      this.#snapshotRead = true;
      return movedTo({ slot: this.#slot, shift: `${shift}`, floor: "", identity: setup.identity, layout }, lsn);
    };
    const first = `SET TRANSACTION SNAPSHOT ${maker.escapeLiteral(made.rows[0].snapshot_name)}`;
    return {
      mark: lsn,
      copy: (floor) => db.transaction("ISOLATION LEVEL REPEATABLE READ READ ONLY", () => copy(floor), first),
    };
  }

  async follow(run: CaptureRun, position: SlotPosition, until?: bigint): Promise<SlotPosition> {
    const [{ db, options }, { context }] = [this, run];
    let lsn = BigInt(position.lsn ?? 0);
    const flushed = await db.rows<{ lsn: string }>("SELECT pg_current_wal_flush_lsn()::text AS lsn");
    const end = until ?? parseLsn(flushed[0]?.lsn ?? "");
    const setup = await this.#setup();
    if (position.identity !== setup.identity)
      throw this.#gap(run, "the server, the table, its key or its publication was replaced");
    if (end < lsn) throw this.#gap(run, "the server has gone back to an earlier state");
    await this.#checkSlot(run, lsn);
    await this.committed(run);

    const [log, seen] = [this.#logOf(run, setup), structuredClone(position.seen) ?? { columns: [], partitions: [] }];
    const lookup = (): Promise<Postgres> => {
      this.#lookup ??= Postgres.open(options);
      return this.#lookup;
    };
    const decoder = new ChangeDecoder(db, lookup, setup, log, seen);
    // The slot stays where it is until a commit. Where it is behind, the rest must come in one piece.
    let limit = until === undefined ? options.chunk : null;
    for (; ; limit = (await context.checkpoint()) ? limit : null) {
      const from = lsn;
      let [count, stored] = [0, false];
      const values = [this.#slot, formatLsn(end), limit, doubleQuoted(setup.publication)];
      for await (const page of db.pages({ sql: peek, values })) {
        for (let row = 0; row < page.count; row++, count++) {
          const message = decodeMessage(Buffer.from(page.cell(row, 0) as string, "base64"));
          if (message.kind === "begin") {
            stored = message.lsn < from;
            if (!stored) log.begin(message.lsn + BigInt(position.shift), message.micros);
          } else if (message.kind === "relation") await decoder.describe(message);
          else if (stored) continue;
          else if (message.kind === "commit") lsn = message.end;
          else await decoder.change(message);
        }
      }
      await decoder.flush();
      await this.#checkSlot(run, from);
      const done = limit === null || count < limit;
      // Moving on past other tables' changes lets the server free its WAL.
      if (done && end > lsn) lsn = end;
      if (count > 0) context.covered(run.name, formatLsn(from), formatLsn(lsn));
      if (done) break;
      run.save(movedTo({ ...position, seen: structuredClone(seen) }, lsn));
    }
    const layouts = { before: layoutOf(position), now: await findLayout(db, setup), seen };
    const stale = position.stale ?? (await unloggedChange(db, setup, layouts, this.#filterOf(setup)));
    return movedTo({ ...position, layout: layouts.now, stale, seen: undefined, columns: undefined }, lsn);
  }

  async committed(run: CaptureRun): Promise<void> {
    if (this.#snapshotRead) {
      await this.#maker?.end();
      this.#maker = undefined;
    }
    const lsn = run.saved<SlotPosition>()?.lsn;
    if (lsn) await this.#advance(BigInt(lsn));
  }

  /** A slot whose snapshot was not stored would only fill the server's disk. If it stays, the next run replaces it. */
  async close(): Promise<void> {
    if (this.#isSlotNew) await this.#maker?.query(`DROP_REPLICATION_SLOT ${doubleQuoted(this.#slot)}`).catch(() => {});
    await this.#maker?.end();
    await this.#locker?.end();
    await this.#lookup?.then(
      (db) => db.close(),
      () => {},
    );
  }

  async #setup(): Promise<Setup> {
    const setup = await findSetup(this.db, this.options);
    if (setup.problems[0]) throw setup.problems[0];
    return setup;
  }

  /** A session's lock would stay on a pooler's connection. This transaction holds no snapshot, so it holds up nothing. */
  async #lockSlot(): Promise<void> {
    const locker = await connectPostgres(this.options);
    this.#locker = locker;
    const key = locker.escapeLiteral(`hubward slot ${this.#slot}`);
    const results = await locker
      .query(`${begin("ISOLATION LEVEL READ COMMITTED READ ONLY")}; SET LOCAL idle_in_transaction_session_timeout = 0;
        SELECT pg_try_advisory_xact_lock(hashtextextended(${key}, 0)) AS held`)
      .catch((error: unknown) => Promise.reject(postgresFault(error, this.options)));
    if ([results].flat().at(-1)?.rows[0].held) return;
    const message = `Another run is reading the replication slot ${this.#slot}.`;
    throw new Fault("busy", "slot_in_use", message, "Give each pipeline on each node a slot of its own.");
  }

  async #prepareSlot(run: CaptureRun): Promise<void> {
    const { db } = this;
    const previous = await run.lastKnown<SlotPosition>();
    if (await findSlot(db, this.#slot)) {
      if (previous?.slot !== this.#slot) throw this.#foreignSlot();
      await db.rows("SELECT pg_drop_replication_slot($1)", [this.#slot]);
    }
    const { createPublication } = await this.#setup();
    if (createPublication) await db.transaction("READ WRITE", () => db.rows(createPublication));
    // Said first, so that after a crash this step knows the slot for its own.
    run.save<SlotPosition>({ slot: this.#slot, shift: "0", floor: previous?.floor ?? "0" });
    await run.context.checkpoint();
  }

  async #copy(run: CaptureRun, setup: Setup, position?: bigint): Promise<void> {
    const sql = `SELECT ${setup.columns.map(({ name }) => doubleQuoted(name)).join(", ")} FROM ${setup.from}`;
    // Row security would hide rows from the snapshot but not from the changes. With this it is an error.
    await this.db.rows("SET LOCAL row_security = off");
    const fields = await this.db.fields({ sql: `${sql} LIMIT 0`, values: [] });
    await this.#logOf(run, setup).snapshot(fields, this.db.pages({ sql, values: [] }), position);
  }

  /** A publication of someone else's making may send generated columns, which the snapshot lacks. */
  #filterOf({ columns, generated }: Setup): (name: string) => boolean {
    const names = columns.map(({ name }) => name);
    const isAskedFor = columnFilter(this.options, names);
    return (name) => isAskedFor(name) && !generated.includes(name);
  }

  #logOf(run: CaptureRun, setup: Setup): ChangeLog {
    return new ChangeLog({ key: setup.key, isWanted: this.#filterOf(setup) }, run.emit);
  }

  async #advance(lsn: bigint): Promise<void> {
    const sql = `SELECT pg_replication_slot_advance(slot_name, $2::pg_lsn) FROM pg_replication_slots
      WHERE slot_name = $1 AND confirmed_flush_lsn < $2::pg_lsn`;
    await this.db.rows(sql, [this.#slot, formatLsn(lsn)]);
  }

  async #checkSlot(run: CaptureRun, lsn: bigint): Promise<void> {
    const slot = await findSlot(this.db, this.#slot);
    if (!slot) throw this.#gap(run, "the slot is gone");
    if (slot.lost) throw this.#gap(run, "the server has discarded WAL that the slot needed");
    if (slot.confirmed > lsn)
      throw this.#gap(run, `something else moved the slot from ${formatLsn(lsn)} to ${formatLsn(slot.confirmed)}`);
  }

  #gap(run: CaptureRun, cause: string): Fault {
    return run.gap(`the replication slot ${this.#slot}`, cause);
  }

  #foreignSlot(): Fault {
    const message = `The replication slot ${this.#slot} exists, and this step has no position in it: another reader owns it, or this node's state was lost.`;
    const remedy = `Name another slot. If nothing else reads it: SELECT pg_drop_replication_slot('${this.#slot}');`;
    return new Fault("conflict", "slot_taken", message, remedy);
  }
}
