import fs from "node:fs";
import zlib from "node:zlib";
import Database from "better-sqlite3";
import { expect, test } from "vitest";
import { pruneParts } from "../../spoke/reruns/parts.js";
import { putFile } from "../harness/site.js";
import { parquet } from "../harness/sql.js";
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
  const source = `read_database: { url: "sqlite:${site.path("plant.db")}", table: readings, cursor: batch }`;
  putPipeline(spoke, "pumps", [source, even, "write: plant.pumps"]);
  for (const rows of ["(2, 1), (5, 1)", "(1, 1), (6, 2)", "(7, 3), (8, 3), (10, 3)", "(11, 4), (12, 4)"]) {
    db.exec(`INSERT INTO readings VALUES ${rows}`);
    await runOn(spoke);
  }
  db.exec("DELETE FROM readings WHERE n = 8; INSERT INTO readings VALUES (13, 5)");
  putPipeline(spoke, "pumps", [source, "write: plant.pumps"]);
  expect(await plant.repair()).toMatchObject({ runs: 3, left: [{ reason: expect.stringContaining("has 2 rows") }] });
  await runOn(spoke);
  await spoke.sync();
  expect(await valuesOn(hub)).toEqual([1, 2, 5, 6, 8, 10, 11, 12, 13]);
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

  putPipeline(spoke, "probe", [`command: { run: [echo, '{"n": 1}'], format: ndjson }`, "write: plant.probe"]);
  await runOn(spoke, "probe");
  expect(await plant.rerun(0, "probe")).toMatchObject({
    runs: 0,
    left: [{ reason: "command cannot ask it for the same rows again" }],
  });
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
