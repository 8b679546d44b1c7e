import { z } from "zod";
import { tableName } from "../../../definition/options.js";
import type { StepDefinition } from "../../../step.js";

/** The cursor belongs to its table, so a step that is pointed at another one starts that from its beginning. */
export const cursorKey = (table: string): string => `cursor ${table}`;
/** The reruns whose artifacts it leaves out, because it has had the rows that they replace. */
export const passedOverKey = "reruns passed over";

export const readTable: StepDefinition<{ table: string }> = {
  name: "read_table",
  summary: "Reads the rows that have been added to one of this node's tables.",
  inputs: 0,
  shorthand: "table",
  options: z.lazy(() => z.strictObject({ table: tableName })),
  implementation: new URL("./read-table.js", import.meta.url),
  reaches: () => [],
  tables: ({ table }) => ({ reads: table }),
  answer: (question, { table }, { tableFiles }) => tableFiles(table, (question as { after?: string }).after),
  async idle({ table }, { tableFiles, state }) {
    return (await tableFiles(table, (await state(cursorKey(table))) as string | undefined)).length === 0;
  },
};
