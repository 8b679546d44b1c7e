import { sql } from "kysely";
import { z } from "zod";
import type { Module } from "../../src/platform/module.js";
import { keepSynced } from "../../src/platform/settings/node.js";
import type { Migration } from "../../src/platform/state/state.js";
import { Wakeup } from "../../src/platform/system/clock.js";
import type { SpokeNode } from "../node.js";
import { isKept, Retention } from "./retention.js";
import { createStock, SpokeStock } from "./stock.js";

const settings = {
  retention: z
    .strictObject({
      keep_synced: keepSynced.prefault("30d"),
      without_receipt: z.boolean().default(false),
    })
    .prefault({}),
};

const createRetention: Migration = async ({ schema }) => {
  await schema
    .createTable("retained")
    .addColumn("seq", "integer", (column) => column.primaryKey())
    .addColumn("fingerprint", "text", (column) => column.notNull())
    .addColumn("synced_at", "bigint")
    .addColumn("since", "bigint", (column) => column.notNull())
    .execute();
  await schema.createIndex("outbox_kept").on("outbox").expression(sql`state, seq`).where(isKept).execute();
};

export const retention: Module<SpokeNode, typeof settings> = {
  name: "retention",
  settings,
  migrations: [createRetention, createStock],
  open(node, { retention: { keep_synced, without_receipt } }) {
    const keeper = new Retention(node, keep_synced);
    // An Arc hub's "OK" does not say that a file is verified and durable.
    const deletes = (): boolean => Number.isFinite(keeper.keepMs) && (node.protocol !== "arc" || without_receipt);
    const stock = new SpokeStock(node, deletes);
    const wakeup = new Wakeup(node.system.clock);
    const everyMs = (): number => Math.min(600_000, Math.max(1000, keeper.keepMs / 20));
    let isScheduled = false;
    return {
      stock,
      vitals: async () => ({ problems: await stock.problems() }),
      configure({ retention }) {
        if (retention.keep_synced !== keeper.keepMs) wakeup.wake();
        keeper.keepMs = retention.keep_synced;
      },
      async run(signal) {
        isScheduled = true;
        const loop = { job: "delete synced files", everyMs: everyMs(), firstMs: everyMs(), wakeup };
        await node.loops.repeat(loop, signal, async () => {
          if (deletes()) await keeper.sweep(signal);
          return everyMs();
        });
      },
      // A spoke that runs no daemon gets its turn here. A sweep reads every kept file's row, which a daemon's `sync` is spared.
      flush: async () => (isScheduled || !deletes() ? undefined : keeper.sweep()),
    };
  },
};
