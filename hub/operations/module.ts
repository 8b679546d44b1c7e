import { Fault } from "../../protocol/fault.js";
import { defineModule } from "../../src/platform/module.js";
import type { Service } from "../../src/platform/service.js";
import type { HubNode } from "../receive/node.js";
import { type Engine, enginePart } from "../tables/engine.js";
import { Audit, auditPart, createAudit } from "./audit.js";
import { addDownloadRoutes } from "./downloads.js";
import { openApi } from "./openapi.js";

function open(engine: Engine, audit: Audit): Service {
  const { node } = engine;
  addDownloadRoutes(engine);

  node.api.get("/api/v1/openapi.json", { summary: "This API as an OpenAPI document.", access: "public" }, () =>
    openApi(node.api),
  );

  node.api.post(
    "/api/v1/backup/hold",
    {
      summary: "Deletes no file until this reply's connection closes, so that a backup can copy them.",
      access: "admin",
    },
    async ({ c }) => {
      if (node.coordination.hasPeers || node.store.service) {
        const remedy = "Back up PostgreSQL and the bucket with their own tools, as docs/tasks/scaling.md describes.";
        throw new Fault("usage", "not_embedded", "`backup` is for a hub that keeps all in its directory.", remedy);
      }
      for (const service of node.services) await service.flush?.();
      const release = engine.garbage.hold();
      c.env?.outgoing?.once("close", release);
      if (c.env?.outgoing?.destroyed) release();
      return c.body(new ReadableStream({ start: (stream) => stream.enqueue(Buffer.from("held\n")), cancel: release }));
    },
  );

  return {
    close: () => audit.flush(),
    metrics: async () => [
      {
        name: "hubward_refusals_total",
        help: "Requests refused for who sent them.",
        type: "counter",
        samples: [{ value: audit.refusals }],
      },
    ],
  };
}

export const operations = defineModule({
  name: "operations",
  migrations: [createAudit],
  needs: { engine: enginePart },
  provides: { audit: auditPart },
  open(node: HubNode, _settings, { engine }) {
    const audit = new Audit(node);
    return { ...open(engine, audit), provided: { audit } };
  },
});
