import { sql } from "kysely";
import { allowsArtifact, allowsDatabase, allowsSpoke, type Scope } from "../../../src/platform/auth/scope.js";
import { fold } from "../../../src/sql/quote.js";
import { allTime } from "../../../src/sql/wanted.js";
import { absentEntries } from "../../records/ledger/absent.js";
import type { HubDb } from "../../records/schema.js";
import { artifactName } from "../../tables/catalog/files.js";
import type { CatalogDb } from "../../tables/catalog/schema.js";
import { columnsOf, listTables, type Table, tableName } from "../../tables/catalog/tables.js";
import type { SystemTable } from "./system-tables.js";

const [text, count, time] = ["VARCHAR", "BIGINT", "TIMESTAMPTZ"];
const pageRows = 2000;

/** The catalog rounds a file's span outwards by a millisecond, and uses all of time for one that is not known. */
const earliest = sql<number | null>`nullif(part.min_time, ${allTime.min_time}) + 1`;
const latest = sql<number | null>`nullif(part.max_time, ${allTime.max_time}) - 1`;

async function tablesIn(db: CatalogDb, scope: Scope): Promise<Table[]> {
  return (await listTables(db)).filter(({ database }) => allowsDatabase(scope, database));
}

interface Holding {
  spoke: string;
  artifacts: number;
  unreadable: number;
  rows: number;
  min_time: number | null;
  max_time: number | null;
}

/** What each spoke has in a table, without retracted and expired rows. */
async function holdingsOf(db: CatalogDb, table: Table, scope: Scope): Promise<Holding[]> {
  const holdings = await db
    .selectFrom("catalog_files as file")
    .innerJoin("catalog_artifacts as part", "part.file_id", "file.id")
    .innerJoin("artifacts", "artifacts.id", "part.artifact_id")
    .leftJoin("retractions", "retractions.artifact_id", "part.artifact_id")
    .select(({ fn }) => [
      "file.spoke_id as spoke",
      fn.countAll<number>().as("artifacts"),
      fn.count<number>("problem").as("unreadable"),
      fn.sum<number>("part.rows").as("rows"),
      fn.min(earliest).as("min_time"),
      fn.max(latest).as("max_time"),
    ])
    .where("file.table_id", "=", table.id)
    .where("artifacts.state", "=", "held")
    .where("retractions.artifact_id", "is", null)
    .groupBy("file.spoke_id")
    .execute();
  return holdings.filter(({ spoke }) => allowsSpoke(scope, spoke));
}

const tables: SystemTable = {
  columns: { database: text, name: text, spokes: count, artifacts: count, rows: count, min_time: time, max_time: time },
  async *pages(db, scope) {
    for (const table of await tablesIn(db, scope)) {
      const holdings = await holdingsOf(db, table, scope);
      if (scope.spokes && holdings.length === 0) continue;
      const times = holdings
        .flatMap(({ min_time, max_time }) => [min_time ?? [], max_time ?? []].flat())
        .sort((a, b) => a - b);
      const total = (key: "artifacts" | "rows"): number => holdings.reduce((sum, holding) => sum + holding[key], 0);
      const sizes = { spokes: holdings.length, artifacts: total("artifacts"), rows: total("rows") };
      yield [{ ...table, ...sizes, min_time: times[0], max_time: times.at(-1) }];
    }
  },
};

const columns: SystemTable = {
  columns: { table_name: text, id: count, name: text, type: text, clash_of: text },
  async *pages(db, scope) {
    for (const table of await tablesIn(db, scope)) {
      yield (await columnsOf(db, table.id)).map((column) => ({ ...column, table_name: tableName(table) }));
    }
  },
};

const coverage: SystemTable = {
  columns: {
    ...{ table_name: text, spoke: text, artifacts: count, rows: count, min_time: time, max_time: time },
    ...{ missing: count, lost: count, conflict: count, unreadable: count, unseen: count, heard_through: time },
  },
  async *pages(db, scope) {
    const absent = await absentEntries(db as unknown as HubDb);
    const spokes = await db.selectFrom("spokes").select(["id", "heard_through"]).execute();
    const heard = new Map(spokes.map(({ id, heard_through }) => [id, heard_through]));
    const rows = new Map<string, object>();
    const add = (table_name: string, spoke: string, fields: object): void => {
      const key = `${spoke}/${fold(table_name)}`;
      const none = { artifacts: 0, rows: 0, missing: 0, lost: 0, conflict: 0, unreadable: 0 };
      const known = { unseen: absent.get(spoke)?.unseen ?? 0, heard_through: heard.get(spoke) };
      rows.set(key, { table_name, spoke, ...none, ...known, ...rows.get(key), ...fields });
    };
    for (const table of await tablesIn(db, scope)) {
      for (const holding of await holdingsOf(db, table, scope)) add(tableName(table), holding.spoke, holding);
    }
    const gaps = await db
      .selectFrom("gaps")
      .select(["gaps.spoke_id", "state", sql<string>`min(table_name)`.as("table"), sql<string>`min(path)`.as("path")])
      .select(sql<number>`count(distinct path || sha256)`.as("count"))
      .where("table_name", "is not", null)
      .groupBy([sql`lower(table_name)`, "gaps.spoke_id", "state"])
      .execute();
    for (const gap of gaps) if (allowsArtifact(scope, gap)) add(gap.table, gap.spoke_id, { [gap.state]: gap.count });
    yield [...rows.values()];
  },
};

/** Artifacts with what the catalog and the ledger know of them. */
// The return type is Kysely's builder, so it is left to inference.
export function selectArtifacts(db: CatalogDb) {
  return db
    .selectFrom("artifacts")
    .leftJoin("catalog_artifacts as part", "part.artifact_id", "artifacts.id")
    .leftJoin("catalog_files as file", "file.id", "part.file_id")
    .leftJoin("retractions", "retractions.artifact_id", "artifacts.id")
    .leftJoin("entries", (join) =>
      join
        .onRef("entries.spoke_id", "=", "artifacts.spoke_id")
        .onRef("entries.epoch", "=", "artifacts.epoch")
        .onRef("entries.seq", "=", "artifacts.seq"),
    )
    .selectAll("artifacts")
    .select(["part.rows", earliest.as("min_time"), latest.as("max_time"), "file.problem", "entries.text as entry"])
    .select(["file.location as merged_into", "retractions.reason as retraction"])
    .select(
      sql<string>`case when artifacts.state != 'held' then artifacts.state
        when retractions.artifact_id is not null then 'retracted'
        when part.artifact_id is not null and part.file_id is null then 'expired' else 'held' end`.as("standing"),
    );
}

export type ArtifactRow = Awaited<ReturnType<ReturnType<typeof selectArtifacts>["executeTakeFirstOrThrow"]>>;

export const runOf = ({ entry }: ArtifactRow): string | undefined => JSON.parse(entry ?? "{}").run;

const artifacts: SystemTable = {
  columns: {
    ...{ artifact: text, spoke: text, path: text, table_name: text, sha256: text, size: count, state: text },
    ...{ rows: count, min_time: time, max_time: time, run: text, route: text, received_at: time },
    ...{ epoch: text, seq: count, location: text, merged_into: text, problem: text, retraction: text },
  },
  async *pages(db, scope) {
    for (let after: number | undefined = 0; after !== undefined; ) {
      const page: ArtifactRow[] = await selectArtifacts(db)
        .where("artifacts.id", ">", after)
        .orderBy("artifacts.id")
        .limit(pageRows)
        .execute();
      yield page
        .filter((row) => allowsArtifact(scope, row))
        .map((row) => ({
          ...row,
          artifact: artifactName(row),
          spoke: row.spoke_id,
          state: row.standing,
          run: runOf(row),
          entry: undefined,
        }));
      after = page.at(-1)?.id;
    }
  },
};

export const catalogTables = { tables, columns, coverage, artifacts };
