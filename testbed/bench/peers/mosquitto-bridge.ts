import fs from "node:fs";
import { setTimeout } from "node:timers/promises";
import mqtt from "mqtt";
import { eventually, freePort } from "../../harness/processes.js";
import type { Site } from "../../harness/site.js";
import { startMosquitto } from "../../services/mosquitto.js";
import { findProgram } from "../../services/programs.js";
import { Server } from "../../services/server.js";
import { countingLink } from "../support/counting-link.js";

/** The bytes that a Mosquitto bridge takes to forward each batch of lines as one message at QoS 1. */
export async function mosquittoBytes(site: Site, batches: string[][], isSecure: boolean): Promise<number> {
  const shore = await startMosquitto(site);
  const { link, ca } = await countingLink(site, shore.url, isSecure);
  const [ship, port] = [new Server(site), await freePort()];
  const lines = [
    ...[`listener ${port} 127.0.0.1`, "allow_anonymous true", "set_tcp_nodelay true", "max_queued_messages 0"],
    ...["connection shore", `address 127.0.0.1:${link.port}`, "topic plant/# out 1"],
    ...(ca ? [`bridge_cafile ${ship.put("ca.pem", fs.readFileSync(ca, "utf8"))}`] : []),
  ];
  const program = findProgram({ name: "mosquitto", debian: "mosquitto", conda: "mosquitto" });
  await ship.start(program, ["-c", ship.put("mosquitto.conf", `${lines.join("\n")}\n`)], port);

  const [reader, writer] = [await mqtt.connectAsync(shore.url), await mqtt.connectAsync(`mqtt://127.0.0.1:${port}`)];
  site.onClose(() => Promise.all([reader.endAsync(true), writer.endAsync(true)]));
  let [isBridged, arrived] = [false, 0];
  reader.on("message", (topic, payload) => {
    if (topic === "plant/readings") arrived++;
    else isBridged = payload.toString() === "1";
  });
  await reader.subscribeAsync(["plant/#", "$SYS/broker/connection/+/state"], { qos: 1 });
  await eventually("the bridge", () => isBridged);
  for (const batch of batches) await writer.publishAsync("plant/readings", batch.join("\n"), { qos: 1 });
  await eventually("every message", () => arrived === batches.length);
  // The last acknowledgement is still on its way.
  await setTimeout(100);
  return link.bytes;
}
