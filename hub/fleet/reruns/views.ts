// Reruns as people see them.
import { tableOf } from "../../../protocol/names.js";
import { type RerunReport, type RerunRequest, rerunOfPath } from "../../../protocol/reruns.js";
import { isoTime } from "../../../src/platform/text/format.js";
import { fold } from "../../../src/sql/quote.js";
import { type RerunRow, rerunPages, shownClaims } from "../../records/reruns/reruns.js";
import { countRows } from "../../tables/catalog/contents.js";
import { countAwaited, isWanted } from "../../tables/catalog/reruns.js";
import type { CatalogDb } from "../../tables/catalog/schema.js";

/**
 * `ordered`: the spoke has not answered. `proposed`: it waits for an admin. `arriving`: it is accepted, and waits for
 * its artifacts. `undone`: an admin has taken it back, or turned it down.
 */
export type RerunState = "ordered" | "proposed" | "arriving" | "applied" | "undone" | "failed";

export interface RerunView extends Partial<Omit<RerunReport, "ordered">> {
  id: string;
  spoke: string;
  pipeline?: string;
  of_version?: number;
  since?: string;
  state: RerunState;
  seen_at?: string;
  /** Unset if the device started it. */
  ordered_by?: string;
  decided_by?: string;
  objection?: string;
  tables: string[];
  /** The old rows that it takes the place of, as far as the hub has them. */
  replaces_rows: number;
  /** The tables that lose old rows to it and get no new ones, as when the pipeline now writes to another. */
  only_losing: string[];
  /** Its new artifacts that have not come. */
  awaited: number;
}

function stateOf(rerun: RerunRow, report: RerunReport | undefined): RerunState {
  if (report?.error !== undefined || (report?.runs === 0 && report.runs_left > 0)) return "failed";
  if (rerun.accepted === 0) return "undone";
  if (rerun.is_shown) return "applied";
  if (!rerun.is_told) return rerun.parts === "[]" && rerun.ordered_by !== null ? "ordered" : "arriving";
  return isWanted(rerun) ? "arriving" : "proposed";
}

export async function viewOf(db: CatalogDb, rerun: RerunRow): Promise<RerunView> {
  const request: Partial<RerunRequest> = JSON.parse(rerun.request ?? "{}");
  const report: RerunReport | undefined = rerun.report === null ? undefined : JSON.parse(rerun.report);
  const { ordered: _, ...told } = report ?? {};
  // Above a relay, several reruns are first seen at one time.
  const followed = new Set<string | undefined>();
  for await (const { paths } of rerunPages(db, rerun, "replaces"))
    for (const path of paths) followed.add(rerunOfPath(path));
  let replaces_rows = 0;
  const losing = new Set<string>();
  const tables: string[] = JSON.parse(rerun.tables);
  for await (const { paths, artifacts } of rerunPages(db, rerun, "replaces")) {
    // It also stands in for earlier reruns that are not in force, but their rows are in no table.
    const claims = await shownClaims(db, rerun.spoke_id, paths);
    const added = new Set(claims.filter(({ role }) => role === "adds").map(({ path }) => path));
    // Nor are those that an earlier rerun has replaced already.
    const earlier = claims.filter(
      (one) => one.role === "replaces" && (followed.has(one.rerun) || one.seen_at < rerun.seen_at),
    );
    const gone = new Set(earlier.map(({ path }) => path));
    const isOld = (path: string): boolean =>
      !path.startsWith("quarantine/") && !gone.has(path) && (!rerunOfPath(path) || added.has(path));
    const ids = artifacts.filter(({ path }) => isOld(path)).map(({ id }) => id);
    for (const path of paths.filter(isOld)) losing.add(fold(tableOf(path) ?? ""));
    replaces_rows += await countRows(db, ids);
  }
  return {
    ...{ id: rerun.id, spoke: rerun.spoke_id, pipeline: request.pipeline, of_version: request.of_version },
    since: isoTime(request.since) ?? undefined,
    state: stateOf(rerun, report),
    seen_at: isoTime(rerun.seen_at) ?? undefined,
    ordered_by: rerun.ordered_by ?? undefined,
    decided_by: rerun.decided_by ?? undefined,
    objection: rerun.objection ?? undefined,
    tables,
    only_losing: rerun.is_told ? [...losing].filter((table) => table !== "" && !tables.includes(table)) : [],
    ...told,
    replaces_rows,
    awaited: rerun.is_shown ? 0 : await countAwaited(db, rerun),
  };
}
