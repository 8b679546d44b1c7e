// Finds the rows that an erasure is about, in every file of a table: the retracted ones and those in conflict too.
import type { Report } from "../../../src/platform/http/progress.js";
import { inChunks } from "../../../src/platform/state/state.js";
import { bytesOf } from "../../../src/platform/storage/storage.js";
import type { Filter } from "../../../src/sql/files/filter.js";
import type { RowRule } from "../../../src/sql/files/matching.js";
import { artifactView } from "../../records/views.js";
import { absentAmong, folderAway } from "../catalog/absent.js";
import { withheldProblem } from "../catalog/erased.js";
import { artifactName, type CatalogFile, filesOf, hiddenArtifacts } from "../catalog/files.js";
import { type CatalogDb, frozenTier } from "../catalog/schema.js";
import type { Table } from "../catalog/tables.js";
import { type Input, scannedFiles, selectInputs, withLayouts } from "../compaction/merge.js";
import { eagerGroups } from "../compaction/tiers.js";
import type { Engine } from "../engine.js";

/** An artifact's share of a file. */
export interface Part {
  id: number;
  spoke_id: string;
  path: string;
  file_id: number;
  rows: number;
  erased: number;
}

export interface Target {
  table: Table;
  /** The files that do not pass it are not opened. */
  filter: Filter;
  /** Unset if all of each file goes. */
  rule?: RowRule;
}

export interface Found extends Omit<Target, "filter"> {
  /** In files that are to be written again. */
  matching: Part[];
  /** In files that go whole. */
  whole: Part[];
  /** In files that cannot be read. */
  unsearched: Part[];
  /** The files that cannot be read, and those with matching rows that cannot be written again. */
  stuck: CatalogFile[];
}

export interface Searching {
  /** Counts all the rows of a file that is stuck as matching. */
  takesWhole: boolean;
  signal: AbortSignal;
  report?: Report;
}

export async function partsOf(db: CatalogDb, files: { id: number }[]): Promise<Part[]> {
  const parts: Part[] = [];
  const all = db.selectFrom("catalog_artifacts").innerJoin(artifactView, "id", "artifact_id");
  for (const some of inChunks(files.map(({ id }) => id))) {
    const rows = await all.select(["id", "spoke_id", "path", "file_id", "rows"]).where("file_id", "in", some).execute();
    for (const row of rows) parts.push({ ...row, file_id: row.file_id as number, erased: 0 });
  }
  return parts;
}

/** These files, as far as they can be read, in groups within which each artifact has a name of its own. */
export async function readableGroups(db: CatalogDb, ids: number[]): Promise<Input[][]> {
  const rows: Omit<Input, "layout">[] = [];
  for (const some of inChunks(ids)) {
    const found = await selectInputs(db).clearWhere().where("file.id", "in", some).execute();
    rows.push(...found.filter(({ problem }) => problem === null || problem === withheldProblem));
  }
  const [files, hidden] = [await withLayouts(db, rows), await hiddenArtifacts(db)];
  const apart = files.filter(({ id }) => hidden.has(id)).map((file) => [file]);
  return [...eagerGroups(files.filter(({ id }) => !hidden.has(id))), ...apart];
}

/** Counts one group's rows. The files that turn out to be damaged are marked so, and left out. */
export async function countIn(
  engine: Engine,
  rule: RowRule,
  group: Input[],
  signal: AbortSignal,
): Promise<{ files: Input[]; parts: Part[] }> {
  const { db, node, pool, catalog } = engine;
  const giveBack = await node.store.lend(group);
  try {
    for (let files = group; ; ) {
      const scanned = scannedFiles(node.store, files);
      const found = await pool.use((child) => child.within(signal, () => child.call("countMatches", rule, scanned)));
      if ("counts" in found) {
        const counts = new Map(found.counts.map(([name, erased, rows]) => [name, { erased, rows }]));
        const parts = (await partsOf(db, files)).map((part) => ({ ...part, ...counts.get(artifactName(part)) }));
        return { files, parts };
      }
      const damaged = new Set(found.damaged.map((at) => files[at] as Input));
      const away = await folderAway(node.store, await absentAmong(node.store, [...damaged]));
      if (away) throw away;
      for (const file of damaged) await catalog.recheck(file);
      files = files.filter((file) => !damaged.has(file));
    }
  } finally {
    giveBack();
  }
}

export const isFrozen = ({ tier, layout }: Input): boolean =>
  tier >= frozenTier || layout.fields.some(({ rounded }) => rounded);

/** The caller holds the lease on the tables' files. */
export async function search(
  engine: Engine,
  { table, rule, filter }: Target,
  { takesWhole, signal, report }: Searching,
): Promise<Found> {
  const { db, pool } = engine;
  const found: Found = { table, rule, matching: [], whole: [], unsearched: [], stuck: [] };
  const entirely = (parts: Part[]): Part[] => parts.map((part) => ({ ...part, erased: part.rows }));
  const all = await filesOf(db, table.id, [filter]);
  if (!rule) return { ...found, whole: entirely(await partsOf(db, all)) };

  // A mistake in the condition shows even where there is no file to search.
  await pool.call("countMatches", rule, []);
  const progress = { label: "Searching", done: 0, total: bytesOf(all) };
  const unread = new Map(all.map((file) => [file.id, file]));
  for (const group of await readableGroups(db, [...unread.keys()])) {
    const { files, parts } = await countIn(engine, rule, group, signal);
    for (const { id } of files) unread.delete(id);
    // A frozen file is in a group by itself.
    const isMixed = parts.some(({ erased }) => erased > 0) && parts.some(({ erased, rows }) => erased < rows);
    const isStuck = isMixed && files.some(isFrozen);
    if (isStuck && takesWhole) found.whole = found.whole.concat(entirely(parts));
    else for (const part of parts) if (part.erased > 0) found.matching.push(part);
    if (isStuck && !takesWhole) found.stuck.push(...files);
    progress.done += bytesOf(group);
    report?.(progress);
  }
  const parts = await partsOf(db, [...unread.values()]);
  if (takesWhole) return { ...found, whole: found.whole.concat(entirely(parts)) };
  const stuck = [...unread.values()].map((file) => ({ ...file, problem: file.problem ?? "it is damaged" }));
  return { ...found, unsearched: parts, stuck: found.stuck.concat(stuck) };
}
