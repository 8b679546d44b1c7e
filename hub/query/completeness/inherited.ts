// What a derived table lacks because of the tables that it is made from.
import { countOf, type Range, type Ranges, union } from "../../../protocol/ranges.js";
import { allowsDatabase, allowsSpoke, type Scope } from "../../../src/platform/auth/scope.js";
import type { Gap } from "../../../src/sql/answer/completeness.js";
import { spanOf } from "../../../src/sql/answer/spans.js";
import type { Filter } from "../../../src/sql/files/filter.js";
import type { Engine } from "../../tables/engine.js";
import { behindSpans, hullOf } from "../derived/behind.js";
import { always, few, widen } from "../derived/intervals.js";
import type { Derivation } from "../derived/schema.js";
import { type Findings, noFindings, type TableRead } from "./shape.js";

const rangeOf = ({ from = always[0], to = always[1] }: Filter): Range => [from, to];

/** The source's time that bears on some rows of the derived table. A condition on `_spoke` says nothing of the source. */
function sourceTime(link: Derivation, filters: Filter[]): Ranges {
  const { every } = link;
  if (link.kind === "sql") return link.read;
  if (every === undefined) return [always];
  const ranges = filters.map(rangeOf).filter(([from, to]) => from <= to);
  return few(union(ranges.map((range) => widen(range, every))));
}

/** The derived table's time on which some of the source's time bears. */
function derivedSpan({ every }: Derivation, range: Range): Pick<Gap, "from" | "until"> {
  const [min_time, max_time] = every === undefined ? always : widen(range, every);
  return spanOf({ min_time, max_time });
}

/** `examine` gives all the findings on one table. */
export async function inherit(
  { db, node }: Engine,
  { table, filters, origins }: TableRead,
  link: Derivation,
  examine: (source: TableRead) => Promise<Findings>,
): Promise<Findings> {
  const { pipeline, source } = link;
  // The source may be a rollup too, whose rows are the hub's.
  const spokes = origins ? [...origins, node.id] : link.spokes;
  const behind: Gap = { table, spoke: node.id, kind: "behind", count: 1, via: source || undefined };
  if (link.kind === "unknown") {
    const reason = `as pipeline ${pipeline} has not run yet, or not since the upgrade`;
    return { ...noFindings(), gaps: [{ ...behind, reason }] };
  }
  const time = sourceTime(link, filters);
  if (time.length === 0) return noFindings();
  const onlyTimed = filters.every((filter) => filter.onlyTimed);
  const sourceFilters = time.map(([from, to]) => ({ spokes, from, to, onlyTimed }));
  const found = await examine({ table: source, filters: sourceFilters, origins, warnings: [] });
  const gaps = found.gaps.map((gap): Gap => {
    if (gap.table === null) return gap;
    const span = derivedSpan(link, rangeOf({ from: gap.from, to: gap.until }));
    return { ...gap, ...span, table, via: gap.via ?? source, partly: link.every === 1 ? gap.partly : undefined };
  });
  const late = await behindSpans(db, link, time);
  const hull = hullOf(late);
  if (hull) {
    const widened = union(late.map((range) => widen(range, link.every ?? 1)));
    const partly = (link.every !== undefined && widened.length > 1 && countOf(widened) < countOf([hull])) || undefined;
    gaps.push({
      ...behind,
      ...derivedSpan(link, hull),
      partly,
      reason: `until pipeline ${pipeline} computes it again`,
    });
  }
  if (link.lacked) {
    const reason = `as pipeline ${pipeline} ran without a part of it; \`hubward run ${pipeline} --reset\` computes it again`;
    gaps.push({ ...behind, reason });
  }
  // Rows that are later than all that a query has read are no gap, until someone asks for them with `--through`.
  const end = link.kind === "sql" ? (hullOf(link.read)?.[1] ?? always[1]) + 1 : Infinity;
  const unread = {
    through: end,
    gap: { ...behind, from: end, reason: `until pipeline ${pipeline} has read that far` },
  };
  const limits = end > always[1] ? found.limits : [...found.limits, unread];
  return { ...found, gaps, limits, through: Math.min(found.through, end > always[1] ? Infinity : end) };
}

/**
 * What a token may know of the findings on a derived table's sources. Of all that is outside its scope, it learns only
 * that the table which it may read is incomplete.
 */
export function withinScope(found: Findings, scope: Scope, { table, origins }: TableRead, hub: string): Findings {
  const isOpen = (name: string): boolean => allowsDatabase(scope, name.split(".")[0] ?? "");
  // Any gap may have come through the table that it may not read.
  const isTraced = found.sources.every((source) => isOpen(source.table));
  if (isTraced && !scope.spokes) return found;
  const isShown = ({ spoke, kind }: Pick<Gap, "spoke"> & { kind?: string }): boolean =>
    isTraced && kind !== "behind" && allowsSpoke(scope, spoke);
  const narrow = ({ spokes, ...time }: Filter): Filter => ({
    ...time,
    spokes: spokes?.filter((spoke) => allowsSpoke(scope, spoke)) ?? scope.spokes,
  });
  const shown: Findings = {
    ...noFindings(),
    sources: isTraced ? found.sources.map((source) => ({ ...source, filters: source.filters.map(narrow) })) : [],
    gaps: found.gaps.filter(isShown),
    holds: found.holds.filter(isShown),
  };
  // The derived rows are the hub's own. Without the hub in its scope, the token reads only those of its spokes.
  if (!allowsSpoke(scope, hub) && !origins) return shown;
  const isOwn = isTraced && !!origins?.every((spoke) => allowsSpoke(scope, spoke));
  const gap: Gap = {
    table,
    spoke: hub,
    kind: "behind",
    count: 1,
    reason: isOwn ? "until its pipeline has run again" : "for a cause that this token's scope does not cover",
  };
  if (shown.gaps.length < found.gaps.length) shown.gaps.push(gap);
  // Its other limits are no earlier than `through`.
  const told = isOwn ? { through: found.through, byContact: found.byContact } : { through: 0 };
  return { ...shown, ...told, limits: [{ through: found.through, gap }] };
}
