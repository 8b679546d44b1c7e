// Reading in chunks. Each is one short statement that starts after the last row of the one before, and one commit.

import { sha256 } from "../../../../../protocol/crypto.js";
import { Fault } from "../../../../../protocol/fault.js";
import { type Batch, keep } from "../../../../table/batch.js";
import type { StepContext } from "../../../step.js";
import type { Database, Page, Sortable, Statement } from "./database.js";
import { positionKey, type ReadOptions } from "./definition.js";
import { decode, encode, type KeyMark, orderName, RowTally, wantedRows } from "./key-mark.js";
import { hashDigits, maxTies, savedPosition, setNotices, tooManyTies, wholeRead } from "./position.js";
import type { Selection } from "./selection.js";

interface Position {
  /** What the position is in. */
  of: string;
  /** The last row's cursor and key. */
  last: (string | null)[];
  /** The hashes, end to end, of the rows read so far that have the last row's cursor. */
  tied?: string;
}

/**
 * A row can arrive late with the cursor of the last one read and a lower key. So a run starts again at that cursor,
 * and knows the rows that it has by their hashes.
 */
export class KeysetReader {
  readonly #of: string;
  readonly #places: number[];
  readonly #cursor?: Sortable;
  readonly #canTie: boolean;
  #last?: Position["last"];
  /** Unset where there are too many to keep. */
  #tied?: string[];
  /** How many rows with each hash are still to be passed over, among those with this cursor. */
  #skip = { cursor: null as string | null, counts: new Map<string, number>() };

  constructor(
    private readonly db: Database,
    private readonly selection: Selection,
    private readonly options: ReadOptions,
    private readonly context: StepContext,
    private readonly source: string,
    private readonly emit: (batch: Batch) => Promise<void>,
  ) {
    const { order, columns, key } = selection;
    this.#cursor = options.cursor === undefined ? undefined : order[0];
    this.#canTie = this.#cursor !== undefined && !(key.length === 1 && order.length === 1);
    this.#places = order.map((column) => columns.indexOf(column));
    this.#of = this.#cursor
      ? orderName(options, selection)
      : `${wholeRead} ${sha256(JSON.stringify(selection.statement())).slice(0, 8)}`;
    const position = savedPosition<Position>(context, this.#of);
    this.#last = position?.last;
    this.#tied = position?.tied?.match(new RegExp(`.{${hashDigits}}`, "g")) ?? undefined;
  }

  async read(): Promise<void> {
    const { context, selection } = this;
    if (selection.order.length === 0) {
      for await (const page of this.db.pages(selection.statement())) await this.#emit(page, () => true);
    } else {
      for (let first = true; await this.#chunk(first); first = false) await context.checkpoint();
    }
    if (this.#cursor) return this.#notice(this.#cursor);
    context.state.delete(positionKey);
    context.covered(this.source);
  }

  /** One more row than `limit` is asked for, to learn whether there are more, and whether it ties with the last. */
  #next(first: boolean): { statement: Statement; limit: number } {
    const [{ selection }, cursor, last, limit] = [this, this.#cursor, this.#last, this.options.chunk];
    if (!last)
      return { statement: selection.statement(cursor && (() => `${cursor.sql} IS NOT NULL`), limit + 1), limit };
    if (!cursor || !this.#tied || (!first && selection.key.length > 0)) {
      return { statement: selection.after(last.map(decode), limit + 1), limit };
    }
    this.#skip = { cursor: last[0] ?? null, counts: new Map() };
    for (const hash of this.#tied) this.#skip.counts.set(hash, (this.#skip.counts.get(hash) ?? 0) + 1);
    const longer = limit + this.#tied.length;
    const statement = selection.statement(
      (bind) => `${cursor.sql} >= ${bind(cursor, decode(last[0] ?? null))}`,
      longer + 1,
    );
    return { statement, limit: longer };
  }

  /** Returns whether there are more rows. */
  async #chunk(first: boolean): Promise<boolean> {
    const { statement, limit } = this.#next(first);
    const from = this.#last;
    let [read, fresh] = [0, 0];
    let next: Position["last"] | undefined;
    const tally = new RowTally(this.#places);
    let isTied = false;
    for await (const page of this.db.pages(statement)) {
      const count = Math.min(page.count, limit - read);
      if (count < page.count) next = this.#orderOf(page, count);
      read += count;
      if (count === 0) continue;
      const known = this.#known(page, count);
      this.#moveTo(page, count, known);
      fresh += count - known.size;
      for (let row = 0; this.#cursor && row < count; row++) {
        if (known.has(row)) continue;
        // Without a fresh start at the tie, the database has put the row after the last one.
        if (tally.rows === 0) isTied = this.#skip.cursor !== null && this.#cursorOf(page, row) === from?.[0];
        tally.add(page, row);
      }
      if (count > known.size) await this.#emit(page, (row) => row < count && !known.has(row));
    }
    const last = this.#last;
    if (!last || (fresh === 0 && !next)) return false;
    const keyed = this.selection.key.length > 0;
    if (next && keyed && (JSON.stringify(next) === JSON.stringify(last) || [...last, ...next].includes(null))) {
      const message = `The key ${this.selection.key.join(", ")} is null or the same in two rows, so rows could be missed.`;
      throw new Fault("bad_data", "bad_key", message, "Set `key` to columns that tell every row apart.");
    }
    this.context.state.set(positionKey, { of: this.#of, last, tied: this.#tied?.join("") } satisfies Position);
    if (this.#cursor) this.context.covered(this.source, from?.[0]?.slice(1), last[0]?.slice(1));
    if (this.#cursor) this.#noteRead({ from, to: last, rows: tally.rows, sum: tally.sum }, isTied);
    return next !== undefined;
  }

  #noteRead(stretch: Pick<KeyMark, "from" | "to" | "rows" | "sum">, isTied: boolean): void {
    const { context, source } = this;
    const { query, bind } = this.options;
    const text = JSON.stringify([query, bind]);
    const mark: KeyMark = { of: this.#of, ...stretch, ...(context.redact(text) === text && { query, bind }) };
    context.noteRead({ source, key: this.#of, relation: isTied ? "continues" : undefined, mark });
  }

  #orderOf(page: Page, row: number): Position["last"] {
    return this.#places.map((column) => encode(page.cell(row, column)));
  }

  #cursorOf(page: Page, row: number): string | null {
    return encode(page.cell(row, this.#places[0] ?? 0));
  }

  /** Nulls are left out, so that a new column does not make an old row new. */
  #hashOf(page: Page, row: number): string {
    const cells = this.selection.columns.map(({ name }, column) => [name, encode(page.cell(row, column))]);
    return sha256(JSON.stringify(cells.filter(([, cell]) => cell !== null))).slice(0, hashDigits);
  }

  /** The page's rows that have been stored before. */
  #known(page: Page, count: number): Set<number> {
    const { cursor, counts } = this.#skip;
    const known = new Set<number>();
    for (let row = 0; counts.size > 0 && row < count && this.#cursorOf(page, row) === cursor; row++) {
      const hash = this.#hashOf(page, row);
      const left = counts.get(hash) ?? 0;
      if (left > 0) known.add(row);
      if (left > 1) counts.set(hash, left - 1);
      else counts.delete(hash);
    }
    return known;
  }

  #moveTo(page: Page, count: number, known: Set<number>): void {
    const last = this.#orderOf(page, count - 1);
    if (this.#canTie && last[0] !== this.#last?.[0]) this.#tied = [];
    this.#last = last;
    for (let row = count - 1; this.#tied && row >= 0 && this.#cursorOf(page, row) === last[0]; row--) {
      if (known.has(row) || this.#tied.push(this.#hashOf(page, row)) <= maxTies) continue;
      this.#tied = undefined;
      if (this.selection.key.length > 0) return;
      const message = `More than ${maxTies} rows have the same ${this.#cursor?.name}, and nothing tells them apart.`;
      throw new Fault("bad_data", "too_many_ties", message, "Set `key` to columns that tell every row apart.");
    }
  }

  #emit(page: Page, wanted: (row: number) => boolean): Promise<void> {
    return this.emit(keep(wantedRows(page, this.selection), wanted));
  }

  /** Says in `status` which rows this cursor cannot see. */
  async #notice({ name, sql }: Sortable): Promise<void> {
    const notices: string[] = [];
    for await (const { count } of this.db.pages(this.selection.statement(() => `${sql} IS NULL`, 1))) {
      if (count > 0) notices.push(`Rows whose ${name} is null are not read until it is set.`);
    }
    if (this.#canTie && this.#last && !this.#tied) notices.push(tooManyTies(name));
    setNotices(this.context, notices);
  }
}
