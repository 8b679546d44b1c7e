import { z } from "zod";
import { fileRoute, reconcileRoute } from "../../protocol/arc.js";
import { Fault } from "../../protocol/fault.js";
import { packRoute } from "../../protocol/request.js";
import type { Module } from "../../src/platform/module.js";
import { duration, size } from "../../src/platform/settings/units.js";
import type { HubNode } from "../node.js";
import { Admission } from "./admission.js";
import { addArcRoutes } from "./arc-routes.js";
import { Gate } from "./gate.js";
import { addPackRoute } from "./pack-route.js";

export const receiveSettings = {
  receive: z
    .strictObject({
      network: z.boolean().default(true),
      max_uploads: z.int().min(1).default(64),
      max_artifact: size.prefault("1TiB"),
      // Long enough for a file that spans monthly drives.
      keep_partial: duration.prefault("60d"),
    })
    .prefault({}),
};

const sweepEveryMs = 3_600_000;

function refuseNetworkSync(): never {
  const remedy = "Deliver by drive, or set receive.network to true on the hub.";
  throw new Fault("unavailable", "network_sync_off", "This hub takes deliveries by drive only.", remedy, {
    details: { reason: "hub_unavailable", retry_after: 3600 },
  });
}

export const receiving: Module<HubNode, typeof receiveSettings> = {
  name: "receiving",
  settings: receiveSettings,
  open(node, { receive }) {
    const { system, store, log } = node;
    const admission = new Admission(system, receive.max_uploads);
    const context = { node, admission, gate: new Gate(node), maxArtifactBytes: receive.max_artifact };
    if (receive.network) {
      addPackRoute(context);
      addArcRoutes(context);
    } else {
      const spec = { summary: "Turned off by receive.network.", access: "sync" } as const;
      for (const route of [packRoute, reconcileRoute, fileRoute]) node.api.post(route, spec, refuseNetworkSync);
    }
    return {
      async run(signal) {
        while (!signal.aborted) {
          await store.staging.sweep(system.clock.now() - receive.keep_partial).then(
            (uploads) => uploads > 0 && log.info({ uploads }, "swept stale uploads"),
            (err: unknown) => log.error({ err }, "cannot sweep stale uploads"),
          );
          await system.clock.sleep(Math.max(1000, Math.min(sweepEveryMs, receive.keep_partial)), signal);
        }
      },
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
};
