// The Parquet files that a spoke has made or found, by its outbox and its ledger.
import path from "node:path";
import { setImmediate } from "node:timers/promises";
import { sql } from "kysely";
import type { TimeRange } from "../../protocol/ledger.js";
import { tableOf } from "../../protocol/names.js";
import { dataFolder } from "../../src/platform/folders.js";
import { fold } from "../../src/sql/quote.js";
import type { SpokeNode } from "../node.js";
import { standingOf } from "../reruns/verdicts.js";

export interface TableFile {
  table: string;
  path: string;
  sha256: string;
  /** Where to read it. Unset once it has been deleted. */
  local?: string;
  /** Whether this spoke's own writer made it. */
  isOwn: boolean;
  /** Whether the hub has confirmed it. */
  isSynced?: boolean;
  rows?: number;
  time?: TimeRange;
}

type Row = {
  seq: number;
  path: string;
  sha256: string;
  state: string;
  generated: number;
  is_here: number;
  rows: number | null;
  min: number | null;
  max: number | null;
};

const pageRows = 1000;

/** The newest version of each file in these tables, or in any, oldest first. */
export async function tableFiles({ db, dir }: SpokeNode, tables?: string[]): Promise<TableFile[]> {
  const files = new Map<string, TableFile>();
  // SQLite's LIKE ignores case as SQL's names do. It only narrows, so a wildcard in a name does no harm.
  const folders = tables?.map((table) => sql`path like ${`${table.replaceAll(".", "_")}/%`}`) ?? [
    sql`path like '%.parquet'`,
  ];
  for (let after: number | undefined = 0; after !== undefined && folders.length > 0; await setImmediate()) {
    const { rows }: { rows: Row[] } = await sql<Row>`
      select seq, path, sha256, state, generated, fingerprint is not null as is_here, nullif(text, '') ->> 'rows' as rows,
        nullif(text, '') ->> '$.time.min' as min, nullif(text, '') ->> '$.time.max' as max
      from outbox left join ledger using (seq)
      where seq > ${after} and (${sql.join(folders, sql` or `)}) order by seq limit ${pageRows}`.execute(db);
    after = rows.at(-1)?.seq;
    for (const row of rows) {
      const table = tableOf(row.path);
      if (table === null || tables?.includes(fold(table)) === false) continue;
      // A file may have been changed back to an earlier version.
      if (!row.is_here && files.get(row.path)?.local) continue;
      const { min, max } = row;
      files.set(row.path, {
        ...{ table, path: row.path, sha256: row.sha256, isOwn: row.generated === 1, isSynced: row.state === "synced" },
        local: row.is_here ? path.join(dataFolder(dir), row.path) : undefined,
        rows: row.rows ?? undefined,
        time: min === null || max === null ? undefined : { min, max },
      });
    }
  }
  const { hidden } = await standingOf(db);
  return [...files.values()].filter((file) => !hidden.has(file.path));
}
