import { liveWrites } from "../src/live/module.js";
import { subscribing } from "../src/live/mqtt/module.js";
import type { Output, Role } from "../src/platform/module.js";
import type { State } from "../src/platform/state/state.js";
import { bytesOf } from "../src/platform/storage/storage.js";
import { webConsole } from "./console/module.js";
import { alerts } from "./fleet/health/module.js";
import { fleet } from "./fleet/module.js";
import { deploying } from "./fleet/orders/module.js";
import { registration } from "./fleet/registry/module.js";
import { reruns } from "./fleet/reruns/module.js";
import { upgrades } from "./fleet/upgrade/module.js";
import { HubKeys } from "./identity/keys.js";
import { Notices } from "./identity/notices.js";
import { Registry } from "./identity/registry.js";
import { addSpokeUrls, createHolds, createRegistry } from "./identity/schema.js";
import { spokesLabelled } from "./identity/spokes.js";
import { erasing } from "./operations/erasure/module.js";
import { operations } from "./operations/module.js";
import { pgwire } from "./pgwire/module.js";
import { columnTypes } from "./query/columns/module.js";
import { derivedTables } from "./query/derived/module.js";
import { query } from "./query/module.js";
import { provenance } from "./query/provenance/module.js";
import { pipelinesOnHub } from "./query/steps/module.js";
import { views } from "./query/views/module.js";
import { Committer } from "./receive/commit.js";
import { importing } from "./receive/drives/module.js";
import { receiving } from "./receive/module.js";
import type { HubNode } from "./receive/node.js";
import { receiveLimits } from "./receive/parts.js";
import {
  addTimesToGaps,
  createArtifacts,
  createEntryPacks,
  createLedgers,
  slimArtifacts,
} from "./records/migrations.js";
import { recordStoredReruns } from "./records/reruns/record.js";
import { createReruns } from "./records/reruns/schema.js";
import { recordSourceGap } from "./records/source-gaps.js";
import { relaying } from "./relay/module.js";
import { replicas } from "./replicas/module.js";
import { checkReplicaId, openHubState } from "./replicas/open.js";
import { storing } from "./store/module.js";
import { openStore } from "./store/open.js";
import { placeSettings } from "./store/settings.js";
import { compacting } from "./tables/compaction/module.js";
import { iceberg } from "./tables/iceberg/module.js";
import { repairing } from "./tables/repair/module.js";

export const hubRole: Role<HubNode, typeof placeSettings> = {
  name: "hub",
  settings: placeSettings,
  migrations: [
    createRegistry,
    createArtifacts,
    createLedgers,
    createEntryPacks,
    slimArtifacts,
    addTimesToGaps,
    createHolds,
    createReruns,
    recordStoredReruns,
    addSpokeUrls,
  ],
  openState: openHubState,
  modules: [
    storing,
    fleet,
    registration,
    receiveLimits,
    receiving,
    relaying,
    importing,
    liveWrites,
    subscribing,
    replicas,
    query,
    provenance,
    columnTypes,
    views,
    compacting,
    iceberg,
    operations,
    pipelinesOnHub(),
    derivedTables,
    erasing,
    repairing,
    deploying,
    upgrades,
    reruns,
    alerts,
    webConsole,
    pgwire,
  ],

  async open(base, places) {
    const keys = await HubKeys.open(base);
    await checkReplicaId(base);
    const store = await openStore(base, places);
    const committer = new Committer(base, store);

    async function commit({ files, gaps = [], admitted, ...output }: Output): Promise<void> {
      if (files.length > 0 && !admitted) await base.storage.admit(bytesOf(files), "written");
      for (const { file } of files) await base.system.disk.sync(file);
      const arrivals = files.map(({ file, path, sha256, size }) => ({ path, sha256, size, content: { file } }));
      const alongside = async (trx: State): Promise<void> => {
        await output.alongside?.(trx);
        for (const gap of gaps) await recordSourceGap(trx, base.id, gap);
      };
      await committer.commit({ spoke: base.id, route: "local", arrivals, alongside, allOrNothing: true });
    }

    base.tokens.spokesLabelled = (labels) => spokesLabelled(base.db, labels);
    const registry = new Registry(base, keys.vault);
    const shared = { keys, notices: new Notices(base.system, keys), registry, store, committer, commit };
    return Object.assign(base, { protocol: "hubward" as const, ...shared });
  },
};
