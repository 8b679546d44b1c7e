// What holds for capturing the changes of MySQL and MariaDB alike.
import { setTimeout } from "node:timers/promises";
import mysql from "mysql2/promise";
import { expect, onTestFinished, test } from "vitest";
import type { Check } from "../../src/platform/service.js";
import { seeded } from "../live/fixture.js";
import { startDevice } from "../pipelines/fixture.js";
import type { MysqlServer } from "../services/mysql.js";
import type { Application } from "./application.js";
import { failCommit, reading, runOrThrow } from "./cases.js";
import { picker, seeds, startMirror } from "./mirror.js";

/** Types, each with the literals to store in it. */
export type Samples = Record<string, string[]>;

const samples: Samples = {
  TINYINT: ["-128", "127"],
  "MEDIUMINT UNSIGNED": ["16777215"],
  INT: ["-2147483648", "-1"],
  "INT UNSIGNED": ["4294967295"],
  BIGINT: ["-9223372036854775808", "9007199254740993", "-1"],
  "BIGINT UNSIGNED": ["18446744073709551615"],
  "DECIMAL(30,10)": ["-12345678901234567890.0123456789", "-0.0000000001", "0"],
  "DECIMAL(6,2) ZEROFILL": ["12.5"],
  "DECIMAL(65,2)": [`${"9".repeat(60)}.25`, "1"],
  FLOAT: ["21.3", "-3.4e38"],
  DOUBLE: ["0.30000000000000004e0", "5e-324"],
  "BIT(9)": ["257", "0"],
  YEAR: ["0", "2155"],
  DATE: ["'0000-00-00'", "'9999-12-31'", "'2026-00-01'"],
  "DATETIME(6)": ["'9999-12-31 23:59:59.999999'", "'0000-00-00'", "'2026-03-04'"],
  "DATETIME(1)": ["'1000-01-01 00:00:00.9'"],
  "TIMESTAMP(3) NULL": ["'2038-01-19 03:14:07.012'", "'0000-00-00'"],
  TIME: ["'-00:01:00'", "'-838:59:59'", "'-01:00:00'"],
  "TIME(1)": ["'-00:00:00.1'", "'00:00:01'"],
  "TIME(5)": ["'-12:00:00.00001'", "'100:00:00.05'"],
  "CHAR(100)": ["'é😀 '", "''"],
  "VARCHAR(9) CHARACTER SET latin1": ["x'80819de9'"],
  "TEXT CHARACTER SET cp1251": ["'Привет'"],
  "VARCHAR(9) CHARACTER SET sjis": ["x'8160835c5c7e'", "x'5c7e'"],
  "CHAR(3) CHARACTER SET utf16": ["'a😀'"],
  "BINARY(4)": ["x'ff'"],
  MEDIUMBLOB: ["x'00ff'", "''"],
  "ENUM('a,b','it''s','back\\\\slash')": ["1", "2", "3", "'none'"],
  [`SET(${Array.from({ length: 64 }, (_, at) => `'s${at}'`)})`]: ["'s0,s31,s32,s63'", "''"],
  JSON: [`'{"b": 9007199254740993, "10": [1.0, null], "__proto__": "\\\\n"}'`],
  POINT: ["POINT(1.5, 2)"],
};

export function binlogCases(server: () => MysqlServer, application: Application, ownSamples: Samples): void {
  const sql = (text: string) => server().sql(text);
  const create = (table: string) =>
    sql(`CREATE TABLE ${table} (id INT PRIMARY KEY, v TEXT); INSERT INTO ${table} VALUES (1, 'a')`);

  async function capturing(table: string, more = {}) {
    await create(table);
    const device = await startDevice();
    device.define("p", reading({ url: server().url, table, changes: true, ...more }));
    const log = async () =>
      (await device.rows("t.out")).map(({ _op, id, v, w }) => [_op, id, v, w].filter(Boolean).join(" ")).join(", ");
    const failing = async () =>
      (await device.call<{ checks: Check[] }>("POST", "/api/v1/doctor")).checks.filter(
        ({ ok, subject }) => !ok && subject.includes("mysql"),
      );
    return { device, log, failing };
  }

  async function mirroring(table: string, more = {}) {
    const mirror = await startMirror({ url: server().url, table, changes: true, ...more });
    const check = async (story?: string) => {
      const columns = (await sql(`SHOW COLUMNS FROM ${table}`)).map(([name]) => `${name}`);
      await mirror.expectCurrent(columns, await sql(`SELECT * FROM ${table}`), story);
    };
    return { ...mirror, check };
  }

  async function withSetting(name: string, value: string, work: () => Promise<void>) {
    const [[before] = []] = await sql(`SELECT @@global.${name}`);
    await sql(`SET GLOBAL ${name} = '${value}'`);
    await work().finally(() => sql(`SET GLOBAL ${name} = '${before}'`));
  }

  test("every value is the same from the binary log as from the table", async () => {
    const columns = Object.entries({ ...samples, ...ownSamples });
    const count = Math.max(...columns.map(([, literals]) => literals.length)) + 1;
    const rows = Array.from(
      { length: count },
      (_, row) => `(${row}, ${columns.map(([, list]) => list[row] ?? "NULL")})`,
    );
    const insert = `SET sql_mode = '', time_zone = '+02:00'; INSERT INTO every_type VALUES ${rows}`;
    await sql(
      `CREATE TABLE every_type (id INT PRIMARY KEY, ${columns.map(([type], at) => `c${at} ${type}`)}); ${insert}`,
    );
    const device = await startDevice();
    device.define("p", reading({ url: server().url, table: "every_type", changes: true }));
    await runOrThrow(device);
    await sql(`TRUNCATE every_type; ${insert}`);
    await runOrThrow(device);
    const log = await device.rows("t.out");
    const values = (op: string) =>
      log
        .filter(({ _op }) => _op === op)
        .flatMap(({ _op, _position, _seq, _changed_at, ...row }) =>
          Object.entries(row)
            .flatMap(([name, value]) => (value === null ? [] : `${row.id} ${name} ${value}`))
            .sort(),
        );
    expect(values("insert")).toEqual(values("snapshot"));
    expect(log.find(({ _op }) => _op === "insert")).toMatchObject({
      ...{ c4: "-9223372036854775808", c5: "18446744073709551615", c6: "-12345678901234567890.0123456789" },
      ...{ c9: "21.3", c16: "2038-01-19T01:14:07.012Z", c17: "-00:01:00", c21: "€\u0081\u009dé" },
    });
  });

  test("each kind of change and new columns, across files, a failed commit and a restart", async () => {
    const { device, log } = await capturing("kinds", { chunk: 2 });
    await runOrThrow(device);
    await sql(`INSERT INTO kinds VALUES (2, 'b'); UPDATE kinds SET v = 'c' WHERE id = 1; FLUSH BINARY LOGS;
      UPDATE kinds SET id = 3 WHERE id = 2; BEGIN; DELETE FROM kinds; ROLLBACK; /* all */ TRUNCATE TABLE plant.kinds;
      CREATE TABLE IF NOT EXISTS kinds (id INT); ALTER TABLE kinds ADD INDEX (v(3)), ADD w INT;
      INSERT INTO kinds VALUES (4, 'd', 5); ALTER TABLE kinds ADD x INT; UPDATE kinds SET v = 'e'`);
    failCommit(device, 2);
    await expect(runOrThrow(device)).rejects.toThrow("the power failed");
    expect(await log()).toBe("truncate, snapshot 1 a, insert 2 b, update 1 c");
    await application.without(server().restart);
    await sql("DELETE FROM kinds");
    await runOrThrow(device);
    await runOrThrow(device);
    expect(await log()).toBe(
      "truncate, snapshot 1 a, insert 2 b, update 1 c, delete 2 b, insert 3 b, truncate, insert 4 d 5, update 4 e 5, delete 4 e 5",
    );
  });

  test("a snapshot of a table that is never at rest joins its changes with none missed or repeated", async () => {
    await sql("CREATE TABLE busy (id INT AUTO_INCREMENT PRIMARY KEY)");
    let isWriting = true;
    const writers = [1, 2, 3].map(async (number) => {
      const connection = await mysql.createConnection({ uri: server().url, multipleStatements: true });
      onTestFinished(() => connection.end());
      while (isWriting) await connection.query(`BEGIN; INSERT INTO busy VALUES (); DO SLEEP(0.${number}7); COMMIT`);
    });
    const { device, check } = await mirroring("busy");
    await Promise.all([
      ...writers,
      runOrThrow(device)
        .then(() => setTimeout(200))
        .then(() => runOrThrow(device))
        .finally(() => {
          isWriting = false;
        }),
    ]);
    await check();
    expect(await device.column("t.out", "id")).toHaveLength((await sql("SELECT id FROM busy")).length + 1);
  });

  test.each([
    ["binlog_format", "MIXED"],
    ["binlog_row_image", "MINIMAL"],
  ])("a wrong %s is refused by name, on the server and in one session", async (name, value) => {
    const { device, log, failing } = await capturing(name);
    await withSetting(name, value, async () => {
      expect(await failing()).toMatchObject([{ message: `The server's ${name} is ${value}.` }]);
      await expect(runOrThrow(device)).rejects.toThrow(new RegExp(`capture_not_ready.*SET \\w+ ${name} =`));
    });
    await runOrThrow(device);
    await sql(`SET ${name} = '${value}'; UPDATE ${name} SET v = 'missed'`);
    await expect(runOrThrow(device)).rejects.toThrow(new RegExp(`source_gap.*${name}`));
    await runOrThrow(device, { reset: true });
    expect(await log()).toBe("truncate, snapshot 1 a, truncate, snapshot 1 missed");
  });

  test("a table whose changes the log would not tell is refused", async () => {
    const { device } = await capturing("parent");
    for (const [at, [definition, cause]] of [
      ["(id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE)", "ON DELETE CASCADE"],
      ["(id INT PRIMARY KEY) ENGINE = MyISAM", "ENGINE = InnoDB"],
      ["(id INT UNIQUE)", "primary key"],
      ["(id INT PRIMARY KEY, face ENUM('a😀', 'b😢'))", "binlog_row_metadata"],
    ].entries()) {
      await sql(`CREATE TABLE unfit${at} ${definition}`);
      device.define("p", reading({ url: server().url, table: `unfit${at}`, changes: true }));
      await expect(runOrThrow(device)).rejects.toThrow(cause);
    }
    await withSetting("binlog_row_metadata", "FULL", async () => {
      await runOrThrow(device);
      await sql("INSERT INTO unfit3 VALUES (1, 2)");
      await runOrThrow(device);
    });
    expect(await device.column("t.out", "face")).toEqual([null, "b😢"]);
  });

  test("a log that was purged or reset stops the run, until a new snapshot", async () => {
    const { device, check, gaps } = await create("purged").then(() => mirroring("purged"));
    await check();
    await application.without(async () => {
      await sql("UPDATE purged SET v = 'missed'; FLUSH BINARY LOGS");
      const newest = (await sql("SHOW BINARY LOGS")).at(-1)?.[0];
      // MariaDB keeps a file until its transactions are on disk, and both keep one that a reader has open.
      while ((await sql("SHOW BINARY LOGS")).length > 1) await sql(`PURGE BINARY LOGS TO '${newest}'; DO SLEEP(0.1)`);
    });
    await expect(runOrThrow(device)).rejects.toThrow(/source_gap.*purged.*--reset/);
    expect(await gaps()).toContainEqual(expect.objectContaining({ kind: "lost_at_source" }));
    await runOrThrow(device, { reset: true });
    await check();
    for (const filler of ["", "INSERT INTO filler SELECT REPEAT('x', 100000)"]) {
      await setTimeout(1000);
      await sql("UPDATE purged SET v = CONCAT(v, '!'); CREATE TABLE IF NOT EXISTS filler (v LONGTEXT)");
      await sql("RESET MASTER").catch(() => sql("RESET BINARY LOGS AND GTIDS"));
      if (filler) await sql(filler);
      await expect(runOrThrow(device)).rejects.toThrow("source_gap");
      await runOrThrow(device, { reset: true });
      await check();
    }
  });

  test("doctor's remedies, run as they are, make it work", async () => {
    await sql("CREATE USER follower IDENTIFIED BY 'p@ss/word'; GRANT SELECT ON plant.* TO follower");
    const { device, log, failing } = await capturing("granted", {
      url: server().url.replace("root", "follower"),
      password: `\${secret.db}`,
    });
    await device.node.secrets.store({ db: "p@ss/word" });
    await expect(runOrThrow(device)).rejects.toThrow("GRANT REPLICATION CLIENT");
    for (let round = 0; round < 3; round++)
      for (const { remedy } of await failing()) await sql(`${remedy}`.replace(/^As [^:]*: /, ""));
    expect(await failing()).toEqual([]);
    expect(
      (await device.call<{ steps: { rows: unknown[] }[] }>("POST", "/api/v1/pipelines/p/preview", {})).steps[0]?.rows,
    ).toHaveLength(1);
    await runOrThrow(device);
    await sql("DELETE FROM granted");
    await runOrThrow(device);
    expect(await log()).toBe("truncate, snapshot 1 a, delete 1 a");
  });

  test("XA transactions, and statements that reach the table through a trigger, leave the current state right", async () => {
    await create("indirect");
    await sql(
      `CREATE TABLE door (id INT); CREATE TRIGGER door AFTER INSERT ON door FOR EACH ROW INSERT INTO indirect VALUES (NEW.id, 't')`,
    );
    const { check, snapshots } = await mirroring("indirect");
    await check();
    const prepare = (id: number) =>
      `XA START 'x${id}'; INSERT INTO indirect VALUES (${id}, 'x'); XA END 'x${id}'; XA PREPARE 'x${id}'`;
    await sql(`${prepare(2)}; XA COMMIT 'x2'`);
    await check();
    expect(await snapshots()).toBe(1);
    for (const text of [
      `${prepare(3)}; XA ROLLBACK 'x3'`,
      "SET binlog_format = STATEMENT; INSERT INTO door VALUES (4)",
    ]) {
      await sql(text);
      await check(text);
    }
  });

  test.each(seeds.flatMap((seed) => [["plain", "MINIMAL", seed] as const, ["partitioned", "FULL", seed] as const]))(
    "after random DML and DDL on a %s table with %s metadata, the current state is right or the run refuses (seed %i)",
    async (shape, metadata, seed) => {
      const [t, random] = [`${shape}_${seed}`, seeded(seed)];
      const pick = picker(random);
      const n = (below = 40) => Math.floor(random() * below);
      const column = () => pick(["v", "a", "b"]);
      const rows = [
        () => `${pick(["INSERT IGNORE", "REPLACE"])} INTO ${t} (id) VALUES (${n()}), (${n()}), (${n()})`,
        () => `UPDATE ${t} SET ${column()} = ${n()} WHERE id % 3 = ${n(3)}`,
        () => `UPDATE ${t} SET id = id + 1 WHERE id < ${n()} ORDER BY id DESC`,
        () => `BEGIN; DELETE FROM ${t} WHERE id % 5 = ${n(5)}; SAVEPOINT s; DELETE FROM ${t}; ROLLBACK TO s; COMMIT`,
      ];
      const ddl = [
        () => pick([`TRUNCATE ${t}`, "FLUSH BINARY LOGS", `OPTIMIZE TABLE ${t}`]),
        () => `ALTER TABLE ${t} ADD ${column()} INT ${pick(["", "", "FIRST", "DEFAULT 3", "NOT NULL"])}`,
        () => `ALTER TABLE ${t} DROP ${column()}`,
        () => `ALTER TABLE ${t} CHANGE ${column()} ${column()} ${pick(["INT", "BIGINT UNSIGNED"])}`,
        () =>
          `CREATE TABLE ${t}_new LIKE ${t}; INSERT INTO ${t}_new (id) VALUES (${n()}); RENAME TABLE ${t} TO ${t}_old, ${t}_new TO ${t}; DROP TABLE ${t}_old`,
        () => `ALTER TABLE ${t} ${pick(["TRUNCATE", "TRUNCATE", "DROP"])} PARTITION p${n(2)}`,
      ];
      const parts =
        "PARTITION BY RANGE (id) (PARTITION p0 VALUES LESS THAN (9), PARTITION p1 VALUES LESS THAN (20), PARTITION p2 VALUES LESS THAN MAXVALUE)";
      await sql(`CREATE TABLE ${t} (id INT PRIMARY KEY, v INT) ${shape === "partitioned" ? parts : ""}`);
      const { check, device } = await mirroring(t, { chunk: 7 });
      const story: string[] = [];
      await withSetting("binlog_row_metadata", metadata, async () => {
        for (let round = 0; round < 12; round++) {
          for (let done = 0; done < 5; ) {
            const text = pick(random() < 0.7 ? rows : ddl)();
            // A random statement may not fit the table, but it may not meet a lock of ours.
            await sql(`SET sql_mode = ''; ${text}`).then(
              () => story.push(`${++done}: ${text}`),
              (error) => expect(error.message).not.toMatch(/lock|syntax/i),
            );
          }
          const { error } = await device.run("p");
          if (error && metadata !== "FULL") {
            expect(error).toMatchObject({
              code: "source_gap",
              message: expect.stringContaining("binlog_row_metadata"),
            });
            await runOrThrow(device, { reset: true });
          }
          await check(story.join("\n"));
        }
      });
    },
  );
}
