import { z } from "zod";
import { listOf } from "../../../src/pipeline/definition/options.js";
import type { TriggerDefinition } from "../../../src/pipeline/step.js";
import { isShared } from "../../../src/platform/state/locks.js";
import { Bell } from "../../../src/platform/system/clock.js";
import { fold } from "../../../src/sql/quote.js";
import type { HubNode } from "../../node.js";
import { arrivalMark, lastChange, setArrivalMark } from "../../tables/catalog/changes.js";
import { listTables, tableName } from "../../tables/catalog/tables.js";
import { engineOf } from "../../tables/engine.js";

export const onArrival: TriggerDefinition<string[], HubNode> = {
  name: "on_arrival",
  summary: "Run when one of these tables gains or loses rows.",
  options: listOf(z.string().regex(/^[^*]+\.(\*|[^*]+)$/, "must be database.table or database.*")),
  async watch(patterns, fire, node, signal) {
    const { db, catalog } = engineOf(node);
    const wanted = patterns.map(fold).sort();
    const tables = JSON.stringify(wanted);
    const bell = new Bell(node.system.clock);
    const ring = (): void => bell.ring();
    catalog.events.on("changed", ring);
    // What another replica indexes rings no bell here.
    const lookEveryMs = isShared(db) ? 2000 : 60_000;
    // The mark is what lets a drive that was imported while the daemon was stopped start a run.
    const mark = await arrivalMark(db, tables);
    try {
      for (let seen = mark; !signal.aborted; await bell.wait(lookEveryMs, signal)) {
        let change_id = seen;
        for (const table of await listTables(db)) {
          const isWanted = [tableName(table), `${table.database}.*`].some((name) => wanted.includes(fold(name)));
          if (isWanted) change_id = Math.max(change_id, await lastChange(db, table.id));
        }
        if (change_id === seen) continue;
        seen = change_id;
        fire();
        await setArrivalMark(db, tables, change_id).catch((err: unknown) =>
          node.log.warn({ err }, "cannot note an arrival"),
        );
      }
    } finally {
      catalog.events.off("changed", ring);
    }
  },
};
