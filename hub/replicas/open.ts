import fs from "node:fs";
import { Fault } from "../../protocol/fault.js";
import type { BaseNode, StatePlace } from "../../src/platform/module.js";
import type { Secrets } from "../../src/platform/settings/secrets.js";
import { asSoleProcess } from "../../src/platform/state/coordination.js";
import type { PostgresState } from "../../src/platform/state/postgres.js";
import { type Migrated, openState, stateFile } from "../../src/platform/state/state.js";
import { claimHubFact } from "../store/facts.js";
import type { Places } from "../store/settings.js";

/** What `migrate` renames the SQLite file to. */
export const migratedFile = (dir: string): string => `${stateFile(dir)}.migrated`;

export async function openSharedState(
  modules: Migrated[],
  { url, connections }: Places["state"] & { url: string },
  secrets: Secrets,
): Promise<PostgresState> {
  const { openPostgres } = await import("../../src/platform/state/postgres.js");
  return openPostgres({ url, connections, password: secrets.find("state_password") }, modules);
}

/** Either mistake below would otherwise look like a lost state. */
export async function openHubState(
  { dir, secrets, system, log }: StatePlace,
  modules: Migrated[],
  { state }: Places,
): Promise<Pick<BaseNode, "db" | "coordination">> {
  const { url } = state;
  const isEmbedded = fs.existsSync(stateFile(dir));
  if (url && isEmbedded) {
    const message = `state.url is set, and the hub's state is still in ${stateFile(dir)}.`;
    throw new Fault("usage", "not_migrated", message, "Run `hubward migrate`, or unset state.url.");
  }
  if (!url && !isEmbedded && fs.existsSync(migratedFile(dir))) {
    throw new Fault("usage", "migrated", "The hub's state has moved to PostgreSQL.", "Set state.url again.");
  }
  if (!url) return asSoleProcess(await openState(dir, modules));
  const shared = await openSharedState(modules, { ...state, url }, secrets);
  const { Replicas } = await import("./coordination.js");
  return { db: shared.db, coordination: new Replicas(shared, system.clock, log) };
}

/** A replica with another ID would refuse every spoke. */
export async function checkReplicaId({ db, id, coordination }: BaseNode): Promise<void> {
  const shared = coordination.hasPeers ? await claimHubFact(db, "id", id) : id;
  if (shared === id) return;
  const message = `The state at state.url is that of hub ${shared}, and this is hub ${id}.`;
  throw new Fault("usage", "wrong_hub", message, "Give every replica the same hubward.yaml.");
}
