import { z } from "zod";
import { driver } from "../../../src/platform/driver.js";
import type { Module } from "../../../src/platform/module.js";
import { duration } from "../../../src/platform/settings/units.js";
import type { Lease } from "../../../src/platform/state/lease.js";
import type { HubNode } from "../../node.js";
import type { Table } from "../catalog/tables.js";
import { engineOf } from "../engine.js";
import { addCatalogRoutes } from "./rest.js";
import { createSnapshots, forgetSnapshots } from "./snapshots.js";

const settings = {
  iceberg: z.strictObject({ enabled: z.boolean().default(true), keep_snapshots: duration.prefault("6h") }).prefault({}),
};

/** Publishes each table's merged files as an Iceberg table, after each compaction. */
export const iceberg: Module<HubNode, typeof settings> = {
  name: "iceberg",
  settings,
  migrations: [createSnapshots],
  async open(node, { iceberg: own }) {
    const engine = engineOf(node);
    if (!own.enabled) {
      await forgetSnapshots(engine.db);
      return {};
    }
    async function publish(table: Table, lease: Lease): Promise<void> {
      await (await driver("avsc", import("./publish.js"))).publish(engine, table, lease, own.keep_snapshots);
    }
    engine.iceberg = { publish };
    addCatalogRoutes(engine, publish);
    return {};
  },
};
