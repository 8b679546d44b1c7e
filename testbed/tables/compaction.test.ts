import fs from "node:fs";
import path from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { fleet } from "../courier/fixture.js";
import { hasShared, shared } from "../harness/fixture.js";
import { eventually } from "../harness/processes.js";
import { duckdb, parquet, SqlHub } from "../harness/sql.js";

async function newHub(...args: Parameters<typeof SqlHub.create>) {
  const hub = await SqlHub.create(...args);
  onTestFinished(() => hub.remove());
  return hub;
}

const filesIn = (hub: SqlHub, folder: string) =>
  fs.existsSync(path.join(hub.dir, folder))
    ? fs
        .readdirSync(path.join(hub.dir, folder), { recursive: true, encoding: "utf8" })
        .filter((name) => name.endsWith(".parquet"))
    : [];

const at = (time: string, more = "1 AS v") => `SELECT TIMESTAMPTZ '${time}' AS time, ${more} FROM range(2)`;

test("merging keeps every row and its _artifact, sorts by time, and still knows the originals", async () => {
  const hub = await newHub();
  const files = {
    "plant/pumps/b.parquet": await parquet(at("2026-01-02")),
    "plant/pumps/a.parquet": await parquet(at("2026-01-03", "2 AS v, 'x' AS late")),
    "plant/pumps/c.parquet": await parquet(at("2026-01-02")),
    "plant/pumps/d.parquet": await parquet(at("2026-01-01", "'ERR' AS v")),
  };
  await hub.deliver("ship", files);
  const all = "FROM plant.pumps ORDER BY ALL";
  const before = await hub.rows(all);
  expect(await hub.call("POST", "compact")).toMatchObject({ files_before: 4, files_after: 1, problems: [] });
  expect(await hub.rows(all)).toEqual(before);
  expect(filesIn(hub, "data")).toEqual([]);
  const merged = await (await duckdb()).runAndReadAll(`SELECT day(time) FROM '${hub.dir}/tables/**/*.parquet'`);
  expect(merged.getRowsJson().join("")).toBe("11222233");
  expect(await hub.deliver("ship", files)).toEqual(Array(4).fill("already_present"));
  expect(await hub.call("POST", "verify")).toMatchObject({ ok: true, checked: { merged_files: 1 } });
  expect(await hub.call("POST", "compact")).toMatchObject({ files_before: 0 });
});

test("readings a second apart take no more room once they are merged", async () => {
  const { hub, spoke } = await fleet();
  for (const half of [0, 10_000]) {
    const lines = Array.from({ length: 10_000 }, (_, at) => `m v=${(at * 7) % 50}.5 ${1_767_225_600 + half + at}`);
    const body = lines.join("\n");
    await spoke.node.api.app.request("/write?db=a&precision=s", { method: "POST", body }, { local: true });
    await spoke.sync();
  }
  const { files_before, bytes_before, bytes_after } = await hub.call("POST", "/api/v1/compact");
  expect(files_before).toBe(2);
  expect(bytes_after).toBeLessThanOrEqual(bytes_before);
});

test("keep_originals leaves the received files in place", async () => {
  const hub = await newHub({ HUBWARD_COMPACTION_KEEP_ORIGINALS: "true" });
  await hub.deliver("ship", { "a/b/1.parquet": at("2026-01-01"), "a/b/2.parquet": at("2026-01-01") });
  await hub.call("POST", "compact");
  expect([filesIn(hub, "data").length, filesIn(hub, "tables").length]).toEqual([2, 1]);
  expect(await hub.rows("SELECT count(*) FROM a.b")).toEqual([[4]]);
});

test("a file that has rotted is named and left out, not merged under a fresh hash", async () => {
  const hub = await newHub();
  await hub.deliver(
    "ship",
    Object.fromEntries([1, 2, 3].map((n) => [`a/b/${n}.parquet`, at("2026-01-01", `${n} AS v`)])),
  );
  await hub.rows("FROM a.b");
  fs.writeFileSync(path.join(hub.dir, "data/ship/a/b/2.parquet"), await parquet(at("2026-01-01", "9 AS v")));
  expect(await hub.call("POST", "compact")).toMatchObject({
    files_before: 2,
    problems: [expect.stringContaining("ship/a/b/2.parquet")],
  });
  expect(await hub.query("SELECT sum(v) FROM a.b")).toMatchObject({ data: [[8]], complete: false });
});

test.each(["query", "compact"])(
  "files sent with text that is not UTF-8 harm no other, if a %s meets them",
  async (first) => {
    const hub = await newHub();
    const good = await parquet(at("2026-01-01", "'QQQQ' AS tag"), "COMPRESSION uncompressed");
    const bad = Buffer.from(good.toString("latin1").replaceAll("QQQQ", "Q\xfe\xffQ"), "latin1");
    await hub.deliver("ship", Object.fromEntries([good, bad, good, bad].map((file, n) => [`a/b/${n}.parquet`, file])));
    const answer = { data: [[4, "QQQQ"]], complete: false, completeness: { unreadable: 2 } };
    const sql = "SELECT count(*), max(tag || '') FROM a.b";
    if (first === "query") expect(await hub.query(sql)).toMatchObject(answer);
    expect(await hub.call("POST", "compact")).toMatchObject({ files_before: 2, files_after: 1 });
    expect(await hub.query(sql)).toMatchObject(answer);
  },
);

test("a file that cannot be written again is set aside by name, and its neighbours merge", async () => {
  const hub = await newHub();
  const good = await parquet(at("2026-01-01", "MAP {'QQQQ': 1, 'RRRR': 2} AS m"), "COMPRESSION uncompressed");
  const twice = Buffer.from(good.toString("latin1").replaceAll("RRRR", "QQQQ"), "latin1");
  await hub.deliver("ship", Object.fromEntries([good, twice, good, good].map((file, n) => [`a/b/${n}.parquet`, file])));
  const setAside = async () => (await hub.call("GET", "status")).set_aside;
  for (const _ of [1, 2]) {
    expect((await hub.call("POST", "compact")).problems).toEqual([expect.stringContaining("ship/a/b/1.parquet")]);
    expect(await setAside()).toMatchObject([{ item: "ship/a/b/1.parquet", code: "not_merged" }]);
    expect([filesIn(hub, "data").length, filesIn(hub, "tables").length]).toEqual([1, 1]);
  }
  expect(await hub.query("SELECT count(*) FROM a.b")).toMatchObject({ data: [[8]], complete: true });
  await hub.call("POST", "retract", { target: "ship/a/b/1.parquet" });
  await hub.call("POST", "compact");
  expect(await setAside()).toEqual([]);
});

test("a stray artifact with the name of a table's folder does not shut the table out", async () => {
  const hub = await newHub();
  await hub.deliver("ship", { logs: Buffer.from("x"), "a/b": Buffer.from("x") });
  const files = ["logs/app/1.parquet", "logs/app/2.parquet", "a/b/1.parquet"].map((name) => [name, at("2026-01-01")]);
  expect(await hub.deliver("ship", Object.fromEntries(files))).toEqual(["committed", "committed", "committed"]);
  expect(await hub.call("POST", "compact")).toMatchObject({ files_before: 2, problems: [] });
  expect(await hub.rows("SELECT count(*) FROM logs.app, a.b")).toEqual([[8]]);
  expect(await hub.call("POST", "verify")).toMatchObject({ ok: true });
});

test("files whose folder is away before they are indexed are back with it", async () => {
  const hub = await newHub();
  await hub.deliver("ship", { "a/b/1.parquet": at("2026-01-01"), "a/b/2.parquet": at("2026-01-01") });
  await hub.close();
  await hub.open();
  const [data, away] = [path.join(hub.dir, "data"), path.join(hub.dir, "away")];
  fs.renameSync(data, away);
  expect((await hub.query("SELECT max(time) FROM a.b")).message).toContain(`${data} is missing`);
  fs.renameSync(away, data);
  expect(await hub.query("SELECT count(time) FROM a.b")).toMatchObject({ data: [[4]], complete: true });
  await hub.deliver("ship", { "a/c/1.parquet": at("2026-01-01") });
  await hub.close();
  await hub.open();
  fs.rmSync(data, { recursive: true });
  await hub.call("POST", "verify", { repair: true });
  expect((await hub.query("SELECT time FROM a.c")).message).toMatch(/"time" not found.*ship\/a\/c\/1.parquet/s);
});

test("the schedule merges what has arrived long enough ago, and expires nothing within its grace", async () => {
  const hub = await newHub({
    HUBWARD_COMPACTION_EVERY: "50ms",
    HUBWARD_COMPACTION_MIN_AGE: "1h",
    HUBWARD_RETENTION_TABLES: '{"*": 1d}',
  });
  await hub.deliver("ship", { "a/b/1.parquet": at("2020-01-01"), "a/b/2.parquet": at("2020-01-01") });
  await hub.rows("FROM a.b");
  hub.aheadMs = 7_200_000;
  await hub.deliver("ship", { "a/b/3.parquet": at("2020-01-01"), "a/b/4.parquet": at("2020-01-01") });
  await hub.serve(async () => {
    await eventually("the merge", () => filesIn(hub, "data").length === 2);
    // Nor does a clock that jumps to the next century.
    hub.aheadMs = 3e12;
    await eventually("the second merge", () => filesIn(hub, "data").length === 0);
    expect(await hub.rows("SELECT count(*) FROM a.b")).toEqual([[8]]);
  });
});

test("retention deletes by table, also from within a merged file, after a dry run that changes nothing", async () => {
  const periods = '{"plant.*": 30d, plant.kept: forever}';
  const hub = await newHub({ HUBWARD_RETENTION_TABLES: periods, HUBWARD_ICEBERG_KEEP_SNAPSHOTS: "0s" });
  hub.aheadMs = Date.parse("2026-03-15") - Date.now();
  const old = await parquet(at("2026-02-01"));
  await hub.deliver("ship", { "plant/pumps/1.parquet": old, "plant/pumps/2.parquet": at("2026-02-20") });
  await hub.call("POST", "compact");
  await hub.deliver("ship", { "plant/pumps/3.parquet": old, "plant/kept/1.parquet": old, "other/t/1.parquet": old });
  // Iceberg makes a copy of the new original once it has lost its snapshot and is asked.
  fs.rmSync(`${hub.dir}/tables/plant/pumps/_metadata`, { recursive: true });
  await hub.request("GET", "/iceberg/v1/namespaces/plant/tables/pumps");
  expect(filesIn(hub, "tables/plant/pumps")).toHaveLength(2);
  const expected = [{ table: "plant.pumps", artifacts: 2, rows: 4 }];
  expect((await hub.call("POST", "expire", { dry_run: true })).tables).toMatchObject(expected);
  expect(await hub.rows("SELECT count(*) FROM plant.pumps")).toEqual([[6]]);
  expect((await hub.call("POST", "expire")).tables).toMatchObject(expected);
  expect(await hub.query("SELECT DISTINCT _artifact FROM plant.pumps")).toMatchObject({
    data: [["ship/plant/pumps/2.parquet"]],
    complete: true,
  });
  expect(filesIn(hub, "data")).toHaveLength(2);
  const stored = await (await duckdb()).runAndReadAll(
    `SELECT _artifact FROM '${hub.dir}/tables/**/*.parquet' ORDER BY 1`,
  );
  const kept = ["other/t/1", "plant/kept/1", "plant/pumps/2"].flatMap((name) => Array(2).fill(`ship/${name}.parquet`));
  expect(stored.getRows().flat()).toEqual(kept);
  expect(await hub.rows("SELECT count(*) FROM hubward.artifacts WHERE state = 'expired'")).toEqual([[2]]);
  expect(await hub.deliver("ship", { "plant/pumps/1.parquet": old })).toEqual(["already_present"]);
});

test.skipIf(!hasShared)("Apache's Parquet files give their row counts before and after compaction", async () => {
  const hub = await newHub();
  const folder = path.join(shared, "data/parquet-testing");
  const counts: Record<string, number> = JSON.parse(fs.readFileSync(path.join(folder, "rows.json"), "utf8"));
  const expected: [string, number][] = [];
  for (const [name, rows] of Object.entries(counts).sort()) {
    const reads = (await duckdb()).run(`SELECT max(hash(COLUMNS(*))) FROM '${folder}/${name}'`);
    if (!(await reads.then(Boolean, () => false))) continue;
    const bytes = fs.readFileSync(path.join(folder, name));
    await hub.deliver("ship", { [`apache/${name}/1.parquet`]: bytes, [`apache/${name}/2.parquet`]: bytes });
    expected.push([name, rows * 2]);
  }
  expect(expected.length).toBeGreaterThan(45);
  const summaries = expected.map(
    ([name]) => `SELECT '${name}', count(*), sum(hash(t))::VARCHAR FROM apache."${name}" t`,
  );
  const before = await hub.rows(summaries.join(" UNION ALL "));
  expect(before.map((row) => row.slice(0, 2))).toEqual(expected);
  const result = await hub.call("POST", "compact");
  expect(result).toMatchObject({ problems: [], files_after: expected.length });
  expect(await hub.rows(summaries.join(" UNION ALL "))).toEqual(before);
});
