// A source for tests, which gives its rows in batches of chosen sizes and commits after each.
import { z } from "zod";
import type { Step, StepContext, StepDefinition } from "../../src/pipeline/step.js";
import { batchOfRows } from "../../src/table/batch.js";
import { parserOf } from "../../src/table/convert.js";
import type { Type } from "../../src/table/types.js";

const options = z.object({
  types: z.record(z.string(), z.custom<Type>()),
  rows: z.array(z.array(z.string().nullable())),
  sizes: z.array(z.int()).default([1000]),
  /** Something that only one pipeline may read, like a replication slot. */
  slot: z.string().optional(),
});
type Options = z.output<typeof options>;

export const givenRows: StepDefinition<Options> = {
  name: "given",
  summary: "Gives the rows that are written in it.",
  inputs: 0,
  options,
  implementation: new URL("./given-rows.js", import.meta.url),
  claims: ({ slot }) => (slot ? [`The slot ${slot}`] : []),
};

export function open({ types, rows, sizes }: Options, context: StepContext): Step {
  const parsers = Object.values(types).map((type) => parserOf(type));
  return {
    async read() {
      for (let at = context.state.get<number>("at") ?? 0, turn = 0; at < rows.length; turn++) {
        const some = rows.slice(at, at + (sizes[turn % sizes.length] ?? 1));
        const values = some.map((row) =>
          row.map((text, index) => (text === null ? null : (parsers[index]?.(text) ?? null))),
        );
        await context.emit(batchOfRows(Object.entries(types), values));
        at += some.length;
        context.state.set("at", at);
        await context.checkpoint();
      }
    },
  };
}
