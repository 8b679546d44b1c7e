import type { SelectQueryBuilder } from "kysely";
import { sql } from "kysely";
import type { z } from "zod";
import type { fetchNotice } from "../../../protocol/deploy.js";
import { Fault } from "../../../protocol/fault.js";
import type { HubNode } from "../../node.js";
import type { HubTables } from "../../records/schema.js";
import type { DeployDb, DeployTables } from "./schema.js";
import { deployDb } from "./schema.js";
import { ownSpokes } from "./status.js";

const mostPaths = 1000;

const missingOf = (
  db: DeployDb,
  spoke: string,
): SelectQueryBuilder<HubTables & DeployTables, "gaps", { path: string }> =>
  db.selectFrom("gaps").select("path").where("spoke_id", "=", spoke).where("state", "=", "missing");

/** `artifact` is `spoke/path`. A path that ends in `/` asks for all that is missing below it. */
export async function askFor(node: HubNode, artifact: string): Promise<{ spoke: string; paths: string[] }> {
  const db = deployDb(node.db);
  const [, spoke = artifact, path = ""] = /^([^/]+)\/(.*)$/s.exec(artifact) ?? [];
  const missing = missingOf(db, spoke)
    .distinct()
    .orderBy("path")
    .limit(mostPaths + 1);
  const below = sql<boolean>`substr(path, 1, length(${path})) = ${path}`;
  const rows = await (artifact.endsWith("/") ? missing.where(below) : missing.where("path", "=", path)).execute();
  if (rows.length === 0) {
    const remedy = "Name it as SPOKE/PATH. `hubward query 'FROM hubward.gaps'` lists what is missing.";
    throw new Fault("not_found", "not_missing", `The hub is not waiting for ${artifact}.`, remedy);
  }
  if (rows.length > mostPaths) {
    const message = `More than ${mostPaths} artifacts are missing under ${artifact}.`;
    throw new Fault("too_large", "too_many", message, "Name a smaller folder, or deploy a priority rule.");
  }
  if (!(await ownSpokes(node)).some(({ id }) => id === spoke)) {
    throw new Fault("usage", "not_own_spoke", `${spoke} does not talk to this hub.`, "Ask on its own hub.");
  }
  const asked_at = node.system.clock.now();
  await db.deleteFrom("fetches").where("spoke_id", "=", spoke).where("path", "not in", missingOf(db, spoke)).execute();
  await db
    .insertInto("fetches")
    .values(rows.map((row) => ({ spoke_id: spoke, path: row.path, asked_at })))
    .onConflict((conflict) => conflict.columns(["spoke_id", "path"]).doUpdateSet({ asked_at }))
    .execute();
  return { spoke, paths: rows.map((row) => row.path) };
}

export async function fetchesFor(node: HubNode, spoke: string): Promise<z.infer<typeof fetchNotice> | undefined> {
  const db = deployDb(node.db);
  const asked = db.selectFrom("fetches").selectAll().where("spoke_id", "=", spoke);
  const isMissing = missingOf(db, spoke).whereRef("gaps.path", "=", sql.ref("fetches.path"));
  const rows = await asked
    .where((row) => row.exists(isMissing))
    .orderBy("asked_at", "desc")
    .orderBy("path")
    .limit(mostPaths)
    .execute();
  return rows[0] && { asked_at: rows[0].asked_at, paths: rows.map(({ path }) => path) };
}
