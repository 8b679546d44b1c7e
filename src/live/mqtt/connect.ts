import fs from "node:fs";
import path from "node:path";
import type { IClientOptions, MqttClient } from "mqtt";
import { codeOf, Fault, messageOf } from "../../../protocol/fault.js";
import { driver } from "../../platform/driver.js";
import type { Node } from "../../platform/module.js";
import type { BrokerSettings } from "./settings.js";

/** CONNACK's codes for a bad login and for no permission. */
const refusedCodes = [4, 5];

export function brokerFault(error: unknown, { url, username }: BrokerSettings): Fault {
  if (error instanceof Fault) return error;
  const message = `${url}: ${messageOf(error).replace(/\.$/, "")}.`;
  if (refusedCodes.includes(Reflect.get(Object(error), "code"))) {
    const remedy = `Check username and password. On Mosquitto: mosquitto_passwd PASSWORD_FILE ${username ?? "NAME"}`;
    return new Fault("unauthenticated", "broker_refused", message, remedy);
  }
  const remedy = /CERT|SIGNATURE|SSL|TLS/.test(codeOf(error) ?? "")
    ? "Set `ca` to the broker's certificate authority, and use the host name in its certificate."
    : "Check the URL, and that the broker is running and can be reached.";
  return new Fault("unavailable", "broker_unreachable", message, remedy);
}

export interface Connection {
  client: MqttClient;
  /** Resolves to whether the broker had kept the session. */
  accepted: Promise<boolean>;
  /** Resolves to the reason. */
  closed: Promise<Fault>;
}

/** One attempt, with no reconnection of its own. `prepare` sees the client before any message can arrive. */
export async function connect(
  node: Node,
  settings: BrokerSettings,
  options: IClientOptions,
  prepare?: (client: MqttClient) => void,
): Promise<Connection> {
  const mqtt = await driver("mqtt", import("mqtt"));
  const [ca, cert, key] = [settings.ca, settings.cert, settings.key].map((file) => {
    try {
      return file && fs.readFileSync(path.resolve(node.dir, file));
    } catch (error) {
      throw new Fault("usage", "bad_tls", messageOf(error), "Point ca, cert and key at readable PEM files.");
    }
  });
  const password = settings.password && node.secrets.require(settings.password.slice("${secret.".length, -1));
  const client = mqtt.connect(settings.url, {
    ...{ ca, cert, key, username: settings.username, password },
    ...{ reconnectPeriod: 0, resubscribe: false, connectTimeout: 15_000, ...options },
  });
  prepare?.(client);
  const closed = new Promise<Fault>((resolve) => {
    client.on("error", (error) => resolve(brokerFault(error, settings)));
    client.on("close", () => resolve(brokerFault("the connection was closed", settings)));
  });
  const accepted = new Promise<boolean>((resolve, reject) => {
    client.once("connect", ({ sessionPresent }) => resolve(sessionPresent));
    void closed.then(reject);
  });
  return { client, accepted, closed };
}

/** Subscribes at QoS 1, and returns what is wrong with each topic that the broker does not grant so. */
export async function subscribe({ client, closed }: Connection, settings: BrokerSettings): Promise<Fault[]> {
  const faults: Fault[] = [];
  for (const { topic } of settings.subscribe) {
    const answer = new Promise<unknown>((resolve) => {
      client.subscribe(topic, { qos: 1 }, (error, _, packet) =>
        resolve(packet?.granted[0] ?? brokerFault(error, settings)),
      );
    });
    const granted = await Promise.race([answer, closed]);
    if (granted instanceof Fault) throw granted;
    if (granted === 1) continue;
    const message = `The broker ${granted === 0 ? "gives only QoS 0, which can lose messages, for" : "refuses"} ${topic}.`;
    const acl = `\`user ${settings.username ?? "NAME"}\` and \`topic read ${topic}\``;
    const remedy = granted === 0 ? "Allow QoS 1. On Mosquitto: max_qos 1" : `Allow it. In Mosquitto's acl_file: ${acl}`;
    faults.push(new Fault("forbidden", "subscription_refused", message, remedy));
  }
  return faults;
}
