import fs from "node:fs";
import zlib from "node:zlib";
import Database from "better-sqlite3";
import { expect, test } from "vitest";
import { pruneParts } from "../../spoke/reruns/parts.js";
import { freePort } from "../harness/processes.js";
import { putFile } from "../harness/site.js";
import { parquet } from "../harness/sql.js";
import { startMongodb } from "../services/mongodb.js";
import { numbers, Plant, putPipeline, rowsOn, runOn, valuesOn } from "./fixture.js";

const even = "filter: n % 2 = 0";

test("a file is found after rotation; a run that lost one keeps its old rows, unless it wrote none", async () => {
  const plant = await Plant.open();
  const { hub } = plant.all;
  plant.use(even);
  await plant.read("a.csv", 0, 4);
  await plant.read("a.csv", 4, 8);
  plant.log("gone.csv", 10, 12);
  await plant.read("b.csv", 12, 14);
  await plant.read("cut.csv", 20, 24);
  plant.use("filter: n < 0");
  plant.log("gone-too.csv", 30, 32);
  await plant.read("c.csv", 32, 34);
  putFile(plant.file("a.csv.1.gz"), zlib.gzipSync(fs.readFileSync(plant.file("a.csv"))));
  for (const name of ["a.csv", "gone.csv", "gone-too.csv", "cut.csv"]) fs.rmSync(plant.file(name));
  plant.log("cut.csv", 20, 21);
  plant.use();
  expect(await plant.repair()).toMatchObject({
    runs: 3,
    runs_left: 3,
    left: [
      { source: plant.file("gone.csv"), reason: "it is gone" },
      { source: plant.file("cut.csv"), reason: "it has been cut short or changed" },
      { source: plant.file("gone-too.csv"), reason: "it is gone" },
    ],
  });
  expect(await valuesOn(hub)).toEqual([...numbers(0, 8), 10, 12, 20, 22, 32, 33]);
});

test("JSON and Parquet are read again, and what --reprocess doubled is single", async () => {
  const plant = await Plant.open();
  const { hub, spoke } = plant.all;
  const source = `read_files: ${plant.file("*")}`;
  putPipeline(spoke, "pumps", [source, even, "write: plant.pumps"]);
  putFile(plant.file("a.json"), '[{"n": 100}, {"n": 101}]');
  putFile(plant.file("b.parquet"), await parquet("SELECT n FROM range(200, 202) AS t(n)"));
  await plant.read("c.csv", 0, 4);
  putPipeline(spoke, "pumps", [source, "write: plant.pumps"]);
  await runOn(spoke, "pumps", { reprocess: "c.csv" });
  await plant.read("c.csv", 4, 6);
  await spoke.sync();
  expect(await valuesOn(hub)).toEqual([0, 0, 1, 2, 2, 3, 4, 5, 100, 200]);
  await plant.repair();
  expect(await valuesOn(hub)).toEqual([...numbers(0, 6), 100, 101, 200, 201]);
});

test("windows that straddle the bad runs come out as if those had never been", async () => {
  const plant = await Plant.open();
  const { hub, spoke } = plant.all;
  const window = 'window: { every: 1m, values: { n: "sum(n)" } }';
  plant.use(window);
  await plant.read("a.csv", 0, 4);
  const since = Date.now() + 1;
  plant.use("filter: n = 6", window);
  await plant.read("a.csv", 4, 8);
  plant.use(window);
  await plant.read("a.csv", 8, 11);
  plant.use("filter: n < 0", window);
  await plant.read("a.csv", 11, 14);
  plant.use(window);
  await plant.repair(since);
  await plant.read("a.csv", 14, 16);
  await spoke.sync();
  expect(await valuesOn(hub)).toEqual([3, 12, 21, 30, 39]);
  await plant.repair(since);
  expect(await valuesOn(hub)).toEqual([3, 12, 21, 30, 39]);
});

test("dedupe forgets what the bad runs saw, and remembers what came before them", async () => {
  const plant = await Plant.open();
  plant.use("dedupe: { by: n }");
  await plant.read("a.csv", 0, 3);
  const since = Date.now() + 1;
  plant.use("dedupe: { by: n }", even);
  await plant.read("b.csv", 2, 6);
  plant.use("dedupe: { by: n }");
  await plant.repair(since);
  expect(await valuesOn(plant.all.hub)).toEqual(numbers(0, 6));
});

test("rows that were quarantined, replayed or not, are stored once", async () => {
  const plant = await Plant.open();
  const { hub, spoke } = plant.all;
  const strict = (most) => `check: [{ range: { column: n, max: ${most - 1} }, action: quarantine }]`;
  const replay = () => spoke.call("POST", "/api/v1/pipelines/pumps/replay", { wait: true });
  plant.use(strict(2));
  await plant.read("a.csv", 0, 4);
  plant.use(strict(4));
  await replay();
  await plant.read("b.csv", 4, 6);
  plant.use(strict(100));
  const rerun = await plant.rerun();
  await expect(replay()).rejects.toMatchObject({ code: "nothing_quarantined" });
  await plant.decide("accept", rerun);
  expect(await valuesOn(hub)).toEqual(numbers(0, 6));
  await plant.decide("undo", rerun);
  expect((await spoke.call("GET", "/api/v1/quarantine")).quarantine).toMatchObject([{ rows: 2 }]);
});

test("a database is read again by its cursor, with ties, and a stretch that has lost a row is left", async () => {
  const plant = await Plant.open();
  const { hub, spoke, site } = plant.all;
  const db = new Database(site.path("plant.db"));
  site.onClose(async () => db.close());
  db.exec("CREATE TABLE readings (n INTEGER PRIMARY KEY, batch INTEGER)");
  const source = (where) =>
    `read_database: { url: "sqlite:${site.path("plant.db")}", query: SELECT * FROM readings WHERE ${where}, cursor: batch, key: n }`;
  putPipeline(spoke, "pumps", [source("n != 5"), even, "write: plant.pumps"]);
  for (const rows of ["(2, 1), (5, 1)", "(1, 1), (6, 2)", "(7, 3), (8, 3), (10, 3)", "(11, 4), (12, 4)"]) {
    db.exec(`INSERT INTO readings VALUES ${rows}`);
    await runOn(spoke);
  }
  db.exec("DELETE FROM readings WHERE n = 8; INSERT INTO readings VALUES (13, 5)");
  putPipeline(spoke, "pumps", [source("true"), "write: plant.pumps"]);
  expect(await plant.repair()).toMatchObject({ runs: 3, left: [{ reason: expect.stringContaining("has 2 rows") }] });
  await runOn(spoke);
  await spoke.sync();
  expect(await valuesOn(hub)).toEqual([1, 2, 5, 6, 8, 10, 11, 12, 13]);

  // The first good run after a bad query takes the rows that this skipped at its last cursor.
  const since = Date.now();
  db.exec("INSERT INTO readings VALUES (20, 6), (21, 6), (22, 7), (23, 7)");
  for (const where of ["n % 2 = 1", "true"]) {
    putPipeline(spoke, "pumps", [source(where), "write: plant.pumps"]);
    await runOn(spoke);
  }
  expect(await plant.repair(since)).toMatchObject({ runs: 2, runs_left: 0, rows: 4 });
  expect((await valuesOn(hub)).slice(9)).toEqual(numbers(20, 24));
});

test("a server is asked about the same interval again; a command, which has only the present, is named", async () => {
  const plant = await Plant.open();
  const { hub, spoke, site } = plant.all;
  const days = { "01": [1, 2], "02": [3, 4, 6] };
  const url = await site.http((request, response) =>
    response.end(JSON.stringify(days[/2026-03-(\d\d)/.exec(request.url)[1]].map((n) => ({ n })))),
  );
  const source = `read_http: { url: "${url}/", query: { from: "\${interval.start}" } }`;
  putPipeline(spoke, "pumps", [source, even, "write: plant.pumps"]);
  for (const day of [1, 2]) await runOn(spoke, "pumps", { from: `2026-03-0${day}`, to: `2026-03-0${day + 1}` });
  days["02"].pop();
  putPipeline(spoke, "pumps", [source, "write: plant.pumps"]);
  expect(await plant.repair()).toMatchObject({ runs: 1, left: [{ reason: expect.stringContaining("gave 3") }] });
  expect(await valuesOn(hub)).toEqual([1, 2, 4, 6]);

  putPipeline(spoke, "gps", [`read_socket: udp://127.0.0.1:${await freePort()}`, "write: plant.gps"]);
  await expect(plant.rerun(0, "gps")).rejects.toMatchObject({ code: "cannot_rerun" });
  fs.rmSync(`${spoke.dir}/pipelines/gps.yaml`);

  putPipeline(spoke, "probe", [`command: { run: [echo, '{"n": 1}'], format: ndjson }`, "write: plant.probe"]);
  await runOn(spoke, "probe");
  expect(await plant.rerun(0, "probe")).toMatchObject({
    runs: 0,
    left: [{ reason: "command cannot ask it for the same rows again" }],
  });
});

test.for([
  ["since", "since: { column: n, param: after }, page: { param: page, first: 0 }"],
  ["page.resume", "page: { next: next, param: page, resume: true }"],
])("an API that is read with %s is asked again, and a stretch that has lost a row is left", async ([, options]) => {
  const plant = await Plant.open();
  const { hub, spoke, site } = plant.all;
  let all = [];
  const url = await site.http((request, response) => {
    const query = new URL(request.url, "http://api").searchParams;
    const [page, wanted] = [Number(query.get("page")), all.filter((n) => n > Number(query.get("after") ?? -1))];
    const rows = wanted.slice(page * 3, page * 3 + 3).map((n) => ({ n }));
    response.end(JSON.stringify({ rows, next: wanted.length > page * 3 + 3 ? page + 1 : null }));
  });
  const source = `read_http: { url: "${url}/", records: rows, ${options} }`;
  putPipeline(spoke, "pumps", [source, even, "write: plant.pumps"]);
  for (const count of [4, 8, 11]) {
    all = numbers(0, count);
    await runOn(spoke);
  }
  all = [...numbers(0, 9), 10, 11];
  putPipeline(spoke, "pumps", [source, "write: plant.pumps"]);
  expect(await plant.repair()).toMatchObject({ runs: 2, runs_left: 1 });
  expect(await valuesOn(hub)).toEqual([...numbers(0, 9), 10]);
});

test("MongoDB is read again by its cursor, with ties and with what a bad `match` skipped", async () => {
  const plant = await Plant.open();
  const { hub, spoke, site } = plant.all;
  const { url, client } = await startMongodb(site);
  const readings = client.db().collection("readings");
  const source = (more) => `read_database: { url: "${url}", table: readings, cursor: batch, ${more} }`;
  putPipeline(spoke, "pumps", [source("match: { n: { $mod: [2, 0] } }, chunk: 2"), "write: plant.pumps"]);
  for (const [batch, ...values] of [
    [1, 2, 3, 4, 6],
    [1, 0, 1],
    [2, 7, 8],
    [3, 9, 10, 12],
  ]) {
    await readings.insertMany(values.map((n) => ({ _id: n, n, batch })));
    await runOn(spoke);
  }
  await readings.insertMany(
    [
      [14, 4],
      [15, 4],
      [16, 5],
      [17, 5],
    ].map(([n, batch]) => ({ _id: n, n, batch })),
  );
  await runOn(spoke);
  await readings.deleteOne({ n: 12 });
  putPipeline(spoke, "pumps", [source(""), "write: plant.pumps"]);
  await runOn(spoke);
  expect(await plant.repair()).toMatchObject({
    runs_left: 1,
    left: [{ reason: expect.stringContaining("has 1 row") }],
  });
  expect(await valuesOn(hub)).toEqual([0, 1, 2, 3, 4, 6, 7, 8, 10, 12, 14, 15, 16, 17]);
});

test("a pipeline that reads the table on the device doubles nothing, and is repaired by its own rerun", async () => {
  const plant = await Plant.open();
  const { hub, spoke } = plant.all;
  plant.use(even);
  putPipeline(spoke, "copy", ["read_table: plant.pumps", "write: plant.copy"]);
  await plant.read("a.csv", 0, 4);
  await runOn(spoke, "copy");
  plant.use();
  expect(await plant.repair()).toMatchObject({ left: [{ source: "pipeline copy" }] });
  await runOn(spoke, "copy");
  expect(await valuesOn(spoke, "plant.copy")).toEqual([0, 2]);
  await plant.repair(Date.now() - 60_000, "copy");
  expect(await valuesOn(hub, "plant.copy")).toEqual(numbers(0, 4));
});

test("each run keeps its own clock and totals; one that the new version fails on, or whose note is gone, is left", async () => {
  const plant = await Plant.open();
  const { hub, spoke } = plant.all;
  const total = 'aggregate: { values: { n: "sum(n)" } }';
  plant.use(even, total);
  for (const from of [0, 10, 20, 30]) await plant.read("a.csv", from, from + 2);
  const before = new Date().toISOString();
  await spoke.node.db.transaction().execute((trx) => pruneParts(trx, "pumps", 1));
  plant.use(
    "derive: { gap: abs(n - 21) }",
    "check: [{ range: { column: gap, min: 1 }, action: fail }]",
    total,
    "derive: { at: now() }",
  );
  expect(await plant.repair()).toMatchObject({
    runs: 2,
    runs_left: 2,
    left: [{ reason: expect.stringContaining("their age") }, { reason: expect.stringContaining("fails on it") }],
  });
  expect(await valuesOn(hub)).toEqual([0, 20, 21, 61]);
  expect(await rowsOn(hub, `SELECT count(*)::INT FROM plant.pumps WHERE "at" <= '${before}'`)).toEqual([[2]]);
  expect(await spoke.status()).toMatchObject({ pipelines: [{ name: "pumps" }], healthy: true });
});
