import fs from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { exportTo, fleet, importFrom } from "../courier/fixture.js";
import { command, commandJson } from "../harness/commands.js";
import { eventually } from "../harness/processes.js";
import { askHub, parquet, SqlHub } from "../harness/sql.js";
import { repair } from "../recovery/fixture.js";
import { filesWith } from "./erased.js";
import { icebergRows } from "./fixture.js";

/** Of the rows `from` to `to`, each third is Mallory's. */
const orders = (from, to, more = "") => `SELECT TIMESTAMPTZ '2026-01-01' + to_minutes(n * 10) AS time, n,
  ['mallory', 'ann', 'bob'][n % 3 + 1] AS customer ${more} FROM range(${from}, ${to}) AS t(n)`;
const ofMallory = { table: "shop.orders", where: "customer = 'mallory'", reason: "asked to be forgotten" };
const upTo = (end) => Array.from({ length: end }, (_, n) => n).filter((n) => n % 3 > 0);

async function openHub(env?, system?) {
  const hub = await SqlHub.create(env, system);
  onTestFinished(() => hub.remove());
  return hub;
}
const numbers = async (hub, table = "shop.orders") => (await hub.rows(`SELECT n FROM ${table} ORDER BY n`)).flat();

test("rows go from every kind of file, and the others stay as they were", async () => {
  const hub = await openHub({ HUBWARD_COMPACTION_KEEP_ORIGINALS: "true" });
  const exact = ", 2::UBIGINT ** 0 + n AS f, 18446744073709551615::UBIGINT AS big, [n, NULL] AS list";
  await hub.deliver("ship", { "shop/orders/a.parquet": orders(0, 6), "shop/orders/b.parquet": orders(6, 12, exact) });
  await hub.call("POST", "compact");
  await hub.deliver("ship", {
    "shop/orders/c.parquet": orders(12, 15),
    "shop/orders/hidden.parquet": orders(15, 18),
    "shop/orders/all.parquet": orders(18, 19),
    "shop/orders/none.parquet": orders(19, 21),
  });
  await hub.deliver("boat", { "shop/orders/c.parquet": orders(21, 24, ", 'high' AS f") });
  await hub.call("POST", "expire");
  await hub.deliver("ship", { "shop/orders/c.parquet": orders(30, 33), "shop/orders/none.parquet": orders(33, 34) });
  for (const name of ["a", "hidden"]) await hub.call("POST", "retract", { target: `ship/shop/orders/${name}.parquet` });
  const others = "FROM shop.orders WHERE customer != 'mallory' ORDER BY n";
  const before = await hub.rows(others);

  const count = { rows: 10, artifacts: 8, problems: [] };
  expect(await hub.call("POST", "erase", { ...ofMallory, dry_run: true })).toMatchObject(count);
  expect(await numbers(hub)).toContain(6);
  expect(await hub.call("POST", "erase", ofMallory)).toMatchObject({ ...count, finished: true });
  expect(await filesWith(hub.dir, "mallory")).toEqual([]);
  expect(await hub.rows("FROM shop.orders ORDER BY n")).toEqual(before);
  expect((await icebergRows(hub.node, "shop/orders", "SELECT count(*)::INT FROM rows")).flat()).toEqual([
    before.length,
  ]);
  expect(fs.existsSync(`${hub.dir}/data/ship/shop/orders/none.parquet`)).toBe(true);

  expect(await hub.deliver("ship", { "shop/orders/a.parquet": orders(0, 6) })).toEqual(["already_present"]);
  for (const name of ["a", "hidden"])
    await hub.call("POST", "retract", { target: `ship/shop/orders/${name}.parquet`, undo: true });
  expect(await numbers(hub)).toEqual(upTo(24));
  expect((await hub.call("GET", "conflicts")).conflicts).toMatchObject([{ path: "shop/orders/c.parquet" }]);
  await hub.call("POST", "conflicts/resolve", { artifact: "ship/shop/orders/c.parquet", keep: "latest" });
  await hub.call("POST", "compact");
  expect(await numbers(hub)).toEqual([...upTo(24).filter((n) => n !== 13 && n !== 14), 31, 32]);
  expect(await hub.query("FROM shop.orders")).toMatchObject({ complete: true });
  expect(await hub.call("POST", "verify")).toMatchObject({ ok: true });
  const traced = (name) => hub.call("GET", `trace?artifact=ship/shop/orders/${name}.parquet`);
  expect(await traced("all")).toMatchObject({ state: "erased", erased_rows: 1 });
  expect(await traced("b")).toMatchObject({ state: "held", rows: 4, erased_rows: 2 });
  expect((await hub.call("GET", "audit")).entries.filter(({ action }) => action === "erase")).toMatchObject([
    {
      actor: "local",
      detail: JSON.stringify({ ...ofMallory, rows: 10 }),
      message: "Erasure 1: 10 rows in 8 artifacts.",
    },
  ]);
});

test("a condition passes a query's guard, and one that is refused or fails erases nothing", async () => {
  const hub = await openHub();
  await hub.deliver("ship", { "shop/orders/a.parquet": orders(0, 6) });
  const codes = {
    "n IN (FROM read_csv('hubward.yaml'))": "sql_not_allowed",
    "current_setting('threads') > 0": "sql_not_allowed",
    "true; SELECT 1": "sql_not_allowed",
    "true UNION SELECT 2": "sql_not_allowed",
    "true LIMIT 1": "sql_not_allowed",
    "false) OR (true": "bad_sql",
    "n > (SELECT avg(n) FROM shop.orders)": "bad_condition",
    "random() < 2": "bad_condition",
    "COLUMNS(*) IS NOT NULL": "bad_condition",
    "custmer = 'ann'": "bad_sql",
    "n = 0 OR customer::INT = 1": "bad_sql",
  };
  for (const [where, code] of Object.entries(codes))
    expect([where, (await hub.call("POST", "erase", { ...ofMallory, where })).code]).toEqual([where, code]);
  for (const lacking of ["where", "table", "reason"])
    expect(await hub.call("POST", "erase", { ...ofMallory, [lacking]: undefined })).toMatchObject({
      code: "bad_request",
    });
  const { token } = await hub.call("POST", "tokens", { name: "reader", level: "read" });
  expect((await hub.request("POST", "/api/v1/erase", ofMallory, { token })).status).toBe(403);
  expect(await numbers(hub)).toHaveLength(6);

  const where =
    "time < now() AND current_date > '2026-01-01' AND list_filter([nullif(n, 1)], lambda x: x < 3)[1] >= 0 -- a null is no match";
  hub.aheadMs = 86_400_000 * 365;
  expect(await hub.call("POST", "erase", { ...ofMallory, where, spoke: "ship" })).toMatchObject({ rows: 2 });
  expect(await numbers(hub)).toEqual([1, 3, 4, 5]);
});

test("a file that cannot be searched stops no other, and goes only when that is asked", async () => {
  const hub = await openHub();
  await hub.deliver("ship", {
    "shop/orders/a.parquet": orders(0, 6),
    "shop/orders/bad.parquet": Buffer.from("mallory"),
  });
  expect(await hub.call("POST", "erase", ofMallory)).toMatchObject({
    rows: 2,
    problems: [expect.stringMatching(/bad/)],
  });
  expect(await filesWith(hub.dir, "mallory")).toEqual(["data/ship/shop/orders/bad.parquet"]);
  expect(await hub.call("POST", "erase", { ...ofMallory, whole_files: true })).toMatchObject({ problems: [] });
  expect(await filesWith(hub.dir, "mallory")).toEqual([]);
  expect(await hub.query("SELECT count(*) FROM shop.orders")).toMatchObject({ data: [[4]], complete: true });
});

test("a file that cannot be written again keeps the erasure open, and its neighbours lose their rows", async () => {
  const hub = await openHub();
  const good = await parquet(orders(0, 3, ", MAP {'QQQQ': 1, 'RRRR': 2} AS m"), "COMPRESSION uncompressed");
  const twice = Buffer.from(good.toString("latin1").replaceAll("RRRR", "QQQQ"), "latin1");
  await hub.deliver("ship", { "shop/orders/good.parquet": good, "shop/orders/twice.parquet": twice });
  const problems = [expect.stringContaining("twice.parquet cannot be written again")];
  expect(await hub.call("POST", "erase", ofMallory)).toMatchObject({ finished: false, problems });
  expect(await numbers(hub)).toEqual([0, 1, 1, 2, 2]);
  expect(await hub.call("GET", "status")).toMatchObject({
    unfinished_erasures: 1,
    set_aside: [{ code: "not_erased" }],
  });
  expect(await hub.call("POST", "erase", { ...ofMallory, whole_files: true })).toMatchObject({ rows: 3, problems: [] });
  expect(await hub.call("GET", "status")).toMatchObject({ unfinished_erasures: 0, set_aside: [] });
  expect(await filesWith(hub.dir, "mallory")).toEqual([]);
});

test("a merged file that is put back after an erasure shows no erased row, and keeps those that came later", async () => {
  const hub = await openHub();
  await hub.deliver("ship", { "shop/orders/a.parquet": orders(0, 3), "shop/orders/b.parquet": orders(3, 6) });
  await hub.call("POST", "compact");
  const file = `${hub.dir}/${(await hub.rows("SELECT merged_into FROM hubward.artifacts"))[0][0]}`;
  const bytes = fs.readFileSync(file);
  fs.writeFileSync(file, "rot");
  expect(await hub.call("POST", "erase", ofMallory)).toMatchObject({ rows: 0, problems: [expect.any(String)] });
  await hub.deliver("ship", { "shop/orders/c.parquet": orders(6, 7) });
  fs.writeFileSync(file, bytes);
  await hub.call("POST", "verify");
  expect(await hub.query("SELECT n FROM shop.orders")).toMatchObject({ data: [[6]], complete: false });
  expect(await hub.call("POST", "verify", { repair: true })).toMatchObject({ ok: true });
  expect(await hub.query("SELECT list(n ORDER BY n) FROM shop.orders")).toMatchObject({
    data: [[[...upTo(6), 6]]],
    complete: true,
  });
  expect(fs.existsSync(file)).toBe(false);
});

test("an erasure that is cut at any commit or deletion has not begun, or is finished by a repair", async () => {
  const hub = await openHub();
  for (let cut = 0, isCut = true; isCut; cut++) {
    const table = `shop.t${cut}`;
    await hub.deliver("ship", { [`shop/t${cut}/a.parquet`]: orders(0, 6), [`shop/t${cut}/b.parquet`]: orders(6, 7) });
    await hub.query(`FROM ${table}`);
    const { store, coordination } = hub.node;
    let steps = 0;
    const restores = [
      [store, "publish"],
      [store, "remove"],
      [coordination, "exclusively"],
    ].map(([owner, name]) => {
      const real = owner[name];
      owner[name] = (...args) => (steps++ < cut * 2 ? real.apply(owner, args) : Promise.reject(new Error("cut")));
      return () => delete owner[name];
    });
    isCut = !(await hub.call("POST", "erase", { ...ofMallory, table })).finished;
    for (const restore of restores) restore();
    await hub.call("POST", "verify", { repair: true });
    const hasBegun = (await hub.call("GET", "audit")).entries.some(
      ({ action, detail }) => action === "erase" && detail.includes(`${table}"`),
    );
    expect(await numbers(hub, table)).toEqual(hasBegun ? upTo(7) : [0, 1, 2, 3, 4, 5, 6]);
    if (!hasBegun) await hub.call("POST", "erase", { ...ofMallory, table });
    expect(await filesWith(hub.dir, "mallory")).toEqual([]);
  }
});

test("healing brings back the other rows alone, and an old drive nothing; a whole spoke goes with its files", async () => {
  const { hub, spoke, drive, addSpoke } = await fleet();
  const answer = () => askHub(hub, "SELECT list(n ORDER BY n) FROM shop.orders");
  for (const [at, name] of ["a", "b"].entries())
    spoke.put(`shop/orders/${name}.parquet`, await parquet(orders(at * 6, at * 6 + 6)));
  await exportTo(spoke, drive("old"));
  await spoke.sync();
  // The second is damaged before the erasure, and comes again after it.
  await answer();
  fs.writeFileSync(hub.data("ship/shop/orders/b.parquet"), "mallory");
  await repair(hub);
  const asked = ["erase", "shop.orders", "--where", ofMallory.where];
  expect((await command(hub.dir, asked)).stdout).toMatch(
    /Found 2 rows.*On the spoke ship.*backup.*Nothing was erased/s,
  );
  expect(await command(hub.dir, [...asked, "--reason", "asked", "--yes"])).toMatchObject({
    stdout: expect.stringMatching(/Found 2 rows.*Erased 2 rows/s),
    stderr: expect.stringMatching(/b.parquet cannot be searched.*not_erased/s),
  });
  for (const isRotten of [false, true]) {
    const files = (await askHub(hub, "SELECT DISTINCT merged_into FROM hubward.artifacts")).data.flat();
    for (const file of isRotten ? files : []) fs.truncateSync(`${hub.dir}/${file}`, 9);
    await repair(hub);
    await spoke.sync();
    await eventually("the repair", async () => {
      const { data, complete } = await answer();
      expect((data[0][0] ?? []).filter((n) => n % 3 === 0)).toEqual([]);
      return complete && (await hub.status()).unfinished_erasures === 0;
    });
    expect((await answer()).data).toEqual([[upTo(12)]]);
    expect(await filesWith(hub.dir, "mallory")).toEqual([]);
  }
  expect(await importFrom(hub, drive("old"))).toMatchObject({ committed: 0, already_present: 2 });

  const boat = await addSpoke("boat");
  boat.put("shop/orders/a.parquet", await parquet(orders(12, 15)));
  boat.put("logs/notes.txt", "mallory called");
  await boat.sync();
  fs.rmSync(hub.data("boat/shop/orders/a.parquet"));
  await repair(hub);
  expect(await commandJson(hub.dir, ["erase", "--spoke", "boat", "--reason", "sold", "--yes"])).toMatchObject({
    artifacts: 1,
    other_files: 1,
    finished: true,
  });
  expect(await boat.sync()).toMatchObject({ sent: 0 });
  expect(await filesWith(hub.dir, "mallory")).toEqual([]);
  expect(await answer()).toMatchObject({ data: [[upTo(12)]], complete: true });
  expect(await repair(hub)).toMatchObject({ ok: true, repaired: [] });
});

test("derived tables lose the rows too, or are named, and no pipeline reads the others twice", async () => {
  const { hub, spoke } = await fleet();
  const pipelines = {
    daily: `
  - rollup:
      source: shop.orders
      every: 1d
      query: SELECT time_bucket(INTERVAL 1 DAY, time) AS time, sum(n)::INT AS n, max(customer) AS customer FROM shop.orders GROUP BY 1
      table: shop.daily`,
    copy: `
  - read_table: shop.orders
  - check: { expression: n > 1, action: quarantine }
  - write: shop.copy`,
    report: `
  - sql: SELECT customer AS who, count(*) AS n FROM shop.orders GROUP BY ALL
  - write: shop.report
  - derive: { who: "'everybody'" }
  - write: shop.totals`,
    viewed: `
  - sql: FROM shop.swapped
  - write: shop.viewed`,
  };
  spoke.put("shop/orders/a.parquet", await parquet(orders(0, 6)));
  await spoke.sync();
  // What it calls a customer is none, so these rows must not be taken for Mallory's.
  const sql = "SELECT n, 'mal' || 'lory' AS customer FROM shop.orders WHERE n = 1";
  await hub.call("POST", "/api/v1/views", { name: "shop.swapped", sql });
  const run = (name) => hub.call("POST", `/api/v1/pipelines/${name}/runs`, { wait: true });
  for (const [name, steps] of Object.entries(pipelines)) {
    fs.writeFileSync(`${hub.dir}/pipelines/${name}.yaml`, `steps:${steps}\n`);
    expect(await run(name)).toMatchObject({ status: "succeeded" });
  }
  const erased = await hub.call("POST", "/api/v1/erase", ofMallory);
  expect(erased).toMatchObject({ rows: 2, problems: [], finished: true });
  const named = erased.remains.flatMap(({ place, text }) => (place === "table" ? /shop\.\w+/.exec(text)[0] : []));
  expect(named.sort()).toEqual(["shop.totals", "shop.viewed"]);
  expect(await hub.call("POST", "/api/v1/erase", { ...ofMallory, table: "shop.viewed" })).toMatchObject({ rows: 1 });
  expect(await filesWith(hub.dir, "mallory")).toEqual([]);
  await run("copy");
  const column = async (table) => (await askHub(hub, `SELECT n FROM ${table} ORDER BY n`)).data.flat();
  expect([await column("shop.daily"), await column("shop.copy"), await column("shop.report")]).toEqual([
    [12],
    [2, 4, 5],
    [2, 2],
  ]);
  expect((await askHub(hub, "SELECT count(*) FROM quarantine.copy")).data).toEqual([[1]]);
  expect(await askHub(hub, "FROM shop.daily")).toMatchObject({ complete: true });
});
