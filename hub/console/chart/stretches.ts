// The times that a chart shades.
import type { Scope } from "../../../src/platform/auth/scope.js";
import type { Gap } from "../../../src/sql/answer/completeness.js";
import { fold } from "../../../src/sql/quote.js";
import { findingsOf } from "../../query/completeness/assess.js";
import type { TableRead } from "../../query/completeness/shape.js";
import { gapSpans } from "../../records/gaps.js";
import type { Engine } from "../../tables/engine.js";
import type { Stretch, Window } from "./shape.js";

const isTimed = ({ from, until }: Gap): boolean => from !== undefined || until !== undefined;
const keyOf = ({ table, spoke, kind }: Pick<Stretch, "table" | "spoke" | "kind">): string =>
  JSON.stringify([fold(table), spoke, kind]);

/** Cuts stretches to the window, and joins those that no bucket fits between. They come in order of their start. */
function joined(stretches: Stretch[], window: Window, step: number): Stretch[] {
  const kept: Stretch[] = [];
  for (const stretch of stretches) {
    const [from, until] = [Math.max(window.from, stretch.from), Math.min(window.to - 1, stretch.until)];
    const last = kept.at(-1);
    if (from > until) continue;
    if (last && from - last.until <= step) last.until = Math.max(last.until, until);
    else kept.push({ ...stretch, from, until });
  }
  return kept;
}

/**
 * An answer's gaps as stretches within a window. A gap has only the first and last time of all its artifacts, so
 * those are looked up, and what has arrived between them is not shaded. Use it on a current catalog.
 */
export async function stretchesOf(
  engine: Engine,
  reads: TableRead[],
  scope: Scope,
  window: Window,
  step: number,
): Promise<Stretch[]> {
  const { gaps, sources } = await findingsOf(engine, reads, scope);
  const groups = new Map<string, Stretch[]>();
  const add = (stretch: Stretch): void => {
    const key = keyOf(stretch);
    if (!groups.get(key)?.push(stretch)) groups.set(key, [stretch]);
  };
  const tablesOfMany = new Set<string>();
  const many = new Set<string>();
  for (const gap of gaps) {
    const { spoke, kind, count, from = -Infinity, until = Infinity } = gap;
    const table = gap.via ?? gap.table;
    if (table === null) continue;
    if (count > 1 && (kind === "missing" || kind === "lost")) {
      tablesOfMany.add(table);
      many.add(keyOf({ table, spoke, kind }));
    } else if (isTimed(gap)) add({ table, spoke, kind, from, until });
  }
  for (const table of tablesOfMany) {
    const filters = sources.filter((read) => fold(read.table) === fold(table)).flatMap((read) => read.filters);
    for (const { spoke_id, state, min_time, max_time } of await gapSpans(engine.db, table, filters, step)) {
      const stretch = { table, spoke: spoke_id, kind: state, from: min_time, until: max_time };
      if (many.has(keyOf(stretch))) add(stretch);
    }
  }
  const inOrder = (group: Stretch[]): Stretch[] => group.sort((a, b) => a.from - b.from);
  return [...groups.values()].flatMap((group) => joined(inOrder(group), window, step));
}
