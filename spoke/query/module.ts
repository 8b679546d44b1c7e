import { bufferPart } from "../../src/live/module.js";
import { defineModule } from "../../src/platform/module.js";
import { addQueryRoutes } from "../../src/sql/answer/routes.js";
import { querySettings } from "../../src/sql/settings.js";
import type { SpokeNode } from "../node.js";
import type { SpokeQueries } from "./queries.js";

/** SQL over what the spoke holds. All but the routes loads with the first query. */
export const querying = defineModule({
  name: "query",
  settings: querySettings({ memory: "256MB", spill: "1GB", concurrency: 1 }),
  needs: { buffer: bufferPart },
  open(node: SpokeNode, { query }, { buffer }) {
    let queries: Promise<SpokeQueries> | undefined;
    addQueryRoutes(node, async (question) => {
      queries ??= import("./queries.js").then(({ SpokeQueries }) => new SpokeQueries(node, query, buffer.open));
      return (await queries).run(question);
    });
    return { close: async () => (await queries)?.pool.close() };
  },
});
