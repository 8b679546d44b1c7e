import { runsPart } from "../src/pipeline/module.js";
import { tablesOf } from "../src/pipeline/runs/schema.js";
import { defineModule } from "../src/platform/module.js";
import type { SpokeNode } from "./node.js";

const everyMs = 10_000;

/** The hub counts a pipeline as failing until its next good run, and one that has been deleted will have none. */
export const retiring = defineModule({
  name: "retiring",
  needs: { runs: runsPart },
  open(node: SpokeNode, _settings, { runs }) {
    async function retire(): Promise<void> {
      const failing = (await runs.pipelineStates()).filter((row) => row.failing);
      const present = failing.length > 0 ? await runs.definitions.all() : [];
      for (const { name } of failing.filter((row) => !present.some((entry) => entry.name === row.name))) {
        await node.db.transaction().execute(async (trx) => {
          const cleared = tablesOf(trx).updateTable("pipelines").set({ failing: null }).where("name", "=", name);
          if (await cleared.where("failing", "is not", null).returning("name").executeTakeFirst())
            await node.ledger.append(trx, [{ kind: "retired", at: node.system.clock.now(), pipeline: name }]);
        });
        node.outbox.events.emit("work");
      }
    }
    return {
      flush: retire,
      run: (signal) => node.loops.repeat({ job: "retire deleted pipelines", everyMs }, signal, retire),
    };
  },
});
