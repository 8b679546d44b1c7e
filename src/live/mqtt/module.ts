import { defineModule, type Node } from "../../platform/module.js";
import type { Service } from "../../platform/service.js";
import { Wakeup } from "../../platform/system/clock.js";
import { bufferPart } from "../module.js";
import { type Brokers, mqttSettings } from "./settings.js";

/** Subscribes to brokers. A node that has none loads nothing but the settings. */
export const subscribing = defineModule({
  name: "mqtt",
  settings: { mqtt: mqttSettings },
  needs: { buffer: bufferPart },
  async open(node: Node, { mqtt }, { buffer }) {
    const wakeup = new Wakeup(node.system.clock);
    let service: Service<Brokers> | undefined;
    async function configure(brokers: Brokers): Promise<void> {
      if (!service && Object.keys(brokers).length === 0) return;
      service ??= (await import("./service.js")).mqttService(node, buffer.limits, buffer.open);
      await service.configure?.(brokers);
      wakeup.wake();
    }
    await configure(mqtt);
    return {
      configure: (settings) => configure(settings.mqtt),
      async run(signal) {
        while (!service && !signal.aborted) await wakeup.wait(Number.POSITIVE_INFINITY, signal);
        await service?.run?.(signal);
      },
      vitals: async () => service?.vitals?.() ?? {},
      status: async () => service?.status?.() ?? { fields: {}, lines: [] },
      holds: async () => service?.holds?.() ?? [],
      doctor: async () => service?.doctor?.() ?? [],
      metrics: async () => service?.metrics?.() ?? [],
    };
  },
});
