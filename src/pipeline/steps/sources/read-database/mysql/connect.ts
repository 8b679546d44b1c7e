import fs from "node:fs";
import type { ConnectionOptions, SslOptions } from "mysql2";
import { codeOf, Fault, messageOf } from "../../../../../../protocol/fault.js";
import { badStatement, unreachable } from "../database.js";
import type { ReadOptions } from "../definition.js";
import { addressOf } from "../url.js";

export const quote = (name: string): string => `\`${name.replaceAll("`", "``")}\``;

export function mysqlFault(error: unknown, { url, table }: ReadOptions): Fault {
  if (error instanceof Fault) return error;
  const { server, database } = addressOf(url);
  const [code = "", message] = [codeOf(error), `${server}: ${messageOf(error).replace(/\.$/, "")}.`];
  if (code === "ER_ACCESS_DENIED_ERROR") {
    return new Fault("unauthenticated", "database_login", message, "Check the user in the URL, and `password`.");
  }
  if (/ACCESS_DENIED/.test(code)) {
    const user = /'[^']*'@'[^']*'/.exec(message)?.[0] ?? "USER";
    const target = table?.includes(".")
      ? table.split(".").map(quote).join(".")
      : `${quote(database)}.${table ? quote(table) : "*"}`;
    return new Fault(
      "forbidden",
      "database_privilege",
      message,
      `As an administrator: GRANT SELECT ON ${target} TO ${user};`,
    );
  }
  const passing = /^ER_(SECURE_TRANSPORT|CON_COUNT|LOCK_|QUERY_INTERRUPTED|SERVER_SHUTDOWN|CONNECTION_KILLED)/.test(
    code,
  );
  return code.startsWith("ER_") && !passing ? badStatement(message) : unreachable(message);
}

/** TLS is asked for in the URL as for PostgreSQL: `?sslmode=verify-full&sslrootcert=FILE`. */
function takeTls({ searchParams }: URL): SslOptions | undefined {
  const [mode, ca] = [searchParams.get("sslmode"), searchParams.get("sslrootcert")];
  for (const name of ["sslmode", "sslrootcert"]) searchParams.delete(name);
  if (mode === "disable" || (mode ?? ca) === null) return undefined;
  return {
    ca: ca ? fs.readFileSync(ca) : undefined,
    rejectUnauthorized: mode !== "no-verify",
    verifyIdentity: mode !== "no-verify",
  };
}

/** With these, no value is rounded on its way through the driver. */
export function connectionOptions({ url: text, password }: ReadOptions): ConnectionOptions {
  const url = new URL(text);
  const ssl = takeTls(url);
  // Without TLS, MySQL 8 takes a password under a key that it sends. No one can swap that key within one machine.
  const allowPublicKeyRetrieval = /^(localhost|127(\.\d+){3}|\[::1\]):\d+$/.test(addressOf(text).server);
  return {
    ...{ uri: url.href, password, ssl, allowPublicKeyRetrieval, charset: "utf8mb4", timezone: "Z" },
    ...{ supportBigNumbers: true, bigNumberStrings: true, dateStrings: true, jsonStrings: true },
  };
}
