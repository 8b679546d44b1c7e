import type { z } from "zod";
import { Fault } from "../../../../protocol/fault.js";
import { tagOf } from "../../../../protocol/notices.js";
import type { fetchNotice } from "../../../../protocol/orders.js";
import { inChunks } from "../../../../src/platform/state/state.js";
import type { IdentityNode } from "../../../identity/node.js";
import { missingPaths } from "../../../records/gaps.js";
import { isMissing } from "../../../records/views.js";
import { ownSpokes } from "../aim.js";
import { type DeployDb, deployDb } from "../schema.js";

const mostPaths = 1000;

/** `artifact` is `spoke/path`. A path that ends in `/` asks for all that is missing below it. */
export async function askFor(node: IdentityNode, artifact: string): Promise<{ spoke: string; paths: string[] }> {
  const db = deployDb(node.db);
  const [, spoke = artifact, path = ""] = /^([^/]+)\/(.*)$/s.exec(artifact) ?? [];
  const paths = await missingPaths(db, spoke, { path, isFolder: artifact.endsWith("/") }, mostPaths + 1);
  if (paths.length === 0) {
    const remedy = "Name it as SPOKE/PATH. `hubward query 'FROM hubward.gaps'` lists what is missing.";
    throw new Fault("not_found", "not_missing", `The hub is not waiting for ${artifact}.`, remedy);
  }
  if (paths.length > mostPaths) {
    const message = `More than ${mostPaths} artifacts are missing under ${artifact}.`;
    throw new Fault("too_large", "too_many", message, "Name a smaller folder, or deploy a priority rule.");
  }
  if (!(await ownSpokes(node)).some(({ id }) => id === spoke)) {
    throw new Fault("usage", "not_own_spoke", `${spoke} does not talk to this hub.`, "Ask on its own hub.");
  }
  await addPaths(db, spoke, paths, Math.floor(node.system.clock.now()));
  return { spoke, paths };
}

export async function addPaths(db: DeployDb, spoke_id: string, paths: string[], asked_at: number): Promise<void> {
  await db
    .deleteFrom("fetches")
    .where("spoke_id", "=", spoke_id)
    .where(({ not }) => not(isMissing(spoke_id, "fetches.path")))
    .execute();
  for (const some of inChunks(paths)) {
    await db
      .insertInto("fetches")
      .values(some.map((path) => ({ spoke_id, path, asked_at })))
      .onConflict((conflict) => conflict.columns(["spoke_id", "path"]).doUpdateSet({ asked_at, notice: null }))
      .execute();
  }
}

/** The next paths that a spoke has not heard of. It remembers those that it has, so each crosses the link once. */
export async function fetchesFor(
  node: IdentityNode,
  spoke: string,
  heard: string,
): Promise<z.infer<typeof fetchNotice> | undefined> {
  const db = deployDb(node.db);
  const asked = db.selectFrom("fetches").selectAll().where("spoke_id", "=", spoke);
  if (!(await asked.limit(1).executeTakeFirst())) return undefined;
  await db
    .deleteFrom("fetches")
    .where("spoke_id", "=", spoke)
    .where(({ eb, or, not }) => or([eb("notice", "=", heard), not(isMissing(spoke, "fetches.path"))]))
    .execute();
  const rows = await asked.orderBy("asked_at", "desc").orderBy("path").limit(mostPaths).execute();
  const body = rows[0] && { asked_at: rows[0].asked_at, paths: rows.map(({ path }) => path) };
  const told = db.updateTable("fetches").where("spoke_id", "=", spoke);
  const notice = tagOf(JSON.stringify(body ?? null));
  for (const some of inChunks(body?.paths ?? [])) await told.set({ notice }).where("path", "in", some).execute();
  return body;
}
