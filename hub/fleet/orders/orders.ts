import type { Selectable, SqlBool } from "kysely";
import { sql } from "kysely";
import type { Order } from "../../../protocol/deploy.js";
import type { IdentityNode } from "../../identity/node.js";
import { isRelay } from "../../identity/origins.js";
import type { Labels } from "../../identity/registry.js";
import { valuesFor, withDefaults } from "./definition.js";
import type { DeployDb, DeployTables } from "./schema.js";
import { deployDb } from "./schema.js";

export type Target = Pick<Selectable<DeployTables["deployments"]>, "id" | "name" | "version" | "labels"> & {
  removes: SqlBool;
};

export function hasLabels(own: Labels, wanted: Labels): boolean {
  return Object.entries(wanted).every(([key, value]) => own[key] === value);
}

/** Oldest first, without their texts. */
export function listTargets(db: DeployDb): Promise<Target[]> {
  const rows = db.selectFrom("deployments").select(["id", "name", "version", "labels"]);
  return rows
    .select((row) => row("text", "is", null).as("removes"))
    .orderBy("id")
    .execute();
}

/** By name, the deployment that counts for a spoke with these labels. */
export function targetsFor(all: Target[], labels: Labels): Map<string, Target> {
  return new Map(
    all.filter((target) => hasLabels(labels, JSON.parse(target.labels))).map((target) => [target.name, target]),
  );
}

/** What a spoke is to have. An order that has changed, by a deploy or by the spoke's labels, gets its next serial. */
export async function ordersFor(node: IdentityNode, spoke_id: string): Promise<Order[] | undefined> {
  const db = deployDb(node.db);
  const all = await listTargets(db);
  if (all.length === 0 || (await isRelay(node, spoke_id))) return undefined;
  const targets = targetsFor(all, (await node.registry.find(spoke_id))?.labels ?? {});
  const own = db.selectFrom("orders").where("spoke_id", "=", spoke_id);
  const told = new Map((await own.selectAll().execute()).map((row) => [row.name, row]));
  for (const name of new Set([...targets.keys(), ...told.keys()])) {
    const [target, before] = [targets.get(name), told.get(name)];
    const deployment = target?.id ?? null;
    if (before?.deployment === deployment) continue;
    // The clock only keeps serials rising on a hub that was restored from a backup.
    const serial = Math.max((before?.serial ?? 0) + 1, Math.floor(node.system.clock.now() / 1000));
    const values = { deployment, serial, version: target?.version ?? before?.version ?? 1 };
    await db
      .insertInto("orders")
      .values({ spoke_id, name, ...values })
      .onConflict((conflict) =>
        conflict
          .columns(["spoke_id", "name"])
          .doUpdateSet(values)
          .where("orders.serial", "=", before?.serial ?? 0),
      )
      .execute();
  }
  const rows = await own
    .leftJoin("deployments", "deployments.id", "deployment")
    .select(["orders.name", "serial", "orders.version", "kind", "text", "params"])
    .orderBy(sql`coalesce(deployment, 0)`)
    .orderBy("orders.name")
    .execute();
  if (rows.length === 0) return undefined;
  return rows.map(({ text, params, kind, ...order }) => ({
    ...order,
    kind: kind ?? "pipeline",
    text: text && params ? withDefaults(text, valuesFor(JSON.parse(params), spoke_id)) : undefined,
  }));
}
