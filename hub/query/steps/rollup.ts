import fs from "node:fs";
import type { Step, StepContext } from "../../../src/pipeline/step.js";
import type { OutputFile } from "../../../src/platform/module.js";
import { readParquet } from "../../../src/table/parquet.js";
import type { RollupOptions } from "../derived/intervals.js";
import type { RollupQuestion, RollupWork } from "./rollup-intervals.js";

/** The hub's engine does the work. This hands its files to the run, and passes their rows on. */
export function open({ source }: RollupOptions, context: StepContext): Step {
  const { state, folder, run } = context;
  const ask = <T>(question: RollupQuestion): Promise<T> => context.ask(question);
  return {
    async read() {
      const work = await ask<RollupWork>({ cursor: state.get("cursor") });
      for (const partition of work.partitions) {
        const output = await ask<OutputFile>({ partition, folder });
        for await (const batch of readParquet(output.file)) await context.emit(batch);
        if (run.preview) fs.rmSync(output.file);
        else context.output(output);
      }
      if (work.partitions.length > 0)
        context.covered(`changes to ${source}`, `${work.after + 1}`, `${work.cursor.change + 1}`);
      state.set("cursor", work.cursor);
    },
  };
}
