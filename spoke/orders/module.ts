import { z } from "zod";
import { deployTopics, fetchNotice, order, stretch } from "../../protocol/deploy.js";
import { definitionsPart } from "../../src/pipeline/module.js";
import { defineModule } from "../../src/platform/module.js";
import { printable } from "../../src/platform/text/format.js";
import type { SpokeNode } from "../node.js";
import { deployedPart } from "./deployed.js";
import { Orders } from "./orders.js";
import { hurryStretch } from "./stretches.js";

const reviewEveryMs = 600_000;

/** Pipelines and sync rules from the hub, and its requests for artifacts. */
export const takingOrders = defineModule({
  name: "deploy",
  needs: { deployed: deployedPart, definitions: definitionsPart },
  async open(node: SpokeNode, _settings, { deployed, definitions }) {
    const { notices } = node.delivery;
    const orders = await Orders.open(node, definitions, deployed);

    notices.on(deployTopics.orders, z.array(order), async (all) => {
      for (const one of all) await orders.take(one);
    });
    if (deployed.enabled) {
      notices.on(deployTopics.fetch, fetchNotice, ({ paths }) => node.outbox.hurry(paths));
      notices.on(deployTopics.stretches, z.array(stretch), async (all) => {
        for (const one of all) await hurryStretch(node, one);
      });
    }

    const warn = (err: unknown): void => node.log.warn({ err }, "cannot reconsider a deploy");
    const review = (): Promise<void> => orders.review().catch(warn);
    const retry = (): Promise<void> => orders.retry().then(review, warn);
    return {
      async run(signal) {
        await retry();
        const loop = { job: "review deployed pipelines", everyMs: reviewEveryMs, firstMs: reviewEveryMs };
        await node.loops.repeat(loop, signal, () => orders.review());
      },
      // A spoke that runs no daemon gets its retries here.
      flush: () => (node.url ? review() : retry()),
      async status() {
        const rows = orders.all.flatMap(({ last, running, stopped, error = stopped }) => {
          const version = stopped === undefined ? running?.version : undefined;
          return running || error
            ? { name: last.name, version, refused_version: error ? last.version : undefined, error }
            : [];
        });
        const lines = rows.map(({ name, version, refused_version, error }) => {
          const refusal = error ? `; version ${refused_version} was refused: ${error}` : "";
          return printable(`deployed ${name}: ${version ? `version ${version}` : "none"} in force${refusal}`);
        });
        return { fields: { deployed: rows }, lines };
      },
    };
  },
});
