import type { Step, StepContext } from "../../step.js";
import { type Group, Grouping, type GroupOptions } from "./groups.js";
import { batchRows } from "./held.js";

export { check } from "./groups.js";

export async function open(options: GroupOptions, context: StepContext): Promise<Step> {
  const grouping = await Grouping.of(options, context);
  const groups = new Map<string, Group>();
  return {
    holdsRows: true,
    async push(batch) {
      const { reasons, keyOf, newGroup, add } = grouping.feed(batch);
      for (let row = 0; row < batch.numRows; row++) {
        if (reasons.has(row)) continue;
        const key = keyOf(row);
        let group = groups.get(key);
        if (!group) {
          context.hold(grouping.groupBytes + key.length * 2);
          group = newGroup(row);
          groups.set(key, group);
        }
        add(group, row);
      }
      context.reject(batch, reasons);
    },
    async end() {
      const all = [...groups.values()];
      for (let start = 0; start < all.length; start += batchRows)
        await context.emit(grouping.result(all.slice(start, start + batchRows)));
    },
  };
}
