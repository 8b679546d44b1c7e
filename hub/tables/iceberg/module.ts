import { z } from "zod";
import { driver } from "../../../src/platform/driver.js";
import { defineModule } from "../../../src/platform/module.js";
import { duration } from "../../../src/platform/settings/units.js";
import type { Lease } from "../../../src/platform/state/coordination.js";
import type { HubNode } from "../../receive/node.js";
import type { Table } from "../catalog/tables.js";
import { refittingJob } from "../compaction/compact.js";
import { keepUpPart, publishPart } from "../compaction/parts.js";
import { enginePart } from "../engine.js";
import { copyingJob } from "./copies.js";
import { addCatalogRoutes } from "./rest.js";
import { Schedule } from "./schedule.js";
import { createCopies, createSnapshots, forgetSnapshots } from "./snapshots.js";

const settings = {
  iceberg: z
    .strictObject({
      enabled: z.boolean().default(true),
      every: duration.prefault("5m"),
      keep_snapshots: duration.prefault("6h"),
    })
    .prefault({}),
};

/** Publishes each table as an Iceberg table, soon after it changes and after each compaction. */
export const iceberg = defineModule({
  name: "iceberg",
  settings,
  migrations: [createSnapshots, createCopies],
  needs: { engine: enginePart },
  provides: { publish: publishPart, keepUp: keepUpPart },
  async open(node: HubNode, { iceberg: own }, { engine }) {
    if (!own.enabled) {
      await forgetSnapshots(engine.db);
      for (const job of [copyingJob, refittingJob]) await node.loops.items.forget(job);
      return { provided: { publish: undefined, keepUp: undefined } };
    }
    async function publish(table: Table, lease: Lease): Promise<boolean> {
      return (await driver("avsc", import("./publish.js"))).publish(engine, table, lease, own.keep_snapshots);
    }
    addCatalogRoutes(engine, publish);
    if (own.every === 0) return { provided: { publish, keepUp: undefined } };
    const schedule = new Schedule(engine, publish, own.every);
    return {
      provided: { publish, keepUp: (lease: Lease) => schedule.keepUp(lease) },
      run: (signal) =>
        node.coordination.onOneReplica("iceberg schedule", signal, (lease) => schedule.run(lease.signal)),
    };
  },
});
