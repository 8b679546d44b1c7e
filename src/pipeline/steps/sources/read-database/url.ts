import type { Reach } from "../../../step.js";
import { parseMongoUrl, reachOfMongo } from "./mongodb/url.js";

const engines = { postgres: "postgres", postgresql: "postgres", mysql: "mysql", mariadb: "mysql" } as const;
const defaultPorts = { postgres: "5432", mysql: "3306" };

export function engineOf(url: string): "postgres" | "mysql" | "sqlite" | "mongodb" | undefined {
  if (/^mongodb(\+srv)?:/.test(url)) return "mongodb";
  if (/^sqlite:./.test(url)) return "sqlite";
  const scheme = URL.canParse(url) ? new URL(url).protocol.slice(0, -1) : "";
  return Object.hasOwn(engines, scheme) ? engines[scheme as keyof typeof engines] : undefined;
}

/** Where a URL points, without its credentials. For SQLite, `database` is the path. */
export function addressOf(url: string): { server: string; database: string } {
  const engine = engineOf(url);
  if (engine === undefined || engine === "sqlite") return { server: "", database: url.replace(/^sqlite:(\/\/)?/, "") };
  if (engine === "mongodb") {
    const { hosts = [], database = "" } = parseMongoUrl(url) ?? {};
    return { server: hosts.join(), database };
  }
  const { hostname, port, pathname, searchParams } = new URL(url);
  const host = searchParams.get("host") ?? (hostname.toLowerCase() || "localhost");
  return { server: `${host}:${port || defaultPorts[engine]}`, database: pathname.slice(1) };
}

export function reachOfDatabase(url: string): Reach[] {
  if (engineOf(url) === "sqlite") return [{ path: addressOf(url).database }];
  if (engineOf(url) === "mongodb") return reachOfMongo(url);
  // Drivers take other hosts, sockets and files from a URL's parameters.
  const extra = URL.canParse(url) && [...new URL(url).searchParams.keys()].find((key) => key !== "sslmode");
  return [extra || url.includes("${") ? { forbidden: `set ${extra || "an item"} in a database's URL` } : { url }];
}
