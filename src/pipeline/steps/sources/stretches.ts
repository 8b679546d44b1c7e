// For a rerun of a source that is read in the order of a cursor.
import { plural } from "../../../platform/text/format.js";
import type { Read, Rereading, StepContext } from "../../step.js";

/** `sum` is of the rows' hashes, so that the tallies of two stretches add up. */
export interface Tally {
  rows: number;
  sum: number;
}

/**
 * Has `reread` take each stretch, and say why if it is not as it was. Rows that tie on the cursor can lie on both sides
 * of a read's end, so such reads are one stretch.
 */
export async function rereadStretches<Mark extends Tally & { to: unknown }>(
  context: StepContext,
  source: string,
  reread: (stretch: Mark, marks: Mark[]) => Promise<string | undefined>,
): Promise<void> {
  const { reads, missing } = context.rereading as Rereading<Mark>;
  const stretches: { read: Read<Mark>; marks: Mark[] }[] = [];
  for (const read of reads) {
    const last = read.relation === "continues" ? stretches.findLast((one) => one.read.key === read.key) : undefined;
    if (last) last.marks.push(read.mark);
    else stretches.push({ read, marks: [read.mark] });
  }
  for (const { read, marks } of stretches) {
    const isRead = read.source === context.redact(source);
    const reason = isRead ? await reread(marks.reduce(joined), marks) : "the pipeline no longer reads it";
    if (reason) missing(read, reason);
  }
}

export const together = (a: Tally, b: Tally): Tally => ({ rows: a.rows + b.rows, sum: (a.sum + b.sum) >>> 0 });
const joined = <Mark extends Tally & { to: unknown }>(a: Mark, b: Mark): Mark => ({
  ...a,
  ...together(a, b),
  to: b.to,
});

/**
 * The parts of a stretch that different queries read. Each later one has taken all the rows with the cursor at which it
 * began, since it started there again.
 */
export function byQuery<Mark extends Tally & { to: unknown }>(marks: Mark[], queryOf: (mark: Mark) => string): Mark[] {
  const parts: Mark[] = [];
  for (const mark of marks) {
    const last = parts.at(-1);
    parts.push(last && queryOf(last) === queryOf(mark) ? joined(parts.pop() as Mark, mark) : mark);
  }
  return parts;
}

export function differenceOf(found: Tally, had: Tally, end: string): string | undefined {
  if (found.rows !== had.rows)
    return `it has ${plural(found.rows, "row")} in the stretch up to ${end}, and had ${had.rows}`;
  return found.sum === had.sum ? undefined : `it has other rows up to ${end} than it had`;
}
