// Reading stretches of a cursor again, for a rerun.
import { Fault } from "../../../../../protocol/fault.js";
import { plural } from "../../../../platform/text/format.js";
import type { Batch } from "../../../../table/batch.js";
import type { Read, Rereading, StepContext } from "../../../step.js";
import type { Database, Page } from "./database.js";
import type { ReadOptions } from "./definition.js";
import { decode, type KeyMark, orderName, RowTally, wantedRows } from "./key-mark.js";
import { Selection } from "./selection.js";

type Stretch = KeyMark & { reads: Read<KeyMark>[] };

/** Rows that tie on the cursor can lie on both sides of a chunk's end, so such chunks are one stretch. */
function stretchesOf(reads: Read<KeyMark>[]): Stretch[] {
  const stretches: Stretch[] = [];
  for (const read of reads) {
    const { mark } = read;
    const last = stretches.at(-1);
    if (last && read.relation === "continues") {
      Object.assign(last, { to: mark.to, rows: last.rows + mark.rows, sum: (last.sum + mark.sum) >>> 0 });
      last.reads.push(read);
    } else stretches.push({ ...mark, reads: [read] });
  }
  return stretches;
}

export async function rereadKeys(
  db: Database,
  options: ReadOptions,
  context: StepContext,
  source: string,
  emit: (batch: Batch) => Promise<void>,
): Promise<void> {
  const { reads, missing } = context.rereading as Rereading<KeyMark>;
  const current = await Selection.of(db, options);

  async function scan(
    selection: Selection,
    { from, to }: Stretch,
    take?: (page: Page) => Promise<void>,
  ): Promise<RowTally> {
    const tally = new RowTally(selection.order.map((column) => selection.columns.indexOf(column)));
    for await (const page of db.pages(selection.between(from?.map(decode), to.map(decode)))) {
      for (let row = 0; row < page.count; row++) tally.add(page, row);
      if (page.count > 0) await take?.(page);
    }
    return tally;
  }

  async function reread(stretch: Stretch): Promise<string | undefined> {
    const { query = options.query, bind = options.bind, of, rows, sum } = stretch;
    if (stretch.reads[0]?.source !== context.redact(source) || of !== orderName(options, current))
      return "the pipeline now reads another table, or by another cursor";
    const take = (page: Page): Promise<void> => emit(wantedRows(page, current));
    // The mistake may have been in the query. Only the old one can tell whether its rows are all still there.
    const isSame = JSON.stringify([query, bind]) === JSON.stringify([options.query, options.bind]);
    const old = isSame
      ? current
      : await Selection.of(db, { ...options, query, bind, columns: undefined }).catch(Fault.from);
    if (old instanceof Fault && old.retryable) throw old;
    if (old instanceof Fault) return `the query that read it fails now: ${old.message}`;
    const found = await scan(old, stretch, isSame ? take : undefined);
    if (!isSame) await scan(current, stretch, take);
    if (found.rows === rows && found.sum === sum) return undefined;
    const range = `up to ${stretch.to[0]?.slice(1)}`;
    return found.rows === rows
      ? `it has other rows ${range} than it had`
      : `it has ${plural(found.rows, "row")} in the stretch ${range}, and had ${rows}`;
  }

  for (const stretch of stretchesOf(reads)) {
    const reason = await reread(stretch);
    if (reason) for (const read of stretch.reads) missing(read, reason);
  }
}
