import { intersect, type Range, type Ranges, union } from "../../../protocol/ranges.js";
import { stepState } from "../../../src/pipeline/runs/step-states.js";
import { cursorKey } from "../../../src/pipeline/steps/sources/read-table/definition.js";
import type { State } from "../../../src/platform/state/state.js";
import { changedSpans, lastChange } from "../../tables/catalog/changes.js";
import { lateSpans } from "../../tables/catalog/late.js";
import type { CatalogDb } from "../../tables/catalog/schema.js";
import { tableNamed } from "../../tables/catalog/tables.js";
import { always, type Cursor } from "./intervals.js";
import type { Derivation } from "./schema.js";

export const hullOf = (ranges: Ranges): Range | undefined => ranges[0] && [ranges[0][0], (ranges.at(-1) as Range)[1]];

/** The last artifact that a `read_table` step has read. */
export async function cursorOf(db: CatalogDb, { pipeline, step, source }: Derivation): Promise<number> {
  return Number((await stepState(db as unknown as State, pipeline, step, cursorKey(source))) ?? 0);
}

/** The parts of some time in which the source has changed since the derived table's rows were computed. */
export async function behindSpans(db: CatalogDb, link: Derivation, within: Ranges): Promise<Ranges> {
  const hull = hullOf(within);
  if (!hull || link.kind === "unknown") return within;
  const source = await tableNamed(db, link.source);
  if (!source || link.kind === "lookup") return [];
  if (link.kind === "rollup") {
    const cursor = (await stepState(db as unknown as State, link.pipeline, link.step, "cursor")) as Cursor | undefined;
    if (cursor?.digest !== link.digest) return intersect([always], within);
    const changes: Range = [cursor.change, await lastChange(db, source.id)];
    return intersect(await changedSpans(db, source.id, changes, (time) => time), within);
  }
  const progress = link.kind === "sql" ? link : { after: await cursorOf(db, link), skipped: link.skipped };
  const late = await lateSpans(db, source.id, progress, hull, link.spokes);
  return intersect(union(late, link.kind === "sql" ? link.stale : []), within);
}
