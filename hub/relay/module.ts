import { Fault } from "../../protocol/fault.js";
import { upstreamFolder } from "../../src/node/roles.js";
import type { Check, Finding, Module, Service } from "../../src/platform/module.js";
import { isShared } from "../../src/platform/state/locks.js";
import { Bell } from "../../src/platform/system/clock.js";
import { printable } from "../../src/platform/text/format.js";
import { relayingBySpoke } from "../identity/origins.js";
import type { HubNode } from "../node.js";
import { receiveSettings } from "../receive/module.js";
import { relayOf } from "./relay.js";
import { createRelayTables, relayDb } from "./schema.js";
import { hasUpstream } from "./upstream.js";

/** Arrivals wait this long for others, so that a parcel is worth its overhead. */
const gatherMs = 2000;
const lookEveryMs = 60_000;
const spokeSyncRoute = "/api/v1/spoke-sync";

/** A relay answers a spoke's routes, so that `sync`, `export` and the rest work on its directory. */
function addUpstreamRoutes(node: HubNode): void {
  const { forwarder, upstream } = relayOf(node);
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

export const relaying: Module<HubNode, typeof receiveSettings> = {
  name: "relaying",
  settings: receiveSettings,
  migrations: [createRelayTables],
  open(node, { receive }): Service {
    if (hasUpstream(node) && isShared(node.db)) {
      const remedy = `Delete ${upstreamFolder(node.dir)}, or keep this hub's state in its directory.`;
      throw new Fault("usage", "shared_relay", "A hub whose state is in PostgreSQL cannot forward to another.", remedy);
    }
    const { opener, forwarder, upstream } = relayOf(node);
    const { clock } = node.system;
    const bell = new Bell(clock);
    let failure: Fault | undefined;
    addUpstreamRoutes(node);

    async function catchUp(): Promise<void> {
      for (const [spoke, { relay }] of await relayingBySpoke(node)) {
        if (relay) await opener.open(spoke, receive.max_artifact);
      }
      if (hasUpstream(node)) await forwarder.forward(false);
      failure = undefined;
    }

    return {
      async run(signal) {
        node.events.on("artifacts", () => hasUpstream(node) && bell.ring());
        while (!signal.aborted) {
          await catchUp().catch((error: unknown) => {
            const fault = Fault.from(error);
            if (fault.message !== failure?.message)
              node.log.error({ code: fault.code, err: fault.cause }, fault.message);
            failure = fault;
          });
          if (await bell.wait(lookEveryMs, signal)) await clock.sleep(gatherMs, signal);
        }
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
        const above: Record<string, unknown> = { relay_error: failure };
        lines.push("", "Relaying, in parcels:");
        if (failure) lines.push(printable(`error    ${failure.message} ${failure.remedy}`));
        for (const service of (await upstream.node()).services) {
          const part = await service.status?.();
          Object.assign(above, part?.fields);
          lines.push(...(part?.lines ?? []));
        }
        return { fields: { ...fields, upstream: above }, lines };
      },
    };
  },
};
