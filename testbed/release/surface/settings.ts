import YAML from "yaml";
import type { Site } from "../../harness/site.js";
import { RealNode } from "../nodes.js";
import { leaves } from "./facts.js";

// `config show` names a setting that has no default only once it is set. It opens no file and calls no address.
const pem = { ca: "ca.pem", cert: "cert.pem", key: "key.pem" };
const subscribe = [
  {
    topic: "a/+",
    columns: ["line"],
    table: "plant.a",
    format: "json",
    time: "at",
    time_format: "unix",
    timezone: "UTC",
  },
  { topic: "b", format: "line_protocol", database: "plant", precision: "ms" },
  { topic: "c", format: "value", table: "plant.c" },
];
const login = { username: "hubward", password: `\${secret.broker}`, client_id: "one" };
const bothRoles = {
  tls: pem,
  log: { level: "silent" },
  ingest: { flush_age: "5s" },
  mqtt: { plant: { url: "mqtts://broker.invalid:8883", ...login, ...pem, subscribe } },
};
const limits = { quota: "10GiB", min_free: "500MB" };
const budgets = { rate: "64kbit/s", daily_budget: "5MB", monthly_budget: "100MB", lowest_priority: "high" };
const hours = { windows: ["22:00-06:00"], timezone: "Europe/Oslo", heartbeat: "6h" };
const url = "https://hub.invalid";

const least = { hub: {}, spoke: { hub: { id: "shore", url, public_key: "A".repeat(43), seal_key: "A".repeat(43) } } };
const most = {
  hub: {
    ...bothRoles,
    url,
    storage: { ...limits, url: "s3://fleet/hub", endpoint: "https://s3.invalid" },
    state: { url: "postgres://hubward@state.invalid/hubward" },
    bundles: { on_done: "true" },
    retention: { tables: { "*": "730d" } },
    alerts: { url: "https://alerts.invalid", silent_after_by_label: { "link=drive": "30d" } },
  },
  spoke: {
    ...bothRoles,
    hub: { id: "shore", url, protocol: "arc", ca: "ca.pem" },
    storage: { ...limits, when_full: "drop_lowest_priority" },
    bundles: { on_done: "true", max_size: "1GiB" },
    links: [{ name: "satellite", url, interface: "ppp*", ...budgets, ...hours }],
    priorities: [
      { table: "plant.alarms", priority: "urgent" },
      { path: "video/**", priority: "low" },
    ],
    deploy: { allow: ["command", "script", "delete"] },
  },
};

/** Each setting's default, and a value that each setting without one accepts. */
export async function readSettings(site: Site, build: string): Promise<string[]> {
  const facts: string[] = [];
  for (const role of ["hub", "spoke"] as const) {
    const node = new RealNode(site, `settings-${role}`, build);
    const shown = async (settings: object): Promise<Map<string, string>> => {
      node.put("hubward.yaml", YAML.stringify({ role, id: "one", ...settings }, { aliasDuplicateObjects: false }));
      return new Map(leaves(await node.run("config", "show")).map(([key, value]) => [key, JSON.stringify(value)]));
    };
    const defaults = await shown(least[role]);
    for (const [key, value] of defaults) facts.push(`${role} ${key} = ${value}`);
    for (const [key, value] of await shown(most[role])) {
      if (defaults.get(key) !== value) facts.push(`${role} ${key} takes ${value}`);
    }
  }
  return facts;
}
