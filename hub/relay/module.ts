import { Fault } from "../../protocol/fault.js";
import { upstreamFolder } from "../../src/node/roles.js";
import { defineModule } from "../../src/platform/module.js";
import type { Check, Finding } from "../../src/platform/service.js";
import { Wakeup } from "../../src/platform/system/clock.js";
import { plural, printable } from "../../src/platform/text/format.js";
import { relayingBySpoke } from "../identity/origins.js";
import type { HubNode } from "../receive/node.js";
import { limitsPart, parcelsPart } from "../receive/parts.js";
import { freeThroughPart } from "../tables/compaction/parts.js";
import { Forwarder } from "./forwarder.js";
import { untoldSpokes } from "./holds.js";
import { Opener } from "./opener.js";
import { createRelayTables, relayDb } from "./schema.js";
import { hasUpstream, Upstream } from "./upstream.js";

/** Arrivals wait this long for others, so that a parcel is worth its overhead. */
const gatherMs = 1000;
const lookEveryMs = 60_000;
const spokeSyncRoute = "/api/v1/spoke-sync";

/** A relay answers a spoke's routes, so that `sync`, `export` and the rest work on its directory. */
function addUpstreamRoutes(node: HubNode, upstream: Upstream, forwarder: Forwarder): void {
  const spec = { summary: "On a relay, a spoke's route, for delivery to the hub above.", access: "admin" } as const;
  for (const method of ["GET", "POST"] as const) {
    node.api.route(method, `${spokeSyncRoute}/:route{.+}`, spec, async ({ c, param }) => {
      const { api } = await upstream.node();
      if (["run", "export"].includes(param("route"))) await forwarder.forward(true);
      return api.app.fetch(c.req.raw, { ...c.env, local: true });
    });
  }
}

async function refusals(node: HubNode): Promise<Finding[]> {
  const rows = relayDb(node.db).selectFrom("relay_progress").selectAll().where("job", "=", "open");
  return (await rows.where("note", "is not", null).execute()).map(({ spoke_id, note }) => ({
    subject: `relay ${spoke_id}`,
    problem: `A parcel is kept unopened. ${note}`,
    remedy: "It is tried again every minute.",
  }));
}

export const relaying = defineModule({
  name: "relaying",
  migrations: [createRelayTables],
  needs: { receive: limitsPart },
  provides: { openParcels: parcelsPart, freeThrough: freeThroughPart },
  open(node: HubNode, _settings, { receive }) {
    if (hasUpstream(node) && node.coordination.hasPeers) {
      const remedy = `Delete ${upstreamFolder(node.dir)}, or keep this hub's state in its directory.`;
      throw new Fault("usage", "shared_relay", "A hub whose state is in PostgreSQL cannot forward to another.", remedy);
    }
    const { clock } = node.system;
    const wakeup = new Wakeup(clock);
    const flush = (): Promise<void> => forwarder.forward(false, true);
    const upstream = new Upstream(node, (up) => {
      const wake = (): void => wakeup.wake();
      // The loop meets the same failure, and reports it.
      up.uplink.pacer.follow({ changed: wake, beforeBatch: () => flush().catch(wake) });
      return { flush, holds: () => untoldSpokes(node) };
    });
    const [opener, forwarder] = [new Opener(node), new Forwarder(node, upstream)];
    let failure: Fault | undefined;
    addUpstreamRoutes(node, upstream, forwarder);

    async function catchUp(): Promise<void> {
      for (const [spoke, { relay }] of await relayingBySpoke(node)) {
        if (relay) await opener.open(spoke, receive.max_artifact);
      }
      if (hasUpstream(node)) await forwarder.forward(false);
      failure = undefined;
    }

    return {
      provided: {
        openParcels: (spoke, onWork) => opener.open(spoke, receive.max_artifact, onWork),
        freeThrough: async () =>
          hasUpstream(node) ? (await forwarder.receiptedBefore()) - 1 : Number.MAX_SAFE_INTEGER,
      },
      run(signal) {
        let hasArrivals = false;
        node.events.on("artifacts", () => {
          hasArrivals = hasUpstream(node);
          if (hasArrivals) wakeup.wake();
        });
        return node.loops.repeat({ job: "relay", everyMs: lookEveryMs, wakeup }, signal, async () => {
          if (hasArrivals) await clock.sleep(gatherMs, signal);
          hasArrivals = false;
          if (signal.aborted) return;
          await catchUp().catch((error: unknown) => {
            failure = Fault.from(error);
            throw failure;
          });
        });
      },
      close: () => upstream.close(),
      async doctor() {
        const checks: Check[] = [];
        for (const service of hasUpstream(node) ? (await upstream.node()).services : []) {
          checks.push(...((await service.doctor?.()) ?? []));
        }
        return checks.map((check) => ({ ...check, subject: `upstream ${check.subject}` }));
      },
      verify: async () => ({ checked: {}, problems: await refusals(node) }),

      async status() {
        const refused = await refusals(node);
        const lines = refused.map(({ subject, problem }) => printable(`${subject}: ${problem}`));
        const fields: Record<string, unknown> = refused.length > 0 ? { refused_parcels: refused } : {};
        if (!hasUpstream(node)) return { fields, lines };
        const above: Record<string, unknown> = { relay_error: failure, gathering: forwarder.gathering };
        lines.push("", "Relaying, in parcels:");
        if (failure) lines.push(printable(`error    ${failure.message} ${failure.remedy}`));
        for (const service of (await upstream.node()).services) {
          const part = await service.status?.();
          Object.assign(above, part?.fields);
          lines.push(...(part?.lines ?? []));
        }
        if (forwarder.gathering > 0)
          lines.push(`waiting  ${plural(forwarder.gathering, "artifact")} for the next parcel`);
        return { fields: { ...fields, upstream: above }, lines };
      },
    };
  },
});
