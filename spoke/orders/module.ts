import { z } from "zod";
import { deployTopics, fetchNotice, order } from "../../protocol/deploy.js";
import { libraryOf } from "../../src/pipeline/runs/library.js";
import type { Module } from "../../src/platform/module.js";
import { printable } from "../../src/platform/text/format.js";
import type { SpokeNode } from "../node.js";
import { deploySettings, Fence } from "./fence.js";
import { Orders } from "./orders.js";

const reviewEveryMs = 600_000;

/** Pipelines and sync rules from the hub, and its requests for artifacts. */
export const deployed: Module<SpokeNode, typeof deploySettings> = {
  name: "deploy",
  settings: deploySettings,
  async open(node, { deploy }) {
    const { notices } = node.delivery;
    const library = libraryOf(node);
    const orders = await Orders.open(node, deploy.enabled);
    const { permit, vet } = new Fence(node, deploy, (name) => library.hasFile(name));
    library.deployed = { texts: orders.texts, permit, vet };

    notices.on(deployTopics.orders, z.array(order), async (all) => {
      for (const one of all) await orders.take(one);
    });
    if (deploy.enabled) notices.on(deployTopics.fetch, fetchNotice, ({ paths }) => node.outbox.hurry(paths));

    const warn = (err: unknown): void => node.log.warn({ err }, "cannot reconsider a deploy");
    const review = (): Promise<void> => orders.review().catch(warn);
    const retry = (): Promise<void> => orders.retry().then(review, warn);
    return {
      async run(signal) {
        await retry();
        for (;;) {
          await node.system.clock.sleep(reviewEveryMs, signal);
          if (signal.aborted) return;
          await review();
        }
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
};
