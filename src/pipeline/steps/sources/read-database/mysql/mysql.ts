import type { FieldPacket, RowDataPacket } from "mysql2";
import { driver } from "../../../../../platform/driver.js";
import { maxDigits } from "../../../../../table/types.js";
import { type Cell, type Database, Pager, type Sortable, type Statement } from "../database.js";
import type { ReadOptions } from "../definition.js";
import { type Field, TextPage } from "../text-page.js";
import { connectionOptions, mysqlFault, quote } from "./connect.js";

export interface Mysql extends Database {
  /** A small result, each row a list. With `values`, the statement is prepared. */
  rows<Row = string[]>(sql: string, values?: Cell[]): Promise<Row[]>;
  /** `fields` replaces the types that the server gives the result. */
  pages(statement: Statement, fields?: Field[]): AsyncIterable<TextPage>;
}

// The protocol's numbers for column types and flags.
const [float, double, timestamp, bigint, date, datetime, bit] = [4, 5, 7, 8, 10, 12, 16];
const [integers, decimals, strings] = [
  [1, 2, 3, 8, 9, 13],
  [0, 246],
  [15, 249, 250, 251, 252, 253, 254],
];
const [unsignedFlag, enumOrSetFlags, binaryCharset] = [32, 256 | 2048, 63];

const isUnsigned = ({ flags }: FieldPacket): boolean => (Number(flags) & unsignedFlag) > 0;

function fieldOf(packet: FieldPacket): Field {
  const { name, columnType = 0, columnLength = 0, decimals: scale, characterSet } = packet;
  if (columnType === bigint && isUnsigned(packet)) return { name, type: "decimal(20,0)" };
  if (integers.includes(columnType)) return { name, type: "integer" };
  if (decimals.includes(columnType)) {
    const precision = columnLength - Number(scale > 0) - Number(!isUnsigned(packet));
    return { name, type: precision > maxDigits || scale > precision ? "numeric" : `decimal(${precision},${scale})` };
  }
  if (columnType === float || columnType === double) return { name, type: "double", single: columnType === float };
  if (columnType === timestamp || columnType === datetime)
    return { name, type: "timestamp", local: columnType === datetime };
  if (columnType === date) return { name, type: "date" };
  const binary = columnType === bit || (strings.includes(columnType) && characterSet === binaryCharset);
  return { name, type: binary ? "binary" : "text" };
}

/** MySQL compares a number with text as two doubles, reads bytes beside a BIT as digits, and sorts an ENUM in another order than it compares it. */
function sortableOf(packet: FieldPacket): Sortable {
  const { name, columnType = 0, flags, decimals: scale } = packet;
  if (columnType === bit)
    return { name, sql: quote(name), cast: (placeholder) => `CAST(CONV(HEX(${placeholder}), 16, 10) AS UNSIGNED)` };
  const whole = isUnsigned(packet) ? "UNSIGNED" : "SIGNED";
  const as = integers.includes(columnType) ? whole : decimals.includes(columnType) && `DECIMAL(65,${scale})`;
  const sql = Number(flags) & enumOrSetFlags ? `CONCAT(${quote(name)})` : quote(name);
  return { name, sql, cast: as ? (placeholder) => `CAST(${placeholder} AS ${as})` : undefined };
}

export function printed(value: unknown): string | Buffer | null {
  if (value === null || typeof value === "string" || Buffer.isBuffer(value)) return value;
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

export async function openMysql(options: ReadOptions): Promise<Mysql> {
  const mysql = await driver("mysql2", import("mysql2"));
  const connection = mysql.createConnection({ ...connectionOptions(options), rowsAsArray: true });
  let onLost = (_: Error): void => {};
  connection.on("error", (error) => onLost(error));
  const refuse = (error: unknown): never => {
    throw mysqlFault(error, options);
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
    rows: async <Row>(sql: string, values?: Cell[]) =>
      (await (values ? execute(sql, values) : connection.promise().query(sql).catch(refuse)))[0] as Row[],
    describe: async ({ sql, values }) => (await execute(sql, values))[1].map(sortableOf),
    async primaryKey(table) {
      const sql = `SELECT column_name FROM information_schema.statistics
        WHERE table_schema = COALESCE(?, DATABASE()) AND table_name = ? AND index_name = 'PRIMARY' ORDER BY seq_in_index`;
      return (await execute(sql, [table.at(-2) ?? null, table.at(-1) ?? null]))[0].map((row) => String(row[0]));
    },
    async *pages({ sql, values }, given) {
      let fields: Field[] = [];
      const pager = new Pager<(string | Buffer | null)[]>();
      const stream = connection.execute(sql, values as string[]).stream({ highWaterMark: 100 });
      stream.on("fields", (packets: FieldPacket[]) => {
        fields = given ?? packets.map(fieldOf);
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
