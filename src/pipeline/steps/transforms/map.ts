import { Fault } from "../../../../protocol/fault.js";
import { Mutex } from "../../../platform/system/mutex.js";
import { type Batch, batchOf, columnsOf, groupRows, keep, matchName, namesOf, take } from "../../../table/batch.js";
import { columnOf, valuesOf } from "../../../table/column.js";
import { Reasons, textReader } from "../../../table/convert.js";
import { takeColumn } from "../../../table/take.js";
import type { InnerStep } from "../../definition/graph.js";
import { loadStep } from "../../engine/load-step.js";
import { TrackedState } from "../../engine/step-state.js";
import type { OptionProblem, Step, StepContext } from "../../step.js";
import { Held } from "./held.js";

interface Options {
  step: InnerStep;
  parallel: number;
}
type Item = Record<string, string | null>;

const placeholder = /\$\{item\.([^{}]+)\}/g;

/** An item's values stay values: escaped in a URL or a glob, and never more than one part of a path. */
function fill(value: unknown, item: Item, key?: string): unknown {
  if (Array.isArray(value)) return value.map((part) => fill(part, item));
  if (typeof value === "object" && value !== null)
    return Object.fromEntries(Object.entries(value).map(([name, part]) => [name, fill(part, item, name)]));
  if (typeof value !== "string") return value;
  return value.replace(placeholder, (_, name: string) => {
    const text = item[name] ?? null;
    const leavesFolder =
      text !== null && ((key === "url" && /^\.\.?$/.test(text)) || (key === "glob" && /^\.\.$|\//.test(text)));
    if (text === null || leavesFolder)
      throw new Fault(
        "bad_data",
        "bad_item",
        `Its ${name} is ${text}, which cannot be used here.`,
        "Correct the item.",
      );
    return key === "url"
      ? encodeURIComponent(text)
      : key === "glob"
        ? text.replace(/[*?[\]{}()!+@|\\]/g, "\\$&")
        : text;
  });
}

export async function check({ step }: Options): Promise<OptionProblem[]> {
  if (!JSON.stringify(step.options).match(placeholder)) {
    return [
      {
        path: ["step"],
        message: "Its step is the same for every item.",
        remedy: `Refer to a column as \${item.NAME}.`,
      },
    ];
  }
  const problems = (await (await loadStep(step)).check?.(step.options)) ?? [];
  return problems.map((problem) => ({ ...problem, path: ["step", step.kind, ...problem.path] }));
}

/** Runs a source for each row. An item's rows and cursor count only if all of it succeeds. */
class MapStep implements Step {
  readonly #names: string[];
  readonly #emitting = new Mutex();
  /** Items that are the same share a cursor, so they take turns. */
  readonly #turns = new Map<string, Mutex>();
  #uncommitted: Step[] = [];

  constructor(
    private readonly options: Options,
    private readonly context: StepContext,
  ) {
    this.#names = [
      ...new Set([...JSON.stringify(options.step.options).matchAll(placeholder)].map((match) => match[1] as string)),
    ];
  }

  async push(batch: Batch): Promise<void> {
    const marks = columnsOf(batch).get("_item");
    if (marks) return this.#replayRows(batch, valuesOf(marks) as string[]);
    const readers = this.#names.map((name) => [name, textReader(this.context.column(batch, name))] as const);
    const reasons = new Reasons();
    let next = 0;
    const work = async (): Promise<void> => {
      for (let row = next++; row < batch.numRows; row = next++) {
        const item = Object.fromEntries(readers.map(([name, read]) => [name, read(row)]));
        const label = JSON.stringify(item);
        const turn = this.#turns.get(label) ?? new Mutex();
        this.#turns.set(label, turn);
        const error = await turn.run(() =>
          this.#runItem(
            item,
            (step) => step.read?.(),
            (rows) => this.#withItem(rows, batch, row),
          ),
        );
        if (error) reasons.add(row, `${label}: ${error}`);
      }
    };
    await Promise.all(Array.from({ length: this.options.parallel }, work));
    this.#turns.clear();
    this.context.reject(batch, reasons);
  }

  async committed(): Promise<void> {
    for (const step of this.#uncommitted) await step.committed?.();
    await this.close();
  }

  async close(): Promise<void> {
    for (const step of this.#uncommitted.splice(0)) await step.close?.();
  }

  /** Rows that an item's own step rejected go back into that step. */
  async #replayRows(batch: Batch, labels: string[]): Promise<void> {
    for (const [label, members] of groupRows(batch.numRows, (row) => labels[row] as string)) {
      const item: Item = JSON.parse(label);
      const rows = take(batch, members);
      const own = batchOf([...columnsOf(rows)].filter(([name]) => name !== "_item"));
      const itemRow = batchOf(Object.entries(item).map(([name, text]) => [name, columnOf("text", [text])]));
      const error = await this.#runItem(
        item,
        (step) => step.push?.(own, 0),
        (typed) => this.#withItem(typed, itemRow, 0),
      );
      if (error) this.context.reject(rows, new Map(members.map((_, row) => [row, error])));
    }
  }

  #withItem(rows: Batch, items: Batch, row: number): Batch {
    const absent = this.#names.filter((name) => matchName(namesOf(rows), name) === undefined);
    const added = absent.map(
      (name) => [name, takeColumn(this.context.column(items, name), Array(rows.numRows).fill(row))] as const,
    );
    return batchOf([...added, ...columnsOf(rows)]);
  }

  /** Returns the item's error, if it has one. */
  async #runItem(
    item: Item,
    work: (step: Step) => unknown,
    label: (rows: Batch) => Batch,
  ): Promise<string | undefined> {
    const { context } = this;
    const name = JSON.stringify(item);
    const values = new Map(context.state.get<[string, string][]>(`item ${name}`));
    const held = new Held(context);
    const effects: (() => unknown)[] = [];
    const inner: StepContext = {
      ...context,
      state: new TrackedState(values),
      emit: async (rows) => held.add(rows),
      checkpoint: async () => false,
      covered: (...range) => void effects.push(() => context.covered(...range)),
      // Its items come from rows, so a rerun could not ask for the same again.
      noteRead: () => {},
      output: (...files) => void effects.push(() => context.output(...files)),
      reject(rows, reasons, result = rows) {
        const marked = batchOf(columnsOf(rows).set("_item", columnOf("text", Array(rows.numRows).fill(name))));
        effects.push(() => context.reject(marked, reasons));
        return keep(result, (row) => !reasons.has(row));
      },
    };
    let step: Step | undefined;
    try {
      step = await (await loadStep(this.options.step)).open(fill(this.options.step.options, item), inner);
      await work(step);
      await step.save?.();
    } catch (cause) {
      held.release();
      await step?.close?.();
      const error = Fault.from(cause).message;
      context.itemDone({ item: name, status: "failed", rows: 0, error });
      return error;
    }
    if (step.committed) this.#uncommitted.push(step);
    else await step.close?.();
    if (values.size > 0) context.state.set(`item ${name}`, [...values]);
    for (const effect of effects) effect();
    const batches = held.take();
    context.itemDone({ item: name, status: "succeeded", rows: batches.reduce((sum, rows) => sum + rows.numRows, 0) });
    await this.#emitting.run(async () => {
      for (const rows of batches) await context.emit(label(rows));
    });
    held.release();
    return undefined;
  }
}

export const open = (options: Options, context: StepContext): Step => new MapStep(options, context);
