import { fileRoute, reconcileRoute } from "../../protocol/arc.js";
import { Fault } from "../../protocol/fault.js";
import { sliceRoute } from "../../protocol/order-files.js";
import { packRoute } from "../../protocol/request.js";
import { defineModule } from "../../src/platform/module.js";
import { Admission } from "./admission.js";
import { addArcRoutes } from "./arc-routes.js";
import { Gate } from "./gate.js";
import { createMemos, Memos } from "./memos.js";
import type { HubNode } from "./node.js";
import { addOrderFileRoute } from "./order-file-route.js";
import { addPackRoute } from "./pack-route.js";
import { limitsPart, parcelsPart } from "./parts.js";
import { Rebuilder } from "./rebuilder.js";

const sweepEveryMs = 3_600_000;

function refuseNetworkSync(): never {
  const remedy = "Deliver by drive, or set receive.network to true on the hub.";
  throw new Fault("unavailable", "network_sync_off", "This hub takes deliveries by drive only.", remedy, {
    details: { reason: "hub_unavailable", retry_after: 3600 },
  });
}

export const receiving = defineModule({
  name: "receiving",
  migrations: [createMemos],
  needs: { receive: limitsPart, openParcels: parcelsPart },
  open(node: HubNode, _settings, { receive, openParcels }) {
    const { system, store, log } = node;
    const admission = new Admission(system, receive.max_uploads);
    const rebuilder = new Rebuilder(node);
    const context = {
      ...{ node, admission, openParcels, rebuilder },
      gate: new Gate(node),
      memos: new Memos(node),
      maxArtifactBytes: receive.max_artifact,
      writers: receive.compact ? rebuilder.writers : undefined,
    };
    if (receive.network) {
      addPackRoute(context);
      addOrderFileRoute(context);
      addArcRoutes(context);
    } else {
      const spec = { summary: "Turned off by receive.network.", access: "sync" } as const;
      for (const route of [packRoute, sliceRoute, reconcileRoute, fileRoute])
        node.api.post(route, spec, refuseNetworkSync);
    }
    return {
      run(signal) {
        const everyMs = Math.max(1000, Math.min(sweepEveryMs, receive.keep_partial));
        return node.loops.repeat({ job: "sweep stale uploads", everyMs }, signal, async () => {
          const uploads = await store.staging.sweep(system.clock.now() - receive.keep_partial);
          if (uploads > 0) log.info({ uploads }, "swept stale uploads");
        });
      },
      close: () => rebuilder.close(),
      metrics: async () => [
        {
          name: "hubward_uploads_open",
          help: "Uploads under way.",
          type: "gauge",
          samples: [{ value: admission.open }],
        },
        {
          name: "hubward_uploads_turned_away_total",
          help: "Uploads answered 429.",
          type: "counter",
          samples: [{ value: admission.turnedAway }],
        },
      ],
    };
  },
});
