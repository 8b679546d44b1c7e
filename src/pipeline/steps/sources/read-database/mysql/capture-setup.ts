// What change capture needs of a MySQL or MariaDB server, for a run and for `doctor` alike.
import { Fault } from "../../../../../../protocol/fault.js";
import { notReady } from "../changes/capture.js";
import { findColumn } from "../database.js";
import type { ReadOptions } from "../definition.js";
import { type Column, hasUnclearLabels, isReadable } from "./columns.js";
import { quote } from "./connect.js";
import type { Mysql } from "./mysql.js";
import type { TableName } from "./statements.js";

/** A place in the binary log. */
export interface Place {
  file: string;
  offset: number;
}

export interface Setup extends TableName {
  /** The table's name, and the user's, in SQL. */
  sql: string;
  user: string;
  isMariadb: boolean;
  columns: Column[];
  key: string[];
  /** Changes when a place in the log, or a `_key`, comes to mean something else. */
  identity: string;
  /** How long the server keeps its log. 0 is for ever. */
  keptSeconds: number;
  problems: Fault[];
}

type Variables = Record<string, string | undefined>;

/** A server that lacks a setting behaves as if it had this value. */
const requiredSettings = {
  binlog_format: "ROW",
  binlog_row_image: "FULL",
  binlog_row_value_options: "",
  binlog_transaction_compression: "OFF",
};

const variableNames = [
  ...Object.keys(requiredSettings),
  ...["version", "server_id", "server_uuid", "lower_case_table_names", "log_bin", "log_slave_updates"],
  ...["binlog_checksum", "binlog_row_metadata", "binlog_expire_logs_seconds", "expire_logs_days"],
];

export const isDenied = (error: unknown): boolean => error instanceof Fault && error.kind === "forbidden";

export const lacksPrivilege = (user: string, privilege: string, target = "*.*"): Fault =>
  new Fault(
    "forbidden",
    "database_privilege",
    `${user} lacks the privilege ${privilege}.`,
    `As an administrator: GRANT ${privilege} ON ${target} TO ${user};`,
  );

function wrongSetting({ version = "", ...variables }: Variables, name: string, value: string, why = ""): Fault {
  const isMariadb = version.includes("MariaDB");
  const rest = isMariadb ? "Put it in the server's option file too, and reconnect" : "Then reconnect";
  return notReady(
    `The server's ${name} is ${variables[name]}${why}.`,
    `As an administrator: SET ${isMariadb ? "GLOBAL" : "PERSIST"} ${name} = '${value}'; ${rest} the applications that write.`,
  );
}

/** The log's end, and the lists of databases that are logged and ignored. MySQL renamed the statement in 8.2. */
export async function logStatus(db: Mysql): Promise<Place & { only: string; ignored: string }> {
  const [[file = "", offset, only = "", ignored = ""] = []] = await db
    .rows("SHOW MASTER STATUS")
    .catch((error: unknown) => {
      if (error instanceof Fault && error.code === "database_error") return db.rows("SHOW BINARY LOG STATUS");
      throw error;
    });
  return { file, offset: Number(offset), only, ignored };
}

export async function findColumns(db: Mysql, { schema, table }: TableName): Promise<Column[]> {
  const sql = `SELECT column_name, column_type, character_set_name, extra FROM information_schema.columns
    WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position`;
  return (await db.rows(sql, [schema, table])).map(([name = "", type, charset = null, extra = ""]) => ({
    ...{ name, type: String(type), charset },
    isVirtual: extra.includes("VIRTUAL"),
  }));
}

/** The columns of each unique index that takes no null, the primary key first. */
async function uniqueKeys(db: Mysql, { schema, table }: TableName): Promise<string[][]> {
  const sql = `SELECT index_name, column_name, nullable FROM information_schema.statistics
    WHERE table_schema = ? AND table_name = ? AND non_unique = 0 ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index`;
  const rows = await db.rows(sql, [schema, table]);
  return [...new Set(rows.map(([index]) => index))]
    .map((index) => rows.filter(([name]) => name === index))
    .filter((parts) => parts.every(([, column, nullable]) => column && nullable !== "YES"))
    .map((parts) => parts.map(([, column]) => String(column)));
}

async function isReplica(db: Mysql, isMariadb: boolean): Promise<boolean> {
  if (!isMariadb) return (await db.rows("SHOW REPLICA STATUS")).length > 0;
  return Number((await db.rows("SHOW GLOBAL STATUS LIKE 'Slaves_running'"))[0]?.[1]) > 0;
}

async function serverProblems(db: Mysql, variables: Variables, { schema, user, isMariadb }: Setup): Promise<Fault[]> {
  const restart = (setting: string): string => `In the server's option file, ${setting}. Then restart it.`;
  const problems = Object.entries(requiredSettings)
    .filter(([name, value]) => (variables[name] ?? value) !== value)
    .map(([name, value]) => wrongSetting(variables, name, value));
  if (variables.log_bin !== "ON")
    return [notReady("The server's log_bin is OFF.", restart("set log_bin")), ...problems];
  try {
    const { only, ignored } = await logStatus(db);
    if (only ? !only.split(",").includes(schema) : ignored.split(",").includes(schema)) {
      const name = only ? "binlog_do_db" : "binlog_ignore_db";
      problems.push(notReady(`The server's ${name} keeps ${schema} out of the binary log.`, restart(`remove ${name}`)));
    }
    if (variables.log_slave_updates === "OFF" && (await isReplica(db, isMariadb))) {
      const message = "The server is a replica whose log_slave_updates is OFF, so it does not log what it replicates.";
      problems.push(notReady(message, restart("set log_slave_updates")));
    }
  } catch (error) {
    if (!isDenied(error)) throw error;
    problems.push(lacksPrivilege(user, "REPLICATION CLIENT"));
  }
  return problems;
}

async function tableProblems(db: Mysql, variables: Variables, { sql, columns }: Setup, kind: string): Promise<Fault[]> {
  const byCursor = "read it by a `cursor`.";
  if (kind !== "BASE TABLE InnoDB") {
    const remedy = `If only its engine differs: ALTER TABLE ${sql} ENGINE = InnoDB; Otherwise ${byCursor}`;
    return [notReady(`Only a plain InnoDB table has a consistent snapshot and log, and ${sql} is a ${kind}.`, remedy)];
  }
  const problems: Fault[] = [];
  const definition = (await db.rows(`SHOW CREATE TABLE ${sql}`))[0]?.[1] ?? "";
  const cascade = /^ *CONSTRAINT (.*) FOREIGN KEY .* (ON (?:DELETE|UPDATE) (?:CASCADE|SET NULL))/m.exec(definition);
  if (cascade) {
    const message = `The foreign key ${cascade[1]} of ${sql} has ${cascade[2]}, and the server does not log the rows that this changes.`;
    problems.push(notReady(message, `Have the application or a trigger make those changes, or ${byCursor}`));
  }
  for (const column of columns) {
    if (!isReadable(column)) {
      const message = `The column ${column.name} is a ${column.type}, which cannot be read from the binary log.`;
      problems.push(notReady(message, `If that is an old format: ALTER TABLE ${sql} FORCE; Otherwise ${byCursor}`));
    } else if (hasUnclearLabels(column) && variables.binlog_row_metadata !== "FULL") {
      const why = `, so the labels of ${column.name} that have a "?" cannot be read exactly`;
      problems.push(wrongSetting(variables, "binlog_row_metadata", "FULL", why));
    }
  }
  return problems;
}

export async function findSetup(db: Mysql, options: ReadOptions): Promise<Setup> {
  const given = options.table?.split(".") ?? [];
  // The server's own error says best whether the table is missing or forbidden.
  await db.rows(`SELECT * FROM ${given.map(quote).join(".")} LIMIT 0`);
  const variables: Variables = Object.fromEntries(
    await db.rows<[string, string]>(`SHOW GLOBAL VARIABLES WHERE variable_name IN ('${variableNames.join("', '")}')`),
  );
  const [[schema = "", table = "", kind = "", account = ""] = []] = await db.rows(
    `SELECT table_schema, table_name, CONCAT_WS(' ', table_type, engine), CURRENT_USER() FROM information_schema.tables
      WHERE table_schema = COALESCE(?, DATABASE()) AND table_name = ?`,
    [given.at(-2) ?? null, given.at(-1) ?? null],
  );
  const name = { schema, table, ignoresCase: variables.lower_case_table_names !== "0" };
  const [columns, unique] = [await findColumns(db, name), await uniqueKeys(db, name)];
  const names = columns.filter(({ isVirtual }) => !isVirtual).map((column) => column.name);
  const key = options.key?.map((one) => findColumn(names, one)) ?? unique[0] ?? [];
  const at = account.lastIndexOf("@");
  const setup: Setup = {
    ...{ ...name, columns, key, sql: `${quote(schema)}.${quote(table)}`, problems: [] },
    user: `${quote(account.slice(0, at))}@${quote(account.slice(at + 1))}`,
    isMariadb: variables.version?.includes("MariaDB") ?? false,
    identity: JSON.stringify([
      variables.server_uuid ?? variables.server_id,
      variables.binlog_checksum,
      schema,
      table,
      key,
    ]),
    keptSeconds: Number(variables.binlog_expire_logs_seconds ?? 0) || Number(variables.expire_logs_days ?? 0) * 86_400,
  };
  setup.problems.push(
    ...(await serverProblems(db, variables, setup)),
    ...(await tableProblems(db, variables, setup, kind)),
  );
  if (!unique.some((index) => index.every((one) => key.includes(one) && names.includes(one)))) {
    const remedy = "Give it a primary key, or set `key` to columns that are NOT NULL and have a unique index.";
    setup.problems.push(notReady(`The changes of ${setup.sql} would not say which row they are for.`, remedy));
  }
  return setup;
}
