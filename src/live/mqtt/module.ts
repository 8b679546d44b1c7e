import { defineModule, type Node } from "../../platform/module.js";
import { bufferPart } from "../module.js";
import { mqttSettings } from "./settings.js";

/** Subscribes to brokers. A node that has none loads nothing but the settings. */
export const subscribing = defineModule({
  name: "mqtt",
  settings: { mqtt: mqttSettings },
  needs: { buffer: bufferPart },
  async open(node: Node, { mqtt }, { buffer }) {
    if (Object.keys(mqtt).length === 0) return {};
    return (await import("./service.js")).mqttService(node, mqtt, buffer.limits, buffer.open);
  },
});
