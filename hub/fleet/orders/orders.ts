// What the hub tells a spoke at a contact.
import { sql } from "kysely";
import { isErrand, type Order, type OrderKind } from "../../../protocol/orders.js";
import type { IdentityNode } from "../../identity/node.js";
import type { Enclosure } from "../../identity/notices.js";
import { isRelay } from "../../identity/origins.js";
import { deployReports } from "../../records/ledger/entries.js";
import { valuesFor, withDefaults } from "./definition.js";
import { readKept } from "./files.js";
import { type DeployDb, type DeployTables, deployDb } from "./schema.js";
import { isPlainDeploy, type Target, Targets } from "./targets.js";

type Told = DeployTables["orders"] & { target?: Target };

/** The orders after these go once these have been answered. */
const mostNoticeBytes = 4 << 20;

/** What a spoke is to have, in the order given. One that has changed, by a deploy or by its labels, gets a new serial. */
async function tell(node: IdentityNode, spoke_id: string, canTake: (target: Target) => boolean): Promise<Told[]> {
  const db = deployDb(node.db);
  const all = await Targets.read(db, spoke_id);
  if (all.isEmpty || (await isRelay(node, spoke_id))) return [];
  const targets = all.of({ id: spoke_id, labels: (await node.registry.find(spoke_id))?.labels ?? {} });
  const own = db.selectFrom("orders").selectAll().where("spoke_id", "=", spoke_id);
  const read = own.orderBy(sql`coalesce(deployment, 0)`).orderBy("name");
  const rows = await read.execute();
  const told = new Map(rows.map((row) => [row.name, row]));
  let hasChanged = false;
  for (const name of new Set([...targets.keys(), ...told.keys()])) {
    const [target, before] = [targets.get(name), told.get(name)];
    const deployment = target?.id ?? null;
    if (before?.deployment === deployment || (target && !canTake(target))) continue;
    hasChanged = true;
    // The clock only keeps serials rising on a hub that was restored from a backup.
    const serial = Math.max((before?.serial ?? 0) + 1, Math.floor(node.system.clock.now() / 1000));
    const version = target?.version ?? before?.version ?? 1;
    const values = { deployment, serial, version, answered_in: null, sent_bytes: null };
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
    await dropEarlierAims(db, spoke_id, name, deployment ?? 0);
  }
  return (hasChanged ? await read.execute() : rows).map((row) => {
    const target = targets.get(row.name);
    return { ...row, target: target?.id === row.deployment ? target : undefined };
  });
}

/** Only behind a list: what is aimed by label falls away with the label, and the earlier order then counts again. */
async function dropEarlierAims(db: DeployDb, spoke: string, name: string, deployment: number): Promise<void> {
  const named = db.selectFrom("deployments").select("id").where("name", "=", name);
  if (!(await named.where("id", "=", deployment).where("listed", "=", 1).executeTakeFirst())) return;
  const earlier = named.where("id", "<", deployment);
  await db.deleteFrom("aims").where("spoke_id", "=", spoke).where("deployment", "in", earlier).execute();
}

async function orderOf(db: DeployDb, { spoke_id, name, serial, version, deployment, target }: Told): Promise<Order> {
  const given = db
    .selectFrom("deployments")
    .select(["kind", "text", "params"])
    .where("id", "=", deployment ?? 0);
  const { kind = "pipeline" as OrderKind, text, params = "{}" } = (await given.executeTakeFirst()) ?? {};
  return {
    ...{ name, serial, version, kind },
    text: text ? (target?.ownText ?? withDefaults(text, valuesFor(JSON.parse(params), spoke_id))) : undefined,
    files: target?.files.length ? target.files : undefined,
  };
}

/** For a 0.1.0 spoke. It keeps what it has under a name whose latest order it cannot take. */
export async function deploysFor(node: IdentityNode, spoke: string): Promise<Order[] | undefined> {
  const told = (await tell(node, spoke, isPlainDeploy)).filter(({ name, target }) =>
    target ? isPlainDeploy(target) : !name.includes(":"),
  );
  const orders: Order[] = [];
  for (const one of told) if (one.target || one.deployment === null) orders.push(await orderOf(deployDb(node.db), one));
  return orders.length > 0 ? orders : undefined;
}

/** A new epoch may be a new device, which needs all that stands. An errand that was done stays done. */
async function unanswered(node: IdentityNode, told: Told[], spoke: string, epoch: string): Promise<Told[]> {
  const isOnce = ({ target }: Told): boolean => target !== undefined && isErrand(target.kind);
  const open = told.filter((one) => (isOnce(one) ? one.answered_in === null : one.answered_in !== epoch));
  const reports = open.length > 0 ? await deployReports(node.db, spoke) : [];
  const left: Told[] = [];
  for (const one of open) {
    const answer = reports.find(
      ({ report, ...from }) =>
        report.name === one.name && report.serial === one.serial && (isOnce(one) || from.epoch === epoch),
    );
    if (!answer) left.push(one);
    // Also where an earlier epoch had answered: the order's files are on offer only while this is unset.
    const answered_in = answer?.epoch ?? null;
    if (answered_in === one.answered_in) continue;
    const row = deployDb(node.db).updateTable("orders").where("spoke_id", "=", spoke).where("name", "=", one.name);
    await row.set({ answered_in }).where("serial", "=", one.serial).execute();
  }
  return left;
}

export async function ordersFor(node: IdentityNode, spoke: string, epoch: string): Promise<object | undefined> {
  const orders: Order[] = [];
  let bytes = 0;
  for (const one of await unanswered(node, await tell(node, spoke, () => true), spoke, epoch)) {
    if (bytes > mostNoticeBytes) break;
    const order = await orderOf(deployDb(node.db), one);
    orders.push(order);
    bytes += order.text?.length ?? 0;
  }
  return orders.length > 0 ? { epoch, orders } : undefined;
}

/** The files of a spoke's orders. Those of a refused one stay on offer, since the spoke may try it again. */
export async function enclosuresFor(node: IdentityNode, spoke: string): Promise<Enclosure[]> {
  const db = deployDb(node.db);
  const labels = (await node.registry.find(spoke))?.labels ?? {};
  const targets = (await Targets.read(db, spoke)).of({ id: spoke, labels });
  const rows = await db.selectFrom("orders").selectAll().where("spoke_id", "=", spoke).execute();
  const byHash = new Map<string, Enclosure>();
  let reports: Awaited<ReturnType<typeof deployReports>> | undefined;
  for (const { name, deployment, answered_in } of rows) {
    const target = targets.get(name);
    if (target?.id !== deployment || target.files.length === 0) continue;
    if (answered_in !== null) {
      reports ??= await deployReports(db, spoke);
      const last = reports.findLast(({ epoch, report }) => epoch === answered_in && report.name === name);
      if (isErrand(target.kind) || last?.report.outcome !== "refused") continue;
    }
    for (const { sha256, size } of target.files) {
      // A spoke fetches the smallest first.
      const before = target.files.reduce((sum, other) => sum + (other.size < size ? other.size : 0), 0);
      const row = db.updateTable("orders").where("spoke_id", "=", spoke).where("name", "=", name);
      byHash.set(sha256, {
        ...{ sha256, size, read: (offset) => readKept(node, sha256, offset) },
        noteSent: async (bytes) => void (await row.set({ sent_bytes: before + bytes }).execute()),
      });
    }
  }
  return [...byHash.values()];
}
