import fs from "node:fs";
import path from "node:path";
import { gzipSync } from "node:zlib";
import { InfluxDB, Point } from "@influxdata/influxdb-client";
import * as arrow from "apache-arrow";
import { Packr } from "msgpackr";
import { expect, test } from "vitest";
import { realDisk } from "../../src/platform/system/disk.js";
import { useRealChildren } from "../harness/children.js";
import { testSite } from "../harness/fixture.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import { eventually } from "../harness/processes.js";
import { textRows, writerTo } from "./fixture.js";

async function pair(settings = {}, system = {}) {
  const site = testSite();
  const hub = await startHub(site);
  const spoke = await startSpoke(site, hub, "ship", { mode: "daemon", settings, system });
  const rows = async (sql) => {
    await spoke.sync();
    return textRows(hub, sql);
  };
  return { hub, spoke, rows, post: await writerTo(spoke) };
}

/** A disk on which the operations that `fails` picks are refused as on a full one. */
function failingDisk(fails) {
  const check = (operation, file) => {
    if (fails(operation, file)) throw Object.assign(new Error("no space left on device"), { code: "ENOSPC" });
  };
  return {
    ...realDisk,
    async open(file, ...rest) {
      const handle = await realDisk.open(file, ...rest);
      return { ...handle, sync: async () => check("sync", file) ?? handle.sync() };
    },
    rename: async (from, to) => check("rename", from) ?? realDisk.rename(from, to),
    remove: async (file) => check("remove", file) ?? realDisk.remove(file),
  };
}

test("the official InfluxDB client writes to a spoke, and the hub returns the same values", async () => {
  const { spoke, rows } = await pair();
  const token = await spoke.node.tokens.add("collector", "write");
  const client = new InfluxDB({ url: spoke.url, token }).getWriteApi("any-org", "plant", "ns", { gzipThreshold: 0 });
  const point = new Point("pump room.1")
    .tag("site", "a b,c=d")
    .floatField("flow", 0.1 + 0.2)
    .intField("n", -7);
  point.uintField("big", "18446744073709551615").booleanField("on", true).stringField("note", 'say "hi"\\\nbye');
  client.writePoint(point.timestamp("1700000000123456789"));
  await client.close();
  expect(await rows(`SELECT epoch_us(time), * EXCLUDE (time, _artifact) FROM plant."pump room.1"`)).toEqual([
    [
      "1700000000123456",
      "a b,c=d",
      "18446744073709551615",
      "0.30000000000000004",
      "-7",
      'say "hi"\\\nbye',
      "true",
      "789",
      "ship",
    ],
  ]);

  const stranger = new InfluxDB({ url: spoke.url, token: "wrong" }).getWriteApi("any-org", "plant");
  stranger.writeRecord("m v=1");
  await expect(stranger.close()).rejects.toMatchObject({ statusCode: 401, code: "unauthorized" });
});

test("every format keeps every digit", async () => {
  useRealChildren();
  const { post, rows } = await pair();
  const [a, b, c] = [9007199254740993n, -9223372036854775808n, 18446744073709551615n];
  const times = [1700000000000000001n, 1700000000000000002n];
  const columns = { time: times, a: [a, a], b: [b, b], c: [c, c], d: ["00123", "00123"] };
  const table = new arrow.Table({
    time: arrow.makeVector(arrow.makeData({ type: new arrow.TimestampNanosecond(), data: BigInt64Array.from(times) })),
    a: arrow.makeVector(BigInt64Array.of(a, a)),
    b: arrow.makeVector(BigInt64Array.of(b, b)),
    c: arrow.makeVector(BigUint64Array.of(c, c)),
    d: arrow.vectorFromArray(columns.d),
  });
  const bodies = {
    "line-protocol": times.map((time) => `line-protocol a=${a}i,b=${b}i,c=${c}u,d="00123" ${time}`).join("\n"),
    ndjson: times.map((time) => `{"time":${time},"a":${a},"b":${b},"c":${c},"d":"00123"}`).join("\n"),
    msgpack: new Packr({ useRecords: false }).pack({ m: "msgpack", columns }),
    arrow: arrow.tableToIPC(table),
  };
  for (const [format, body] of Object.entries(bodies)) {
    const response = await post(`/api/v1/write/${format}?db=other&table=${format}`, body, { "x-arc-database": "v5" });
    expect([response.status, await response.text()]).toEqual([204, ""]);
  }
  for (const format of Object.keys(bodies)) {
    expect(await rows(`SELECT epoch_us(time), _nanos, a, b, c, d FROM v5."${format}" ORDER BY 2`)).toEqual(
      ["1", "2"].map((nanos) => ["1700000000000000", nanos, `${a}`, `${b}`, `${c}`, "00123"]),
    );
  }
});

test("a bad line is reported by number in InfluxDB's forms, and the others are stored", async () => {
  const { post, rows } = await pair();
  const one = await post("/write?db=d&precision=s", "m v=1 1\nm v=oops 2\nm v=3 3");
  expect([one.status, one.headers.get("x-influxdb-error")]).toEqual([
    400,
    expect.stringMatching(/^partial write.*line 2/),
  ]);
  expect(await one.json()).toMatchObject({ error: expect.stringContaining("line 2"), stored: 2, dropped: 1 });
  const two = await post("/api/v2/write?bucket=d/autogen&precision=ms", "nonsense\nm v=4 4000");
  expect(await two.json()).toMatchObject({ code: "invalid", line: 1, message: expect.stringContaining("no fields") });
  expect(await rows("SELECT epoch(time), v FROM d.m ORDER BY 1")).toEqual(["1.0", "3.0", "4.0"].map((n) => [n, n]));
});

test("collectors find what they look for first, with any form of token", async () => {
  const { spoke, post } = await pair();
  const ping = await fetch(`${spoke.url}/ping`, { method: "HEAD" });
  expect([ping.status, ping.headers.has("x-influxdb-version")]).toEqual([204, true]);
  const verbose = await fetch(`${spoke.url}/ping?verbose=true`);
  expect([verbose.status, await verbose.json()]).toEqual([200, { version: ping.headers.get("x-influxdb-version") }]);
  expect((await post("/query", "q=CREATE+DATABASE+%22telegraf%22")).status).toBe(200);
  expect((await post("/query", "q=DROP+DATABASE+x")).status).toBe(400);

  const token = await spoke.node.tokens.add("scoped", "write", { scope: { databases: ["mine"] } });
  const statusOf = async (query, headers) =>
    (await fetch(`${spoke.url}/write?${query}`, { method: "POST", body: "m v=1", headers })).status;
  expect(await statusOf(`db=mine&u=any&p=${token}`)).toBe(204);
  expect(await statusOf("db=mine", { authorization: `Basic ${btoa(`any:${token}`)}` })).toBe(204);
  expect(await statusOf(`db=theirs&p=${token}`)).toBe(403);
  expect(await statusOf(`db=mine&p=${token}`, { "x-arc-database": "theirs" })).toBe(403);
  expect(await statusOf("db=mine")).toBe(401);
});

test("limits refuse by name, and hold across a restart", async () => {
  const { spoke, post, rows } = await pair({
    "ingest.max_body": "10kB",
    "ingest.max_tables": 2,
    "ingest.max_columns": 3,
  });
  const codeOf = async (body, query = "db=d") => {
    const response = await post(`/write?${query}`, body);
    return response.ok ? "ok" : `${response.status} ${(await response.json()).code}`;
  };
  // A zstd frame of one block, which is stored as it is (type 0) or repeats one byte (type 1).
  const zstd = (type, size, content) => {
    const header = Buffer.from("28b52ffd0058000000", "hex");
    header.writeUIntLE(1 + type * 2 + size * 8, 6, 3);
    return Buffer.concat([header, Buffer.from(content)]);
  };
  expect(await codeOf("m v=1\n".repeat(2000))).toBe("413 body_too_large");
  expect(await codeOf(gzipSync("m v=1\n".repeat(2000)))).toBe("413 body_too_large");
  expect(await codeOf(gzipSync("m v=1\n").subarray(0, 20))).toBe("400 bad_request");
  expect(await codeOf(zstd(1, 100_000, "\n"))).toBe("400 bad_request");
  expect(await codeOf("m a=1,b=1,c=1")).toBe("400 too_many_columns");
  expect(await codeOf("m v=1", "db=hubward")).toBe("400 bad_write");
  expect(await codeOf("m v=1", "precision=days")).toBe("400 bad_request");
  expect(await codeOf(zstd(0, 15, "m a=1,b=1\nn a=1"))).toBe("ok");
  await spoke.start();
  expect(await codeOf("m c=1")).toBe("400 too_many_columns");
  expect(await codeOf("o a=1")).toBe("400 too_many_tables");
  expect(await codeOf("m b=2")).toBe("ok");
  expect(await rows("SELECT count(*) FROM d.m")).toEqual([["2"]]);
});

test("an Idempotency-Key makes a retry harmless: at once, after a restart and after a flush", async () => {
  const { spoke, post, rows } = await pair();
  const send = async (body = "m v=1") => (await post("/write?db=d", body, { "idempotency-key": "k" })).status;
  expect(await Promise.all([send(), send(), send()])).toEqual([204, 204, 204]);
  await spoke.start();
  expect(await send()).toBe(204);
  await spoke.sync();
  expect([await send(), await send("m v=2")]).toEqual([204, 409]);
  expect(await rows("SELECT v FROM d.m")).toEqual([["1.0"]]);
});

test("a write that cannot be synced is refused, and one that cannot be flushed waits", async () => {
  let broken = "sync";
  const disk = failingDisk((operation, file) => operation === broken && /\.(wal|parquet)$/.test(file));
  const { spoke, post, rows } = await pair({ "ingest.max_buffer": "2kB", "ingest.flush_age": "10ms" }, { disk });
  const refused = await post("/write?db=d", "m v=-1");
  expect([refused.status, refused.headers.get("retry-after")]).toEqual([503, "10"]);

  broken = "rename";
  let accepted = 0;
  while ((await post("/write?db=d", "m v=1")).status === 204) accepted++;
  await eventually("the failure to show", async () => (await spoke.status()).ingest.problems.length > 0);
  const full = await post("/write?db=d", "m v=-1");
  expect([full.status, full.headers.has("retry-after"), (await full.json()).code]).toEqual([503, true, "buffer_full"]);
  expect(await spoke.call("POST", "/api/v1/doctor")).toMatchObject({ ok: false });

  broken = "";
  expect(await rows("SELECT count(*), min(v) FROM d.m")).toEqual([[`${accepted}`, "1.0"]]);
  expect((await post("/write?db=d", "m v=1")).status).toBe(204);
});

test("a write whose sync failed is not found by the next start, so its retry is the only copy", async () => {
  let broken = false;
  const disk = failingDisk((operation, file) => broken && operation !== "remove" && /\.(wal|parquet)$/.test(file));
  const { spoke, post, rows } = await pair({}, { disk });
  await post("/write?db=d", "m v=1");
  const { commit } = spoke.node;
  spoke.node.commit = (output) => (broken ? Promise.reject(new Error("no space")) : commit(output));
  broken = true;
  expect((await post("/write?db=d", "m v=2")).status).toBe(503);
  await spoke.stop();
  broken = false;
  await spoke.start();
  await post("/write?db=d", "m v=2");
  expect(await rows("SELECT v FROM d.m ORDER BY v")).toEqual([["1.0"], ["2.0"]]);
});

test("a full buffer answers 429 until it is flushed, and 503 where Telegraf would drop the batch on a 429", async () => {
  const { spoke, post } = await pair({ "ingest.max_buffer": "1kB", "ingest.flush_size": "1kB" });
  const release = {};
  const held = new Promise((resolve) => Object.assign(release, { resolve }));
  const { commit } = spoke.node;
  spoke.node.commit = (output) => held.then(() => commit(output));
  expect((await post("/write", "m v=1\n".repeat(100))).status).toBe(204);
  const full = await post("/api/v2/write", "m v=1");
  expect([full.status, full.headers.get("retry-after"), (await full.json()).code]).toEqual([
    429,
    "1",
    "too many requests",
  ]);
  const v1 = await post("/write", "m v=1");
  expect([v1.status, v1.headers.get("retry-after"), (await v1.json()).code]).toEqual([503, "1", "buffer_full"]);
  release.resolve();
  await eventually("room", async () => (await post("/write", "m v=1")).status === 204);
});

test("a stop between the commit and the removal of the log doubles nothing", async () => {
  let stuck = true;
  const disk = failingDisk((operation, file) => stuck && operation === "remove" && file.endsWith(".wal"));
  const { spoke, post, rows } = await pair({}, { disk });
  await post("/write?db=d", "m v=1");
  await expect(spoke.call("POST", "/api/v1/write/line-protocol/flush")).rejects.toThrow("no space");
  await spoke.stop();
  stuck = false;
  await spoke.start();
  expect(await rows("SELECT count(*) FROM d.m")).toEqual([["1"]]);
  expect(fs.readdirSync(path.join(spoke.dir, "buffer"))).toEqual([]);
});

test("damage in the log costs one write, and the hub is told", async () => {
  const { spoke, post, rows } = await pair();
  for (const text of ["first", "second", "third"]) await post("/write?db=d", `m s="${text}"`);
  await spoke.stop();
  const file = path.join(spoke.dir, "buffer", fs.readdirSync(path.join(spoke.dir, "buffer"))[0]);
  fs.writeFileSync(file, fs.readFileSync(file, "latin1").replace("second", "sec0nd"), "latin1");
  await spoke.start();
  expect(await rows("SELECT s FROM d.m ORDER BY s")).toEqual([["first"], ["third"]]);
  expect(await rows("SELECT reason FROM quarantine.ingest")).toEqual([[expect.stringContaining("damaged on disk")]]);
  expect((await spoke.status()).ingest.problems).toEqual([expect.stringContaining(".damaged")]);
});

test("a hub makes its own writes queryable unasked, and at once after a restart", async () => {
  const hub = await startHub(testSite());
  const post = await writerTo(hub);
  await post("/write?db=d", "m v=1");
  await eventually("the row", () => textRows(hub, "SELECT v FROM d.m").catch(() => undefined));
  await hub.start({ "ingest.flush_age": "1h" });
  await post("/write?db=d", "m v=2");
  await hub.start();
  expect(await textRows(hub, "SELECT sum(v), min(_spoke) FROM d.m")).toEqual([["3.0", "hub"]]);
});

test("toward an Arc hub, files are laid out by hour", async () => {
  const { spoke, post } = await pair({ "sync.enabled": false });
  spoke.node.protocol = "arc";
  await post("/write?db=d&precision=h", "m v=1 0\nm v=2 25");
  await spoke.call("POST", "/api/v1/write/line-protocol/flush");
  const files = fs.readdirSync(spoke.data(), { recursive: true }).filter((file) => file.endsWith(".parquet"));
  expect(files.map((file) => path.dirname(file)).sort()).toEqual(["d/m/1970/01/01/00", "d/m/1970/01/02/01"]);
});
