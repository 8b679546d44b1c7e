import { z } from "zod";
import { defineModule } from "../../src/platform/module.js";
import { duration } from "../../src/platform/settings/units.js";
import { askPart } from "../query/module.js";
import type { HubNode } from "../receive/node.js";
import { enginePart } from "../tables/engine.js";
import type { consoleApp } from "./app.js";
import { addChartRoutes } from "./chart/routes.js";
import { addPipelineRoutes } from "./data/pipeline-routes.js";
import { addRecordRoutes } from "./data/routes.js";
import { createSessions, Sessions } from "./sessions.js";

// A browser keeps no cookie for longer.
const longestSessionMs = 400 * 86_400_000;

const settings = {
  console: z
    .strictObject({
      enabled: z.boolean().default(true),
      session: duration
        .refine((ms) => ms >= 60_000 && ms <= longestSessionMs, "must be from 1m to 400d")
        .prefault("12h"),
    })
    .prefault({}),
};

export const webConsole = defineModule({
  name: "console",
  settings,
  migrations: [createSessions],
  needs: { engine: enginePart, ask: askPart },
  open(node: HubNode, { console: own }, { engine, ask }) {
    addRecordRoutes(engine);
    addChartRoutes(engine, ask);
    const close = addPipelineRoutes(engine);
    if (!own.enabled) return { close };
    // Most commands open the hub only for a moment, so the pages load with the first visit.
    let app: Promise<ReturnType<typeof consoleApp>> | undefined;
    node.api.app.get("/", (c) => c.redirect("/console"));
    node.api.app.all("/console/*", async (c) => {
      app ??= import("./app.js").then((pages) => pages.consoleApp(node, new Sessions(node, own.session)));
      return (await app).fetch(c.req.raw, c.env);
    });
    return { close };
  },
});
