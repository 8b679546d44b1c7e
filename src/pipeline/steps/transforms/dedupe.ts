import { type Batch, keep, namesOf } from "../../../table/batch.js";
import { scopeOf } from "../../expression/evaluate.js";
import type { Step, StepContext } from "../../step.js";
import { keyReader, RecentKeys } from "./keys.js";

export function open({ by, remember }: { by?: string[]; remember?: number }, context: StepContext): Step {
  const recent = new RecentKeys(context, "rows", remember);

  /** Whole rows are equal whatever their columns' order, and a null is the same as a column that is absent. */
  function wholeRow(batch: Batch): (row: number) => string {
    const names = namesOf(batch).filter((name) => name !== "_nanos");
    const parts = names.sort().map((name) => ({ name, read: keyReader(scopeOf(batch, context), [name]) }));
    return (row) =>
      parts.reduce((key, { name, read }) => {
        const part = read(row);
        return part === "-" ? key : `${key}${name}=${part}`;
      }, "");
  }

  return {
    push(batch) {
      const keyOf = by ? keyReader(scopeOf(batch, context), by) : wholeRow(batch);
      return context.emit(keep(batch, (row) => recent.add(keyOf(row))));
    },
    save: async () => recent.save(),
  };
}
