import { z } from "zod";
import { Fact } from "../src/delivery/fact.js";
import { ArtifactFiles } from "../src/delivery/files.js";
import { deliverySettings } from "../src/delivery/link/settings.js";
import { Notices } from "../src/delivery/notices.js";
import { Outbox } from "../src/delivery/outbox.js";
import { type PriorityRules, rankerOf } from "../src/delivery/priorities.js";
import { Receipts } from "../src/delivery/receipts.js";
import { createDeliveryTables } from "../src/delivery/schema.js";
import { Uplink } from "../src/delivery/uplink/uplink.js";
import { liveWrites } from "../src/live/module.js";
import { subscribing } from "../src/live/mqtt/module.js";
import type { Output, Role } from "../src/platform/module.js";
import { storageLimits } from "../src/platform/settings/node.js";
import type { State } from "../src/platform/state/state.js";
import { exporting } from "./courier/module.js";
import { Discovery, discoverySettings } from "./discovery/discovery.js";
import { hubSettings, identityOf } from "./identity.js";
import { SpokeLedger } from "./ledger.js";
import type { SpokeNode } from "./node.js";
import { fencing } from "./orders/deployed.js";
import { answering } from "./orders/errands/ask.js";
import { takingOrders } from "./orders/module.js";
import { statusPage } from "./page/module.js";
import { spokePipelines } from "./pipelines.js";
import { Publisher, publishing } from "./publish.js";
import { querying } from "./query/module.js";
import { takeOverBacklog } from "./recovery/backlog.js";
import { recovery } from "./recovery/module.js";
import { openSpokeState, setAsideIfDamaged } from "./recovery/state.js";
import { rerunning } from "./reruns/module.js";
import { retention } from "./retention/module.js";
import { retiring } from "./retired.js";
import { createSpokeTables, keyUnpublishedByPath } from "./schema.js";
import { shipping } from "./shipping.js";
import { upgradeGate } from "./upgrade/gate.js";
import { upgrading } from "./upgrade/module.js";

const settings = {
  hub: hubSettings,
  discovery: discoverySettings,
  storage: storageLimits.prefault({}),
  ...deliverySettings,
};
const rulesFact = new Fact("priority_rules", z.string());

export const spokeRole: Role<SpokeNode, typeof settings> = {
  name: "spoke",
  settings,
  migrations: [createDeliveryTables, createSpokeTables, keyUnpublishedByPath],
  openState: openSpokeState,
  gate: upgradeGate,
  beforeRepair: (dir, system) => setAsideIfDamaged(spokeRole, dir, system),
  modules: [
    shipping,
    publishing,
    recovery,
    exporting,
    ...spokePipelines,
    liveWrites,
    subscribing,
    retention,
    fencing,
    takingOrders,
    upgrading,
    rerunning,
    retiring,
    answering,
    statusPage,
    querying,
  ],

  async open(node, config) {
    const identity = identityOf(node, config.hub);
    const ledger = await SpokeLedger.open(node, identity);
    if (!ledger.isOwn) await takeOverBacklog(node, ledger);
    const outbox = new Outbox(node, ledger, await rankerOf(config.priorities));
    const files = new ArtifactFiles(node, outbox);
    const receipts = await Receipts.open(node, ledger, outbox);
    const delivery = { node, identity, ledger, outbox, files, receipts, notices: await Notices.open(node, identity) };

    const publisher = new Publisher(delivery);
    await publisher.recover();
    outbox.tally.recovered = await outbox.unclaim();

    async function prioritize(trx: State, rules: PriorityRules): Promise<void> {
      outbox.rankBy(await rankerOf(rules));
      if ((await rulesFact.read(trx)) !== JSON.stringify(rules)) await outbox.rerank(trx);
      await rulesFact.write(trx, JSON.stringify(rules));
    }

    const discovery = await Discovery.open(delivery, config.discovery);
    const uplink = await Uplink.open(delivery, config);
    return Object.assign(node, {
      ...{ protocol: identity.hub.protocol, delivery, ledger, outbox, discovery, prioritize },
      ...{ uplink, publisher, pace: uplink.pacer },
      commit: (output: Output) => publisher.commit(output),
      async gather(signal: AbortSignal) {
        for (const service of node.services) await service.flush?.();
        await discovery.findAll(signal);
      },
    });
  },
};
