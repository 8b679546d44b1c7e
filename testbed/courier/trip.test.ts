import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { decodeJoinCode } from "../../protocol/join-code.js";
import { joinHub } from "../../spoke/init.js";
import { noise } from "../harness/fixture.js";
import { openSpoke, withClockOff } from "../harness/nodes.js";
import { putFile } from "../harness/site.js";
import {
  ackFrom,
  differing,
  exportTo,
  filesUnder,
  fleet,
  flip,
  importFrom,
  leftovers,
  listed,
  putAll,
  revert,
} from "./fixture.js";

const day = 86_400_000;

test.each([false, true])("a spoke that has never been online delivers by drive (sealed: %s)", async (seal) => {
  const { hub, spoke, drive } = await fleet({
    hub: { settings: { "receive.network": false } },
    spoke: { settings: { "sync.enabled": false } },
  });
  const files = { empty: "", "a/b.txt": "hello", "video/x.bin": noise(17_000_000) };
  putAll(spoke, files);
  const { bundle_id, ...exported } = await exportTo(spoke, drive(), { seal });
  expect(exported).toMatchObject({ exported: true, files: 3, bytes: 17_000_005, left: { artifacts: 0, bytes: 0 } });
  expect(await spoke.status()).toMatchObject({ exported: 3, synced: 0, unanswered_bundles: [{ bundle_id }] });
  expect(await ackFrom(spoke, drive())).toMatchObject({ applied: false });
  expect(await exportTo(spoke, drive("other"))).toMatchObject({ exported: false, reason: "nothing to export" });

  expect(await importFrom(hub, drive())).toMatchObject({ imported: true, bundle_id, spoke_id: "ship", committed: 3 });
  expect(differing(hub, "ship", files)).toEqual([]);
  expect(await hub.status()).toMatchObject({ spokes: [{ held: 3, missing: 0, unseen_entries: 0 }] });
  expect(await hub.node.registry.get("ship")).toMatchObject({ last_route: `bundle:${bundle_id}` });

  expect(await ackFrom(spoke, drive())).toMatchObject({ applied: true, bundle_id, hub_id: "hub", synced: 3 });
  expect(await spoke.status()).toMatchObject({ exported: 0, synced: 3, unanswered_bundles: [] });
  expect(await exportTo(spoke, drive())).toMatchObject({ exported: false, cleared: [bundle_id] });
  expect(fs.readdirSync(drive())).toEqual([]);
  expect(leftovers(hub)).toEqual([]);
});

test("a guard can inspect a bundle with cat, tar and sha256sum", async () => {
  const { spoke, drive } = await fleet();
  putAll(spoke, { "logs/one.txt": "first", "logs/two.txt": "second" });
  const { dir } = await exportTo(spoke, drive());
  const run = (command) => execFileSync("sh", ["-c", command], { cwd: dir, encoding: "utf8" });
  expect(run("sha256sum -c SHA256SUMS || shasum -a 256 -c SHA256SUMS")).toBe("entries.jsonl: OK\npack-0001.tar: OK\n");
  expect(run("tar tf pack-0001.tar")).toBe("ledger/1-2.jsonl\nartifacts/1\nartifacts/2\n");
  expect(run("cat manifest.txt")).toContain('"spoke_id": "ship"');
  const { seq } = JSON.parse(run("grep logs/two.txt entries.jsonl"));
  expect(run(`tar xOf pack-0001.tar artifacts/${seq}`)).toBe("second");
});

test("bundles.seal leaves no name and no content on the drive, before or after the import", async () => {
  const { hub, addSpoke, drive } = await fleet({ hub: { id: "headquarters" } });
  const spoke = await addSpoke("submarine", { settings: { "bundles.seal": true } });
  spoke.put("positions/today.csv", "latitude,longitude");
  await expect(exportTo(spoke, drive(), { format: "arc" })).rejects.toMatchObject({ code: "bad_format" });
  await exportTo(spoke, drive(), { seal: false });
  await importFrom(hub, drive());
  const all = filesUnder(drive()).map((name) => name + fs.readFileSync(path.join(drive(), name), "latin1"));
  expect(all).toHaveLength(5);
  expect(all.join()).not.toMatch(/submarine|headquarters|positions|latitude|ledger/);
  expect(await ackFrom(spoke, drive())).toMatchObject({ synced: 1 });
});

test("what fits goes by priority, then newest first, and the rest is counted", async () => {
  const priorities = [{ path: "alarms/**", priority: "urgent" }];
  const { hub, spoke, drive } = await fleet({ spoke: { settings: { priorities } } });
  const ages = { "alarms/old": 9, "bulk/newest": 1, "bulk/newer": 2, "bulk/older": 3, "bulk/oldest": 4 };
  for (const [name, days] of Object.entries(ages))
    spoke.put(name, noise(100_000, days), new Date(Date.now() - days * day));
  const first = await exportTo(spoke, drive("one"), { max_size: "350kB" });
  expect(listed(first.dir).sort()).toEqual(["alarms/old", "bulk/newer", "bulk/newest"]);
  expect(first.left).toEqual({ artifacts: 2, bytes: 200_000 });
  expect(
    filesUnder(first.dir).reduce((sum, name) => sum + fs.statSync(path.join(first.dir, name)).size, 0),
  ).toBeLessThan(350_000);
  expect(listed((await exportTo(spoke, drive("two"), { limit: 1 })).dir)).toEqual(["bulk/older"]);
  await expect(exportTo(spoke, drive("tiny"), { max_size: "5kB" })).rejects.toMatchObject({ code: "drive_full" });
  expect(fs.readdirSync(drive("tiny"))).toEqual([]);

  // The first drive never arrives, and the second tells the hub so.
  await importFrom(hub, drive("two"));
  expect(await hub.call("GET", "/api/v1/bundle-import/history/ship")).toMatchObject({
    spoke_id: "ship",
    limit: 100,
    bundles: [{ file_count: 1, bytes_total: 100_000, conflicts: 0 }],
    gaps: [{ spoke_id: "ship", missing: 4 }],
  });
});

test("a file larger than a drive spans several, which may arrive in any order", async () => {
  const { hub, spoke, drive } = await fleet({ spoke: { settings: { "bundles.pack_size": "512KiB" } } });
  const files = { "survey.bin": noise(5_000_000) };
  putAll(spoke, files);
  for (const name of ["a", "b"]) await exportTo(spoke, drive(name), { max_size: "2MB" });
  expect(await spoke.status()).toMatchObject({ pending: 1, exported: 0 });
  expect(await exportTo(spoke, drive("c"), { max_size: "2MB" })).toMatchObject({ left: { artifacts: 0 } });
  expect(await spoke.status()).toMatchObject({ pending: 0, exported: 1 });
  const sizes = filesUnder(drive("")).map((name) => fs.statSync(path.join(drive(""), name)).size);
  expect(Math.max(...sizes)).toBeLessThan(530_000);

  for (const name of ["c", "a"]) expect(await importFrom(hub, drive(name))).toMatchObject({ committed: 0, partial: 1 });
  expect(filesUnder(hub.data())).toEqual([]);
  for (const name of ["a", "c"]) await ackFrom(spoke, drive(name));
  expect(await spoke.status()).toMatchObject({ exported: 1 });

  // Drive b is lost. Only its bytes go again.
  const { unanswered_bundles } = await spoke.status();
  const [lost] = unanswered_bundles as { bundle_id: string; bytes: number }[];
  expect(await revert(spoke, lost?.bundle_id)).toMatchObject({ reverted: 1 });
  expect(await exportTo(spoke, drive("a"))).toMatchObject({ bytes: lost?.bytes, left: { artifacts: 0 } });
  expect(await importFrom(hub, drive("a"))).toMatchObject({ committed: 1 });
  expect(differing(hub, "ship", files)).toEqual([]);
  expect(await ackFrom(spoke, drive("a"))).toMatchObject({ synced: 1 });
});

test("one small drive, going back and forth, empties any backlog", async () => {
  const { hub, spoke, drive } = await fleet({ spoke: { settings: { "bundles.max_size": "1MB" } } });
  const files = Object.fromEntries([2_500_000, 10, 300_000, 900_000, 0].map((size, n) => [`f${n}`, noise(size, n)]));
  putAll(spoke, files);
  let trips = 0;
  for (; (await exportTo(spoke, drive())).exported; trips++) {
    expect(fs.readdirSync(drive())).toHaveLength(1);
    await importFrom(hub, drive());
  }
  expect(trips).toBeLessThanOrEqual(6);
  expect(differing(hub, "ship", files)).toEqual([]);
  expect(await spoke.status()).toMatchObject({ synced: 5 });
});

test("awkward names round-trip, never reach the drive, and clutter is ignored", async () => {
  const { hub, spoke, drive } = await fleet();
  const names = ["Temp/x", "temp/x", "03:04:05.csv", "a?b", "CON", "\u00e9", "e\u0301", 'back\\slash "quoted"'];
  const files = Object.fromEntries(names.map((name) => [name, `in ${name}`]));
  putAll(spoke, files);
  const { dir } = await exportTo(spoke, drive());
  expect(filesUnder(drive()).join("")).toMatch(/^[\w./-]+$/);
  for (const folder of [drive(), dir]) {
    for (const name of [".DS_Store", "._pack-0001.tar", "Thumbs.db", "System Volume Information/IndexerVolumeGuid"]) {
      putFile(path.join(folder, name), "clutter");
    }
  }
  putFile(path.join(drive(), "holiday/manifest.json"), "{}");
  expect(await importFrom(hub, drive())).toMatchObject({ committed: names.length });
  expect(differing(hub, "ship", files)).toEqual([]);
});

test("a repeat import changes nothing and writes the ack again; a lost ack heals on the next trip", async () => {
  const { hub, spoke, drive } = await fleet();
  spoke.put("one", "1");
  const first = await exportTo(spoke, drive("a"));
  await importFrom(hub, drive("a"));
  fs.rmSync(path.join(first.dir, "ack.txt"));
  const repeat = await hub.fetch("POST", "/api/v1/bundle-import", { path: first.dir });
  expect([repeat.status, await repeat.json()]).toMatchObject([409, { imported: false, reason: "already imported" }]);
  expect(fs.existsSync(path.join(first.dir, "ack.txt"))).toBe(true);
  expect(await hub.call("GET", "/api/v1/bundle-import/history")).toMatchObject({ bundles: [{}] });

  spoke.put("two", "2");
  expect(await exportTo(spoke, drive("b"))).toMatchObject({ files: 1 });
  await importFrom(hub, drive("b"));
  expect(await ackFrom(spoke, drive("b"))).toMatchObject({ synced: 2 });
  // The older ack, which knows nothing of the second file, turns up after all.
  expect(await ackFrom(spoke, drive("a"))).toMatchObject({ applied: true, synced: 0 });
  expect(await spoke.status()).toMatchObject({ synced: 2, pending: 0, unanswered_bundles: [] });
});

test("with nothing new, a later trip still brings a lost ack back", async () => {
  let offset = 0;
  const { hub, spoke, drive } = await fleet({ spoke: { system: withClockOff(() => offset) } });
  spoke.put("one", "1");
  await exportTo(spoke, drive("lost"));
  await importFrom(hub, drive("lost"));
  offset = 2 * day;
  expect(await exportTo(spoke, drive())).toMatchObject({ exported: true, files: 0 });
  await importFrom(hub, drive());
  expect(await ackFrom(spoke, drive())).toMatchObject({ synced: 1 });
});

test("a drive outlives a rotation, never a revocation", async () => {
  const { hub, spoke, drive } = await fleet();
  for (const name of ["a", "b", "c"]) {
    spoke.put(name, name);
    await exportTo(spoke, drive(name));
  }
  const rotate = () => hub.call<{ join: string }>("POST", "/api/v1/sync-spokes/ship/rotate");
  // The hub has never heard from it, so the old secret is all that speaks for this drive.
  await rotate();
  expect(await importFrom(hub, drive("a"))).toMatchObject({ committed: 1 });
  // From then on its key does, however many secrets come and go.
  for (let count = 0; count < 5; count++) await rotate();
  const { join } = await rotate();
  expect(await importFrom(hub, drive("b"))).toMatchObject({ committed: 1 });
  await spoke.stop();
  await joinHub(spoke.dir, spoke.system, decodeJoinCode(join));
  expect(await ackFrom(await spoke.start(), drive("b"))).toMatchObject({ synced: 2 });

  await hub.call("POST", "/api/v1/sync-spokes/ship/disable");
  await expect(importFrom(hub, drive("c"))).rejects.toMatchObject({ code: "spoke_disabled", status: 422 });
  await hub.call("DELETE", "/api/v1/sync-spokes/ship");
  await expect(importFrom(hub, drive("c"))).rejects.toMatchObject({ code: "unknown_spoke", status: 422 });
  await hub.invite("ship");
  await expect(importFrom(hub, drive("c"))).rejects.toMatchObject({ code: "bad_mac", status: 422 });
});

test("a lost drive's artifacts are freed by revert or by time, and nothing doubles when it turns up", async () => {
  let offset = 0;
  const { hub, spoke, drive } = await fleet({ spoke: { system: withClockOff(() => offset) } });
  putAll(spoke, { a: "1", b: "2" });
  const { bundle_id } = await exportTo(spoke, drive("first"));
  expect(await revert(spoke, bundle_id)).toEqual({ bundle_id, reverted: 2 });
  await expect(revert(spoke, "0".repeat(26))).rejects.toMatchObject({ status: 404 });
  expect(await exportTo(spoke, drive("second"))).toMatchObject({ files: 2 });
  offset = 44 * day;
  expect(await exportTo(spoke, drive("early"))).toMatchObject({ files: 0 });
  offset = 46 * day;
  expect(await exportTo(spoke, drive("third"))).toMatchObject({ files: 2 });
  expect(await importFrom(hub, drive(""))).toMatchObject({ committed: 2, already_present: 4 });
  expect(await ackFrom(spoke, drive("first"))).toMatchObject({ synced: 2 });
});

test("exported artifacts also go over a link that appears, and nothing doubles", async () => {
  const { hub, spoke, drive } = await fleet();
  putAll(spoke, { a: "1", b: noise(400_000) });
  const { bundle_id } = await exportTo(spoke, drive());
  expect(await spoke.sync()).toMatchObject({ sent: 2 });
  expect(await importFrom(hub, drive())).toMatchObject({ committed: 0, already_present: 2 });
  expect(await exportTo(spoke, drive())).toMatchObject({ exported: false, cleared: [bundle_id] });
  expect(await hub.status()).toMatchObject({ spokes: [{ held: 2 }] });
});

test("a conflict is kept on the hub and stays unacknowledged", async () => {
  const { hub, spoke, drive } = await fleet();
  spoke.put("log.txt", "first");
  await spoke.sync();
  putAll(spoke, { "log.txt": "second version", other: "x" });
  await exportTo(spoke, drive());
  expect(await importFrom(hub, drive())).toMatchObject({ committed: 1, conflicts: [{ path: "log.txt" }] });
  expect(await ackFrom(spoke, drive())).toMatchObject({ synced: 1, conflicts: [{ path: "log.txt" }] });
  expect(await spoke.status()).toMatchObject({ synced: 2, failed: 1 });
  expect(differing(hub, "ship", { "log.txt": "first" })).toEqual([]);
});

test("an artifact that the hub will not take fails alone", async () => {
  const { hub, spoke, drive } = await fleet({ hub: { settings: { "receive.max_artifact": "1kB" } } });
  putAll(spoke, { small: "x", large: noise(2000) });
  await exportTo(spoke, drive());
  expect(await importFrom(hub, drive())).toMatchObject({ committed: 1, warnings: [expect.stringContaining("large")] });
  await ackFrom(spoke, drive());
  expect(await spoke.status()).toMatchObject({ synced: 1, failed: 1, exported: 0 });
});

test("one drive serves many spokes, and each touches only its own", async () => {
  const { hub, spoke, addSpoke, drive } = await fleet();
  const spokes = [spoke, await addSpoke("truck", { settings: { "bundles.seal": true } }), await addSpoke("plant")];
  for (const one of spokes) {
    one.put("id", one.node.id);
    await exportTo(one, drive(one === spoke ? "usb/by/vessel" : "usb"));
  }
  expect(await importFrom(hub, drive())).toMatchObject({ committed: 3, bundles: [{}, {}, {}] });
  for (const [done, one] of spokes.entries()) {
    expect(filesUnder(drive()).filter((name) => name.includes("ack."))).toHaveLength(3 - done);
    expect(await exportTo(one, drive())).toMatchObject({
      acks: { synced: 1, refused: [] },
      cleared: [expect.any(String)],
    });
  }
});

test.each([false, true])("acks can travel apart from a read-only drive (sealed: %s)", async (seal) => {
  const { hub, spoke, drive } = await fleet();
  spoke.put("a", "1");
  await exportTo(spoke, drive("disc"), { seal });
  const before = filesUnder(drive("disc"));
  const { bundles } = await importFrom(hub, drive("disc"), { ack_to: path.join(drive("stick"), "acks") });
  expect(filesUnder(drive("disc"))).toEqual(before);
  const mailed = path.join(drive("mail"), `Ack (1)${seal ? ".sealed" : ".TXT"}`);
  fs.copyFileSync(bundles[0]?.ack ?? "", mailed);
  expect(await ackFrom(spoke, mailed)).toMatchObject({ synced: 1 });
  expect(await ackFrom(spoke, drive("stick"))).toMatchObject({ applied: true });
});

test("a file that rotted in the queue is recorded as lost, and the rest ships", async () => {
  const { hub, spoke, drive } = await fleet({ spoke: { settings: { "bundles.pack_size": "256KiB" } } });
  const good = { good: "fine", alsoGood: noise(600_000) };
  putAll(spoke, { ...good, small: "rotten", large: noise(700_000, 1), gone: "x" });
  await spoke.node.gather(new AbortController().signal);
  fs.rmSync(spoke.data("gone"));
  // Rot changes no timestamp.
  for (const row of await spoke.node.outbox.onPaths(spoke.node.db, ["small", "large"])) {
    flip(spoke.data(row.path), 3);
    const { size, mtimeMs, ctimeMs } = fs.statSync(spoke.data(row.path));
    await spoke.node.outbox.setFingerprint(spoke.node.db, row.seq, `${size}:${mtimeMs}:${ctimeMs}`);
  }
  expect(await exportTo(spoke, drive())).toMatchObject({ skipped: 3 });
  await importFrom(hub, drive());
  expect(filesUnder(hub.data("ship"))).toEqual(["alsoGood", "good"]);
  expect(differing(hub, "ship", good)).toEqual([]);
  expect(await hub.status()).toMatchObject({ spokes: [{ held: 2, lost: 3, missing: 0 }] });
});

test.each([1970, 2099])("a clock that says %d still delivers, and the hub shows the skew", async (year) => {
  const off = Date.UTC(year, 0, 2) - Date.now();
  const { hub, spoke, drive } = await fleet({ spoke: { system: withClockOff(() => off) } });
  spoke.put("a", "1", new Date(0));
  await spoke.start({ "discovery.settle": "10ms" });
  await exportTo(spoke, drive());
  await importFrom(hub, drive());
  expect(await ackFrom(spoke, drive())).toMatchObject({ synced: 1 });
  const { clock_skew_ms, heard_through } = await hub.node.registry.get("ship");
  expect((clock_skew_ms ?? 0) / off).toBeCloseTo(1);
  // Such a clock cannot say when the drive was written, so the drive vouches for no recent time.
  expect(heard_through ?? 0).toBeLessThan(Date.UTC(1971, 0));
});

test("a clone learns of its fork from the ack, and both copies' data arrives", async () => {
  const { site, hub, spoke, drive } = await fleet();
  await spoke.stop();
  fs.cpSync(spoke.dir, site.path("clone"), { recursive: true, filter: (file) => !fs.lstatSync(file).isSocket() });
  const clone = await openSpoke(site, site.path("clone"));
  (await spoke.start()).put("original", "1");
  clone.put("cloned", "2");
  await exportTo(spoke, drive("a"));
  await exportTo(clone, drive("b"));
  await importFrom(hub, drive("a"));
  await expect(importFrom(hub, drive("b"))).rejects.toMatchObject({ code: "ledger_fork" });
  expect(filesUnder(hub.data("ship"))).toEqual(["original"]);
  expect(await exportTo(clone, drive("b"))).toMatchObject({ files: 1, acks: { synced: 0 } });
  await importFrom(hub, drive("b"));
  expect(await ackFrom(clone, drive("b"))).toMatchObject({ synced: 1 });
  expect(filesUnder(hub.data("ship"))).toEqual(["cloned", "original"]);
});

test("a hub restored from a backup gets what it lost, by drive alone", async () => {
  const { site, hub, spoke, drive } = await fleet();
  await hub.stop();
  fs.cpSync(hub.dir, site.path("backup"), { recursive: true, filter: (file) => !fs.lstatSync(file).isSocket() });
  spoke.put("old", "1");
  await exportTo(spoke, drive());
  await importFrom(await hub.start(), drive());
  await hub.stop();
  fs.rmSync(hub.dir, { recursive: true });
  fs.renameSync(site.path("backup"), hub.dir);
  await hub.start();
  spoke.put("new", "2");
  while ((await exportTo(spoke, drive())).exported) await importFrom(hub, drive());
  expect(differing(hub, "ship", { old: "1", new: "2" })).toEqual([]);
  expect(await spoke.status()).toMatchObject({ synced: 2 });
});

test("paths must lie in an allowed directory, after links, and never in the node's own", async () => {
  const { site, hub, spoke, drive } = await fleet();
  spoke.put("a", "1");
  fs.mkdirSync(site.path("media-elsewhere"));
  fs.symlinkSync(site.path("media-elsewhere"), path.join(drive(), "link"));
  const outside = [site.path("media-elsewhere"), path.join(drive(), "link/new"), `${drive()}/../../media-elsewhere`];
  const refusal = { code: "path_not_allowed", status: 400 };
  for (const target of outside) {
    await expect(exportTo(spoke, target)).rejects.toMatchObject(refusal);
    await expect(ackFrom(spoke, target)).rejects.toMatchObject(refusal);
    await expect(importFrom(hub, target)).rejects.toMatchObject(refusal);
    await expect(importFrom(hub, drive(), { ack_to: target })).rejects.toMatchObject(refusal);
  }
  expect(fs.readdirSync(site.path("media-elsewhere"))).toEqual([]);
  await expect(exportTo(spoke, "relative")).rejects.toMatchObject({ status: 400 });
  await expect(importFrom(hub, drive())).rejects.toMatchObject({ code: "no_bundle" });

  for (const node of [spoke, hub]) await node.start({ "bundles.allowed_dirs": [site.root] });
  await expect(exportTo(spoke, spoke.data("out"))).rejects.toMatchObject(refusal);
  await expect(importFrom(hub, hub.dir)).rejects.toMatchObject(refusal);
});
