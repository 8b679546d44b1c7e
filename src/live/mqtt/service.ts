import type { Node } from "../../platform/module.js";
import type { Metric, Service } from "../../platform/service.js";
import { plural, printable } from "../../platform/text/format.js";
import type { Limits } from "../../table/rows/write.js";
import type { WriteBuffer } from "../buffer/buffer.js";
import type { BrokerSettings } from "./settings.js";
import { Subscriber } from "./subscriber.js";

function statusLine({ name, connected, problems, totals }: Subscriber): string {
  const counts = `${plural(totals.messages, "message")} since the start, ${totals.quarantined} in quarantine.ingest`;
  const trouble = problems.map(({ message }) => ` ${message}`).join("");
  return printable(`MQTT ${name}: ${connected ? `connected, ${counts}` : "not connected"}.${trouble}`);
}

export function mqttService(
  node: Node,
  brokers: Record<string, BrokerSettings>,
  limits: Limits,
  buffer: () => Promise<WriteBuffer>,
): Service {
  const all = Object.entries(brokers).map(([name, settings]) => new Subscriber(name, settings, node, limits));
  let standby = false;
  const metric = (name: string, type: Metric["type"], help: string, of: (one: Subscriber) => number): Metric => ({
    ...{ name: `hubward_mqtt_${name}`, type, help },
    samples: [{ value: all.reduce((sum, one) => sum + of(one), 0) }],
  });
  return {
    async run(signal) {
      // Two replicas would take the session from each other.
      standby = true;
      await node.coordination.onOneReplica("mqtt", signal, async (lease) => {
        standby = false;
        try {
          const ready = await buffer();
          await Promise.all(all.map((one) => one.run(ready, lease.signal)));
        } finally {
          standby = true;
        }
      });
    },
    vitals: async () => ({
      problems: all.flatMap(({ name, problems }) =>
        standby ? [] : problems.map(({ message }) => `MQTT ${name}: ${message}`),
      ),
    }),
    async status() {
      if (standby) return { fields: { mqtt: [] }, lines: ["MQTT: left to another replica."] };
      const mqtt = all.map(({ name, connected, problems, totals }) => ({
        ...{ name, connected, ...totals },
        problems: problems.map(({ message }) => message),
      }));
      return { fields: { mqtt }, lines: all.map(statusLine) };
    },
    holds: async () => (await Promise.all(all.map((one) => one.holds()))).flat(),
    doctor: async () => (await Promise.all(all.map((one) => one.doctor()))).flat(),
    metrics: async () => [
      metric("disconnected", "gauge", "Brokers with no connection.", ({ connected }) => Number(!connected && !standby)),
      metric("messages_total", "counter", "Messages stored.", ({ totals }) => totals.messages),
      metric("quarantined_total", "counter", "Messages that were unreadable.", ({ totals }) => totals.quarantined),
    ],
  };
}
