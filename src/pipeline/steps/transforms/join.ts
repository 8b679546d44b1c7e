import { Fault } from "../../../../protocol/fault.js";
import { type Batch, batchOf, type Columns, columnsOf, groupRows, matchName, take } from "../../../table/batch.js";
import { readerOf } from "../../../table/column.js";
import { concat } from "../../../table/concat.js";
import { takeColumn } from "../../../table/take.js";
import { scopeOf } from "../../expression/evaluate.js";
import type { Step, StepContext } from "../../step.js";
import { batchRows, Held } from "./held.js";
import { keyReader } from "./keys.js";

interface Options {
  /** Left names to right names. */
  on: Record<string, string>;
  type: "inner" | "left";
}

/** A hash join. The right side is held; the left streams past it once the right has ended. */
class Join implements Step {
  readonly #left: Held;
  readonly #right: Held;
  #lookup?: { columns: Columns; rows: Map<string, number[]> };

  constructor(
    private readonly options: Options,
    private readonly context: StepContext,
  ) {
    this.#left = new Held(context);
    this.#right = new Held(context, 150);
  }

  get holdsRows(): boolean {
    return !this.#lookup;
  }

  async push(batch: Batch, input: number): Promise<void> {
    if (input === 1 || !this.#lookup) return (input === 1 ? this.#right : this.#left).add(batch);
    if (this.#lookup.rows.size === 0) {
      // Going on would move the left side's cursor past rows that only a missing file kept from matching.
      throw new Fault(
        "bad_data",
        "empty_lookup",
        "Its right side has no rows.",
        "Put the lookup in place; the left side's rows wait.",
      );
    }
    await this.#probe(batch);
  }

  async end(input: number): Promise<void> {
    if (input !== 1) return;
    this.#lookup = { columns: new Map(), rows: new Map() };
    if (!this.#right.isEmpty) {
      const right = concat(this.#right.take());
      const names = Object.values(this.options.on);
      const columns = columnsOf(right);
      for (const name of names) columns.delete(matchName([...columns.keys()], name) ?? "");
      if (!columns.has("time")) columns.delete("_nanos");
      this.#lookup = { columns, rows: groupRows(right.numRows, keyReader(scopeOf(right, this.context), names)) };
    }
    for (const batch of this.#left.take()) await this.#probe(batch);
    this.#left.release();
  }

  async #probe(batch: Batch): Promise<void> {
    const names = Object.keys(this.options.on);
    const scope = scopeOf(batch, this.context);
    const keyOf = keyReader(scope, names);
    const readers = names.map((name) => readerOf(this.context.column(batch, name)));
    const unmatched = this.options.type === "left" ? [-1] : [];
    let [lefts, rights] = [[] as number[], [] as number[]];
    for (let row = 0; row < batch.numRows; row++) {
      const matches = readers.some((read) => read(row) === null) ? undefined : this.#lookup?.rows.get(keyOf(row));
      for (const match of matches ?? unmatched) {
        lefts.push(row);
        if (rights.push(match) < batchRows) continue;
        await this.#emit(batch, lefts, rights);
        [lefts, rights] = [[], []];
      }
    }
    await this.#emit(batch, lefts, rights);
  }

  #emit(batch: Batch, lefts: number[], rights: number[]): Promise<void> {
    const columns = columnsOf(take(batch, lefts));
    const hasTime = columns.has("time");
    for (const [name, column] of this.#lookup?.columns ?? []) {
      let free = name === "_nanos" && hasTime ? "_nanos_right" : name;
      while (matchName([...columns.keys()], free) !== undefined) free += "_right";
      columns.set(free, takeColumn(column, rights));
    }
    return this.context.emit(batchOf(columns));
  }
}

export const open = (options: Options, context: StepContext): Step => new Join(options, context);
