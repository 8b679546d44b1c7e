import { allTime } from "../../../src/sql/files/filter.js";
import { topTier } from "../catalog/schema.js";

const fanIn = 16;
const targetBytes = 256e6;
/** A larger file gains nothing from merging. */
export const smallBytes = targetBytes / 4;
const mostFiles = 10_000;
/** A month that nothing has been added to for this long is merged whole. */
const quietMs = 7 * 86_400_000;

export interface Candidate {
  size: number;
  tier: number;
  max_time: number;
  added_at: number;
}

/** Times beyond the calendar count to its first or last month. */
export const monthOf = ({ max_time }: { max_time: number }): string =>
  new Date(Math.min(allTime.max_time, Math.max(allTime.min_time, max_time - 1))).toISOString().slice(0, -17);

export function groupBy<T>(items: T[], keyOf: (item: T) => unknown): T[][] {
  const groups = new Map<unknown, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key)?.push(item);
  }
  return [...groups.values()];
}

/** Neighbours in time, up to the size of a merged file. */
function runsOf<File extends Candidate>(files: File[]): File[][] {
  const runs: File[][] = [[]];
  let bytes = 0;
  for (const file of files.toSorted((a, b) => a.max_time - b.max_time)) {
    if (bytes + file.size > targetBytes || runs.at(-1)?.length === mostFiles) {
      runs.push([]);
      bytes = 0;
    }
    runs.at(-1)?.push(file);
    bytes += file.size;
  }
  return runs.filter((run) => run.length > 1);
}

/**
 * Which of one spoke's small files in one table to merge. Files stay within their month. Originals merge as soon as
 * there are two, and each higher tier when it has sixteen; `eager` merges all that it can.
 */
export function chooseMerges<File extends Candidate>(files: File[], now: number, eager: boolean): File[][] {
  const months = groupBy(files, monthOf);
  return months.flatMap((set) => {
    if (eager || set.every(({ added_at }) => now - added_at > quietMs)) return runsOf(set);
    const tiers = groupBy(set, ({ tier }) => tier);
    return tiers.filter((tier) => tier[0]?.tier === 0 || tier.length >= fanIn).flatMap(runsOf);
  });
}

/** Each file is in one group: those that compaction would merge, or alone. */
export function eagerGroups<File extends Candidate & { spoke_id: string }>(files: File[]): File[][] {
  return groupBy(files, ({ spoke_id }) => spoke_id).flatMap((own) => {
    const small = own.filter(({ size, tier }) => size < smallBytes && tier < topTier);
    const merges = chooseMerges(small, 0, true);
    const merged = new Set(merges.flat());
    return [...merges, ...own.filter((file) => !merged.has(file)).map((file) => [file])];
  });
}
