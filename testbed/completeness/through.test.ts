import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { eventually } from "../harness/processes.js";
import { askHub } from "../harness/sql.js";
import { contact, count, health, input, moment, pair, pipeline, readings, run, through, write } from "./fixture.js";

const csv = (values: unknown[]) => `time,value\n${values.map((value) => `2025-12-24T06:00:00Z,${value}\n`).join("")}`;
const pumps = (more = "", steps = "") => `${more}\nsteps:\n  - read_files: in/*.csv\n${steps}  - write: plant.pumps\n`;

test("acknowledged rows in the buffer hold back their table's moment, and no other's", async () => {
  const { hub, spoke } = await pair();
  await write(spoke, "pumps", 1);
  await write(spoke, "tanks", 1);
  await spoke.sync();
  await write(spoke, "pumps", 1000);
  const at = await moment();
  await contact(spoke);
  const refused = await through(hub, at);
  expect(refused.code).toBe("incomplete");
  expect(refused.message).toContain("1,000 rows in its write buffer");
  expect((await through(hub, at, "FROM plant.tanks")).complete).toBe(true);
  await spoke.sync();
  expect(await through(hub, at)).toMatchObject({ complete: true, data: [[1001]] });
});

test("a failing pipeline is named in each answer, and holds its table's moment until it recovers", async () => {
  const { hub, spoke } = await pair();
  pipeline(spoke, "pumps", pumps("retries: 0", "  - check: { range: { column: value, max: 10 }, action: fail }\n"));
  input(spoke, "a.csv", csv([1]));
  await run(spoke, "pumps");
  input(spoke, "b.csv", csv(Array(500).fill(99)));
  const at = await moment();
  await run(spoke, "pumps");
  await spoke.sync();
  const plain = await askHub(hub, count);
  expect(plain).toMatchObject({ complete: true, data: [[1]], completeness: { failing: 1 } });
  expect(plain.completeness.notices.join()).toContain("on ship-2, pipeline pumps is failing");
  expect((await through(hub, at)).message).toContain("pipeline pumps is failing");
  pipeline(spoke, "pumps", pumps());
  await run(spoke, "pumps");
  await spoke.sync();
  expect(await through(hub, at)).toMatchObject({ complete: true, data: [[501]], completeness: { failing: 0 } });
});

test("a pipeline that no longer loads, as its variable is gone, holds its table as a failing one does", async () => {
  const { site, hub, spoke } = await pair();
  const text = (folder) => `every: 1d\nsteps:\n  - read_files: ${folder}/*.csv\n  - write: plant.pumps\n`;
  spoke.system.env.FOLDER = site.path("ship-2", "in");
  pipeline(spoke, "pumps", text(`\${env.FOLDER}`));
  input(spoke, "a.csv", csv([1]));
  const before = await moment();
  await run(spoke, "pumps");
  delete spoke.system.env.FOLDER;
  await spoke.start();
  const after = await moment();
  await spoke.sync();
  expect(await through(hub, before)).toMatchObject({ data: [[1]], completeness: { failing: 1 } });
  expect((await through(hub, after)).message).toMatch(/pipeline pumps is failing.*FOLDER/);
  expect((await health(hub)).conditions[0]?.message).toBe("Pipeline pumps has mistakes, and cannot run.");
});

test("a scheduled pipeline holds the moment to its last good run, and a watched folder only while it has news", async () => {
  const { hub, spoke } = await pair();
  pipeline(spoke, "pumps", pumps("every: 1d"));
  input(spoke, "a.csv", csv([1]));
  const before = await moment();
  await run(spoke, "pumps");
  const after = await moment();
  await spoke.sync();
  await spoke.sync();
  expect((await through(hub, before)).complete).toBe(true);
  expect((await through(hub, after)).message).toContain("pipeline pumps waits for its next run");

  pipeline(spoke, "pumps", pumps("on_file: in/*.csv"));
  await run(spoke, "pumps");
  const idle = await moment();
  await eventually("a look at the folder", async () => (await spoke.sync()) && (await through(hub, idle)).complete);
  input(spoke, "b.csv", csv([2]));
  const dropped = await moment();
  // After a slow look at the folder, the spoke goes by that look for a while, and holds the moment back to it.
  await eventually("the news", async () => {
    await spoke.sync();
    const { code, message } = await through(hub, dropped);
    return code !== "incomplete" || message.includes("pipeline pumps has work to do");
  });
  expect((await through(hub, dropped)).message).toContain("pipeline pumps has work to do");
});

test("a table that is made from another lags as far as that one does", async () => {
  const { hub, spoke } = await pair();
  pipeline(spoke, "copy", "every: 1d\nsteps:\n  - read_table: plant.raw\n  - write: plant.pumps\n");
  await write(spoke, "raw", 1);
  await spoke.sync();
  await write(spoke, "raw", 5);
  const at = await moment();
  await run(spoke, "copy");
  await spoke.sync();
  expect((await through(hub, at)).code).toBe("incomplete");
  await run(spoke, "copy");
  await spoke.sync();
  expect(await through(hub, at)).toMatchObject({ complete: true, data: [[6]] });
});

test("quarantined rows are counted in each answer, which stays complete", async () => {
  const { hub, spoke } = await pair();
  pipeline(spoke, "pumps", pumps("", "  - check: { range: { column: value, max: 10 }, action: quarantine }\n"));
  input(spoke, "a.csv", csv([1, ...Array(500).fill(99)]));
  await run(spoke, "pumps");
  await spoke.sync();
  const { completeness, data } = await askHub(hub, count);
  expect(data).toEqual([[1]]);
  expect(completeness).toMatchObject({ complete: true, quarantined: 500 });
  expect(completeness.notices.join()).toContain("500 rows in quarantine");
});

test("a file that went with bytes unread is a gap for its time, which acknowledging does not clear", async () => {
  const { hub, spoke } = await pair();
  pipeline(spoke, "pumps", "steps:\n  - read_files: { glob: in/*.csv, settle: 1h }\n  - write: plant.pumps\n");
  const file = input(spoke, "a.csv", `${csv([1])}2025-12-24T06:00:10Z,2`);
  await run(spoke, "pumps");
  await spoke.sync();
  expect((await through(hub, "2025-01-01")).code).toBeUndefined();
  fs.rmSync(file);
  input(spoke, "b.csv", csv([3, 4]));
  await run(spoke, "pumps");
  await run(spoke, "pumps");
  await spoke.sync();
  expect((await askHub(hub, count)).completeness).toMatchObject({ complete: false, lost_at_source: 1 });
  expect((await askHub(hub, `${count} WHERE time < '2025-12-25'`)).complete).toBe(true);
  expect((await health(hub)).health).toBe("failing");
  await hub.call("POST", "/api/v1/fleet/ship-2/acknowledge", {});
  expect((await health(hub)).health).toBe("healthy");
  expect((await askHub(hub, count)).complete).toBe(false);
});

test("writes that were damaged in the buffer are a gap for the time of those beside them", async () => {
  const { hub, spoke } = await pair();
  for (const table of ["pumps", "tanks", "pumps"]) await write(spoke, table, 2);
  await spoke.stop();
  const [name] = fs.readdirSync(path.join(spoke.dir, "buffer"));
  const file = path.join(spoke.dir, "buffer", name);
  fs.writeFileSync(file, fs.readFileSync(file, "latin1").replace("tanks", "tank5"), "latin1");
  await spoke.start();
  await spoke.sync();
  const { data, completeness } = await askHub(hub, `${count} WHERE time < '1970-01-02'`);
  expect(data).toEqual([[4]]);
  expect(completeness.gaps).toMatchObject([{ kind: "lost_at_source", from: "1970-01-01T00:00:01.000Z" }]);
});

test("the hub's own buffer and pipelines count as a spoke's do, unless its rows are left out", async () => {
  const { hub, spoke } = await pair();
  await hub.start({ "ingest.flush_age": "1h" });
  pipeline(hub, "pumps", pumps("", "  - check: { range: { column: value, max: 10 }, action: quarantine }\n"));
  input(hub, "a.csv", csv([1, 99, 99]));
  await run(hub, "pumps");
  await write(hub, "pumps", 5);
  const at = await moment();
  await spoke.sync();
  expect((await askHub(hub, count)).completeness).toMatchObject({ complete: true, quarantined: 2 });
  expect((await through(hub, at)).message).toContain("5 rows in its write buffer");
  expect((await through(hub, at, `${count} WHERE _spoke = 'ship-2'`)).completeness).toMatchObject({ holds: [] });
  await hub.call("POST", "/api/v1/write/line-protocol/flush");
  expect(await through(hub, at)).toMatchObject({ complete: true, data: [[6]] });
});

test("a moment from when the hub's clock was a year ahead does not vouch for a silent spoke", async () => {
  const { hub, spoke, ahead } = await pair();
  spoke.put("plant/pumps/a.parquet", await readings("2025-12-24 06:00", 1));
  ahead.hub = 365 * 86_400_000;
  await spoke.sync();
  ahead.hub = 0;
  const at = await moment();
  expect((await through(hub, at)).silent).toEqual([{ spoke: "ship-2", heard_through: null }]);
  expect((await askHub(hub, count)).completeness.heard_through).toBeNull();
  await spoke.sync();
  expect((await through(hub, at)).complete).toBe(true);
});

test.each([-200_000, 200_000, 86_400_000])(
  "a spoke whose clock is off by %d ms declares by the hub's",
  async (offMs) => {
    const { hub, spoke, ahead } = await pair();
    ahead.spoke = offMs;
    await write(spoke, "pumps", 1);
    await spoke.sync();
    const early = new Date().toISOString();
    // The spoke knows the hub's time only to within a request's duration.
    ahead.hub += 60_000;
    ahead.spoke += 60_000;
    await spoke.sync();
    expect((await through(hub, early)).complete).toBe(true);
    await write(spoke, "pumps", 1);
    const at = new Date(Date.parse(await moment()) + ahead.hub).toISOString();
    await contact(spoke);
    expect((await through(hub, at)).code).toBe("incomplete");
  },
);

test("a linked folder and buffered rows are named on the spoke's page and on the hub", async () => {
  const { site, hub, spoke } = await pair({ mode: "daemon" });
  const page = async () => (await fetch(spoke.url)).text();
  await spoke.sync();
  expect(await page()).toContain("Everything is delivered");
  await write(spoke, "pumps", 500);
  await contact(spoke);
  expect(await page()).toContain("500 rows in its write buffer");
  expect(await page()).not.toContain("Everything is delivered");
  expect(await health(hub)).toMatchObject({ holds: [{ reason: "buffered", rows: 500 }] });

  fs.mkdirSync(site.path("elsewhere"));
  fs.symlinkSync(site.path("elsewhere"), path.join(spoke.data("plant"), "..", "linked"));
  await spoke.sync();
  expect(await page()).toContain("data/linked cannot be shipped");
  expect((await health(hub)).conditions[0]?.message).toContain("data/linked cannot be shipped");
});

test("a lost file is named on the spoke's page", async () => {
  const { hub, spoke } = await pair({
    mode: "daemon",
    settings: { links: [{ name: "satellite", lowest_priority: "high" }] },
  });
  const file = spoke.put("plant/pumps/a.parquet", await readings("2025-12-24 06:00", 1));
  await spoke.sync();
  fs.rmSync(file);
  await spoke.sync();
  const page = await (await fetch(spoke.url)).text();
  expect(page).toContain("1 artifact was lost");
  expect(page).not.toContain("Everything is delivered");
  expect((await health(hub)).conditions[0]?.message).toContain("1 artifact lost");
});

test("a spoke whose device was replaced is waiting, and the time that it never declared is named", async () => {
  const { hub, spoke } = await pair();
  await write(spoke, "pumps", 1);
  await spoke.sync();
  await hub.call("POST", "/api/v1/sync-spokes/ship-2/replace", {});
  expect((await health(hub)).health).toBe("waiting");
  expect((await askHub(hub, count)).completeness).toMatchObject({ complete: true, holds: [{ reason: "replaced" }] });
});
