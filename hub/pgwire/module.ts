import { z } from "zod";
import { defineModule } from "../../src/platform/module.js";
import { address } from "../../src/platform/settings/node.js";
import { auditPart } from "../operations/audit.js";
import { askPart } from "../query/module.js";
import type { HubNode } from "../receive/node.js";
import { enginePart } from "../tables/engine.js";
import type { Listener } from "./listener.js";

export const pgwire = defineModule({
  name: "pgwire",
  settings: {
    pgwire: z.strictObject({ listen: address.optional(), connections: z.int().min(1).default(100) }).prefault({}),
  },
  needs: { engine: enginePart, ask: askPart, audit: auditPart },
  open(node: HubNode, { pgwire: { listen, connections } }, needs) {
    if (!listen) return {};
    let listener: Listener | undefined;
    return {
      async run(signal) {
        listener = new (await import("./listener.js")).Listener(needs, connections);
        await listener.run(listen, signal);
      },
      async status() {
        if (!listener?.address) return { fields: {}, lines: [] };
        const { address, connections } = listener;
        const lines = [`PostgreSQL clients: ${connections}, on ${address}`];
        return { fields: { pgwire: { address, connections } }, lines };
      },
      async doctor() {
        const how = node.settings.tls.cert ? "with TLS" : "without TLS. Tokens and data reach it in the clear";
        return [{ subject: "pgwire", ok: true, message: `On ${listen.host}:${listen.port}, ${how}.` }];
      },
      metrics: async () => [
        {
          name: "hubward_pgwire_connections",
          help: "PostgreSQL clients that are signed in.",
          type: "gauge",
          samples: [{ value: listener?.connections ?? 0 }],
        },
      ],
    };
  },
});
