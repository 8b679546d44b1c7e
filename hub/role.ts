import { ingestModules } from "../src/ingest/modules.js";
import type { Output, Role } from "../src/node/module.js";
import { bytesOf } from "../src/node/storage.js";
import { alerts } from "./alerts/module.js";
import { webConsole } from "./console/module.js";
import { importing } from "./courier/module.js";
import { deploying } from "./deploy/module.js";
import { engineModules } from "./engine/modules.js";
import { fleet } from "./fleet.js";
import { healing } from "./heal/module.js";
import { HubKeys } from "./keys.js";
import type { HubNode } from "./node.js";
import { Notices } from "./notices.js";
import { Committer } from "./receive/commit.js";
import { receiving } from "./receive/module.js";
import { registration } from "./registry/module.js";
import { Registry } from "./registry/registry.js";
import { relaying } from "./relay/module.js";
import { checkReplicaId, openHubState, placeSettings } from "./replicas/places.js";
import { type HubTables, hubMigrations } from "./schema.js";
import { openStore } from "./store/open.js";

export const hubRole: Role<HubNode, typeof placeSettings> = {
  name: "hub",
  settings: placeSettings,
  migrations: hubMigrations,
  openState: openHubState,
  modules: [
    fleet,
    registration,
    receiving,
    relaying,
    importing,
    ...ingestModules,
    ...engineModules,
    healing,
    deploying,
    alerts,
    webConsole,
  ],

  async open(base, places) {
    const tables = base.db.withTables<HubTables>();
    const keys = await HubKeys.open(base, tables);
    await checkReplicaId(base);
    const store = await openStore(base, places);
    const committer = new Committer(base, store);

    async function commit({ files, alongside, admitted }: Output): Promise<void> {
      if (files.length > 0 && !admitted) await base.storage.admit(bytesOf(files), "written");
      for (const { file } of files) await base.system.disk.sync(file);
      const arrivals = files.map(({ file, path, sha256, size }) => ({ path, sha256, size, content: { file } }));
      await committer.commit({ spoke: base.id, route: "local", arrivals, alongside, allOrNothing: true });
    }

    const registry = new Registry(base, keys.vault);
    const shared = { tables, keys, notices: new Notices(base.system, keys), registry, store, committer, commit };
    return Object.assign(base, { protocol: "hubward" as const, ...shared });
  },
};
