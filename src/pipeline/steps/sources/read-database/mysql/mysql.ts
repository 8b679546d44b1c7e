import fs from "node:fs";
import type { FieldPacket, RowDataPacket, SslOptions } from "mysql2";
import { codeOf, Fault, messageOf } from "../../../../../../protocol/fault.js";
import { driver } from "../../../../../platform/driver.js";
import { maxDigits } from "../../../../../table/types.js";
import { badStatement, type Cell, type Database, Pager, type Sortable, unreachable } from "../database.js";
import type { ReadOptions } from "../definition.js";
import { type Field, TextPage } from "../text-page.js";
import { addressOf } from "../url.js";

// The protocol's numbers for column types and flags.
const [float, double, timestamp, bigint, date, datetime, bit] = [4, 5, 7, 8, 10, 12, 16];
const [integers, decimals, strings] = [
  [1, 2, 3, 8, 9, 13],
  [0, 246],
  [15, 249, 250, 251, 252, 253, 254],
];
const [unsignedFlag, enumOrSetFlags, binaryCharset] = [32, 256 | 2048, 63];

const quote = (name: string): string => `\`${name.replaceAll("`", "``")}\``;
const isUnsigned = ({ flags }: FieldPacket): boolean => (Number(flags) & unsignedFlag) > 0;

function fieldOf(packet: FieldPacket): Field {
  const { name, columnType = 0, columnLength = 0, decimals: scale, characterSet } = packet;
  if (columnType === bigint && isUnsigned(packet)) return { name, type: "decimal(20,0)" };
  if (integers.includes(columnType)) return { name, type: "integer" };
  if (decimals.includes(columnType)) {
    const precision = columnLength - Number(scale > 0) - Number(!isUnsigned(packet));
    return { name, type: precision > maxDigits || scale > precision ? "numeric" : `decimal(${precision},${scale})` };
  }
  if (columnType === float || columnType === double) return { name, type: "double" };
  if (columnType === timestamp || columnType === datetime)
    return { name, type: "timestamp", local: columnType === datetime };
  if (columnType === date) return { name, type: "date" };
  const binary = columnType === bit || (strings.includes(columnType) && characterSet === binaryCharset);
  return { name, type: binary ? "binary" : "text" };
}

/** MySQL compares a number with text as two doubles, and sorts an ENUM in another order than it compares it. */
function sortableOf(packet: FieldPacket): Sortable {
  const { name, columnType = 0, flags, decimals: scale } = packet;
  const whole = isUnsigned(packet) ? "UNSIGNED" : "SIGNED";
  const as = integers.includes(columnType) ? whole : decimals.includes(columnType) && `DECIMAL(65,${scale})`;
  const sql = Number(flags) & enumOrSetFlags ? `CONCAT(${quote(name)})` : quote(name);
  return { name, sql, cast: as ? (placeholder) => `CAST(${placeholder} AS ${as})` : undefined };
}

function printed(value: unknown): string | Buffer | null {
  if (value === null || typeof value === "string" || Buffer.isBuffer(value)) return value;
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

function faultOf(error: unknown, { url, table }: ReadOptions): Fault {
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
  const passing = /^ER_(CON_COUNT|LOCK_|QUERY_INTERRUPTED|SERVER_SHUTDOWN|CONNECTION_KILLED)/.test(code);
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

export async function openMysql(options: ReadOptions): Promise<Database> {
  const mysql = await driver("mysql2", import("mysql2"));
  const url = new URL(options.url);
  const ssl = takeTls(url);
  const connection = mysql.createConnection({
    ...{ uri: url.href, password: options.password, ssl, charset: "utf8mb4", rowsAsArray: true },
    ...{ supportBigNumbers: true, bigNumberStrings: true, dateStrings: true, jsonStrings: true },
  });
  let onLost = (_: Error): void => {};
  connection.on("error", (error) => onLost(error));
  const refuse = (error: unknown): never => {
    throw faultOf(error, options);
  };
  const execute = (sql: string, values: Cell[] = []): Promise<[RowDataPacket[], FieldPacket[]]> =>
    connection
      .promise()
      .execute<RowDataPacket[]>(sql, values as string[])
      .catch(refuse);
  try {
    // With backslashes plain, a quoted literal means the same here as in other SQL.
    await execute(
      "SET time_zone = '+00:00', sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'NO_BACKSLASH_ESCAPES')",
    );
    await connection.promise().query("SET SESSION TRANSACTION READ ONLY").catch(refuse);
  } catch (error) {
    connection.destroy();
    throw error;
  }
  let streaming = false;
  return {
    comparesRows: false,
    quote,
    placeholder: () => "?",
    describe: async ({ sql, values }) => (await execute(sql, values))[1].map(sortableOf),
    async primaryKey(table) {
      const sql = `SELECT column_name FROM information_schema.statistics
        WHERE table_schema = COALESCE(?, DATABASE()) AND table_name = ? AND index_name = 'PRIMARY' ORDER BY seq_in_index`;
      return (await execute(sql, [table.at(-2) ?? null, table.at(-1) ?? null]))[0].map((row) => String(row[0]));
    },
    async *pages({ sql, values }) {
      let fields: Field[] = [];
      const pager = new Pager<(string | Buffer | null)[]>();
      const stream = connection.execute(sql, values as string[]).stream({ highWaterMark: 100 });
      stream.on("fields", (packets: FieldPacket[]) => {
        fields = packets.map(fieldOf);
      });
      onLost = (error) => stream.destroy(error);
      streaming = true;
      try {
        for await (const row of stream) {
          const cells = row.map(printed);
          if (pager.add(cells, cells)) yield TextPage.of(fields, pager.take());
        }
      } catch (error) {
        refuse(error);
      }
      streaming = false;
      yield TextPage.of(fields, pager.take());
    },
    close: async () =>
      streaming
        ? connection.destroy()
        : connection
            .promise()
            .end()
            .catch(() => {}),
  };
}
