// Tells the rows of some files that meet a rule from those that do not.
import type { DuckDBConnection } from "@duckdb/node-api";
import { identifier, textList } from "../quote.js";
import { type Column, Columns } from "./columns.js";
import { findChanged, findDamaged } from "./inspect.js";
import { type ScannedFile, scanFiles, type Values } from "./scan.js";
import { asColumns } from "./views.js";

/** A condition with all that it needs to give the same verdicts later, when the table's types may have changed. */
export interface RowRule {
  columns: Column[];
  /** The names of those that it reads. */
  reads: string[];
  /** Each name in the condition, and its value as SQL over those columns, `_spoke` and `_artifact`. */
  inputs: [name: string, sql: string][];
  condition: string;
  /** If it is set, no row of another artifact meets the rule. */
  artifacts?: string[];
}

/** Keeps the other columns apart from those that a condition names. */
const carried = (name: string | number): string => `_carried_7c1e_${name}`;

/** The files' rows as `_spoke`, `_artifact`, `is_met`, and the columns that `select` makes, in `v0`, `v1` and so on. */
export function selectJudged(
  { columns, reads, inputs, condition, artifacts }: RowRule,
  files: ScannedFile[],
  select: (values: Values[]) => string[] = () => [],
): string {
  const all = new Columns(columns);
  const read = reads.flatMap((name) => all.named(name) ?? []);
  let names: string[] = [];
  const scan = scanFiles(files, (values) => {
    const own = select(values);
    names = own.map((_, at) => carried(at));
    return [...own.map((sql, at) => `${sql} AS ${names[at]}`), ...asColumns(all, values, read)];
  });
  const [spoke, artifact] = [carried("spoke"), carried("artifact")];
  const given = inputs.map(([name, sql]) => `${sql} AS ${identifier(name)}`);
  const isOwn = artifacts ? `${artifact} IN (SELECT unnest(${textList(artifacts)}))` : "true";
  const verdict = `CASE WHEN ${isOwn} THEN (${condition}) IS TRUE ELSE false END AS is_met`;
  return `SELECT ${[verdict, `${spoke} AS _spoke`, `${artifact} AS _artifact`, ...names.map((name, at) => `${name} AS v${at}`)]}
    FROM (SELECT ${[...given, `_spoke AS ${spoke}`, `_artifact AS ${artifact}`, ...names]} FROM (${scan}))`;
}

export type Matches =
  | { counts: [artifact: string, met: number, rows: number][] }
  /** The places in `files` of those that are no longer what was received, or cannot be decoded. */
  | { damaged: number[] };

/** Counts by artifact. Runs in a SQL process. */
export async function countMatches(
  connection: DuckDBConnection,
  rule: RowRule,
  files: (ScannedFile & { sha256: string })[],
): Promise<Matches> {
  // A row that rot has changed would be missed now, and come back with the repair.
  const damaged = await findChanged(files);
  if (damaged.length > 0) return { damaged };
  try {
    const sql = `SELECT _artifact, count(*) FILTER (is_met), count(*) FROM (${selectJudged(rule, files)}) GROUP BY ALL`;
    const rows = (await connection.runAndReadAll(sql)).getRows();
    return { counts: rows.map(([artifact, met, all]) => [String(artifact), Number(met), Number(all)]) };
  } catch (error) {
    const locals = files.map(({ local }) => local);
    const undecodable = await findDamaged(connection, locals, locals.length);
    if (undecodable.length === 0) throw error;
    return { damaged: undecodable.map((local) => locals.indexOf(local)) };
  }
}
