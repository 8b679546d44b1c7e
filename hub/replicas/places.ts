import fs from "node:fs";
import { z } from "zod";
import { Fault } from "../../protocol/fault.js";
import type { BaseNode, SettingsOf, StatePlace } from "../../src/platform/module.js";
import { httpUrl, storageLimits } from "../../src/platform/settings/node.js";
import type { Secrets } from "../../src/platform/settings/secrets.js";
import { size } from "../../src/platform/settings/units.js";
import { isShared } from "../../src/platform/state/locks.js";
import { type Migrated, openState, type State, stateFile } from "../../src/platform/state/state.js";
import { claimHubFact } from "./schema.js";

const bucketUrl = z
  .string()
  .regex(/^s3:\/\/[a-z0-9][a-z0-9.-]{1,62}(\/[\w=-][\w.=-]*)*\/?$/, "must be s3://BUCKET or s3://BUCKET/PREFIX")
  .transform((url) => url.replace(/\/$/, ""));

/** Where the hub keeps its state and its files. With neither `url`, both are in its directory. */
export const placeSettings = {
  state: z
    .strictObject({
      url: z.url({ protocol: /^postgres(ql)?$/, error: "must be a URL that starts with postgres://" }).optional(),
      connections: z.int().min(4).default(20),
    })
    .prefault({}),
  storage: storageLimits
    .extend({
      when_full: z
        .literal("refuse", "must be refuse on a hub, which lets go of rows only by retention.tables")
        .default("refuse"),
      url: bucketUrl.optional(),
      endpoint: httpUrl.optional(),
      region: z
        .string()
        .regex(/^[a-z0-9-]+$/i, "must be a region's name, such as eu-west-1")
        .default("us-east-1"),
      cache: size.prefault("10GB"),
    })
    .prefault({}),
};
export type Places = SettingsOf<typeof placeSettings>;

/** What `migrate` renames the SQLite file to. */
export const migratedFile = (dir: string): string => `${stateFile(dir)}.migrated`;

export async function openSharedState(
  modules: Migrated[],
  { url, connections }: Places["state"] & { url: string },
  secrets: Secrets,
): Promise<State> {
  const { openPostgres } = await import("../../src/platform/state/postgres.js");
  return openPostgres({ url, connections, password: secrets.find("state_password") }, modules);
}

/** Either mistake below would otherwise look like a lost state. */
export function openHubState({ dir, secrets }: StatePlace, modules: Migrated[], { state }: Places): Promise<State> {
  const { url } = state;
  const isEmbedded = fs.existsSync(stateFile(dir));
  if (url && isEmbedded) {
    const message = `state.url is set, and the hub's state is still in ${stateFile(dir)}.`;
    throw new Fault("usage", "not_migrated", message, "Run `hubward migrate`, or unset state.url.");
  }
  if (!url && !isEmbedded && fs.existsSync(migratedFile(dir))) {
    throw new Fault("usage", "migrated", "The hub's state has moved to PostgreSQL.", "Set state.url again.");
  }
  return url ? openSharedState(modules, { ...state, url }, secrets) : openState(dir, modules);
}

/** A replica with another ID would refuse every spoke. */
export async function checkReplicaId({ db, id }: BaseNode): Promise<void> {
  const shared = isShared(db) ? await claimHubFact(db, "id", id) : id;
  if (shared === id) return;
  const message = `The state at state.url is that of hub ${shared}, and this is hub ${id}.`;
  throw new Fault("usage", "wrong_hub", message, "Give every replica the same hubward.yaml.");
}
