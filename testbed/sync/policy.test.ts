import os from "node:os";
import { expect, test } from "vitest";
import { recordTables } from "../../hub/records/schema.js";
import { realSystem } from "../../src/platform/system/system.js";
import { noise, testSite } from "../harness/fixture.js";
import { startHub, startSpoke, withClockOff } from "../harness/nodes.js";
import { eventually } from "../harness/processes.js";

async function fleet(settings, options = {}, hubSettings = {}) {
  const site = testSite();
  const hub = await startHub(site, { settings: hubSettings });
  const link = await site.link(hub.url);
  return { site, hub, link, spoke: await startSpoke(site, hub, "ship", { url: link.url, settings, ...options }) };
}
const arrivals = async (hub) =>
  (await recordTables(hub.node.db).selectFrom("artifacts").select("path").orderBy("id").execute()).map(
    ({ path }) => path,
  );
const priorities = [
  { table: "plant.alarms", priority: "urgent" },
  { path: "video/**", priority: "low" },
];

test("priorities order the queue, and changed rules apply to what is already in it", async () => {
  const { hub, spoke } = await fleet({});
  spoke.put("plant/alarms/a.parquet", "1", new Date(1000));
  spoke.put("notes", "2", new Date(2000));
  spoke.put("video/v", "3", new Date(3000));
  await spoke.node.gather(new AbortController().signal);
  await (await spoke.start({ priorities })).sync();
  expect(await arrivals(hub)).toEqual(["plant/alarms/a.parquet", "notes", "video/v"]);
});

test("an urgent artifact overtakes a large upload under way, which loses nothing by it", async () => {
  const { hub, link, spoke } = await fleet({ priorities, "discovery.interval": "50ms" }, { mode: "daemon" });
  link.shape = { bitsPerSecond: 400_000 };
  spoke.put("video/v", noise(20e6));
  await eventually("the upload to start", () => link.up.bytes > 20_000);
  spoke.put("plant/alarms/a.parquet", "fire", new Date(0));
  await eventually("the alarm", async () => (await spoke.status()).synced === 1);
  expect(await arrivals(hub)).toEqual(["plant/alarms/a.parquet"]);
  link.shape = {};
  await eventually("the video", async () => (await spoke.status()).synced === 2);
  expect(link.up.bytes).toBeLessThan(20.1e6);
});

test("a link's lowest priority holds the rest back, while the hub learns that it exists", async () => {
  const { hub, spoke } = await fleet({ priorities, links: [{ name: "sat", lowest_priority: "normal" }] });
  spoke.put("video/v", "12345");
  spoke.put("notes", "1");
  expect(await spoke.sync()).toMatchObject({ sent: 1, held_back: { artifacts: 1, bytes: 5, reason: "priority" } });
  expect((await spoke.status()).waiting).toMatchObject({ reason: "priority", message: expect.stringContaining("sat") });
  expect((await hub.status()).spokes[0]).toMatchObject({ declared: 2, held: 1, missing: 1 });
});

test("a link is used only in its windows, by its own time zone", async () => {
  let offset = Date.parse("2027-01-05T12:00:00Z") - Date.now();
  const links = [{ name: "night", windows: ["22:00-06:00"], timezone: "Asia/Tokyo" }];
  const { link, spoke } = await fleet({ links }, { system: withClockOff(() => offset) });
  spoke.put("a", "1", new Date(0));
  expect(await spoke.sync()).toMatchObject({ sent: 0, held_back: { artifacts: 1, reason: "window" } });
  expect(link.bytes).toBe(0);
  offset += 3_600_000;
  expect(await spoke.sync()).toMatchObject({ sent: 1 });
});

test("a rate cap is kept", async () => {
  const { spoke } = await fleet({ links: [{ name: "sat", rate: "800kbit/s" }] });
  spoke.put("a", noise(150_000));
  expect((await spoke.sync()).duration_ms).toBeGreaterThan(1400);
});

test("a budget with no reserve counts every byte, survives restarts, and opens again the next day", async () => {
  let offset = Date.parse("2027-01-05T12:00:00Z") - Date.now();
  const links = [{ name: "sat", daily_budget: "200kB", monthly_budget: "500kB", reserve: 0 }];
  const { link, spoke } = await fleet({ links }, { system: withClockOff(() => offset) });
  link.shape = { cutEveryBytes: 70_000 };
  spoke.put("a", noise(2e6), new Date(0));
  const expected = [
    [200_000, "daily"],
    [400_000, "daily"],
    [500_000, "monthly"],
  ];
  for (const [total, period] of expected) {
    // Retries count too: a cut request is charged for all that was handed to the network.
    expect((await spoke.sync()).held_back).toMatchObject({
      reason: "budget",
      message: expect.stringContaining(period),
    });
    const carried = link.bytes;
    await (await spoke.start()).sync();
    expect(link.bytes).toBe(carried);
    const { bytes_this_month } = (await spoke.status()).links[0];
    expect(bytes_this_month).toBeGreaterThanOrEqual(carried);
    expect(bytes_this_month).toBeLessThanOrEqual(total);
    offset += 86_400_000;
    link.shape = {};
  }
  expect(link.bytes).toBeGreaterThan(300_000);
});

test("a heartbeat costs under 2 kB, and refused credentials back off without sending data", async () => {
  const { hub, link, spoke } = await fleet({});
  spoke.put("a", "1");
  await spoke.sync();
  const before = link.bytes;
  await spoke.sync();
  expect(link.bytes - before).toBeLessThan(2000);

  await hub.call("POST", "/api/v1/sync-spokes/ship/disable");
  await expect(spoke.sync()).rejects.toMatchObject({ code: "spoke_disabled", exitCode: 5 });
  spoke.put("b", noise(1e6));
  await spoke.node.gather(new AbortController().signal);
  await spoke.stop();

  const waits = [];
  let skipped = 0;
  const stop = new AbortController();
  spoke.system.clock = {
    ...realSystem.clock,
    elapsed: () => performance.now() + skipped,
    async sleep(ms, signal) {
      if (ms === 15_000 || ms <= 100) return realSystem.clock.sleep(ms, signal);
      skipped += ms;
      if (waits.push(ms) === 12) stop.abort();
    },
  };
  const refusedAt = link.bytes;
  await (await spoke.start()).node.uplink.run(stop.signal);
  expect(waits.at(-1)).toBeGreaterThan(29 * 60_000);
  expect(link.bytes - refusedAt).toBeLessThan(12 * 2000);
});

test("links are told apart by URL: the first that works is used, and the preferred one is returned to", async () => {
  const { site, hub, link: wifi, spoke } = await fleet({});
  const satellite = await site.link(hub.url);
  await spoke.start({ links: [{ name: "wifi" }, { name: "sat", url: satellite.url }] });
  wifi.shape = { down: true };
  spoke.put("a", noise(1e5));
  expect(await spoke.sync()).toMatchObject({ sent: 1 });
  const bySatellite = satellite.bytes;
  expect(bySatellite).toBeGreaterThan(1e5);
  wifi.shape = {};
  spoke.put("b", noise(1e5, 1));
  expect(await spoke.sync()).toMatchObject({ sent: 1 });
  expect(satellite.bytes).toBe(bySatellite);
});

test("links are told apart by interface, and an unknown route counts as metered", async () => {
  let route = "ppp0";
  const system = { network: { ...realSystem.network, interfaceTo: async () => route } };
  const links = [
    { name: "wifi", interface: "wlan0" },
    { name: "sat", interface: "ppp*", lowest_priority: "urgent", daily_budget: "1MB" },
  ];
  const { spoke } = await fleet({ links }, { system });
  spoke.put("a", "1");
  const charged = async () => (await spoke.status()).links.find(({ name }) => name === "sat").bytes_today;
  expect((await spoke.sync()).held_back.message).toContain("Link sat");
  const before = await charged();
  route = "usb7";
  expect((await spoke.sync()).held_back.message).toContain("unknown route");
  expect(await charged()).toBeGreaterThan(before);
  route = "wlan0";
  expect(await spoke.sync()).toMatchObject({ sent: 1 });
});

test("the real routing table names the interface", async () => {
  const loopback = Object.entries(os.networkInterfaces()).find(([, all]) =>
    all.some(({ address }) => address === "127.0.0.1"),
  )[0];
  const { spoke } = await fleet({ links: [{ name: "local", interface: loopback }] });
  expect((await spoke.status()).links).toMatchObject([{ name: "local", state: "ready" }]);
});

test("a full hub says 429 with Retry-After, and every spoke gets through in the end", async () => {
  const { site, hub, link, spoke } = await fleet({}, {}, { "receive.max_uploads": 1 });
  const other = await startSpoke(site, hub, "other", { mode: "daemon" });
  link.shape = { bitsPerSecond: 80_000 };
  spoke.put("a", noise(5e6));
  const slow = spoke.sync();
  await eventually("the slot to be taken", () => link.up.bytes > 5000);
  other.put("b", "1");
  const fault = await eventually("a refusal", async () => (await other.status()).last_error);
  expect(fault).toMatchObject({ code: "hub_busy", retry_after: expect.any(Number) });
  link.shape = {};
  expect(await slow).toMatchObject({ sent: 1 });
  await eventually("the other spoke", async () => (await other.status()).synced === 1);
});

test("status estimates the time to drain from the speed last seen", async () => {
  const { spoke } = await fleet({ links: [{ name: "sat", rate: "200kB/s" }] });
  spoke.put("a", noise(2e6));
  await spoke.node.gather(new AbortController().signal);
  expect((await spoke.status()).drain_seconds).toBe(10);
});
