import fs from "node:fs";
import { Fault } from "../../../../../protocol/fault.js";
import { type Batch, batchOf, columnsOf, keep } from "../../../../table/batch.js";
import { columnOf, nullColumn, readerOf } from "../../../../table/column.js";
import { readParquet } from "../../../../table/parquet.js";
import type { Rereading, Step, StepContext, TableFile } from "../../../step.js";
import { inInterval } from "../record-feed.js";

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

async function reread(context: StepContext, { reads, isTrial, missing }: Rereading<TableFile>): Promise<void> {
  for (const read of reads) {
    const { file } = read.mark;
    if (await damageIn(file)) missing(read, fs.existsSync(file) ? "it is damaged" : "it is gone");
    else if (!isTrial) for await (const batch of readParquet(file)) await context.emit(shaped(batch, read.mark));
  }
}

export function open({ table }: { table: string }, context: StepContext): Step {
  // The cursor belongs to its table, so a step that is pointed at another one starts that from its beginning.
  const key = `cursor ${table}`;
  const nextPage = (): Promise<TableFile[]> => context.ask({ after: context.state.get(key) });
  return {
    async read() {
      if (context.rereading) return reread(context, context.rereading as Rereading<TableFile>);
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
          else
            for await (const batch of readParquet(file.file))
              await context.emit(inInterval(shaped(batch, file), context));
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
