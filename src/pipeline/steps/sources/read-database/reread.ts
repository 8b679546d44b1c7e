// Reading stretches of a cursor again, for a rerun.
import { Fault } from "../../../../../protocol/fault.js";
import type { Batch } from "../../../../table/batch.js";
import type { StepContext } from "../../../step.js";
import { byQuery, differenceOf, rereadStretches, together } from "../stretches.js";
import type { Database } from "./database.js";
import type { ReadOptions } from "./definition.js";
import { decode, encode, type KeyMark, orderName, RowTally, wantedRows } from "./key-mark.js";
import { Selection } from "./selection.js";

export async function rereadKeys(
  db: Database,
  options: ReadOptions,
  context: StepContext,
  source: string,
  emit: (batch: Batch) => Promise<void>,
): Promise<void> {
  const current = await Selection.of(db, options);

  const queryOf = ({ query = options.query, bind = options.bind }: Pick<KeyMark, "query" | "bind">): string =>
    JSON.stringify([query, bind]);

  /** It counts from the first row with the cursor `first`, and until one has the cursor `end`. */
  async function scan(
    selection: Selection,
    { from, to }: Pick<KeyMark, "from" | "to">,
    { takes, first, end }: { takes?: boolean; first?: string | null; end?: string | null },
  ): Promise<RowTally> {
    const places = selection.order.map((column) => selection.columns.indexOf(column));
    const tally = new RowTally(places);
    let counts = first === undefined;
    for await (const page of db.pages(selection.between(from?.map(decode), to.map(decode)))) {
      for (let row = 0; row < page.count; row++) {
        const cursor = encode(page.cell(row, places[0] as number));
        counts = cursor !== end && (counts || cursor === first);
        if (counts) tally.add(page, row);
      }
      if (takes && page.count > 0) await emit(wantedRows(page, current));
    }
    return tally;
  }

  async function reread(stretch: KeyMark, marks: KeyMark[]): Promise<string | undefined> {
    if (stretch.of !== orderName(options, current)) return "the pipeline now reads it by another cursor";
    const end = stretch.to[0]?.slice(1) ?? "";
    const now = await scan(current, stretch, { takes: true });
    const parts = byQuery(marks, queryOf);
    if (parts.every((part) => queryOf(part) === queryOf(options))) return differenceOf(now, stretch, end);
    // The mistake may have been in the query. Only the old one can tell whether its rows are all still there.
    let found = { rows: 0, sum: 0 };
    for (const [at, { query = options.query, bind = options.bind, from, to }] of parts.entries()) {
      const old = await Selection.of(db, { ...options, query, bind, columns: undefined }).catch(Fault.from);
      if (old instanceof Fault && old.retryable) throw old;
      if (old instanceof Fault) return `the query that read it fails now: ${old.message}`;
      const cursors = { first: at > 0 ? from?.[0] : undefined, end: parts[at + 1]?.from?.[0] };
      found = together(found, await scan(old, { from: stretch.from, to }, cursors));
    }
    return differenceOf(found, stretch, end);
  }

  await rereadStretches(context, source, reread);
}
