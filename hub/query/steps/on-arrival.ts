import { z } from "zod";
import { listOf } from "../../../src/pipeline/definition/options.js";
import type { TriggerDefinition } from "../../../src/pipeline/trigger.js";
import { Wakeup } from "../../../src/platform/system/clock.js";
import { fold } from "../../../src/sql/quote.js";
import type { HubNode } from "../../receive/node.js";
import { arrivalMark, lastChange, setArrivalMark } from "../../tables/catalog/changes.js";
import { listTables, tableName } from "../../tables/catalog/tables.js";
import type { Engine } from "../../tables/engine.js";

export const onArrival = ({ db, catalog }: Engine): TriggerDefinition<string[], HubNode> => ({
  name: "on_arrival",
  summary: "Run when one of these tables gains or loses rows.",
  options: listOf(z.string().regex(/^[^*]+\.(\*|[^*]+)$/, "must be database.table or database.*")),
  async watch(patterns, fire, node, signal) {
    const wanted = patterns.map(fold).sort();
    const tables = JSON.stringify(wanted);
    const wakeup = new Wakeup(node.system.clock);
    const wake = (): void => wakeup.wake();
    catalog.events.on("changed", wake);
    const loop = {
      job: `watch ${patterns.join(", ")}`,
      everyMs: Math.min(node.coordination.pollMs * 2, 60_000),
      wakeup,
    };
    // The mark is what lets a drive that was imported while the daemon was stopped start a run.
    let seen = await arrivalMark(db, tables);
    try {
      await node.loops.repeat(loop, signal, async () => {
        let change_id = seen;
        for (const table of await listTables(db)) {
          const isWanted = [tableName(table), `${table.database}.*`].some((name) => wanted.includes(fold(name)));
          if (isWanted) change_id = Math.max(change_id, await lastChange(db, table.id));
        }
        if (change_id === seen) return;
        seen = change_id;
        fire();
        await setArrivalMark(db, tables, change_id).catch((err: unknown) =>
          node.log.warn({ err }, "cannot note an arrival"),
        );
      });
    } finally {
      catalog.events.off("changed", wake);
    }
  },
});
