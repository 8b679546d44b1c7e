import type pg from "pg";
import { Fault, messageOf } from "../../../../../../protocol/fault.js";
import { driver } from "../../../../../platform/driver.js";
import { badStatement, doubleQuoted, tlsRemedy, unreachable } from "../database.js";
import { addressOf } from "../url.js";

export interface PostgresLogin {
  url: string;
  password?: string;
}

/**
 * Starts a transaction in which values are printed in one way, with every digit, whatever the server's defaults.
 * Nothing is set for longer than that, since behind a pooler the connection goes on to someone else's application.
 */
export const begin = (mode: string, first = ""): string => `BEGIN ${mode}; ${first && `${first};`}
  SET LOCAL application_name = 'hubward';
  SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; SET LOCAL IntervalStyle = 'iso_8601';
  SET LOCAL bytea_output = 'hex'; SET LOCAL extra_float_digits = 3; SET LOCAL standard_conforming_strings = on`;

/** Any failure of the driver or the server, with what to do about it. */
export function postgresFault(error: unknown, { url }: PostgresLogin): Fault {
  if (error instanceof Fault) return error;
  const message = `${addressOf(url).server}: ${messageOf(error).replace(/\.$/, "")}.`;
  const { severity, code = "" } = Object(error) as Partial<pg.DatabaseError>;
  if ((severity && code.startsWith("28")) || message.includes("SASL")) {
    return new Fault(
      "unauthenticated",
      "database_login",
      message,
      tlsRemedy(message) ?? "Check the user, `password` and pg_hba.conf.",
    );
  }
  if (code === "42501") {
    const user = doubleQuoted(decodeURIComponent(new URL(url).username) || "USER");
    const [, kind, name = ""] = /denied for (table|view|materialized view|schema) (.*)\.$/.exec(message) ?? [];
    const grant = `GRANT ${kind === "schema" ? "USAGE ON SCHEMA" : "SELECT ON"} ${doubleQuoted(name)} TO ${user};`;
    return new Fault(
      "forbidden",
      "database_privilege",
      message,
      kind ? `As its owner: ${grant}` : `Grant that to ${user}.`,
    );
  }
  // These classes are the connection, a conflict, resources, an object in use and an operator's doing.
  return severity && !/^(08|40|53|55006|57)/.test(code) ? badStatement(message) : unreachable(message);
}

export async function connectPostgres(
  login: PostgresLogin,
  more: { replication?: "database"; application_name?: string } = {},
): Promise<pg.Client> {
  const { Client } = (await driver("pg", import("pg"))).default;
  const url = new URL(login.url);
  if (login.password !== undefined) url.searchParams.set("password", login.password);
  // The driver takes these for verify-full, but says that its next version will stop checking the certificate.
  if (
    /^(prefer|require|verify-ca)$/.test(url.searchParams.get("sslmode") ?? "") &&
    !url.searchParams.has("uselibpqcompat")
  )
    url.searchParams.set("sslmode", "verify-full");
  let client: pg.Client | undefined;
  try {
    const config = { connectionTimeoutMillis: 15_000, keepAlive: true, ...more };
    client = new Client({ connectionString: url.href, ...config });
    // A lost connection fails the query in progress, and every later one.
    client.on("error", () => {});
    await client.connect();
    return client;
  } catch (error) {
    await client?.end();
    throw postgresFault(error, login);
  }
}
