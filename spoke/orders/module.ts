import { z } from "zod";
import { fetchNotice, order, ordersNotice, orderTopics, stretch } from "../../protocol/orders.js";
import { definitionsPart } from "../../src/pipeline/module.js";
import { defineModule } from "../../src/platform/module.js";
import type { SpokeNode } from "../node.js";
import { deployedPart, fencePart } from "./deployed.js";
import { errandsPart } from "./errands/errand.js";
import { Orders } from "./orders.js";
import { CarriedSweeper } from "./standing/carried.js";
import { fileOrders } from "./standing/file.js";
import { pipelineOrders } from "./standing/pipeline.js";
import { rulesIn, rulesOrders } from "./standing/rules.js";
import { SettingsOrders } from "./standing/settings.js";
import { Trial } from "./standing/trial.js";
import { ordersStatus } from "./status.js";
import { hurryStretch } from "./stretches.js";

const reviewEveryMs = 600_000;
/** How long `sync` and `export` wait for errands where a daemon will see them through anyway. */
const patienceMs = 30_000;

/** The hub's orders, and its requests for artifacts. */
export const takingOrders = defineModule({
  name: "deploy",
  needs: { deployed: deployedPart, fence: fencePart, definitions: definitionsPart },
  provides: { errands: errandsPart },
  async open(node: SpokeNode, _settings, { deployed, fence, definitions }) {
    const { notices } = node.delivery;
    const settings = new SettingsOrders(node, fence);
    const orders = new Orders(node, fence, (trx, running) => {
      // The first rule that matches decides, so those in the settings go before deployed ones.
      return node.prioritize(trx, [...settings.with(running).priorities, ...rulesIn(running)]);
    });
    await orders.resume([rulesOrders, settings, fileOrders(node), pipelineOrders(node, definitions, deployed, fence)]);
    const trial = await Trial.open(node, orders, settings);
    const sweeper = new CarriedSweeper(node);

    notices.on(orderTopics.deploy, z.array(order), (all) => orders.take(all));
    notices.on(orderTopics.orders, ordersNotice, async (notice) => {
      if (notice.epoch === node.ledger.epoch) await orders.take(notice.orders);
    });
    if (!fence.objection()) {
      notices.on(orderTopics.fetch, fetchNotice, ({ paths }) => node.outbox.hurry(paths));
      notices.on(orderTopics.stretches, z.array(stretch), async (all) => {
        for (const one of all) await hurryStretch(node, one);
      });
    }

    async function settled(): Promise<void> {
      const over = new AbortController();
      const patience = node.url ? [node.system.clock.sleep(patienceMs, over.signal)] : [];
      await Promise.race([orders.idle(), ...patience]).finally(() => over.abort());
    }
    notices.onSettling(async (signal) => {
      await settled();
      if (signal) await trial.judge(signal, true);
    });

    let hasRetried = false;
    async function goOn(): Promise<void> {
      const retries = !hasRetried || !node.url;
      hasRetried = true;
      await orders.review();
      await orders.advance(retries);
      await orders.whileStill((all) => sweeper.sweep(all.flatMap(({ running }) => running?.text ?? [])));
    }
    return {
      provided: { errands: { add: (errand) => orders.addErrand(errand) } },
      async run(signal) {
        const loop = { job: "carry out the hub's orders", everyMs: reviewEveryMs };
        await Promise.all([node.loops.repeat(loop, signal, goOn), trial.run(signal)]);
      },
      // A spoke that runs no daemon gets its retries here.
      async flush() {
        await goOn().catch((err: unknown) => node.log.warn({ err }, "cannot reconsider an order"));
        await settled();
      },
      status: async () => ordersStatus(await orders.book.all(), notices.downloads, settings.written),
      close: () => orders.close(),
    };
  },
});
