import { Fault, messageOf } from "../../../protocol/fault.js";
import { allowsSpoke, outOfScope, type Scope } from "../../../src/platform/auth/scope.js";
import { formatOf } from "../../../src/platform/calls/destination.js";
import { defineModule, Part } from "../../../src/platform/module.js";
import type { Check } from "../../../src/platform/service.js";
import { isoTime, plural } from "../../../src/platform/text/format.js";
import type { HubNode } from "../../receive/node.js";
import { fleetOf, type SpokeView } from "../registry/module.js";
import { alertLine, destinationOf } from "./calls.js";
import { healths } from "./health.js";
import { addCallTroubles, createAlertTables, searchRetirersAgain } from "./schema.js";
import { type AlertSettings, alertSettings } from "./settings.js";
import { acknowledge, type SpokeHealth, survey } from "./survey.js";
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

  api.post("/api/v1/alerts/test", { summary: "Sends a test to where alerts go.", access: "admin" }, async () => {
    const { clock, random } = node.system;
    const call = { id: random(16).toString("hex"), event: "test", node: node.id, message: "Alerts will arrive here." };
    const error = await watch.calls.test(alertLine, JSON.stringify({ ...call, at: isoTime(clock.now()) }));
    if (error)
      throw new Fault("unavailable", "call_failed", `The test failed: ${error}.`, "Check the alerts settings.");
    return { sent: true };
  });
}

const remedy = "Check alerts.url and what listens there. POST /api/v1/alerts/test then sends a test.";

async function callProblems(node: HubNode, settings: AlertSettings, watch: Watch): Promise<Check[]> {
  if (!settings.url) return [];
  const problem = { subject: "alerts", ok: false, remedy };
  try {
    destinationOf(node, settings);
  } catch (error) {
    return [{ ...problem, message: messageOf(error), ...(error instanceof Fault && { remedy: error.remedy }) }];
  }
  return (await watch.calls.problems()).map(({ message }) => ({ ...problem, message }));
}

export const surveyPart = new Part<() => Promise<SpokeHealth[]>>("the fleet's health");

export const alerts = defineModule({
  name: "alerts",
  settings: alertSettings,
  provides: { survey: surveyPart },
  migrations: [createAlertTables, addCallTroubles, searchRetirersAgain],
  open(node: HubNode, { alerts: settings }) {
    const watch = new Watch(node, settings);
    addRoutes(node, settings, watch);
    const problems = (): Promise<Check[]> => callProblems(node, settings, watch);
    return {
      provided: { survey: () => survey(node, settings) },
      async run(signal) {
        await Promise.all([watch.run(signal), watch.calls.run(signal)]);
      },
      vitals: async () => ({ problems: (await problems()).map(({ message }) => `Alerts: ${message}`) }),

      async doctor() {
        const known = await problems();
        if (!settings.url || known.length > 0) return known;
        const error = await watch.calls.probe(alertLine);
        if (error) return [{ subject: "alerts", ok: false, message: `Calls cannot be sent: ${error}.`, remedy }];
        const message = `They go as ${formatOf(destinationOf(node, settings))}, and no call is failing.`;
        return [{ subject: "alerts", ok: true, message }];
      },

      async status() {
        if (!settings.url) return { fields: {}, lines: [] };
        const [firing, [calls]] = [(await watch.firing()).length, await watch.calls.waiting()];
        const waiting = calls?.count ?? 0;
        const error = (await problems()).map(({ message }) => message).join(" ") || undefined;
        const line = `alerts: ${firing} firing, ${plural(waiting, "call")} to send.`;
        return { fields: { alerts: { firing, waiting, error } }, lines: [line] };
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
});
