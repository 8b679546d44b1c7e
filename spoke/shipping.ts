import type { LinksSettings } from "../src/delivery/link/settings.js";
import { outboxStates } from "../src/delivery/schema.js";
import { deliveryStatus, statusLines } from "../src/delivery/status.js";
import { waitingTables } from "../src/delivery/waits.js";
import { holdsOf, SparingLook } from "../src/platform/holds.js";
import type { Module } from "../src/platform/module.js";
import type { Metric } from "../src/platform/service.js";
import { isoTime, plural, printable } from "../src/platform/text/format.js";
import { holdText } from "../src/platform/text/holds.js";
import type { SpokeNode } from "./node.js";
import { addSyncRoutes } from "./routes.js";

/** The spoke's main job: find artifacts, send them, and say how that is going. */
export const shipping: Module<SpokeNode> = {
  name: "shipping",
  open(node) {
    const { delivery, discovery, uplink } = node;
    const waits = new SparingLook(node.system.clock, () => waitingTables(node.outbox, uplink));
    addSyncRoutes(node);
    return {
      async run(signal) {
        await Promise.all([discovery.run(signal), uplink.settings.enabled && uplink.run(signal)]);
      },
      configure: (settings) => uplink.configure(settings as LinksSettings),
      close: () => uplink.save(),
      doctor: async () => (await import("../src/delivery/doctor.js")).examineUplink(delivery, uplink),
      holds: async (tables) => [...(await discovery.holds()), ...(tables ? [] : await waits.get())],
      async vitals() {
        const rows = node.outbox.db.selectFrom("outbox").select(({ fn }) => fn.countAll<number>().as("failed"));
        const { failed } = await rows.where("state", "=", "failed").executeTakeFirstOrThrow();
        const problems = failed > 0 ? [`${plural(failed, "artifact")} cannot be delivered.`] : [];
        const [first] = discovery.problems;
        const more = discovery.problems.size > 1 ? ` and ${discovery.problems.size - 1} more` : "";
        if (first) problems.push(`data/${first[0]}${more} cannot be shipped: ${first[1]}`);
        return { ...uplink.costs.vitals, problems };
      },

      async status() {
        const status = await deliveryStatus(delivery, uplink);
        const unshippable = [...discovery.problems].map(([path, problem]) => ({ path, problem }));
        // The same that the hub is told, less what the lines on the outbox and on pipelines say already.
        const holds = (await holdsOf(node.services)).filter(({ reason }) => reason !== "scanning");
        const undeclared = holds.filter(({ reason }) => reason === "buffered" || reason === "settling");
        return {
          fields: {
            ...status,
            holds: holds.map((hold) => ({ ...hold, since: isoTime(hold.since || undefined) })),
            settling: discovery.settling,
            unshippable,
          },
          lines: [
            ...statusLines(status, node.system.clock.now()),
            ...undeclared.map((hold) => printable(`waiting  ${holdText(hold)}`)),
            ...unshippable.map(({ path, problem }) => printable(`ignored  data/${path}: ${problem}`)),
          ],
        };
      },

      async metrics() {
        const status = await deliveryStatus(delivery, uplink);
        const gauge = (name: string, help: string, samples: Metric["samples"]): Metric => ({
          name,
          help,
          samples,
          type: "gauge",
        });
        const byState = outboxStates.map((state) => ({ labels: { state }, value: status[state] }));
        return [
          gauge("hubward_outbox_artifacts", "Artifacts by delivery state.", byState),
          gauge("hubward_unsent_bytes", "Bytes still to deliver.", [{ value: status.pending_bytes }]),
          gauge("hubward_oldest_unsent_seconds", "Age of the oldest unsent data.", [
            { value: status.oldest_unsent_seconds ?? 0 },
          ]),
        ];
      },
    };
  },
};
