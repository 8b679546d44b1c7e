import { isDeepStrictEqual } from "node:util";
import type { Node } from "../../platform/module.js";
import type { Metric, Service } from "../../platform/service.js";
import { Wakeup } from "../../platform/system/clock.js";
import { plural, printable } from "../../platform/text/format.js";
import type { Limits } from "../../table/rows/write.js";
import type { WriteBuffer } from "../buffer/buffer.js";
import type { Brokers } from "./settings.js";
import { Subscriber } from "./subscriber.js";

function statusLine({ name, connected, problems, totals }: Subscriber): string {
  const counts = `${plural(totals.messages, "message")} since the start, ${totals.quarantined} in quarantine.ingest`;
  const trouble = problems.map(({ message }) => ` ${message}`).join("");
  return printable(`MQTT ${name}: ${connected ? `connected, ${counts}` : "not connected"}.${trouble}`);
}

export function mqttService(node: Node, limits: Limits, buffer: () => Promise<WriteBuffer>): Service<Brokers> {
  let all: Subscriber[] = [];
  const changed = new Wakeup(node.system.clock);

  /** A broker whose settings stay keeps its connection. One that changes leaves in order before it comes back. */
  async function follow(ready: WriteBuffer, signal: AbortSignal): Promise<void> {
    const running = new Map<Subscriber, { stop: AbortController; done: Promise<void> }>();
    const failures: unknown[] = [];
    async function stopAllBut(kept: Subscriber[]): Promise<void> {
      const leaving = [...running].filter(([one]) => !kept.includes(one));
      for (const [one, { stop }] of leaving) {
        stop.abort();
        running.delete(one);
      }
      await Promise.all(leaving.map(([, { done }]) => done));
    }
    while (!signal.aborted && failures.length === 0) {
      const wanted = all;
      await stopAllBut(wanted);
      for (const one of wanted.filter((other) => !running.has(other))) {
        const stop = new AbortController();
        const done = one.run(ready, stop.signal).catch((error: unknown) => {
          failures.push(error);
          changed.wake();
        });
        running.set(one, { stop, done });
      }
      await changed.wait(Number.POSITIVE_INFINITY, signal);
    }
    await stopAllBut([]);
    if (failures.length > 0) throw failures[0];
  }

  let standby = false;
  const metric = (name: string, type: Metric["type"], help: string, of: (one: Subscriber) => number): Metric => ({
    ...{ name: `hubward_mqtt_${name}`, type, help },
    samples: [{ value: all.reduce((sum, one) => sum + of(one), 0) }],
  });
  return {
    configure(brokers) {
      all = Object.entries(brokers).map(([name, settings]) => {
        const same = all.find((one) => one.name === name && isDeepStrictEqual(one.settings, settings));
        return same ?? new Subscriber(name, settings, node, limits);
      });
      changed.wake();
    },
    async run(signal) {
      // Two replicas would take the session from each other.
      standby = true;
      await node.coordination.onOneReplica("mqtt", signal, async (lease) => {
        standby = false;
        try {
          await follow(await buffer(), lease.signal);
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
