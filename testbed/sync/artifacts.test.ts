import fs from "node:fs";
import { setTimeout } from "node:timers/promises";
import Database from "better-sqlite3";
import { expect, test } from "vitest";
import { recordTables } from "../../hub/records/schema.js";
import { sha256 } from "../../protocol/crypto.js";
import { realSystem } from "../../src/platform/system/system.js";
import { hasShared, noise, shared, testSite } from "../harness/fixture.js";
import { openSpoke, startHub, startSpoke, withClockOff } from "../harness/nodes.js";
import { eventually } from "../harness/processes.js";

async function pair(spokeOptions = {}, hubOptions = {}) {
  const site = testSite();
  const hub = await startHub(site, hubOptions);
  return { site, hub, spoke: await startSpoke(site, hub, "ship", spokeOptions) };
}
const coverage = async (hub) => (await hub.status()).spokes[0];
const onHub = (hub, path) => fs.readFileSync(hub.data("ship", path));
const outbox = async (spoke, state) => (await spoke.call("GET", `/api/v1/spoke-sync/ledger?state=${state}`)).entries;
const offline = { "hub.url": "http://127.0.0.1:1" };

/** Discovers what is in data/ without sending it. */
const discover = (spoke) => spoke.node.gather(new AbortController().signal);

test("files of any size, kind and name arrive byte for byte, and a second sync sends nothing", async () => {
  const { hub, spoke } = await pair();
  const names = [
    "Temp/x",
    "temp/x",
    "03:04:05.csv",
    "a?b",
    "CON",
    "caf\u00e9",
    "cafe\u0301",
    "温度/😀",
    "a\\b",
    'q"uote',
    "x..y",
  ];
  const files = { empty: Buffer.alloc(0), "video/x.bin": noise(9e6), "logs/big.log": Buffer.alloc(20e6, "line\n") };
  for (const name of names) files[name] = Buffer.from(name);
  for (const [path, bytes] of Object.entries(files)) spoke.put(path, bytes);
  expect(await spoke.sync()).toMatchObject({ discovered: 14, sent: 14, failed: 0 });
  for (const [path, bytes] of Object.entries(files)) expect(sha256(onHub(hub, path)), path).toBe(sha256(bytes));
  expect(await coverage(hub)).toMatchObject({ declared: 14, held: 14, missing: 0, unseen_entries: 0 });
  expect(await spoke.sync()).toMatchObject({ discovered: 0, sent: 0, bytes_sent: 0 });
});

test.skipIf(!hasShared)("every file of parquet-testing arrives byte for byte", async () => {
  const { hub, spoke } = await pair();
  const names = fs.readdirSync(`${shared}/data/parquet-testing`);
  const original = (name) => fs.readFileSync(`${shared}/data/parquet-testing/${name}`);
  for (const name of names) spoke.put(`testing/files/${name}`, original(name));
  expect(await spoke.sync()).toMatchObject({ sent: names.length, failed: 0 });
  for (const name of names) expect(sha256(onHub(hub, `testing/files/${name}`)), name).toBe(sha256(original(name)));
});

test("the newest goes first, by the hour in its path or else its modification time", async () => {
  const { hub, spoke } = await pair();
  spoke.put("db/t/2026/01/02/00/a", "2");
  spoke.put("db/t/2025/01/02/00/z", "4");
  spoke.put("b", "1", new Date("2026-06-01"));
  spoke.put("y", "3", new Date("2025-06-01"));
  await discover(spoke);
  await spoke.sync();
  const arrived = await recordTables(hub.node.db).selectFrom("artifacts").select("path").orderBy("id").execute();
  expect(arrived.map(({ path }) => String(onHub(hub, path)))).toEqual(["1", "2", "3", "4"]);
});

test("a file copied in two halves ships once and whole; clutter and unfinished names never do", async () => {
  let now = Date.now();
  const system = { clock: { ...realSystem.clock, now: () => now } };
  const { hub, spoke } = await pair({
    mode: "daemon",
    system,
    settings: { "discovery.settle": "1h", "discovery.interval": "20ms" },
  });
  for (const name of [".DS_Store", "a/._x.parquet", "Thumbs.db", "System Volume Information/x", "x.part", "y.TMP"]) {
    spoke.put(name, "no", new Date(0));
  }
  spoke.put("copy.bin", "first half, ", new Date(now));
  await eventually("the file to be noticed", async () => (await spoke.status()).settling === 1);
  fs.appendFileSync(spoke.data("copy.bin"), "second half");
  expect(await spoke.status()).toMatchObject({ pending: 0, synced: 0 });
  now += 2 * 3_600_000;
  await eventually("the file to arrive", async () => (await spoke.status()).synced === 1);
  expect(fs.readdirSync(hub.data("ship"))).toEqual(["copy.bin"]);
  expect(String(onHub(hub, "copy.bin"))).toBe("first half, second half");
});

test("sync waits for a fresh file, even one dated in the future", async () => {
  const { spoke } = await pair({ settings: { "discovery.settle": "300ms" } });
  spoke.put("now", "1", new Date());
  spoke.put("future", "2", new Date("2099-01-01"));
  expect(await spoke.sync()).toMatchObject({ sent: 2 });
});

test("a file that cannot be shipped is named, and stops nothing else", async () => {
  const { spoke } = await pair();
  spoke.put("good", "1");
  spoke.put("line\nbreak", "2");
  fs.symlinkSync(spoke.data("good"), spoke.data("link"));
  const result = await spoke.sync();
  expect(result.sent).toBe(1);
  expect(result.unshippable.map(({ path }) => path).sort()).toEqual(["line\nbreak", "link"]);
});

test("other content under a delivered path is a conflict: both are kept, and settling it reaches the spoke", async () => {
  const { hub, spoke } = await pair();
  spoke.put("a/b.txt", "first", new Date(0));
  await spoke.sync();
  spoke.put("a/b.txt", "other", new Date(0));
  expect(await spoke.sync()).toMatchObject({
    failed: 1,
    conflicts: [{ path: "a/b.txt", their_sha256: sha256("first") }],
  });
  expect(String(onHub(hub, "a/b.txt"))).toBe("first");
  const [kept] = fs.readdirSync(`${hub.dir}/conflicts/ship`);
  expect(fs.readFileSync(`${hub.dir}/conflicts/ship/${kept}`, "utf8")).toBe("other");
  expect(await coverage(hub)).toMatchObject({ declared: 2, held: 1, conflicts: 1, missing: 0 });

  await hub.node.committer.resolveConflict("ship", "a/b.txt", sha256("other"));
  expect(await spoke.sync()).toMatchObject({ failed: 0, conflicts: [] });
  expect(await spoke.status()).toMatchObject({ synced: 2 });
});

test("a vanished file is skipped and recorded as lost, and ships if it comes back", async () => {
  const { hub, spoke } = await pair();
  spoke.put("gone", "1");
  spoke.put("stays", "2");
  await discover(spoke);
  fs.rmSync(spoke.data("gone"));
  expect(await spoke.sync()).toMatchObject({ sent: 1, skipped: 1, failed: 0 });
  expect(await outbox(spoke, "skipped")).toMatchObject([
    { path: "gone", last_error: expect.stringContaining("vanished") },
  ]);
  expect(await coverage(hub)).toMatchObject({ declared: 2, held: 1, lost: 1, missing: 0 });

  spoke.put("gone", "1");
  expect(await spoke.sync()).toMatchObject({ sent: 1, discovered: 0 });
  expect(await coverage(hub)).toMatchObject({ declared: 2, held: 2, lost: 0 });
});

test("a file that the hub refuses for good fails alone, and can be dismissed and requeued", async () => {
  const { hub, spoke } = await pair({}, { settings: { "receive.max_artifact": "1MB" } });
  spoke.put("a", "1");
  spoke.put("huge", noise(30e6));
  spoke.put("large", noise(2e6));
  spoke.put("z", "2");
  expect(await spoke.sync()).toMatchObject({ sent: 2, failed: 2 });
  expect((await outbox(spoke, "failed"))[0].last_error).toContain("receive.max_artifact");
  expect(await coverage(hub)).toMatchObject({ declared: 4, held: 2, missing: 2 });

  const steer = (verb, body) => spoke.call("POST", `/api/v1/spoke-sync/ledger/${verb}`, body);
  await expect(steer("dismiss", { path: "nope" })).rejects.toMatchObject({ status: 404 });
  expect(await steer("dismiss", { path: "huge" })).toEqual({ dismissed: 1 });
  await hub.start({ "receive.max_artifact": "1GB" });
  expect(await steer("requeue", { all: true })).toEqual({ requeued: 1 });
  expect(await spoke.sync()).toMatchObject({ sent: 1, failed: 0 });
  expect(await coverage(hub)).toMatchObject({ held: 3, lost: 1, missing: 0 });
});

test("status gives the age of the oldest unsent data and why it waits", async () => {
  const { spoke } = await pair({ settings: offline });
  spoke.put("old", "12345", new Date(Date.now() - 3_600_000));
  await discover(spoke);
  expect(await spoke.status()).toMatchObject({ pending: 1, pending_bytes: 5, waiting: { reason: "no_daemon" } });
  await expect(spoke.sync()).rejects.toMatchObject({ code: "link_down", exitCode: 2 });
  const status = await (await spoke.start()).status();
  expect(status.waiting).toMatchObject({ reason: "link_down", remedy: expect.any(String) });
  expect(status.oldest_unsent_seconds).toBeGreaterThanOrEqual(3600);
});

test.each([-Date.now(), 73 * 365 * 86_400_000])(
  "a spoke whose clock is off by %i ms syncs, and the hub shows it",
  async (offset) => {
    const { hub, spoke } = await pair({ system: withClockOff(() => offset), settings: { "discovery.settle": "50ms" } });
    spoke.put("a", noise(1e6));
    expect(await spoke.sync()).toMatchObject({ sent: 1 });
    expect(Math.abs((await coverage(hub)).clock_skew_ms - offset)).toBeLessThan(60_000);
  },
);

test("a hub restored from an old copy gets back what it lost, unasked", async () => {
  const { site, hub, spoke } = await pair();
  spoke.put("before", "1");
  await spoke.sync();
  await hub.stop();
  fs.cpSync(hub.dir, site.path("copy"), { recursive: true });
  await hub.start();
  spoke.put("after", "2");
  await spoke.sync();
  await hub.stop();
  fs.rmSync(hub.dir, { recursive: true });
  fs.renameSync(site.path("copy"), hub.dir);
  await hub.start();
  expect(await spoke.sync()).toMatchObject({ sent: 1 });
  expect(await coverage(hub)).toMatchObject({ held: 2, missing: 0, unseen_entries: 0 });
});

test("a cloned spoke forks its ledger, and the hub keeps what both wrote", async () => {
  const { site, hub, spoke } = await pair();
  spoke.put("shared", "0");
  await spoke.sync();
  await spoke.stop();
  fs.cpSync(spoke.dir, site.path("clone"), { recursive: true, preserveTimestamps: true });
  const clone = await openSpoke(site, site.path("clone"));
  await spoke.start();
  for (const round of [1, 2]) {
    spoke.put(`original${round}`, "1");
    clone.put(`clone${round}`, "2");
    for (const one of [spoke, clone]) expect(await one.sync()).toMatchObject({ sent: 1, failed: 0 });
  }
  expect(clone.node.ledger.epoch).not.toBe(spoke.node.ledger.epoch);
  expect(await coverage(hub)).toMatchObject({ declared: 5, held: 5, unseen_entries: 0 });
  for (const one of [hub, clone]) expect(await one.call("POST", "/api/v1/verify")).toMatchObject({ ok: true });
});

test("verify names a changed file and a changed ledger entry, on either role", async () => {
  const { hub, spoke } = await pair();
  for (const name of ["a", "b", "c"]) spoke.put(name, name);
  await spoke.sync();
  for (const [node, file, table] of [
    [hub, hub.data("ship/b"), "entries"],
    [spoke, spoke.data("b"), "ledger"],
  ]) {
    expect(await node.call("POST", "/api/v1/verify")).toMatchObject({
      ok: true,
      checked: { artifacts: 3, ledger_entries: 3 },
    });
    await node.stop();
    fs.writeFileSync(file, "x");
    new Database(`${node.dir}/state/hubward.db`).exec(`update ${table} set text = replace(text, '"c"', '"d"')`).close();
    const { problems } = await (await node.start()).call("POST", "/api/v1/verify");
    expect(problems.map(({ subject }) => subject)).toEqual([
      expect.stringContaining("ledger"),
      expect.stringMatching(/\/b$/),
    ]);
  }
});

function commitRows(spoke, path, alongside) {
  const file = `${spoke.dir}/work/out`;
  fs.writeFileSync(file, "rows");
  return spoke.node.commit({ files: [{ file, path, sha256: sha256("rows"), size: 4 }], alongside });
}

test("a commit that fails leaves nothing, and one cut short after its transaction is finished at the next start", async () => {
  let failMoves = false;
  const rename = (from, to) =>
    failMoves && to.includes("/data/") ? Promise.reject(new Error("cut")) : realSystem.disk.rename(from, to);
  const { hub, spoke } = await pair({ system: { disk: { ...realSystem.disk, rename } } });
  await expect(commitRows(spoke, "t/out", () => Promise.reject(new Error("no cursor")))).rejects.toThrow("no cursor");
  expect(await spoke.sync()).toMatchObject({ discovered: 0, sent: 0 });
  failMoves = true;
  await commitRows(spoke, "t/out");
  expect(fs.existsSync(spoke.data("t/out"))).toBe(false);
  failMoves = false;
  expect(await (await spoke.start()).sync()).toMatchObject({ sent: 1 });
  expect(String(onHub(hub, "t/out"))).toBe("rows");
});

test("a committed file moves only into folders that a power cut cannot take", async () => {
  const steps = [];
  const record =
    (name) =>
    (...targets) => {
      steps.push(`${name} ${targets.at(-1).split("/data")[1]}`);
      return realSystem.disk[name](...targets);
    };
  const disk = { ...realSystem.disk, sync: record("sync"), rename: record("rename") };
  const { spoke } = await pair({ system: { disk } });
  await commitRows(spoke, "plant/pumps/out");
  const move = steps.indexOf("rename /plant/pumps/out");
  expect(steps.slice(0, move)).toEqual(expect.arrayContaining(["sync ", "sync /plant"]));
  expect(steps.slice(move)).toContain("sync /plant/pumps");
});

test("a file that vanishes as it moves into data/ is recorded as lost", async () => {
  const rename = async (from, to) => (to.includes("/data/") ? fs.rmSync(from) : realSystem.disk.rename(from, to));
  const { hub, spoke } = await pair({ system: { disk: { ...realSystem.disk, rename } } });
  await commitRows(spoke, "t/out");
  const { outbox, files } = spoke.node.delivery;
  const [row] = await outbox.next(1);
  // As a sender has the row, if it read the outbox before the move.
  expect(await files.isIntact({ ...row, fingerprint: "" })).toBe(false);
  await spoke.sync();
  expect(await coverage(hub)).toMatchObject({ missing: 0, lost: 1 });
});

test("a file that was cut short after its delivery is recorded as lost when it is wanted again", async () => {
  const { spoke } = await pair();
  await commitRows(spoke, "t/out");
  const { outbox, files } = spoke.node.delivery;
  const current = async () => (await outbox.onPaths(spoke.node.db, ["t/out"]))[0];
  await spoke.sync();
  fs.truncateSync(spoke.data("t/out"), 1);
  await files.recheck(await current());
  const { seq } = await current();
  expect(await outbox.reopen(spoke.node.db, [[seq, seq]])).toBe(1);
  expect(await files.isIntact(await current())).toBe(false);
  expect(await current()).toMatchObject({ state: "skipped", last_error: expect.stringContaining("damaged") });
});

test("an idle daemon's heartbeats write nothing", async () => {
  const settings = { "sync.heartbeat": "20ms", "discovery.interval": "20ms" };
  const { spoke } = await pair({ mode: "daemon", settings, system: withClockOff(() => 10_000) });
  spoke.put("a/b", "1");
  await eventually("the sync", async () => (await spoke.status()).synced === 1);
  const heartbeats = async (count) => {
    const target = spoke.node.uplink.sender.totals.contacts + count;
    await eventually("heartbeats", () => spoke.node.uplink.sender.totals.contacts >= target);
  };
  await Promise.all([heartbeats(3), setTimeout(200)]);
  const log = () => fs.statSync(`${spoke.dir}/state/hubward.db-wal`).mtimeMs;
  const before = log();
  await heartbeats(10);
  expect(log()).toBe(before);
});
