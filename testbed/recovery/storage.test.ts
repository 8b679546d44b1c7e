import fs from "node:fs";
import { expect, test } from "vitest";
import { admitUpload } from "../../hub/receive/room.js";
import { sha256 } from "../../protocol/crypto.js";
import { realSystem } from "../../src/platform/system/system.js";
import { filesUnder, fleet } from "../courier/fixture.js";
import { noise } from "../harness/fixture.js";
import { coverage, snapshot } from "./fixture.js";

/** Commits a megabyte as a pipeline would. */
function write(spoke, name, priority) {
  const [file, bytes] = [`${spoke.dir}/work/output`, noise(1e6)];
  fs.writeFileSync(file, bytes);
  return spoke.node.commit({ files: [{ file, path: name, sha256: sha256(bytes), size: bytes.length, priority }] });
}

const names = Array.from({ length: 20 }, (_, n) => String(n).padStart(2, "0"));
const withQuota = (policy) =>
  fleet({ spoke: { settings: { "storage.quota": "5MB", ...(policy && { "storage.when_full": policy }) } } });

test("by default a full quota refuses, and room comes back with the receipts", async () => {
  const { hub, spoke } = await withQuota();
  for (const name of names.slice(0, 5)) await write(spoke, name);
  await expect(write(spoke, "05")).rejects.toMatchObject({ code: "quota_full", retryable: true });
  expect(await spoke.status()).toMatchObject({ healthy: false, pending: 5, skipped: 0 });
  await spoke.sync();
  expect(await spoke.status()).toMatchObject({ healthy: true });
  await write(spoke, "05");
  expect(filesUnder(spoke.data())).toEqual(names.slice(1, 6));
  await spoke.sync();
  expect(await coverage(hub)).toMatchObject({ held: 6, lost: 0 });
});

test.for([
  ["drop_oldest", names.slice(15)],
  ["drop_lowest_priority", ["00", "01", ...names.slice(17)]],
])("%s keeps to the quota, and each drop is a loss record", async ([policy, kept]) => {
  const { hub, spoke } = await withQuota(policy);
  for (const name of names) await write(spoke, name, name < "02" ? "high" : undefined);
  expect(filesUnder(spoke.data())).toEqual(kept);
  expect(await spoke.status()).toMatchObject({
    healthy: false,
    problems: ["15 artifacts had to be dropped for want of room."],
    storage: { used_bytes: 5e6 },
  });
  await spoke.sync();
  expect(await coverage(hub)).toMatchObject({ declared: 20, held: 5, lost: 15 });
  expect(await spoke.status()).toMatchObject({ healthy: true });
});

test("a file that can never fit is dropped alone", async () => {
  const { spoke } = await withQuota("drop_oldest");
  for (const name of names.slice(0, 3)) await write(spoke, name);
  spoke.put("large", noise(6e6));
  await spoke.node.gather(new AbortController().signal);
  await spoke.node.storage.tidy();
  expect(filesUnder(spoke.data())).toEqual(names.slice(0, 3));
});

test("with no daemon, `sync` sends all that others put in data/, and then keeps to the quota", async () => {
  const { hub, spoke } = await withQuota("drop_oldest");
  for (const name of names.slice(0, 4)) spoke.put(name, noise(2e6));
  await spoke.sync();
  expect(filesUnder(spoke.data())).toHaveLength(2);
  expect(await coverage(hub)).toMatchObject({ held: 4, lost: 0 });
});

test("a hub over its quota turns deliveries away as worth retrying", async () => {
  // The spoke waits as long as the hub asks before it gives up.
  const clock = {
    ...realSystem.clock,
    sleep: (ms, signal) => realSystem.clock.sleep(ms > 9000 && ms <= 15_000 ? 1 : ms, signal),
  };
  const settings = { "storage.quota": "1.5MB" };
  const { hub, spoke } = await fleet({ hub: { settings }, spoke: { system: { clock } } });
  for (const name of names.slice(0, 3)) {
    await write(spoke, name);
    await spoke.sync().catch((fault) => expect(fault).toMatchObject({ code: "quota_full", retryable: true }));
  }
  const { held } = await coverage(hub);
  expect(held).toBeLessThan(3);
  expect(await spoke.status()).toMatchObject({ failed: 0, pending: 3 - held });
});

test("unfinished uploads that fill a hub's quota keep a new one out, but not each other", async () => {
  const { node } = (await fleet({ hub: { settings: { "storage.quota": "1MB" } } })).hub;
  const [one, two, three] = ["a", "b", "c"].map((path) => ({ spoke: "ship-1", path, sha256: sha256(path) }));
  for (const upload of [one, two]) await node.store.staging.write(upload, 0, [noise(500_000)]);
  await expect(admitUpload(node, three, 0, 200_000)).rejects.toMatchObject({ code: "quota_full" });
  await admitUpload(node, one, 500_000, 200_000);
  await admitUpload(node, one, 0, 700_000);
  await expect(admitUpload(node, one, 500_000, 600_000)).rejects.toMatchObject({ code: "quota_full" });
});

test("a spoke's state stays bounded, and a hub that has lost pruned entries says so", async () => {
  let aheadMs = 0;
  const clock = { ...realSystem.clock, elapsed: () => realSystem.clock.elapsed() + aheadMs };
  const { site, hub, spoke } = await fleet({ spoke: { system: { clock } } });
  const rows = async (table) => (await spoke.node.db.selectFrom(table).selectAll().execute()).length;
  await spoke.sync();
  const restore = await snapshot(site, hub);
  for (let month = 0; month < 24; month++) {
    for (const name of names) spoke.put(`${month}/${name}`, name);
    await spoke.sync();
    aheadMs += 31 * 86_400_000;
    expect(Math.max(await rows("ledger"), await rows("outbox"))).toBeLessThan(8 * names.length);
  }
  expect(await coverage(hub)).toMatchObject({ declared: 480, held: 480, unseen_entries: 0, lost_entries: 0 });
  for (const one of [hub, spoke]) expect(await one.call("POST", "/api/v1/verify")).toMatchObject({ ok: true });

  await restore();
  await spoke.sync();
  const { held, lost, lost_entries, ...rest } = await coverage(hub);
  expect(rest).toMatchObject({ missing: 0, unseen_entries: 0 });
  expect(held).toBeGreaterThan(0);
  expect(held + lost + lost_entries).toBeGreaterThanOrEqual(480);
});
