// What has been ordered, as the visitor's token may see it.
import type { OrderFile, OrderKind } from "../../../protocol/orders.js";
import type { DeployParams } from "../../fleet/orders/definition.js";
import { deployRoute } from "../../fleet/orders/routes.js";
import type { Rollout } from "../../fleet/orders/status.js";
import type { WavesView } from "../../fleet/orders/waves.js";
import { link, type Page } from "../visit.js";

export interface Version {
  name: string;
  version: number;
  kind: OrderKind;
  /** Null for a removal. */
  text: string | null;
  labels: Record<string, string>;
  spokes?: string[];
  params: DeployParams;
  files?: OrderFile[];
  created_at: string;
  created_by: string;
}

const historyRoute = `${deployRoute}/history`;

export const orderLink = (name: string, query?: Parameters<typeof link>[1]): string =>
  link("/order", { name, ...query });

/** Those that `deploy` gives, whose text a person writes. */
export const isWritten = (kind: OrderKind): boolean => ["pipeline", "rules", "settings"].includes(kind);

/** Newest first. Only an admin may read them, so others get none. */
export async function versionsFor({ var: { client } }: Page, name?: string): Promise<Version[]> {
  if (!client.may("GET", historyRoute)) return [];
  return (await client.get<{ deployments: Version[] }>(historyRoute, { name })).deployments;
}

export const ordersFor = (c: Page, name?: string): Promise<{ rollouts: Rollout[]; waves: WavesView[] }> =>
  c.var.client.get(deployRoute, { name });

export const rolloutsFor = async (c: Page, name?: string): Promise<Rollout[]> => (await ordersFor(c, name)).rollouts;

/** How many spokes run each version, by their ledgers. The newest is first. */
export function inForce(rollouts: Rollout[]): Map<number, number> {
  const counts = new Map<number, number>();
  for (const { running } of rollouts) if (running) counts.set(running, (counts.get(running) ?? 0) + 1);
  return new Map([...counts].sort(([a], [b]) => b - a));
}

export function groupBy<T>(items: T[], keyOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) groups.get(keyOf(item))?.push(item) ?? groups.set(keyOf(item), [item]);
  return groups;
}
