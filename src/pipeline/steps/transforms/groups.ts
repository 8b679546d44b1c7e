// Grouping, which `aggregate` and `window` share.
import { type Batch, batchOf, type Columns } from "../../../table/batch.js";
import { columnOf, readerOf, typeOf } from "../../../table/column.js";
import { uniteColumn } from "../../../table/concat.js";
import { Reasons } from "../../../table/convert.js";
import { setColumn } from "../../../table/time-column.js";
import type { Type, Value } from "../../../table/types.js";
import { type AggregateCall, liftAggregates, type Total } from "../../expression/aggregates.js";
import { bind, checkExpression, evaluate, type Scope, scopeOf } from "../../expression/evaluate.js";
import { badExpression, type Expression, parseExpression } from "../../expression/parse.js";
import type { OptionProblem, StepContext } from "../../step.js";
import { keyReader } from "./keys.js";

export interface GroupOptions {
  by?: string[];
  values: Record<string, string>;
}

type Cell = { type: Type; value: Value };
export interface Group {
  keys: Cell[];
  totals: Total[];
}

/** One batch, ready to be added to groups a row at a time. */
export interface Feed {
  scope: Scope;
  /** Rows whose arguments cannot be worked out. They must not be added. */
  reasons: Reasons;
  keyOf(row: number): string;
  newGroup(row: number): Group;
  add(group: Group, row: number): void;
}

export async function check({ by = [], values }: GroupOptions): Promise<OptionProblem[]> {
  const problems = Object.entries(values).map(([name, text]) =>
    checkExpression(text, ["values", name], (expression, scope) => {
      if (by.includes(name)) throw badExpression(`${name} is already a column of \`by\`.`, "Give it another name.");
      const calls: AggregateCall[] = [];
      bind(liftAggregates(expression, by, calls), scope);
      for (const { argument } of calls) bind(argument, scope);
    }),
  );
  return (await Promise.all(problems)).flat();
}

export class Grouping {
  readonly #now: number;

  private constructor(
    private readonly by: string[],
    private readonly outputs: [string, Expression][],
    private readonly calls: AggregateCall[],
    private readonly context: StepContext,
  ) {
    this.#now = context.system.clock.now();
  }

  static async of({ by = [], values }: GroupOptions, context: StepContext): Promise<Grouping> {
    const [outputs, calls] = [[] as [string, Expression][], [] as AggregateCall[]];
    for (const [name, text] of Object.entries(values))
      outputs.push([name, liftAggregates(await parseExpression(text), by, calls)]);
    return new Grouping(by, outputs, calls, context);
  }

  /** About what a group takes in memory. */
  get groupBytes(): number {
    return 200 + 100 * (this.by.length + this.calls.length);
  }

  feed(batch: Batch): Feed {
    const scope = scopeOf(batch, this.context, this.#now);
    const reasons = new Reasons();
    const inputs = this.calls.map(({ aggregate, argument }) => {
      const operand = bind(argument, scope);
      const { type, at } = aggregate.prepare?.(operand) ?? operand;
      return {
        aggregate,
        type,
        values: Array.from({ length: batch.numRows }, (_, row) => reasons.attempt(row, "values", at)),
      };
    });
    const keys = this.by
      .map((name) => scope.column(name))
      .map((column) => ({ type: typeOf(column), read: readerOf(column) }));
    return {
      scope,
      reasons,
      keyOf: keyReader(scope, this.by),
      newGroup: (row) => ({
        keys: keys.map(({ type, read }) => ({ type, value: read(row) })),
        totals: inputs.map(() => ({ type: "null", value: null, count: 0 })),
      }),
      add: ({ totals }, row) => {
        for (let index = 0; index < inputs.length; index++) {
          const { aggregate, type, values } = inputs[index] as (typeof inputs)[number];
          const value = values[row] ?? null;
          if (value === null) continue;
          const total = totals[index] as Total;
          total.count++;
          const bytes = aggregate.add(total, type, value);
          if (bytes) this.context.hold(bytes);
        }
      },
    };
  }

  /** A row for each group, after a window's `time` if there is one. */
  result(groups: Group[], times?: bigint[]): Batch {
    const unite = (cellOf: (group: Group) => Cell): ReturnType<typeof uniteColumn> =>
      uniteColumn(groups.map(cellOf).map(({ type, value }) => ({ type, values: [value] })));
    const known: Columns = new Map(
      this.by.map((name, index) => [name.toLowerCase(), unite(({ keys }) => keys[index] as Cell)]),
    );
    for (const [index, { aggregate }] of this.calls.entries()) {
      known.set(
        `#${index}`,
        unite(({ totals }) => aggregate.result?.(totals[index] as Total) ?? (totals[index] as Total)),
      );
    }
    const scope: Scope = { now: this.#now, column: (name) => known.get(name.toLowerCase()) ?? columnOf("null", []) };
    const columns: Columns = new Map(times && [["time", columnOf("timestamp", times)]]);
    for (const name of this.by) setColumn(columns, name, scope.column(name));
    const reasons = new Reasons();
    for (const [name, expression] of this.outputs)
      setColumn(columns, name, evaluate(name, expression, scope, groups.length, reasons));
    // The rows behind a group are gone, so it is kept with a null and not quarantined.
    const [reason] = reasons.values();
    if (reason) this.context.log("warn", `Some results are null, such as ${reason}.`);
    return batchOf(columns);
  }
}
