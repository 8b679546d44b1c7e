import { type ColumnDefinitionBuilder, type Generated, type Kysely, sql } from "kysely";
import { type Migration, since } from "../../../src/platform/state/state.js";
import type { Typed } from "../../../src/sql/files/types.js";
import { indexForTables } from "../../records/migrations.js";
import { keepOwnTypes } from "./own-types-migration.js";

export type CatalogTables = {
  /** One row: every artifact up to this ID has been queued, and expiry has come as far as this time. */
  catalog_progress: { artifact_id: number; steady_time: number | null };
  /** Artifacts that wait to be indexed. Each table has its own line, so that none waits for another. */
  catalog_queue: { table_key: string; artifact_id: number };
  /**
   * Folders that differ only in the case of their letters are one table, which `key` names. `untyped` is 1 from an
   * upgrade until its columns have been worked out.
   */
  catalog_tables: { id: Generated<number>; key: string; database: string; name: string; untyped: Generated<number> };
  catalog_columns: {
    table_id: number;
    id: number;
    name: string;
    type: string;
    values: Typed["values"];
    whole: number | null;
    pinned: 0 | 1;
    /** It held misfits that are no longer in the table. The row keeps its ID for it. */
    unused: 0 | 1;
    /** The `Typed` that 0.1.0 gave it, in JSON. */
    inherited: string | null;
    numbers: number | null;
    texts: number | null;
    clash_of: string | null;
    unit: string | null;
  };
  /** `layout` is a `Layout` in JSON, and `digest` its hash. That starts with `inherited` for a layout from 0.1.0. */
  catalog_layouts: { id: Generated<number>; table_id: number; digest: string; layout: string };
  /** The files that a table is read from: each is an original, or merged from several of one spoke. */
  catalog_files: {
    id: Generated<number>;
    table_id: number;
    spoke_id: string;
    /** Set for an original, whose location is the artifact's. */
    artifact_id: number | null;
    /** Set for a merged file. */
    location: string | null;
    sha256: string | null;
    /** Null until the file has been read once. */
    layout_id: number | null;
    rows: number;
    size: number;
    /** The span of `time` in Unix milliseconds, rounded outwards; all of time when it is not known. */
    min_time: number;
    max_time: number;
    /** How many times its rows have been rewritten. */
    tier: number;
    added_at: number;
    /** Why it cannot be read. */
    problem: string | null;
    /** For a merged file, its `Statistics` in JSON. */
    statistics: string | null;
  };
  /** The field IDs that merged files use for a column while it is stored in `type`. A nested type takes several. */
  catalog_fields: { table_id: number; column_id: number; type: string; first: number; last: number };
  /** Files that Iceberg snapshots name, from sequence number `since` until before `until`. Garbage spares them. */
  catalog_pins: { location: string; table_id: number; snapshot: number; since: number; until: number | null };
  /** Where each artifact's rows are. `file_id` is null once they have expired. */
  catalog_artifacts: {
    artifact_id: number;
    file_id: number | null;
    rows: number;
    min_time: number;
    max_time: number;
    /** The layout of its own file, which outlives that file. Null if 0.1.0 indexed it. */
    layout_id: number | null;
    /** In JSON, those counts of `Shape.filled` that bore on a column's type. */
    filled: string | null;
  };
  /** Each span of time in which a table gained or lost rows, other than by expiry. Both ends count. */
  catalog_changes: { id: Generated<number>; table_id: number; min_time: number; max_time: number };
  /** For each list of tables in an `on_arrival`, the last change that started a run. */
  arrival_marks: { tables: string; change_id: number };
  /** Files that no table reads any more, or does not read yet. They are deleted when no query can be using them. */
  catalog_garbage: { location: string; listed_at: number | null };
  /** The artifacts whose rows were in a file that is damaged. `replaced` is 1 once they are read from elsewhere. */
  catalog_damaged: { artifact_id: number; file_id: number; replaced: 0 | 1 };
  /** `rerun` is null where a person has retracted the artifact. */
  retractions: { artifact_id: number; at: number; by: string; reason: string; rerun: string | null };
  /** So that a run's artifacts which arrive later are retracted too. */
  retracted_runs: { spoke_id: string; run: string; at: number; by: string; reason: string };
  /**
   * `plan` is JSON. An erasure takes `rows` out of the tables, then waits for the old `files` to be deleted. It goes back
   * to `rows` when an artifact is sent again.
   */
  erasures: { id: Generated<number>; at: number; plan: string; stage: "rows" | "files" | "done"; stage_at: number };
  /** The `RowRule`, in JSON, by which an erasure picks a table's rows. */
  erasure_rules: { erasure_id: number; table_id: number; rule: string };
  /**
   * The artifacts that an erasure bears on, and the `rows` that it has taken. One that is `due` has them still. One that is `withheld` cannot be
   * read now, and must be searched before anybody reads it.
   */
  erased_artifacts: { artifact_id: number; erasure_id: number; state: "due" | "withheld" | "done"; rows: number };
};

export type CatalogDb = Kysely<CatalogTables>;

/** A file of this tier is never merged, so merging rewrites no row more often than this. */
export const topTier = 4;
/** A file of this tier cannot be written again exactly, and is left as it came. */
export const frozenTier = 5;

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();
const key = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.primaryKey();

const createTables: Migration = async (db) => {
  const { schema } = db;
  await schema
    .createTable("catalog_progress")
    .addColumn("artifact_id", "bigint", required)
    .addColumn("steady_time", "bigint")
    .execute();
  await db.withTables<CatalogTables>().insertInto("catalog_progress").values({ artifact_id: 0 }).execute();
  await schema
    .createTable("catalog_tables")
    .addColumn("id", "integer", key)
    .addColumn("key", "text", (column) => column.notNull().unique())
    .addColumn("database", "text", required)
    .addColumn("name", "text", required)
    .execute();
  await schema
    .createTable("catalog_columns")
    .addColumn("table_id", "integer", required)
    .addColumn("id", "integer", required)
    .addColumn("name", "text", required)
    .addColumn("type", "text", required)
    .addColumn("values", "text", required)
    .addColumn("whole", "integer")
    .addColumn("clash_of", "text")
    .addPrimaryKeyConstraint("catalog_columns_key", ["table_id", "id"])
    .execute();
  await schema
    .createTable("catalog_layouts")
    .addColumn("id", "integer", key)
    .addColumn("table_id", "integer", required)
    .addColumn("digest", "text", required)
    .addColumn("layout", "text", required)
    .addUniqueConstraint("catalog_layouts_digest", ["table_id", "digest"])
    .execute();
};

const createFiles: Migration = async (db) => {
  const { schema } = db;
  await schema
    .createTable("catalog_files")
    .addColumn("id", "integer", key)
    .addColumn("table_id", "integer", required)
    .addColumn("spoke_id", "text", required)
    .addColumn("artifact_id", "bigint")
    .addColumn("location", "text")
    .addColumn("sha256", "text")
    .addColumn("layout_id", "integer")
    .addColumn("rows", "bigint", required)
    .addColumn("size", "bigint", required)
    .addColumn("min_time", "bigint", required)
    .addColumn("max_time", "bigint", required)
    .addColumn("tier", "integer", required)
    .addColumn("added_at", "bigint", required)
    .addColumn("problem", "text")
    .addColumn("statistics", "text")
    .execute();
  await schema
    .createTable("catalog_fields")
    .addColumn("table_id", "integer", required)
    .addColumn("column_id", "integer", required)
    .addColumn("type", "text", required)
    .addColumn("first", "integer", required)
    .addColumn("last", "integer", required)
    .addPrimaryKeyConstraint("catalog_fields_key", ["table_id", "first"])
    .execute();
  await schema
    .createTable("catalog_pins")
    .addColumn("location", "text", key)
    .addColumn("table_id", "integer", required)
    .addColumn("snapshot", "bigint", required)
    .addColumn("since", "bigint", required)
    .addColumn("until", "bigint")
    .execute();
  await schema.createIndex("catalog_pins_by_table").on("catalog_pins").columns(["table_id", "until"]).execute();
  await schema
    .createIndex("catalog_files_by_time")
    .on("catalog_files")
    .columns(["table_id", "spoke_id", "max_time", "min_time"])
    .execute();
  await schema
    .createIndex("catalog_files_unreadable")
    .on("catalog_files")
    .column("table_id")
    .where(sql.ref("problem"), "is not", null)
    .execute();
  await schema
    .createTable("catalog_artifacts")
    .addColumn("artifact_id", "integer", key)
    .addColumn("file_id", "bigint")
    .addColumn("rows", "bigint", required)
    .addColumn("min_time", "bigint", required)
    .addColumn("max_time", "bigint", required)
    .execute();
  await schema.createIndex("catalog_artifacts_by_file").on("catalog_artifacts").column("file_id").execute();
  await schema
    .createTable("catalog_garbage")
    .addColumn("location", "text", key)
    .addColumn("listed_at", "bigint")
    .execute();
  await schema
    .createTable("catalog_damaged")
    .addColumn("file_id", "bigint", required)
    .addColumn("artifact_id", "bigint", required)
    .addColumn("replaced", "integer", required)
    .addPrimaryKeyConstraint("catalog_damaged_key", ["file_id", "artifact_id"])
    .execute();
  await schema.createIndex("catalog_files_by_artifact").on("catalog_files").column("artifact_id").execute();
  await schema
    .createTable("retractions")
    .addColumn("artifact_id", "integer", key)
    .addColumn("at", "bigint", required)
    .addColumn("by", "text", required)
    .addColumn("reason", "text", required)
    .execute();
  await schema
    .createTable("retracted_runs")
    .addColumn("spoke_id", "text", required)
    .addColumn("run", "text", required)
    .addColumn("at", "bigint", required)
    .addColumn("by", "text", required)
    .addColumn("reason", "text", required)
    .addPrimaryKeyConstraint("retracted_runs_key", ["spoke_id", "run"])
    .execute();
  await indexForTables(db);
};

const createChanges: Migration = async ({ schema }) => {
  await schema
    .createTable("catalog_changes")
    .addColumn("id", "integer", key)
    .addColumn("table_id", "integer", required)
    .addColumn("min_time", "bigint", required)
    .addColumn("max_time", "bigint", required)
    .execute();
  await schema.createIndex("catalog_changes_by_table").on("catalog_changes").columns(["table_id", "id"]).execute();
  await schema
    .createTable("arrival_marks")
    .addColumn("tables", "text", key)
    .addColumn("change_id", "bigint", required)
    .execute();
};

const addUnits = since("0.2.0", ({ schema }) =>
  schema.alterTable("catalog_columns").addColumn("unit", "text").execute(),
);

const createQueue = since("0.2.0", async ({ schema }) => {
  await schema
    .createTable("catalog_queue")
    .addColumn("table_key", "text", (column) => column.notNull())
    .addColumn("artifact_id", "bigint", (column) => column.notNull())
    .addPrimaryKeyConstraint("catalog_queue_key", ["table_key", "artifact_id"])
    .execute();
});

const createErasures = since("0.2.0", async ({ schema }) => {
  await schema
    .createTable("erasures")
    .addColumn("id", "integer", key)
    .addColumn("at", "bigint", required)
    .addColumn("plan", "text", required)
    .addColumn("stage", "text", required)
    .addColumn("stage_at", "bigint", required)
    .execute();
  await schema
    .createTable("erasure_rules")
    .addColumn("erasure_id", "bigint", required)
    .addColumn("table_id", "integer", required)
    .addColumn("rule", "text", required)
    .addPrimaryKeyConstraint("erasure_rules_key", ["erasure_id", "table_id"])
    .execute();
  await schema
    .createTable("erased_artifacts")
    .addColumn("artifact_id", "bigint", required)
    .addColumn("erasure_id", "bigint", required)
    .addColumn("state", "text", required)
    .addColumn("rows", "bigint", required)
    .addPrimaryKeyConstraint("erased_artifacts_key", ["artifact_id", "erasure_id"])
    .execute();
  await schema
    .createIndex("erased_artifacts_by_state")
    .on("erased_artifacts")
    .columns(["state", "erasure_id", "artifact_id"])
    .execute();
});

const addRerunToRetractions = since("0.2.0", ({ schema }) =>
  schema.alterTable("retractions").addColumn("rerun", "text").execute(),
);

export const catalogMigrations: Migration[] = [
  createTables,
  createFiles,
  createChanges,
  addUnits,
  keepOwnTypes,
  createQueue,
  createErasures,
  addRerunToRetractions,
];
