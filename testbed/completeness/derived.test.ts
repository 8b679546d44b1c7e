import fs from "node:fs";
import { expect, test } from "vitest";
import { commandJson } from "../harness/commands.js";
import { startSpoke } from "../harness/nodes.js";
import { askHub } from "../harness/sql.js";
import { contact, moment, pair, readings, write } from "./fixture.js";

const settings = {
  links: [{ name: "satellite", lowest_priority: "normal" }],
  priorities: [{ path: "**/held-*", priority: "low" }],
};
const at = (clock) => `2025-12-24T${clock}:00.000Z`;
const between = (from, until) => `WHERE time >= '2025-12-24 ${from}:00' AND time < '2025-12-24 ${until}:00'`;
const rollup = (source, table, every = "1h", join = "") => ({
  rollup: {
    ...{ source, table, every },
    query: `SELECT time_bucket(INTERVAL '${every}', a.time) AS time, sum(a.value)::BIGINT AS value FROM ${source} a ${join} GROUP BY ALL`,
  },
});

/** ship-2 has sent ten minutes from 05:00, and holds back ten minutes from 06:20. */
async function fleet() {
  const { site, hub, spoke } = await pair({ settings });
  async function ship(name, clock, from = spoke) {
    from.put(`plant/${name}.parquet`, await readings(`2025-12-24 ${clock}`, 60));
    await from.sync();
  }
  await ship("pumps/sent", "05:00");
  await ship("pumps/held-1", "06:20");
  async function run(name, more = {}) {
    const ran = await hub.call("POST", `/api/v1/pipelines/${name}/runs`, { wait: true, ...more });
    expect(ran, JSON.stringify(ran.error)).toMatchObject({ status: "succeeded" });
  }
  async function define(name, ...steps) {
    fs.writeFileSync(`${hub.dir}/pipelines/${name}.yaml`, JSON.stringify({ steps }));
    await run(name);
  }
  async function release() {
    await commandJson(hub.dir, ["fetch", "ship-2/plant/"]);
    await spoke.sync();
    await spoke.sync();
  }
  const gaps = async (from) => (await askHub(hub, `SELECT count(*) FROM ${from}`)).completeness.gaps;
  return { site, hub, spoke, ship, run, define, release, gaps };
}

test("rollups carry their source's gaps in whole intervals, down a chain, until each is computed again", async () => {
  const { hub, run, define, release, gaps } = await fleet();
  await define("hourly", rollup("plant.pumps", "plant.hourly"));
  await define("longer", rollup("plant.hourly", "plant.longer", "4h"));
  expect((await askHub(hub, "FROM plant.hourly")).completeness.notices[0]).toContain(
    "in plant.hourly, which is made from plant.pumps, ship-2 lacks 06:00–07:00 on 24 December 2025, 60 rows",
  );
  const missing = { kind: "missing", spoke: "ship-2", via: "plant.pumps" };
  expect(await gaps(`plant.hourly ${between("06:00", "06:01")}`)).toMatchObject([missing]);
  expect(await gaps(`plant.hourly ${between("05:00", "06:00")}`)).toEqual([]);
  expect(await gaps(`plant.longer ${between("04:00", "04:01")}`)).toMatchObject([{ ...missing, from: at("04:00") }]);
  expect(await gaps(`plant.longer ${between("08:00", "12:00")}`)).toEqual([]);
  for (const id of ["hub", "other"]) expect(await gaps(`plant.longer WHERE _spoke = '${id}'`)).toMatchObject([missing]);

  await release();
  const behind = { kind: "behind", via: "plant.pumps" };
  expect(await gaps("plant.hourly")).toMatchObject([
    { ...behind, from: at("06:00"), until: "2025-12-24T06:59:59.999Z" },
  ]);
  expect(await gaps(`plant.hourly ${between("05:00", "06:00")}`)).toEqual([]);
  expect(await gaps("plant.longer")).toMatchObject([behind]);
  await run("hourly");
  expect(await gaps("plant.hourly")).toEqual([]);
  expect(await gaps("plant.longer")).toMatchObject([{ kind: "behind", via: "plant.hourly" }]);
  await run("longer");
  expect(await gaps("plant.longer")).toEqual([]);
});

test("a table stays behind when its pipeline is removed, or was run while a joined table had a gap", async () => {
  const { hub, ship, run, define, release, gaps } = await fleet();
  await ship("fans/sent", "05:00");
  await define("joined", rollup("plant.fans", "plant.joined", "1h", "LEFT JOIN plant.pumps USING (value)"));
  await define("hourly", rollup("plant.pumps", "plant.hourly"));
  fs.rmSync(`${hub.dir}/pipelines/hourly.yaml`);
  await release();
  await run("joined");
  expect(await gaps("plant.hourly")).toMatchObject([{ kind: "behind", from: at("06:00") }]);
  expect(await gaps("plant.joined")).toMatchObject([{ kind: "behind", reason: expect.stringContaining("--reset") }]);
  await run("joined", { reset: true });
  expect(await gaps("plant.joined")).toEqual([]);
});

test("read_table keeps a gap's time unless a step may change it, and remembers what it skipped", async () => {
  const { hub, ship, run, define, release, gaps } = await fleet();
  await ship("pumps/doubted", "09:00");
  const target = "ship-2/plant/pumps/doubted.parquet";
  await commandJson(hub.dir, ["retract", target]);
  await define(
    "copy",
    { id: "read", read_table: "plant.pumps" },
    { filter: "value > 1" },
    { write: "out.copy" },
    { from: "read", aggregate: { values: { time: "min(time)" } } },
    { id: "total", write: "out.first" },
  );
  expect(await gaps("out.copy")).toMatchObject([{ kind: "missing", from: at("06:20") }]);
  expect(await gaps(`out.copy ${between("05:00", "06:20")}`)).toEqual([]);
  expect(await gaps(`out.first ${between("05:00", "06:20")}`)).toMatchObject([{ kind: "missing" }]);
  await release();
  expect(await gaps("out.copy")).toMatchObject([{ kind: "behind", from: at("06:20") }]);
  await run("copy");
  expect(await gaps("out.copy")).toEqual([]);

  await commandJson(hub.dir, ["retract", target, "--undo"]);
  await run("copy");
  expect(await gaps("out.copy")).toMatchObject([{ kind: "behind", from: at("09:00") }]);
  await run("copy", { reset: true });
  expect(await gaps("out.copy")).toEqual([]);
});

test("a query's table has the gaps of the time that it read, until that time is read again", async () => {
  const { hub, ship, define, release, gaps } = await fleet();
  const report = (from, until) =>
    define("report", { sql: `SELECT count(*) AS n FROM plant.pumps ${between(from, until)}` }, { write: "out.report" });
  await report("05:00", "06:00");
  await ship("pumps/next", "06:00");
  expect(await gaps("out.report")).toEqual([]);
  expect(await askHub(hub, "FROM out.report", { through: at("06:00") })).toMatchObject({ complete: true });
  expect(await askHub(hub, "FROM out.report", { through: at("06:01") })).toMatchObject({ code: "incomplete" });
  await report("06:00", "07:00");
  expect(await gaps("out.report")).toMatchObject([{ kind: "missing", via: "plant.pumps" }]);
  await release();
  await report("07:00", "08:00");
  expect(await gaps("out.report")).toMatchObject([{ kind: "behind" }]);
  await report("06:00", "07:00");
  expect(await gaps("out.report")).toEqual([]);
});

test("through on a derived table waits for its source's spokes, and then for its pipeline", async () => {
  const { hub, spoke, run, define, release } = await fleet();
  await release();
  await define("hourly", rollup("plant.pumps", "plant.hourly"));
  await write(spoke, "pumps", 5);
  const through = await moment();
  const ask = () => askHub(hub, "SELECT sum(value)::INT FROM plant.hourly WHERE _spoke = 'hub'", { through });
  await contact(spoke);
  expect(await ask()).toMatchObject({ code: "incomplete", silent: [{ spoke: "ship-2" }] });
  await spoke.sync();
  expect(await ask()).toMatchObject({ code: "incomplete", silent: [], completeness: { behind: 1 } });
  await run("hourly");
  expect(await ask()).toMatchObject({ complete: true, data: [[2 * 1770 + 10]] });
});

test("a scoped token is told that a derived table is incomplete, and nothing of what is outside its scope", async () => {
  const { site, hub, ship, define, release, run } = await fleet();
  await ship("pumps/sent", "05:00", await startSpoke(site, hub, "tug"));
  await define("hourly", rollup("plant.pumps", "out.hourly"));
  const askers = [];
  for (const [name, scope] of Object.entries({ db: { databases: ["out"] }, tug: { spokes: ["hub", "tug"] } })) {
    const { token } = await hub.call("POST", "/api/v1/tokens", { name, level: "read", ...scope });
    const headers = { authorization: `Bearer ${token}` };
    askers.push(async (more) => {
      const body = JSON.stringify({ sql: "SELECT 1 FROM out.hourly", ...more });
      return (await fetch(`${hub.url}/api/v1/query`, { method: "POST", headers, body })).json();
    });
  }
  async function expectRefused(more) {
    for (const ask of askers) {
      const answer = await ask(more);
      expect(answer).toMatchObject({ complete: false, completeness: { behind: 1, missing: 0, heard_through: null } });
      expect(JSON.stringify(answer)).not.toMatch(/plant\.|held|2025/);
      // The first token may know of every spoke, and is told which have not been heard from.
      expect(JSON.stringify(ask === askers[0] ? answer.completeness : answer)).not.toContain("ship-2");
    }
  }
  await expectRefused({});
  await release();
  await expectRefused({});
  await run("hourly");
  for (const ask of askers) expect(await ask({})).toMatchObject({ complete: true });
  await expectRefused({ through: await moment() });
});

test("through on a derived table counts the hub's own write buffer, and names rows in open windows", async () => {
  const { hub, define } = await fleet();
  await hub.start({ "ingest.flush_age": "1h" });
  const buffer = () => write(hub, "local", 5);
  await buffer();
  await hub.call("POST", "/api/v1/write/line-protocol/flush");
  const window = { every: "2s", values: { n: "count(*)" } };
  await define("counts", { read_table: "plant.local" }, { window }, { write: "out.counts" });
  await buffer();
  const { code, completeness } = await askHub(hub, "FROM out.counts", { through: await moment() });
  expect(code).toBe("incomplete");
  expect(completeness.gaps).toMatchObject([{ kind: "behind", reason: expect.stringContaining("write buffer") }]);
  expect(completeness.holds).toMatchObject([{ spoke: "hub", reason: "open_window", name: "counts" }]);
});
