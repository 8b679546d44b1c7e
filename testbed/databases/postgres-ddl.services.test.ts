// Whatever is done to a captured table, the hub's current state is right afterwards, or the run refuses.
import pg from "pg";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { Site } from "../harness/site.js";
import { seeded } from "../live/fixture.js";
import { startPgBouncer } from "../services/pgbouncer.js";
import { startPostgres } from "../services/postgres.js";
import { applicationBeside } from "./application.js";
import { runOrThrow } from "./cases.js";
import { picker, seeds, startMirror } from "./mirror.js";

const site = new Site();
let server: Awaited<ReturnType<typeof startPostgres>>;
let pooler: string;
beforeAll(async () => {
  server = await startPostgres(site, Number(process.env.HUBWARD_POSTGRES) || undefined);
  pooler = await startPgBouncer(site, server.url);
});
afterAll(() => site.close());
applicationBeside(() => [server.url, pooler]);

async function columnsOf(table) {
  const sql = `SELECT attname FROM pg_attribute WHERE attrelid = '${table}'::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum`;
  return (await server.sql(sql)).flat();
}

async function mirroring(table, more = {}) {
  const mirror = await startMirror({ url: server.url, table, changes: { slot: table }, ...more });
  onTestFinished(async () => {
    await server.sql(
      `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = '${table}'`,
    );
  });
  const check = async (story?: string) =>
    mirror.expectCurrent(await columnsOf(table), await server.sql(`SELECT * FROM ${table}`), story);
  return { ...mirror, check };
}

const partition = (table, at) =>
  `${table}_${at} PARTITION OF ${table} FOR VALUES FROM (${at * 10}) TO (${at * 10 + 10})`;
const attach = (table, at) =>
  `ALTER TABLE ${table} ATTACH PARTITION ${table}_${at} FOR VALUES FROM (${at * 10}) TO (${at * 10 + 10})`;

test("a new snapshot follows DDL that changes rows, and no other", async () => {
  await server.sql(`CREATE TYPE mood AS ENUM ('calm');
    CREATE TABLE p (id int PRIMARY KEY, v int DEFAULT 1, m mood DEFAULT 'calm') PARTITION BY RANGE (id);
    CREATE TABLE ${partition("p", 0)}; CREATE TABLE ${partition("p", 1)}; INSERT INTO p VALUES (1), (11)`);
  const { check, snapshots, device } = await mirroring("p");
  await check();
  const alike = (at) => `CREATE TABLE p_${at} (LIKE p INCLUDING ALL)`;
  for (const sql of [
    `CREATE TABLE ${partition("p", 2)}; INSERT INTO p VALUES (21); ${alike(3)}; ${attach("p", 3)}`,
    "INSERT INTO p VALUES (31); ALTER TABLE p ADD w int; CREATE INDEX ON p (v); ALTER TYPE mood ADD VALUE 'wild'; ANALYZE p",
  ]) {
    await server.sql(sql);
    await check(sql);
  }
  expect(await snapshots()).toBe(1);
  const unlogged = [
    "TRUNCATE p_1; INSERT INTO p VALUES (12)",
    "ALTER TABLE p DETACH PARTITION p_2",
    `ALTER TABLE p DETACH PARTITION p_3; UPDATE p_3 SET v = 5; ${attach("p", 3)}`,
    `${alike(4)}; INSERT INTO p_4 VALUES (41); ${attach("p", 4)}`,
    `CREATE TABLE ${partition("p", 5)}; INSERT INTO p VALUES (51); DROP TABLE p_5`,
    "ALTER TYPE mood RENAME VALUE 'calm' TO 'still'",
    "ALTER TABLE p ADD x int DEFAULT 7; ALTER TABLE p ALTER x DROP DEFAULT",
  ];
  for (const sql of unlogged) {
    await server.sql(sql);
    await check(sql);
  }
  await check();
  expect(await snapshots()).toBe(1 + unlogged.length);
  expect((await device.rows("t.out")).filter(({ _op }) => _op === "insert").map(({ id }) => id)).toEqual([
    "21",
    "31",
    "12",
    "51",
  ]);
  expect(await server.sql("SELECT slot_name FROM pg_replication_slots WHERE NOT temporary")).toEqual([["p"]]);
});

test("keys may pass through each other where they are checked late, but may not stay the same", async () => {
  await server.sql(`CREATE TABLE late (id int UNIQUE DEFERRABLE, v int); ALTER TABLE late REPLICA IDENTITY FULL;
    INSERT INTO late VALUES (1, 1), (2, 2), (3, 3), (NULL, 4)`);
  const { check, snapshots, device } = await mirroring("late", { key: "id" });
  await check();
  await server.sql("UPDATE late SET id = id + 1; INSERT INTO late VALUES (NULL, 5); DELETE FROM late WHERE v = 4");
  await check();
  expect(await snapshots()).toBe(1);
  await server.sql("ALTER TABLE late DROP CONSTRAINT late_id_key; INSERT INTO late VALUES (2, 9)");
  await expect(runOrThrow(device)).rejects.toThrow("bad_key");
  await expect(runOrThrow(device, { reset: true })).rejects.toThrow("bad_key");
});

const shapes = {
  plain: (t) => `CREATE TABLE ${t} (id int PRIMARY KEY, v int)`,
  deferred: (t) => `CREATE TABLE ${t} (id int PRIMARY KEY DEFERRABLE, v int); ALTER TABLE ${t} REPLICA IDENTITY FULL`,
  partitioned: (t) => `CREATE TABLE ${t} (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
    CREATE TABLE ${partition(t, 0)}; CREATE TABLE ${partition(t, 1)}; CREATE TABLE ${partition(t, 2)}`,
  inherited: (t) => `CREATE TABLE ${t} (id int PRIMARY KEY, v int)`,
};

test.each(seeds.flatMap((seed) => Object.keys(shapes).map((shape) => [shape, seed])))(
  "after random DML and DDL on a %s table, the current state is right or the run refuses (seed %i)",
  async (shape, seed) => {
    const [t, random] = [`${shape}_${seed}`, seeded(seed)];
    const pick = picker(random);
    const n = (below = 40) => Math.floor(random() * below);
    const column = () => pick(["v", "a", "b"]);
    const rows = [
      () =>
        `INSERT INTO ${t} (id) SELECT n FROM generate_series(${n(20)}, 29, ${3 + n(5)}) n EXCEPT SELECT id FROM ${t}`,
      () => `UPDATE ${t} SET ${column()} = ${n()} WHERE id % 3 = ${n(3)}`,
      () => `UPDATE ${t} SET id = id + ${pick([1, -1, 10])} WHERE id < ${n()}`,
      () => `DELETE FROM ${t} WHERE id % 5 = ${n(5)}`,
    ];
    const common = [
      () => `TRUNCATE ${t}`,
      () => `VACUUM FULL ${t}`,
      () =>
        `ALTER TABLE ${t} ADD ${column()} int ${pick(["", "DEFAULT 3", "DEFAULT length(clock_timestamp()::date::text)"])}`,
      () => `ALTER TABLE ${t} DROP ${column()}`,
      () => `ALTER TABLE ${t} RENAME ${column()} TO ${column()}`,
      (name = column()) => `ALTER TABLE ${t} ALTER ${name} TYPE int USING ${name} + 1`,
    ];
    const own = {
      partitioned: [
        () => `CREATE TABLE ${partition(t, n(4))}`,
        () => `ALTER TABLE ${t} DETACH PARTITION ${t}_${n(4)}`,
        (at = n(4)) =>
          `CREATE TABLE IF NOT EXISTS ${t}_${at} (LIKE ${t}); INSERT INTO ${t}_${at} (id) VALUES (${at * 10 + n(10)}); ${attach(t, at)}`,
        () => `${pick(["TRUNCATE", "DROP TABLE"])} ${t}_${n(4)}`,
      ],
      inherited: [
        () => `CREATE TABLE ${t}_child () INHERITS (${t}); INSERT INTO ${t}_child (id) VALUES (${n()})`,
        () => `DROP TABLE ${t}_child`,
        () => `ALTER TABLE ${t}_child ${pick(["NO INHERIT", "INHERIT"])} ${t}`,
      ],
    }[shape];
    await server.sql(shapes[shape](t));
    const { check } = await mirroring(t, { chunk: 7, key: "id" });
    const pooled = new pg.Client({ connectionString: pooler });
    await pooled.connect();
    onTestFinished(() => pooled.end());
    const story: string[] = [];
    for (let round = 0; round < 12; round++) {
      for (let done = 0; done < 5; ) {
        const sql = pick(random() < 0.7 ? rows : own && random() < 0.6 ? own : common)();
        // A random statement may not fit the table. What must never happen is that a publication stops it (55000).
        await (random() < 0.5 ? pooled.query(sql) : server.sql(sql)).then(
          () => story.push(`${++done}: ${sql}`),
          (error) => expect(error.code, sql).toMatch(/^(23|42(?!P10))/),
        );
      }
      const [[children]] = await server.sql(`SELECT count(*) FROM pg_inherits WHERE inhparent = '${t}'::regclass`);
      if (shape === "inherited" && children !== "0")
        await expect(check()).rejects.toThrow(/capture_not_ready.*inherits/);
      else await check(story.join("\n"));
    }
  },
);
