import { Fault } from "../../../protocol/fault.js";
import { allowsSpoke, outOfScope, type Scope } from "../../../src/platform/auth/scope.js";
import type { Check, Module } from "../../../src/platform/module.js";
import { isoTime, plural, printable } from "../../../src/platform/text/format.js";
import type { HubNode } from "../../receive/node.js";
import { fleetOf, type SpokeView } from "../registry/module.js";
import { healths } from "./health.js";
import { createAlertTables } from "./schema.js";
import { type AlertSettings, alertSettings, webhookSecret } from "./settings.js";
import { acknowledge, survey } from "./survey.js";
import { Watch } from "./watch.js";

export const fleetRoute = "/api/v1/fleet";

/** A spoke's counts and ledger span its databases, so a token that is limited to some cannot have them. */
export function requireSpoke(scope: Scope = {}, spoke?: string): void {
  if (scope.databases) throw outOfScope("A spoke's record, which spans databases,");
  if (spoke !== undefined && !allowsSpoke(scope, spoke)) throw outOfScope(`The spoke ${spoke}`);
}

function addRoutes(node: HubNode, settings: AlertSettings, watch: Watch): void {
  const { api } = node;
  const reading = { access: "read", scoped: true } as const;

  async function viewsOf(id: string): Promise<SpokeView[]> {
    await node.registry.get(id);
    return (await fleetOf(node)).filter(({ spoke_id }) => spoke_id === id);
  }

  api.get(fleetRoute, { ...reading, summary: "Every spoke with its health, worst first." }, async ({ caller }) => {
    requireSpoke(caller.scope);
    const spokes = (await fleetOf(node)).filter(({ spoke_id }) => allowsSpoke(caller.scope ?? {}, spoke_id));
    return { spokes: await survey(node, settings, spokes) };
  });

  api.get(`${fleetRoute}/:id`, { ...reading, summary: "A spoke with its health." }, async ({ caller, param }) => {
    requireSpoke(caller.scope, param("id"));
    return (await survey(node, settings, await viewsOf(param("id"))))[0];
  });

  const summary = "Stops a spoke's losses, forks and failed runs so far from counting against its health.";
  api.post(`${fleetRoute}/:id/acknowledge`, { summary, access: "admin" }, async ({ param }) => {
    const views = await viewsOf(param("id"));
    for (const view of views) await acknowledge(node, view);
    return (await survey(node, settings, views))[0];
  });

  async function firing(): Promise<object> {
    const alerts = (await watch.firing()).map(({ id, spoke_id, kind, subject, message, since }) => {
      return { alert: id, spoke: spoke_id, kind, pipeline: subject || undefined, message, since: isoTime(since) };
    });
    return { alerts };
  }
  api.get("/api/v1/alerts", { summary: "The alerts that have fired and not recovered.", access: "read" }, firing);
  api.post("/api/v1/alerts/check", { summary: "Checks the fleet's health now.", access: "admin" }, async () => {
    await watch.look();
    return firing();
  });
}

function webhookCheck({ secrets }: HubNode, watch: Watch): Check {
  const subject = "alerts";
  try {
    secrets.require(webhookSecret);
  } catch (error) {
    const { message, remedy } = Fault.from(error);
    return { subject, ok: false, message, remedy };
  }
  const [error] = watch.webhooks.errors.values();
  if (error === undefined) return { subject, ok: true, message: "The webhook has a secret, and no call is failing." };
  return { subject, ok: false, message: `Calls wait: ${error}.`, remedy: "Check alerts.url, and what listens there." };
}

export const alerts: Module<HubNode, typeof alertSettings> = {
  name: "alerts",
  settings: alertSettings,
  migrations: [createAlertTables],
  open(node, { alerts: settings }) {
    const watch = new Watch(node, settings);
    addRoutes(node, settings, watch);
    return {
      async run(signal) {
        await Promise.all([watch.run(signal), watch.webhooks.run(signal)]);
      },
      doctor: async () => (settings.url ? [webhookCheck(node, watch)] : []),

      async status() {
        if (!settings.url) return { fields: {}, lines: [] };
        const [firing, [calls]] = [(await watch.firing()).length, await watch.webhooks.waiting()];
        const check = webhookCheck(node, watch);
        const [waiting, error] = [calls?.count ?? 0, check.ok ? undefined : check.message];
        const line = `alerts: ${firing} firing, ${plural(waiting, "call")} to send. ${error ?? ""}`;
        return { fields: { alerts: { firing, waiting, error } }, lines: [printable(line).trimEnd()] };
      },

      async metrics() {
        const spokes = await survey(node, settings);
        const samples = healths.map((health) => ({
          labels: { health },
          value: spokes.filter((spoke) => spoke.health === health).length,
        }));
        return [{ name: "hubward_spoke_health", help: "Spokes by health.", type: "gauge", samples }];
      },
    };
  },
};
