import { stringify } from "lossless-json";
import { take } from "../../../table/batch.js";
import type { Step, StepContext } from "../../step.js";
import { objectsOf, type Row } from "../transforms/objects.js";

const maxBodyBytes = 1 << 20;

/** One call for each commit that has rows: their count, and the first of them. */
export function open({ max_rows }: { max_rows: number }, context: StepContext): Step {
  const { run, system } = context;
  let rows: Row[] = [];
  let count = 0;
  return {
    push(batch) {
      const wanted = Math.min(batch.numRows, max_rows - rows.length);
      if (wanted > 0)
        rows.push(
          ...objectsOf(
            take(
              batch,
              Array.from({ length: wanted }, (_, row) => row),
            ),
          ),
        );
      count += batch.numRows;
      return context.emit(batch);
    },
    async save() {
      if (count === 0) return;
      const about = {
        event: "rows",
        id: system.random(16).toString("hex"),
        node: run.node,
        pipeline: run.pipeline,
        run: run.id,
        step: context.id,
      };
      const body = (): string =>
        stringify({ ...about, at: new Date(system.clock.now()), row_count: count, rows }) ?? "";
      while (Buffer.byteLength(body()) > maxBodyBytes) rows.length >>= 1;
      context.send(body());
      [rows, count] = [[], 0];
    },
  };
}
