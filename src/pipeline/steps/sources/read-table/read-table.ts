import fs from "node:fs";
import { Fault } from "../../../../../protocol/fault.js";
import { tableOf } from "../../../../../protocol/names.js";
import { rerunOfPath } from "../../../../../protocol/reruns.js";
import { type Batch, batchOf, columnsOf, keep } from "../../../../table/batch.js";
import { columnOf, nullColumn, readerOf } from "../../../../table/column.js";
import { readParquet } from "../../../../table/parquet.js";
import type { Rereading, Step, StepContext, TableFile } from "../../../step.js";
import { inInterval } from "../record-feed.js";
import { cursorKey, passedOverKey } from "./definition.js";

function shaped(batch: Batch, { only, without = [], columns = {} }: TableFile): Batch {
  const wanted = new Set<unknown>(only?.values);
  const read = readerOf(columnsOf(batch).get(only?.column ?? "") ?? nullColumn(batch.numRows));
  const rows = only ? keep(batch, (row) => wanted.has(read(row))) : batch;
  const added = Object.entries(columns).map(
    ([name, value]) => [name, columnOf("text", Array(rows.numRows).fill(value))] as const,
  );
  return batchOf([...[...columnsOf(rows)].filter(([name]) => !without.includes(name)), ...added]);
}

/** Reads a file through once before it gives any row, so that a damaged one gives none. */
async function damageIn(file: string): Promise<Fault | undefined> {
  try {
    for await (const _ of readParquet(file));
    return undefined;
  } catch (error) {
    return Fault.from(error);
  }
}

async function reread(table: string, context: StepContext, { reads, missing }: Rereading<TableFile>): Promise<void> {
  for (const read of reads) {
    const { file, artifact } = read.mark;
    if (tableOf(artifact) !== table) missing(read, "the pipeline now reads another table");
    else if (await damageIn(file)) missing(read, fs.existsSync(file) ? "it is damaged" : "it is gone");
    else for await (const batch of readParquet(file)) await context.emit(inInterval(shaped(batch, read.mark), context));
  }
}

export function open({ table }: { table: string }, context: StepContext): Step {
  const key = cursorKey(table);
  const passedOver = context.state.get<string[]>(passedOverKey) ?? [];
  const isWanted = (artifact: string): boolean => !passedOver.includes(rerunOfPath(artifact) ?? "");
  const nextPage = (): Promise<TableFile[]> => context.ask({ after: context.state.get(key) });
  return {
    async read() {
      if (context.rereading) return reread(table, context, context.rereading as Rereading<TableFile>);
      for (let files = await nextPage(); files.length > 0; ) {
        for (const file of files) {
          const damage = await damageIn(file.file);
          // Compaction or retention may have taken the file since it was listed; the retry lists it again.
          if (damage && !fs.existsSync(file.file))
            throw new Fault(
              "unavailable",
              "file_moved",
              `${file.artifact} is no longer where it was.`,
              "The run is tried again.",
            );
          if (damage)
            context.problem(
              new Fault("bad_data", damage.code, `${file.artifact} was left out. ${damage.message}`, damage.remedy, {
                details: { left_out_of: table },
              }),
            );
          else if (!file.isRepeat && isWanted(file.artifact)) {
            const only = file.only && { ...file.only, values: file.only.values.filter(isWanted) };
            for await (const batch of readParquet(file.file))
              await context.emit(inInterval(shaped(batch, { ...file, only }), context));
          }
          context.covered(file.artifact);
          if (!damage) context.noteRead({ source: file.artifact, key: file.artifact, mark: file });
          context.state.set(key, file.cursor);
        }
        files = await nextPage();
        if (files.length > 0) await context.checkpoint();
      }
    },
  };
}
