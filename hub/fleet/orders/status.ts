import type { Entry } from "../../../protocol/ledger.js";
import type { IdentityNode } from "../../identity/node.js";
import { relayingBySpoke } from "../../identity/origins.js";
import type { Labels } from "../../identity/registry.js";
import { listSpokes } from "../../identity/spokes.js";
import { deployReports } from "../../records/ledger/entries.js";
import { listTargets, targetsFor } from "./orders.js";
import { deployDb } from "./schema.js";

type Report = Extract<Entry, { kind: "deploy" }>;

/** How far one spoke has come with one name. */
export interface Rollout {
  name: string;
  spoke: string;
  /** Unset when it is to have none. */
  wanted?: number;
  running?: number;
  /** `waiting`: its ledger does not say yet what it did. `outdated`: it has a later order than the hub knows. */
  state: Report["outcome"] | "waiting";
  error?: string;
}

/** The spokes that take their orders from this hub. A relay's spokes take theirs from the relay. */
export async function ownSpokes(node: IdentityNode): Promise<{ id: string; labels: Labels }[]> {
  const relaying = await relayingBySpoke(node);
  return (await listSpokes(node.db)).filter(({ id }) => !relaying.has(id));
}

/** Who runs which version, by what their ledgers say. */
export async function rollouts(node: IdentityNode, only?: string): Promise<Rollout[]> {
  const db = deployDb(node.db);
  const all = await listTargets(db);
  const told = new Map(
    (await db.selectFrom("orders").selectAll().execute()).map((row) => [`${row.spoke_id}/${row.name}`, row]),
  );
  const reports = new Map<string, Report>();
  for (const { spoke_id, report } of await deployReports(db)) {
    const key = `${spoke_id}/${report.name}`;
    const known = reports.get(key)?.serial ?? 0;
    const answersOrder = report.serial === told.get(key)?.serial;
    if (answersOrder || (report.outcome !== "outdated" && report.serial >= known)) reports.set(key, report);
  }
  const names = [...new Set(all.map(({ name }) => name))].filter((name) => name === (only ?? name)).sort();
  const spokes = (await ownSpokes(node)).map(({ id, labels }) => ({ id, targets: targetsFor(all, labels) }));
  return names.flatMap((name) =>
    spokes.flatMap(({ id: spoke, targets }): Rollout[] => {
      const [target, order, report] = [
        targets.get(name),
        told.get(`${spoke}/${name}`),
        reports.get(`${spoke}/${name}`),
      ];
      const wanted = target && !target.removes ? target.version : undefined;
      if (wanted === undefined && !report?.running) return [];
      const isAnswered = order && report?.serial === order.serial && order.deployment === (target?.id ?? null);
      const outcome = isAnswered ? { state: report.outcome, error: report.error } : { state: "waiting" as const };
      return [{ name, spoke, wanted, running: report?.running?.version, ...outcome }];
    }),
  );
}
