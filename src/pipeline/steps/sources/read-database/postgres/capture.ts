// Change capture. Changes are only peeked at, and the slot moves once they are in a durable artifact.
import type pg from "pg";
import { Fault } from "../../../../../../protocol/fault.js";
import type { Batch } from "../../../../../table/batch.js";
import type { StepContext } from "../../../../step.js";
import { logBatch, type Stamp } from "../changes/change-log.js";
import { doubleQuoted, findColumn } from "../database.js";
import { positionKey } from "../definition.js";
import { TextPage } from "../text-page.js";
import { type CaptureOptions, findSetup, findSlot, formatLsn, parseLsn, type Setup } from "./capture-setup.js";
import { begin, connectPostgres, postgresFault } from "./connect.js";
import { ChangeDecoder } from "./decoder.js";
import { decodeMessage } from "./pgoutput.js";
import { Postgres } from "./postgres.js";

/** Numbers are decimal text. */
interface Position {
  slot: string;
  /** Every transaction that committed before this is stored. Unset until the snapshot is. */
  lsn?: string;
  /** Added to an LSN to give `_position`, which must keep rising when a server is restored or replaced. */
  shift: string;
  /** No later `_position` may be below this. */
  floor: string;
  identity?: string;
  columns?: string[];
}

const peek = `SELECT encode(data, 'base64') FROM pg_logical_slot_peek_binary_changes($1, $2::pg_lsn, $3::int,
  'proto_version', '1', 'publication_names', $4)`;

export class Capture {
  readonly #slot: string;
  #lookup?: Promise<Postgres>;
  /** The connection that made the slot, until the snapshot is stored. */
  #maker?: pg.Client;
  #snapshotRead = false;
  /** The connection whose open transaction keeps other runs from the slot. */
  #locker?: pg.Client;

  constructor(
    private readonly db: Postgres,
    private readonly options: CaptureOptions,
    private readonly context: StepContext,
    private readonly source: string,
    private readonly emit: (batch: Batch) => Promise<void>,
  ) {
    this.#slot = options.changes.slot;
  }

  async read(): Promise<void> {
    const { db, context } = this;
    let setup = await findSetup(db, this.options);
    if (setup.problems[0]) throw setup.problems[0];
    if (context.run.preview) return db.transaction("READ ONLY", () => this.#copy(setup, 0n));
    if (context.run.trigger === "backfill") {
      throw new Fault("usage", "no_backfill", "Changes cannot be read by interval.", "Run the pipeline instead.");
    }
    await this.#lockSlot();
    const position = context.state.get<Position>(positionKey);
    if (position && position.slot !== this.#slot) throw this.#gap("the step read from somewhere else until now");
    if (position?.lsn) return this.#follow(setup, position);

    const previous = position ?? (await context.ask<Partial<Position> | null>(null));
    if (await findSlot(db, this.#slot)) {
      if (previous?.slot !== this.#slot) throw this.#foreignSlot();
      await db.rows("SELECT pg_drop_replication_slot($1)", [this.#slot]);
    }
    const { createPublication } = setup;
    if (createPublication) {
      await db.transaction("READ WRITE", () => db.rows(createPublication));
      setup = await findSetup(db, this.options);
    }
    await this.#snapshot(setup, BigInt(previous?.floor ?? 0));
  }

  async committed(): Promise<void> {
    if (this.#snapshotRead) {
      await this.#maker?.end();
      this.#maker = undefined;
    }
    const lsn = this.context.state.get<Position>(positionKey)?.lsn;
    if (lsn) await this.#advance(BigInt(lsn));
  }

  /** A slot whose snapshot was not stored would only fill the server's disk. If it stays, the next run replaces it. */
  async close(): Promise<void> {
    await this.#maker?.query(`DROP_REPLICATION_SLOT ${doubleQuoted(this.#slot)}`).catch(() => {});
    await this.#maker?.end();
    await this.#locker?.end();
    await this.#lookup?.then(
      (db) => db.close(),
      () => {},
    );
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

  async #snapshot(setup: Setup, floor: bigint): Promise<void> {
    const { db, context, options } = this;
    // Said first, so that after a crash this step knows the slot for its own.
    context.state.set(positionKey, { slot: this.#slot, shift: "0", floor: `${floor}` } satisfies Position);
    await context.checkpoint();
    const maker = await connectPostgres(options, { replication: "database", application_name: "hubward" });
    const made = await maker
      .query(`CREATE_REPLICATION_SLOT ${doubleQuoted(this.#slot)} LOGICAL pgoutput EXPORT_SNAPSHOT`)
      .catch(async (error: unknown) => {
        await maker.end();
        throw postgresFault(error, options);
      });
    this.#maker = maker;
    const lsn = parseLsn(made.rows[0].consistent_point);
    const shift = lsn > floor ? 0n : floor - lsn + 1n;
    await db.transaction(
      "ISOLATION LEVEL REPEATABLE READ READ ONLY",
      () => this.#copy(setup, lsn + shift - 1n),
      `SET TRANSACTION SNAPSHOT ${maker.escapeLiteral(made.rows[0].snapshot_name)}`,
    );
    context.covered(this.source);
    context.state.delete("notice");
    const columns = setup.columns.map(({ number, name }) => `${number} ${name}`);
    this.#save({ slot: this.#slot, shift: `${shift}`, floor: "", identity: setup.identity, columns }, lsn);
    this.#snapshotRead = true;
  }

  /** The truncate in front takes the rows of any earlier snapshot out of the current state. */
  async #copy(setup: Setup, position: bigint): Promise<void> {
    const sql = `SELECT ${setup.columns.map(({ name }) => doubleQuoted(name)).join(", ")} FROM ${setup.from}`;
    // Row security would hide rows from the snapshot but not from the changes. With this it is an error.
    await this.db.rows("SET LOCAL row_security = off");
    const fields = await this.db.fields({ sql: `${sql} LIMIT 0`, values: [] });
    const marker = TextPage.of(fields, [fields.map(() => null)]);
    if (!this.context.run.preview)
      await this.#emit(setup, marker, [{ op: "truncate", position, seq: 0, micros: null }]);
    for await (const page of this.db.pages({ sql, values: [] })) {
      await this.#emit(setup, page, Array(page.count).fill({ op: "snapshot", position, seq: 1, micros: null }));
    }
  }

  async #follow(setup: Setup, position: Position): Promise<void> {
    const { db, context, options } = this;
    let lsn = BigInt(position.lsn ?? 0);
    const flushed = await db.rows<{ lsn: string }>("SELECT pg_current_wal_flush_lsn()::text AS lsn");
    const end = parseLsn(flushed[0]?.lsn ?? "");
    if (position.identity !== setup.identity)
      throw this.#gap("the server, the table, its key or its publication was replaced");
    if (end < lsn) throw this.#gap("the server has gone back to an earlier state");
    await this.#checkSlot(lsn);
    await this.#advance(lsn);
    this.#noticeColumns(setup, position);

    const decoder = new ChangeDecoder(db, setup, {
      emit: (page, stamps) => this.#emit(setup, page, stamps),
      lookup: () => {
        this.#lookup ??= Postgres.open(options);
        return this.#lookup;
      },
    });
    // Without a checkpoint the slot stays where it is, so the rest must come in one piece.
    for (let limit: number | null = options.chunk; ; limit = (await context.checkpoint()) ? limit : null) {
      const from = lsn;
      let [count, stored] = [0, false];
      const values = [this.#slot, formatLsn(end), limit, doubleQuoted(setup.publication)];
      for await (const page of db.pages({ sql: peek, values })) {
        for (let row = 0; row < page.count; row++, count++) {
          const message = decodeMessage(Buffer.from(page.cell(row, 0) as string, "base64"));
          if (message.kind === "begin") {
            stored = message.lsn < from;
            decoder.begin(message.lsn + BigInt(position.shift), message.micros);
          } else if (message.kind === "relation") await decoder.describe(message);
          else if (stored) continue;
          else if (message.kind === "commit") lsn = message.end;
          else await decoder.change(message);
        }
      }
      await decoder.flush();
      await this.#checkSlot(from);
      const done = limit === null || count < limit;
      // Moving on past other tables' changes lets the server free its WAL.
      if (done && end > lsn) lsn = end;
      if (count > 0) context.covered(this.source, formatLsn(from), formatLsn(lsn));
      this.#save(position, lsn);
      if (done) return;
    }
  }

  #emit({ key, columns }: Setup, page: TextPage, stamps: Stamp[]): Promise<void> {
    const names = columns.map(({ name }) => name);
    return this.emit(
      logBatch(
        page,
        key,
        stamps,
        this.options.columns?.map((name) => findColumn(names, name)),
      ),
    );
  }

  #save(position: Position, lsn: bigint): void {
    const floor = lsn + BigInt(position.shift);
    this.context.state.set(positionKey, { ...position, lsn: `${lsn}`, floor: `${floor}` } satisfies Position);
  }

  async #advance(lsn: bigint): Promise<void> {
    const sql = `SELECT pg_replication_slot_advance(slot_name, $2::pg_lsn) FROM pg_replication_slots
      WHERE slot_name = $1 AND confirmed_flush_lsn < $2::pg_lsn`;
    await this.db.rows(sql, [this.#slot, formatLsn(lsn)]);
  }

  async #checkSlot(lsn: bigint): Promise<void> {
    const slot = await findSlot(this.db, this.#slot);
    if (!slot) throw this.#gap("the slot is gone");
    if (slot.lost) throw this.#gap("the server has discarded WAL that the slot needed");
    if (slot.confirmed > lsn)
      throw this.#gap(`something else moved the slot from ${formatLsn(lsn)} to ${formatLsn(slot.confirmed)}`);
  }

  /** A default or a new name reaches old rows with no change in the log. */
  #noticeColumns({ columns, table }: Setup, position: Position): void {
    const known = position.columns ?? [];
    const numbers = known.map((column) => Number.parseInt(column, 10));
    const fresh = columns.filter(({ number, name }) => !known.includes(`${number} ${name}`));
    const stale = fresh
      .filter(({ number, defaulted }) => defaulted || numbers.includes(number))
      .map(({ name }) => name);
    position.columns = columns.map(({ number, name }) => `${number} ${name}`);
    if (stale.length === 0) return;
    const notice = `Rows of ${table} that have not changed lately lack ${stale.join(", ")}. ${this.#startAgain()}`;
    this.context.state.set("notice", notice);
    this.context.log("warn", notice);
  }

  #startAgain(): string {
    return `\`hubward run ${this.context.run.pipeline} --reset\` takes a new snapshot.`;
  }

  #gap(cause: string): Fault {
    const message = `Changes are missing from the replication slot ${this.#slot}: ${cause}.`;
    return new Fault("integrity", "source_gap", message, this.#startAgain());
  }

  #foreignSlot(): Fault {
    const message = `The replication slot ${this.#slot} exists, and this step has no position in it: another reader owns it, or this node's state was lost.`;
    const remedy = `Name another slot. If nothing else reads it: SELECT pg_drop_replication_slot('${this.#slot}');`;
    return new Fault("conflict", "slot_taken", message, remedy);
  }
}
