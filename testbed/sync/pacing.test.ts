import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { recordTables } from "../../hub/records/schema.js";
import { billSummary } from "../../src/delivery/link/bill.js";
import { command } from "../harness/commands.js";
import { noise, testSite } from "../harness/fixture.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import { eventually } from "../harness/processes.js";
import { SkippingClock } from "../harness/skipping-clock.js";
import { textRows, writerTo } from "../live/fixture.js";

const priorities = [
  { table: "plant.alarms", priority: "urgent" },
  { path: "video/**", priority: "low" },
];

/** A hub and a spoke's daemon, on a clock that `skip` moves forward. */
async function fleet(settings, hubSettings = {}) {
  const clock = new SkippingClock(Date.parse("2027-01-05T12:00:00Z"));
  const site = testSite();
  const hub = await startHub(site, { settings: hubSettings, system: { clock } });
  const link = await site.link(hub.url);
  const spoke = await startSpoke(site, hub, "ship", {
    ...{ url: link.url, mode: "daemon", system: { clock } },
    settings: { priorities, "discovery.interval": "50ms", ...settings },
  });
  const contacts = () => spoke.node.uplink.sender.totals.contacts;
  const settled = async () => {
    await setTimeout(150);
    await eventually("the link to rest", () => !spoke.node.uplink.active);
  };
  await eventually("the first contact", () => contacts() > 0);
  const post = await writerTo(spoke);
  return {
    ...{ site, hub, link, spoke, contacts, settled },
    write: async (lines) => expect((await post("/api/v2/write?bucket=plant", lines)).status).toBe(204),
    view: () => hub.call("GET", "/api/v1/fleet/ship"),
    async arrived(table) {
      const rows = await recordTables(hub.node.db).selectFrom("artifacts").select("path").execute();
      return rows.filter(({ path }) => path.includes(`/${table}/`));
    },
    async skip(ms) {
      await settled();
      clock.skip(ms);
      await settled();
    },
  };
}
const kindsOf = ({ conditions }) => conditions.map(({ kind }) => kind);

test("a batch gathers writes into one file, while an urgent table's rows leave at once and alone", async () => {
  const { hub, spoke, write, arrived, skip, contacts, view } = await fleet(
    { links: [{ name: "sat", batch: "10m" }] },
    { "alerts.silent_after": "2m" },
  );
  spoke.put("notes", "1", new Date(0));
  await write("pump v=1");
  await write("alarms v=1");
  await eventually("the alarm", async () => (await arrived("alarms")).length === 1);
  await skip(60_000);
  const before = contacts();
  for (let minutes = 1; minutes < 9; minutes += 4) {
    await write("pump v=2");
    await skip(240_000);
  }
  expect(contacts()).toBe(before);
  expect(kindsOf(await view())).toEqual([]);
  expect(await spoke.status()).toMatchObject({ synced: 1, waiting: { reason: "batch" }, held_back: { artifacts: 1 } });
  await skip(61_000);
  await eventually("the batch", async () => (await spoke.status()).synced === 3);
  expect(await arrived("pump")).toHaveLength(1);
  expect(await textRows(hub, "SELECT count(*) FROM plant.pump")).toEqual([["3"]]);
});

test("heartbeats and restarts carry no batch, and sync sends it now", async () => {
  const { spoke, skip, contacts, hub } = await fleet({ links: [{ name: "sat", batch: "1h", heartbeat: "1m" }] });
  spoke.put("notes", "1", new Date("2027-01-05T11:59:00Z"));
  await eventually("the file", async () => (await spoke.status()).pending === 1);
  await spoke.start();
  await eventually("a contact", () => contacts() > 0);
  await skip(61_000);
  await eventually("a heartbeat", () => contacts() > 1);
  expect((await hub.status()).spokes[0]).toMatchObject({ declared: 1, held: 0 });
  expect(await spoke.sync()).toMatchObject({ sent: 1, held_back: { artifacts: 0 } });
});

test("an explicit flush_age wins over both a batch and urgency", async () => {
  const { spoke, write, skip } = await fleet({ links: [{ name: "sat", batch: "1h" }], "ingest.flush_age": "2m" });
  await write("pump v=1\nalarms v=1");
  await skip(100_000);
  expect(await spoke.status()).toMatchObject({ pending: 0, synced: 0 });
  await skip(21_000);
  await eventually("the flush", async () => (await spoke.status()).synced === 1);
  expect(await spoke.status()).toMatchObject({ pending: 1 });
});

test("a deployed rule makes a table urgent, with the rows that are buffered already", async () => {
  const { hub, write, arrived, skip } = await fleet({ links: [{ name: "sat", batch: "1h", heartbeat: "1m" }] });
  await write("leaks v=1");
  const text = "priorities:\n  - { table: plant.leaks, priority: urgent }\n";
  await hub.call("POST", "/api/v1/deploys", { name: "rules", labels: {}, text });
  await skip(61_000);
  await eventually("the buffered row", async () => (await arrived("leaks")).length === 1);
  await write("leaks v=2");
  await eventually("the next row", async () => (await arrived("leaks")).length === 2);
});

test("entries for held-back data cause no contact, and ride with the next", async () => {
  const { hub, spoke, contacts, skip, settled } = await fleet({ links: [{ name: "sat", lowest_priority: "normal" }] });
  const before = contacts();
  spoke.put("video/a", "1", new Date(0));
  await eventually("the file", async () => (await spoke.status()).pending === 1);
  await settled();
  expect(contacts()).toBe(before);
  await skip(61_000);
  await eventually("the entry", async () => (await hub.status()).spokes[0].missing === 1);
  expect(contacts()).toBe(before + 1);
});

test("bulk data and heartbeats leave the reserve for an alarm, and the hub hears that the budget is spent", async () => {
  const { spoke, link, write, arrived, skip, view } = await fleet({ links: [{ name: "sat", daily_budget: "200kB" }] });
  spoke.put("video/v", noise(1e6), new Date(0));
  await eventually("the news", async () => kindsOf(await view()).includes("budget"));
  expect(link.bytes).toBeGreaterThan(150_000);
  expect((await spoke.status()).links[0]).toMatchObject({ state: "budget", reserve_bytes: 20_000 });
  for (let hour = 0; hour < 8; hour++) await skip(3_600_000);
  await write("alarms v=1");
  await eventually("the alarm", async () => (await arrived("alarms")).length === 1);
  expect((await command(spoke.dir, ["sync"])).stdout).toMatch(
    /Nothing was sent.*\n.*holds back 1 .*daily budget.*reserve/,
  );
  expect((await spoke.status()).links[0].bytes_today).toBeLessThanOrEqual(200_000);
  await skip(5 * 3_600_000);
  await eventually("the next day's share", () => link.bytes > 300_000);
});

test.each([
  [0, 180_000, 200_000],
  ["50%", 80_000, 100_000],
  ["120kB", 60_000, 80_000],
])("with a reserve of %s, the hub hears of a spent budget until it opens again", async (reserve, least, most) => {
  const { spoke, link, skip, view } = await fleet({ links: [{ name: "sat", daily_budget: "200kB", reserve }] });
  spoke.put("video/v", noise(most), new Date(0));
  await eventually("the news", async () => kindsOf(await view()).includes("budget"));
  expect(link.bytes).toSatisfy((bytes) => bytes > least && bytes < most);
  await skip(13 * 3_600_000);
  await eventually("the all-clear", async () => !kindsOf(await view()).includes("budget"));
});

test("when a link has only its reserve left, the next link takes over", async () => {
  const { site, hub, spoke } = await fleet({});
  const other = await site.link(hub.url);
  await spoke.start({
    links: [
      { name: "cell", daily_budget: "100kB" },
      { name: "sat", url: other.url },
    ],
  });
  spoke.put("video/v", noise(3e5), new Date(0));
  await eventually("the file", async () => (await spoke.status()).synced === 1);
  expect(other.bytes).toSatisfy((bytes) => bytes > 200_000 && bytes < 250_000);
});

test("the spoke and the hub show the bill by link and table, and the month's total at this rate", async () => {
  const { hub, spoke, link, write, skip, view } = await fleet({ links: [{ name: "sat", monthly_budget: "1MB" }] });
  spoke.put("video/v", noise(50_000), new Date(0));
  await write("pump v=1");
  await spoke.sync();
  const [early] = (await spoke.status()).bill.links;
  expect(early.projected_bytes / early.bytes).toBeLessThan(31);
  expect(billSummary(early)).toMatch(/of its budget of 1.0 MB this month, too early to tell its end$/);
  await skip(86_400_000);
  const [bill] = (await spoke.status()).bill.links;
  expect(bill.tables.map(({ table }) => table)).toEqual(["video/", "plant.pump"]);
  expect(bill.tables[0].bytes).toSatisfy((bytes) => bytes > 50_000 && bytes < 58_000);
  expect(bill.bytes).toSatisfy((bytes) => bytes > link.bytes && bytes < link.bytes * 1.2);
  // Counting began at noon on the 5th, which leaves 26.5 days of January.
  expect(bill.projected_bytes / bill.bytes).toBeCloseTo(26.5, 1);
  await eventually("the hub's copy", async () => (await view()).vitals.bill.links[0].tables.length === 2);
  await skip(1_200_000);
  for (const args of [
    [spoke.dir, ["status"]],
    [hub.dir, ["spokes", "show", "ship"]],
  ]) {
    expect((await command(...args)).stdout).toMatch(
      /sat: .* this month, .* over its budget of 1.0 MB\n.*video\/\n.*plant.pump/,
    );
  }
});

test("a bill stays small with thousands of tables, and starts again each month", async () => {
  const { spoke, skip, view } = await fleet({});
  const [{ meter }] = spoke.node.uplink.links.named;
  for (let table = 0; table < 3000; table++) {
    meter.count(table === 2000 ? 5000 : 100);
    meter.charge(table === 2000 ? 5000 : 100, [{ path: `db/t${table}/a.parquet`, weight: 1 }]);
  }
  const [bill] = (await spoke.status()).bill.links;
  expect(bill.tables.length).toBeLessThanOrEqual(100);
  expect(bill.tables[0]).toEqual({ table: "db.t2000", bytes: 5000 });
  expect(bill.tables.reduce((sum, { bytes }) => sum + bytes, bill.other_tables_bytes)).toBe(304_900);
  await spoke.sync();
  expect(JSON.stringify((await view()).vitals.bill).length).toBeLessThan(450);
  await skip(27 * 86_400_000);
  expect((await spoke.status()).bill.links[0].tables).toEqual([]);
});

test.each(["100%", "2MB", "some"])("a reserve of %s is refused", async (reserve) => {
  const { spoke } = await fleet({});
  await expect(spoke.start({ links: [{ name: "sat", daily_budget: "1MB", reserve }] })).rejects.toThrow(/reserve/);
});
