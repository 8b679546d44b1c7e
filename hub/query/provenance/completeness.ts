import { Fault } from "../../../protocol/fault.js";
import { allowsSpoke, type Scope } from "../../../src/platform/auth/scope.js";
import { isoTime, plural } from "../../../src/platform/text/format.js";
import { heardThrough, listSpokes } from "../../identity/spokes.js";
import { countConflicts } from "../../records/conflicts.js";
import { countGaps } from "../../records/gaps.js";
import { absentEntries } from "../../records/ledger/absent.js";
import { artifactName, type CatalogFile, fileName } from "../../tables/catalog/files.js";
import type { CatalogDb } from "../../tables/catalog/schema.js";
import type { Engine } from "../../tables/engine.js";

/** What a query read of one table. */
export interface TableRead {
  table: string;
  /** Unset when it read every spoke's rows. */
  spokes: string[] | undefined;
  unreadable: CatalogFile[];
  warnings: string[];
}

const kinds = {
  missing: "declared but not received",
  lost: "lost",
  conflict: "held back by a conflict",
  unreadable: "unreadable",
  unseen: "not seen, and may declare more",
};

export interface AnswerGap {
  /** Null for ledger entries that the hub lacks, which may be about any table. */
  table: string | null;
  spoke: string;
  kind: keyof typeof kinds;
  count: number;
  example?: string;
}

export interface Completeness extends Record<keyof typeof kinds, number> {
  complete: boolean;
  tables: string[];
  /** Every spoke that was read has told the hub what it had up to this time. Null if one never has. */
  heard_through: string | null;
  /** The first hundred. */
  gaps: AnswerGap[];
  /** The same in sentences, then any warnings about types. */
  notices: string[];
}

/** What `--require-complete` and `--through` ask for. */
export interface Demand {
  through?: number;
  labels?: Record<string, string>;
}

async function gapsOf(db: CatalogDb, { table, spokes, unreadable }: TableRead): Promise<AnswerGap[]> {
  const declared = (await countGaps(db, table)).filter(({ state }) => state !== "conflict");
  const conflicts = (await countConflicts(db, table)).map((row) => ({ ...row, state: "conflict" as const }));
  return [
    ...unreadable.map((file): AnswerGap => {
      return {
        table,
        spoke: file.spoke_id,
        kind: "unreadable",
        count: 1,
        example: `${fileName(file)} (${file.problem})`,
      };
    }),
    ...[...declared, ...conflicts]
      .filter(({ spoke_id }) => allowsSpoke({ spokes }, spoke_id))
      .map((row) => ({ table, spoke: row.spoke_id, kind: row.state, count: row.count, example: artifactName(row) })),
  ];
}

const spokesOf = (reads: TableRead[]): Scope => ({
  spokes: reads.every(({ spokes }) => spokes) ? [...new Set(reads.flatMap(({ spokes }) => spokes ?? []))] : undefined,
});

function sentence({ table, spoke, kind, count, example }: AnswerGap): string {
  if (table === null)
    return `Incomplete: ${plural(count, "ledger entry", "ledger entries")} of ${spoke} ${kinds[kind]}.`;
  const what = `${plural(count, kind === "unreadable" ? "file" : "artifact")} of ${spoke} ${kinds[kind]}`;
  return `Incomplete: ${table} has ${what}${count > 1 ? ", such as" : ":"} ${example}.`;
}

/** Says what the ledgers declare of the tables that were read, and the hub cannot show. */
export async function assess({ db, node }: Engine, reads: TableRead[]): Promise<Completeness> {
  let gaps: AnswerGap[] = [];
  for (const read of reads) gaps = gaps.concat(await gapsOf(db, read));
  const read = spokesOf(reads);
  for (const [spoke, absent] of await absentEntries(node.db)) {
    for (const kind of ["unseen", "lost"] as const) {
      if (absent[kind] > 0 && allowsSpoke(read, spoke)) gaps.push({ table: null, spoke, kind, count: absent[kind] });
    }
  }
  const tables = [...new Set(reads.map(({ table }) => table))];
  const heard_through = isoTime(await heardThrough(db, read.spokes)) ?? null;
  const notices = gaps.slice(0, 5).map(sentence);
  if (gaps.length > 5) notices.push(`${plural(gaps.length - 5, "more gap")}: see hubward.coverage.`);
  if (gaps.length === 0 && tables.length > 0) {
    const recency = heard_through ? `, as of ${heard_through}` : "";
    notices.push(`Complete: no known gaps in ${tables.join(", ")}${recency}.`);
  }
  const counts = { missing: 0, lost: 0, conflict: 0, unreadable: 0, unseen: 0 };
  for (const { kind, count } of gaps) counts[kind] += count;
  notices.push(...reads.flatMap(({ warnings }) => warnings));
  return { complete: gaps.length === 0, tables, heard_through, ...counts, gaps: gaps.slice(0, 100), notices };
}

async function silentSpokes(
  db: CatalogDb,
  among: Scope,
  through: number,
  labels: Record<string, string>,
): Promise<{ spoke: string; heard_through: string | null }[]> {
  const all = await listSpokes(db);
  const pairs = Object.entries(labels);
  const chosen = all.filter(
    (spoke) => allowsSpoke(among, spoke.id) && pairs.every(([key, value]) => spoke.labels[key] === value),
  );
  if (pairs.length > 0 && chosen.length === 0) {
    const message = `No spoke that the query reads has the labels ${pairs.map((pair) => pair.join("=")).join(", ")}.`;
    throw new Fault("usage", "no_such_label", message, "See `hubward spokes list`.");
  }
  return chosen
    .filter(({ heard_through }) => heard_through === null || heard_through < through)
    .map(({ id, heard_through }) => ({ spoke: id, heard_through: isoTime(heard_through) ?? null }));
}

/** Throws unless the tables have no gaps, and every chosen spoke has been heard from up to `through`. */
export async function demand(
  { db }: Engine,
  completeness: Completeness,
  reads: TableRead[],
  scope: Scope,
  { through, labels = {} }: Demand,
): Promise<void> {
  const among = reads.length > 0 ? spokesOf(reads) : scope;
  const silent = through === undefined ? [] : await silentSpokes(db, among, through, labels);
  if (completeness.complete && silent.length === 0) return;
  const lines = completeness.complete ? [] : [...completeness.notices];
  if (silent.length > 0) {
    const names = silent.map(
      ({ spoke, heard_through }) => `${spoke} (${heard_through ? `only through ${heard_through}` : "never"})`,
    );
    lines.push(`Not heard from up to ${isoTime(through)}: ${names.join(", ")}.`);
  }
  // Waiting can bring what is missing, but not what is lost, damaged or in conflict.
  const canWait = completeness.lost + completeness.conflict + completeness.unreadable === 0;
  const remedy = canWait
    ? "Let those spokes sync or import their drives, then ask again."
    : "See `hubward conflicts list`, `hubward verify` and the table hubward.losses.";
  const details = { complete: false, completeness, silent };
  throw new Fault(canWait ? "unavailable" : "integrity", "incomplete", lines.join("\n"), remedy, { details });
}
