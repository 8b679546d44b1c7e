import type { MongoClient } from "mongodb";
import { Fault, messageOf } from "../../../../../../protocol/fault.js";
import { badStatement, unreachable } from "../database.js";
import type { ReadOptions } from "../definition.js";
import { addressOf } from "../url.js";
import { type MongoUrl, parseMongoUrl } from "./url.js";

export type Driver = typeof import("mongodb");

/** The server's error numbers. */
export const errors = { unauthorized: 13, badLogin: 18, noSnapshot: [239, 246], historyLost: [136, 280, 286] };
/** A server that is stopping, changing its role or cut off, or a read that was killed. */
const passing = [6, 7, 43, 50, 89, 91, 134, 175, 189, 237, 262, 9001, 10107, 11600, 11601, 11602, 13435, 13436];

export const numberOf = (error: unknown): number => Number(Object(error).code);

/** Any failure of the driver or the server, with what to do about it. Other errors stay as they are. */
export function mongoFault(error: unknown, options: ReadOptions): unknown {
  const { name = "" } = Object(error) as Partial<Error>;
  if (!/^(Mongo|BSON)/.test(name)) return error;
  const { user, database, parameters } = parseMongoUrl(options.url) as MongoUrl;
  // A refusal goes on to quote the whole command.
  const cause = messageOf(error).replace(/ to execute command .*|\.$/s, "");
  const [message, number] = [`${addressOf(options.url).server}: ${cause}.`, numberOf(error)];
  if (
    number === errors.badLogin ||
    name === "MongoMissingCredentialsError" ||
    (number === errors.unauthorized && !user)
  ) {
    const remedy = "Check the user in the URL, and `password`. For a user of another database, add ?authSource=admin.";
    return new Fault("unauthenticated", "database_login", message, remedy);
  }
  if (number === errors.unauthorized) {
    const [home, who, db] = [parameters.get("authSource") ?? database, user ?? "", database].map((text) =>
      JSON.stringify(decodeURIComponent(text)),
    );
    const grant = `db.getSiblingDB(${home}).grantRolesToUser(${who}, [{ role: "read", db: ${db} }])`;
    return new Fault("forbidden", "database_privilege", message, `As an administrator: ${grant}`);
  }
  if (/Parse|API|InvalidArgument|Compatibility|MissingDependency/.test(name))
    return new Fault("usage", "database_error", message, "Check the URL, and that the server is MongoDB 5 or later.");
  const isRefusal = name === "MongoServerError" && !passing.includes(number);
  return isRefusal || name.startsWith("BSON") ? badStatement(message) : unreachable(message);
}

/** The URL as the driver takes it. TLS may be asked for as on the other databases. */
function driverUrl({ scheme, user, password, hosts, database, parameters }: MongoUrl): string {
  const query = new URLSearchParams(parameters);
  const [mode, ca] = [query.get("sslmode"), query.get("sslrootcert")];
  for (const name of ["sslmode", "sslrootcert"]) query.delete(name);
  if ((mode ?? ca) !== null) query.set("tls", `${mode !== "disable"}`);
  if (mode === "no-verify") query.set("tlsInsecure", "true");
  if (ca !== null) query.set("tlsCAFile", ca);
  const login = user === undefined ? "" : `${user}${password === undefined ? "" : `:${password}`}@`;
  return `${scheme}://${login}${hosts}/${database}?${query}`;
}

async function open(mongodb: Driver, url: MongoUrl, waitMs: number): Promise<MongoClient> {
  const parameters = new URLSearchParams(url.parameters);
  const given = [...parameters.keys()].map((name) => name.toLowerCase());
  for (const [name, value] of Object.entries({ appName: "hubward", serverSelectionTimeoutMS: `${waitMs}` }))
    if (!given.includes(name.toLowerCase())) parameters.set(name, value);
  const client = new mongodb.MongoClient(driverUrl({ ...url, parameters }));
  return client.connect().catch(async (error: unknown) => {
    await client.close();
    // A failed look-up in DNS, or a certificate's missing file, is not one of the driver's own errors.
    throw error instanceof mongodb.MongoError ? error : new mongodb.MongoNetworkError(messageOf(error));
  });
}

/** The driver would go on to every member that a server names, so each of the URL's hosts is tried on its own. */
async function openListed(mongodb: Driver, url: MongoUrl): Promise<MongoClient> {
  const parameters = new URLSearchParams([...url.parameters].filter(([name]) => !/^directConnection$/i.test(name)));
  const isDirect = /directConnection=true/i.test(`${url.parameters}`);
  parameters.set("directConnection", "true");
  let [second, failure]: [MongoClient?, unknown?] = [];
  for (const host of url.hosts) {
    let client: MongoClient | undefined;
    try {
      client = await open(mongodb, { ...url, hosts: [host], parameters }, 5000);
      const { isWritablePrimary, secondary } = await client.db().command({ hello: 1 });
      const { mode } = client.readPreference;
      if (isDirect || (mode.startsWith("secondary") ? secondary : isWritablePrimary)) {
        await second?.close();
        return client;
      }
      if (!second && mode !== "primary" && mode !== "secondary" && (secondary || isWritablePrimary)) second = client;
      const message = `None of ${url.hosts} is a ${mode.replace(/Preferred|nearest/, "") || "readable member"} now.`;
      const remedy = "A deployed pipeline connects only to the hosts in its URL. List every member there.";
      failure = new Fault("unavailable", "database_unreachable", message, remedy);
    } catch (error) {
      if (!failure || numberOf(error) === errors.badLogin) failure = error;
    }
    if (client !== second) await client?.close();
  }
  if (second) return second;
  throw failure;
}

/** A deployed pipeline has been allowed the hosts in its URL, and no others. */
export function connectMongo(mongodb: Driver, options: ReadOptions, isDeployed = false): Promise<MongoClient> {
  const url = parseMongoUrl(options.url) as MongoUrl;
  if (options.password !== undefined) url.password = encodeURIComponent(options.password);
  return isDeployed ? openListed(mongodb, url) : open(mongodb, url, 15_000);
}
