import fs from "node:fs";
import path from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { SqlProcess } from "../../src/sql/engine/pool.js";
import { SqlHub } from "../harness/sql.js";

const reading = (n) => `SELECT TIMESTAMPTZ '2026-01-01' + to_seconds(${n}) AS time, ${n} AS v`;

async function hubWith(env?) {
  const hub = await SqlHub.create(env);
  onTestFinished(() => hub.remove());
  onTestFinished(() => vi.restoreAllMocks());
  for (const table of ["bad", "good"])
    await hub.deliver("ship", { [`db/${table}/1.parquet`]: reading(1), [`db/${table}/2.parquet`]: reading(2) });
  return hub;
}

/** Has `instead` answer for one job of the SQL processes, where it is about db.bad. */
function spoil(job, instead) {
  const { call } = SqlProcess.prototype;
  return vi.spyOn(SqlProcess.prototype, "call").mockImplementation(function (name, ...args) {
    const real = () => call.call(this, name, ...args);
    return name === job && JSON.stringify(args).includes("db/bad/") ? instead(real) : real();
  });
}

test("a query waits only for its own tables' indexing, and no longer than its timeout", async () => {
  const hub = await hubWith();
  let open = () => {};
  const gate = new Promise((resolve) => (open = resolve));
  spoil("inspect", (real) => gate.then(real));
  const waiting = hub.rows("SELECT count(*)::INT FROM db.bad");
  expect(await hub.rows("SELECT count(*)::INT FROM db.good")).toEqual([[2]]);
  expect(await hub.rows("SELECT rows::INT FROM hubward.artifacts WHERE path = 'db/good/1.parquet'")).toEqual([[1]]);
  const { sleep } = hub.system.clock;
  vi.spyOn(hub.system.clock, "sleep").mockImplementationOnce((_, signal) => sleep(500, signal));
  expect(await hub.query("FROM db.bad")).toMatchObject({ code: "query_timeout" });
  open();
  expect(await waiting).toEqual([[2]]);
});

test("a table that cannot be indexed or merged is set aside and named, and the others go on", async () => {
  const hub = await hubWith();
  const status = () => hub.call("GET", "status");
  const broken = spoil("inspect", () => Promise.reject(new Error("no luck")));
  expect(await hub.call("POST", "compact", {})).toMatchObject({ files_before: 2 });
  expect(await hub.query("FROM db.bad")).toMatchObject({ success: false, message: "no luck" });
  expect(await status()).toMatchObject({ healthy: false, set_aside: [{ job: "index", item: "db.bad" }] });
  broken.mockRestore();

  await hub.deliver("ship", { "db/good/3.parquet": reading(3) });
  expect(await hub.rows("SELECT count(*)::INT FROM db.bad")).toEqual([[2]]);
  const stuck = spoil("merge", () => Promise.reject(new Error("no luck")));
  const { files_before, problems } = await hub.call("POST", "compact", {});
  expect([files_before, problems[0]]).toEqual([
    2,
    "db.bad of ship for 2026-01, tier 0 stays as it is for now: no luck",
  ]);
  expect((await status()).problems[0]).toMatch(/^Cannot compact db.bad of ship .*`hubward compact`/);
  expect(await (await hub.request("GET", "/metrics")).text()).toContain('hubward_items_set_aside{work="compact"} 3');
  stuck.mockRestore();
  await hub.call("POST", "compact", {});
  expect(await status()).toMatchObject({ healthy: true, set_aside: [] });
});

test("times beyond the calendar stop no table's compaction", async () => {
  const hub = await hubWith();
  const ancient = "SELECT make_timestamp(-9000000000000000000) AS time";
  await hub.deliver("ship", { "a/old/1.parquet": ancient, "a/old/2.parquet": ancient });
  expect((await hub.call("POST", "compact", {})).files_before).toBeGreaterThanOrEqual(4);
});

test("one token cannot take every slot, and its stalled readers are dropped when a query waits", async () => {
  const hub = await hubWith({ HUBWARD_QUERY_CONCURRENCY: "2" });
  const [greedy, other] = [
    { token: await hub.node.tokens.add("a", "read") },
    { token: await hub.node.tokens.add("b", "read") },
  ];
  const unread = await hub.request("POST", "/api/v1/query", { sql: "FROM range(1000000000000)" }, greedy);
  let isAnswered = false;
  const second = hub.rows("SELECT 2", {}, greedy).finally(() => (isAnswered = true));
  expect([await hub.rows("SELECT 1", {}, other), isAnswered]).toEqual([[[1]], false]);
  const start = performance.now();
  vi.spyOn(hub.system.clock, "elapsed").mockImplementation(() => start + (performance.now() - start) * 20 + 11_000);
  expect(await second).toEqual([[2]]);
  expect(await unread.json()).toMatchObject({ success: false, code: "reader_stalled" });
});

test("conditions on a system table give the rows that filtering all of it gives", async () => {
  const hub = await hubWith();
  await hub.deliver("tug", { "db/good/1.parquet": reading(5), "notes.txt": Buffer.from("x") });
  const [[hash]] = await hub.rows("SELECT sha256 FROM hubward.artifacts WHERE path = 'notes.txt'");
  for (const where of [
    ...["artifact = 'tug/db/good/1.parquet'", "artifact IN ('tug/notes.txt', 'ship/db/bad/2.parquet', 'x')"],
    ...["path = 'db/good/1.parquet'", "spoke = 'tug'", "table_name = 'db.bad' AND state = 'held'"],
    ...[`sha256 = '${hash}'`, "received_at > now() - INTERVAL 1 HOUR", "spoke = 'tug' OR path = 'db/bad/1.parquet'"],
  ]) {
    const all = await hub.rows(`FROM (FROM hubward.artifacts) WHERE ${where} ORDER BY ALL`);
    expect(all, where).not.toEqual([]);
    expect(await hub.rows(`FROM hubward.artifacts WHERE ${where} ORDER BY ALL`), where).toEqual(all);
  }
  const twice = "SELECT count(*)::INT FROM hubward.artifacts a, hubward.artifacts b WHERE a.spoke = 'tug'";
  expect(await hub.rows(twice)).toEqual([[12]]);
});

test("a folder that is away is named once, not file by file", async () => {
  const hub = await hubWith();
  await hub.rows("FROM db.good, db.bad");
  const [data, away] = [path.join(hub.dir, "data"), path.join(hub.dir, "away")];
  fs.renameSync(data, away);
  expect((await hub.query("FROM db.good")).message).toContain(`folder ${data} is missing`);
  fs.renameSync(away, data);
  expect(await hub.query("FROM db.good")).toMatchObject({ complete: true, row_count: 2 });
  fs.renameSync(path.join(data, "ship/db/bad"), away);
  expect((await hub.query("FROM db.bad")).message).toBe("2 files are missing from data/ship/db/bad/.");
  expect(await hub.query("FROM db.bad")).toMatchObject({ success: true, completeness: { unreadable: 2 } });
});
