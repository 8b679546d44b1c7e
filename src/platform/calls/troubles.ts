import { sql } from "kysely";
import type { State } from "../state/state.js";
import type { Clock } from "../system/clock.js";
import { formatTime, plural } from "../text/format.js";
import { type Line, type Owner, type Trouble, tablesOf } from "./schema.js";

const dayMs = 86_400_000;
const none = { error: null, dropped: 0, dropped_at: 0, reason: "", recovered: 0 };

export interface CallProblem {
  sender: string;
  /** How many calls are lost. With none, they only wait. */
  dropped: number;
  message: string;
}

/** Why calls wait, and which were dropped. It is in the state, so every replica and command says the same. */
export class Troubles {
  /** Typed as one name, since every owner's table has the same columns. */
  readonly #table: "alert_call_troubles";

  constructor(
    owner: Owner,
    private readonly clock: Clock,
  ) {
    this.#table = `${owner as "alert"}_call_troubles`;
  }

  waits(db: State, line: Line, error: string): Promise<void> {
    return this.#set(db, line, { error });
  }

  async dropped(db: State, line: Line, count: number, reason: string): Promise<void> {
    const before = await tablesOf(db)
      .selectFrom(this.#table)
      .selectAll()
      .where((eb) => eb.and(line))
      .executeTakeFirst();
    const dropped = count + (before && this.#isRecent(before) ? before.dropped : 0);
    await this.#set(db, line, { dropped, dropped_at: this.clock.now(), reason, recovered: 0 });
  }

  /** The destination has answered, by taking a call or by refusing it. */
  async answered(db: State, line: Line, isTaken: boolean): Promise<void> {
    await tablesOf(db)
      .updateTable(this.#table)
      .set({ error: null, recovered: isTaken ? 1 : sql`recovered` })
      .where((eb) => eb.and(line))
      .execute();
  }

  async forget(db: State, line: Line): Promise<void> {
    await tablesOf(db)
      .updateTable(this.#table)
      .set({ dropped: 0 })
      .where((eb) => eb.and(line))
      .execute();
  }

  async list(db: State): Promise<CallProblem[]> {
    const rows = await tablesOf(db).selectFrom(this.#table).selectAll().orderBy("sender").orderBy("target").execute();
    return rows.flatMap((row) => {
      const { sender, error, dropped, dropped_at, reason } = row;
      const loss = `${plural(dropped, "call was", "calls were")} dropped, last at ${formatTime(dropped_at)} UTC: ${reason}.`;
      return [
        ...(this.#isRecent(row) ? [{ sender, dropped, message: loss }] : []),
        ...(error === null ? [] : [{ sender, dropped: 0, message: `Calls wait: ${error}.` }]),
      ];
    });
  }

  /** The next call that arrives must not hide a loss before anyone has seen it. */
  #isRecent({ dropped, dropped_at, recovered }: Trouble): boolean {
    return dropped > 0 && this.clock.now() - dropped_at < (recovered ? dayMs : 30 * dayMs);
  }

  async #set(db: State, line: Line, values: Partial<Trouble>): Promise<void> {
    await tablesOf(db)
      .insertInto(this.#table)
      .values({ ...line, ...none, ...values })
      .onConflict((conflict) => conflict.columns(["sender", "target"]).doUpdateSet(values))
      .execute();
  }
}
