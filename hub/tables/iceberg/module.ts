import { z } from "zod";
import { driver } from "../../../src/platform/driver.js";
import { defineModule } from "../../../src/platform/module.js";
import { duration } from "../../../src/platform/settings/units.js";
import type { Lease } from "../../../src/platform/state/coordination.js";
import type { HubNode } from "../../receive/node.js";
import type { Table } from "../catalog/tables.js";
import { publishPart } from "../compaction/parts.js";
import { enginePart } from "../engine.js";
import { addCatalogRoutes } from "./rest.js";
import { createSnapshots, forgetSnapshots } from "./snapshots.js";

const settings = {
  iceberg: z.strictObject({ enabled: z.boolean().default(true), keep_snapshots: duration.prefault("6h") }).prefault({}),
};

/** Publishes each table's merged files as an Iceberg table, after each compaction. */
export const iceberg = defineModule({
  name: "iceberg",
  settings,
  migrations: [createSnapshots],
  needs: { engine: enginePart },
  provides: { publish: publishPart },
  async open(_node: HubNode, { iceberg: own }, { engine }) {
    if (!own.enabled) {
      await forgetSnapshots(engine.db);
      return { provided: { publish: undefined } };
    }
    async function publish(table: Table, lease: Lease): Promise<void> {
      await (await driver("avsc", import("./publish.js"))).publish(engine, table, lease, own.keep_snapshots);
    }
    addCatalogRoutes(engine, publish);
    return { provided: { publish } };
  },
});
