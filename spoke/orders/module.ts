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
import { rulesOrders } from "./standing/rules.js";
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
    const orders = new Orders(node, fence);
    const sweeper = new CarriedSweeper(node);
    for (const kind of [rulesOrders(node), fileOrders(node), pipelineOrders(node, definitions, deployed, fence)]) {
      await orders.addStanding(kind);
    }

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
    notices.onSettling(settled);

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
      run: (signal) => node.loops.repeat({ job: "carry out the hub's orders", everyMs: reviewEveryMs }, signal, goOn),
      // A spoke that runs no daemon gets its retries here.
      async flush() {
        await goOn().catch((err: unknown) => node.log.warn({ err }, "cannot reconsider an order"));
        await settled();
      },
      status: async () => ordersStatus(await orders.book.all(), notices.downloads),
      close: () => orders.close(),
    };
  },
});
