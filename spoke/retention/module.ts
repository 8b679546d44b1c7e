import { sql } from "kysely";
import { z } from "zod";
import type { Module } from "../../src/platform/module.js";
import { duration } from "../../src/platform/settings/units.js";
import type { Migration } from "../../src/platform/state/state.js";
import type { SpokeNode } from "../node.js";
import { isKept, Retention } from "./retention.js";
import { createStock, SpokeStock } from "./stock.js";

const settings = {
  retention: z
    .strictObject({
      keep_synced: z
        .union([z.literal("forever").transform(() => Number.POSITIVE_INFINITY), duration], {
          error: "must be a period such as 30d, or forever",
        })
        .prefault("30d"),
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
    // An Arc hub's "OK" does not say that a file is verified and durable.
    const deletes = keep_synced !== Number.POSITIVE_INFINITY && (node.protocol !== "arc" || without_receipt);
    const stock = new SpokeStock(node, deletes);
    const vitals = async (): Promise<{ problems: string[] }> => ({ problems: await stock.problems() });
    if (!deletes) return { stock, vitals };
    const keeper = new Retention(node, keep_synced);
    let isScheduled = false;
    return {
      stock,
      vitals,
      async run(signal) {
        isScheduled = true;
        const everyMs = Math.min(600_000, Math.max(1000, keep_synced / 20));
        await node.loops.repeat({ job: "delete synced files", everyMs, firstMs: everyMs }, signal, () =>
          keeper.sweep(signal),
        );
      },
      // A spoke that runs no daemon gets its turn here. A sweep reads every kept file's row, which a daemon's `sync` is spared.
      flush: async () => (isScheduled ? undefined : keeper.sweep()),
    };
  },
};
