// A MongoDB URL lists several hosts, so `URL` cannot parse it.
import type { Reach } from "../../../../step.js";

export interface MongoUrl {
  scheme: "mongodb" | "mongodb+srv";
  /** These two are percent-encoded, as in the URL. */
  user?: string;
  password?: string;
  hosts: string[];
  database: string;
  parameters: URLSearchParams;
}

/** Stricter than the driver, so that both find the same hosts in any URL that passes. */
const shape = /^(mongodb(?:\+srv)?):\/\/(?:([^:@/?#]+)(?::([^@/?#]*))?@)?([^@/?#]+)(?:\/([^@/?#]*))?(?:\?([^@#]*))?$/;
const hostShape = /^([\w.%-]+|\[[\da-f:.]+\])(:\d{1,5})?$/i;

/** Other parameters name files, a proxy, or a way to log in that asks another server. */
const harmless = /^(replicaSet|authSource|directConnection|readPreference|tls|ssl|sslmode|appName|retryWrites|w)$/i;

export function parseMongoUrl(url: string): MongoUrl | undefined {
  const [, scheme, user, password, list = "", database = "", query] = shape.exec(url) ?? [];
  const hosts = list.split(",");
  if (!hosts.every((host) => hostShape.test(host))) return undefined;
  const isPlain = scheme === "mongodb";
  return {
    ...{ scheme: isPlain ? "mongodb" : "mongodb+srv", user, password, database },
    // A socket's path is percent-encoded, and has no port.
    hosts: hosts.map((host) => (isPlain && !/%|:\d+$/.test(host) ? `${host}:27017` : host)),
    parameters: new URLSearchParams(query),
  };
}

export function reachOfMongo(url: string): Reach[] {
  const parsed = url.includes("${") ? undefined : parseMongoUrl(url);
  if (!parsed) return [{ forbidden: "set an item in a database's URL" }];
  const { scheme, hosts, parameters } = parsed;
  if (scheme === "mongodb+srv") return [{ forbidden: "use mongodb+srv://, which takes its hosts from DNS" }];
  if (hosts.some((host) => host.includes("%"))) return [{ forbidden: "connect to a local socket" }];
  const extra = [...parameters.keys()].find((key) => !harmless.test(key));
  if (extra !== undefined) return [{ forbidden: `set ${extra} in a database's URL` }];
  return hosts.map((host) => ({ url: `tcp://${host}` }));
}
