import type { Expression, SqlBool } from "kysely";
import { expressionBuilder, sql } from "kysely";
import type { RecordTables } from "./schema.js";

// Read-only views, for joining the records to another module's tables. The database folds each into the statement
// that uses it, so the indexes still serve.

const { selectFrom, exists } = expressionBuilder<RecordTables, never>();

/** One row for each file ever received. */
export const artifactView = selectFrom("artifacts")
  .select(["id", "spoke_id", "path", "path_key", "sha256", "size", "table_name", "state", "location", "damage"])
  .select(["route", "received_at", "epoch", "seq"])
  .as("artifact");

/** The copies that do not own their path. Only a literal lets the partial index serve. */
export const notHeldIds = selectFrom("artifacts")
  .select("id")
  .where("state", "!=", sql.lit("held" as const));

/** Every copy on a path that has had more than one content. */
export const contestedIds = selectFrom("artifacts as loser")
  .innerJoin("artifacts as copy", (join) =>
    join
      .onRef("copy.path_key", "=", "loser.path_key")
      .onRef("copy.spoke_id", "=", "loser.spoke_id")
      .onRef("copy.path", "=", "loser.path"),
  )
  .select("copy.id")
  .where("loser.state", "!=", sql.lit("held" as const));

export const retirerIds = selectFrom("entries").select("spoke_id").where("kind", "=", "retired");

export const holderIds = selectFrom("holdings").select("spoke_id");

/** Whether the hub still waits for the spoke's artifact whose path is in the column `path`. */
export const isMissing = (spoke: string, path: string): Expression<SqlBool> =>
  exists(
    selectFrom("gaps")
      .select("path")
      .where("spoke_id", "=", spoke)
      .where("state", "=", "missing")
      .whereRef("gaps.path", "=", sql.ref(path)),
  );

/** For a copy of the state that is opened without Kysely. */
export const originalsSql = "SELECT location, sha256, size FROM artifacts WHERE location IS NOT NULL";
