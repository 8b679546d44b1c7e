import type { OrderReport } from "../../../protocol/ledger.js";
import { isErrand, type OrderKind } from "../../../protocol/orders.js";
import type { IdentityNode } from "../../identity/node.js";
import { deployReports } from "../../records/ledger/entries.js";
import { listEpochs } from "../../records/ledger/epochs.js";
import { type OwnSpoke, ownSpokes } from "./aim.js";
import { type DeployTables, deployDb } from "./schema.js";
import { type Target, Targets, whyUnable } from "./targets.js";

/** How far one spoke has come with one name. */
export interface Rollout {
  name: string;
  kind: OrderKind;
  spoke: string;
  /** Unset when it is to have none. */
  wanted?: number;
  running?: number;
  /**
   * `queued`: its wave has not gone. `waiting`: its ledger does not say yet what it did. `outdated`: it has a later
   * order than the hub knows. `unable`: its version has no such orders.
   */
  state: OrderReport["outcome"] | "reverted" | "queued" | "waiting" | "unable";
  error?: string;
  detail?: string;
  result?: Record<string, unknown>;
  wave?: number;
  /** While it waits for files: their size, and how much has gone by link. */
  bytes?: number;
  sent_bytes?: number;
}

type Told = DeployTables["orders"];

function stateOf(
  spoke: OwnSpoke,
  target: Target | undefined,
  told: Told | undefined,
  report: OrderReport | undefined,
): Pick<Rollout, "state" | "error" | "detail" | "result" | "bytes" | "sent_bytes"> {
  const isTold = told?.deployment === (target?.id ?? null);
  if (isTold && report && report.serial === told.serial) {
    const { outcome, reverted, error, detail, result } = report;
    return { state: reverted ? "reverted" : outcome, error, detail, result };
  }
  // As on a hub that was restored from a backup.
  if (isTold && report && report.serial > told.serial) return { state: "outdated" };
  const error = target && whyUnable(spoke, target);
  if (error) return { state: "unable", error };
  if (target?.isQueued) return { state: "queued" };
  const bytes = target?.files.reduce((sum, { size }) => sum + size, 0);
  return { state: "waiting", ...(bytes && { bytes, sent_bytes: (isTold && told.sent_bytes) || 0 }) };
}

/** Who has done what with which order, by what their ledgers say. */
export async function rollouts(node: IdentityNode, only?: string): Promise<Rollout[]> {
  const db = deployDb(node.db);
  const all = await Targets.read(db);
  const told = new Map(
    (await db.selectFrom("orders").selectAll().execute()).map((row) => [`${row.spoke_id}/${row.name}`, row]),
  );
  const latest = db.selectFrom("deployments").select(({ fn }) => fn.max("id").as("id"));
  const named = await db
    .selectFrom("deployments")
    .select(["name", "kind"])
    .where("id", "in", latest.groupBy("name"))
    .execute();
  const reports = new Map<string, OrderReport>();
  const own = await ownSpokes(node);
  // An ID that is removed and added again keeps its ledgers, but not its device.
  const keys = new Map(own.map(({ id, publicKey }) => [id, publicKey]));
  const gone = new Set(
    (await listEpochs(db)).flatMap(({ spoke, epoch, abandoned, publicKey }) =>
      abandoned || publicKey !== keys.get(spoke) ? `${spoke}/${epoch}` : [],
    ),
  );
  const errands = new Set(named.flatMap(({ name, kind }) => (isErrand(kind) ? name : [])));
  const done = new Map<string, OrderReport>();
  for (const { spoke_id, epoch, report } of await deployReports(db)) {
    // What stood on a device went with it, or with its state. An errand stays done.
    if (gone.has(`${spoke_id}/${epoch}`) && !errands.has(report.name)) continue;
    const key = `${spoke_id}/${report.name}`;
    if (errands.has(report.name) && report.outcome === "applied") done.set(key, report);
    const [order, known] = [told.get(key), reports.get(key)?.serial ?? 0];
    const answersOrder = report.serial === order?.serial;
    // Of two epochs' answers, the one from the device that calls now.
    if (answersOrder && known === report.serial && order.answered_in !== null && order.answered_in !== epoch) continue;
    if (answersOrder || (report.outcome !== "outdated" && report.serial >= known)) reports.set(key, report);
  }
  const names = named.filter(({ name }) => name === (only ?? name)).sort((a, b) => (a.name < b.name ? -1 : 1));
  const spokes = own.map((spoke) => ({ spoke, targets: all.of(spoke, true) }));
  return names.flatMap(({ name, kind }) =>
    spokes.flatMap(({ spoke, targets }): Rollout[] => {
      const [target, key] = [targets.get(name), `${spoke.id}/${name}`];
      const report = reports.get(key);
      const wanted = target && !target.removes ? target.version : undefined;
      if (wanted === undefined && !report?.running && !(target && isErrand(kind))) return [];
      const about = { name, kind: target?.kind ?? kind, spoke: spoke.id, wanted, running: report?.running?.version };
      const state = stateOf(spoke, target, told.get(key), report);
      // Calling an errand off does not undo it.
      const late = state.state === "removed" ? done.get(key) : undefined;
      const detail = late ? `Version ${late.version} had been done already. ${late.detail ?? ""}`.trim() : state.detail;
      return [{ ...about, ...state, detail, wave: target?.wave }];
    }),
  );
}

/** The hashes of the files that an order may still need. A pipeline's are kept in every version, for a rollback. */
export async function filesNeeded(node: IdentityNode): Promise<Set<string>> {
  const db = deployDb(node.db);
  const all = await Targets.read(db);
  const isOpen = ({ state }: Rollout): boolean => ["queued", "waiting", "unable"].includes(state);
  const open = new Set((await rollouts(node)).filter(isOpen).map(({ spoke, name }) => `${spoke}/${name}`));
  const aimed = (await ownSpokes(node)).flatMap((spoke) =>
    [...all.of(spoke).values(), ...all.of(spoke, true).values()].filter(
      ({ kind, name, isQueued }) => !isErrand(kind) || isQueued || open.has(`${spoke.id}/${name}`),
    ),
  );
  const pipelines = db.selectFrom("deployments").select("files").where("kind", "=", "pipeline");
  const carried = (await pipelines.execute()).map(({ files }) => ({
    files: JSON.parse(files ?? "[]") as Target["files"],
  }));
  return new Set([...all.standing, ...aimed, ...carried].flatMap(({ files }) => files.map(({ sha256 }) => sha256)));
}
