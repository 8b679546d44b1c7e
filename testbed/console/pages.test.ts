import http from "node:http";
import { expect, test } from "vitest";
import { fleet } from "../courier/fixture.js";
import { withClockOff } from "../harness/nodes.js";
import { parquet } from "../harness/sql.js";
import { snapshot } from "../recovery/fixture.js";

async function signIn(hub, token) {
  const send = (path, init) => fetch(`${hub.url}/console${path}`, { redirect: "manual", ...init });
  const response = await send("/sign-in", {
    method: "POST",
    body: new URLSearchParams({ token, next: "//elsewhere.invalid" }),
  });
  const [cookie] = (response.headers.get("set-cookie") ?? "").split(";");
  const get = (path) => send(path, { headers: { cookie } });
  const csrf = /name="csrf" value="([^"]+)"/.exec(await (await get("/query")).text())?.[1];
  const post = (path, form, headers) =>
    send(path, { method: "POST", headers: { cookie, ...headers }, body: new URLSearchParams({ csrf, ...form }) });
  return { response, get, post };
}

const addToken = async (hub, name, more) =>
  (await hub.call("POST", "/api/v1/tokens", { name, level: "read", ...more })).token;

test("a session is worth its token and no more, and a form needs its CSRF token", async () => {
  const { hub } = await fleet();
  expect((await signIn(hub, "wrong")).response.status).toBe(401);
  const admin = await signIn(hub, hub.adminToken);
  expect(admin.response.headers.get("location")).toBe("/console");
  expect(admin.response.headers.get("set-cookie")).toMatch(/HttpOnly; SameSite=Lax/);
  expect((await admin.post("/spokes/ship/disable", { csrf: "guess" })).status).toBe(403);
  expect((await admin.post("/spokes/ship/disable", {}, { origin: "http://elsewhere.invalid" })).status).toBe(403);

  const reader = await signIn(hub, await addToken(hub, "reader"));
  for (const tab of ["", "/ledger", "/gaps", "/conflicts"])
    expect((await reader.get(`/spokes/ship${tab}`)).status).toBe(200);
  for (const page of ["/add", "/spokes/ship/manage"]) expect((await reader.get(page)).status).toBe(403);
  expect((await reader.post("/spokes/ship/disable")).status).toBe(403);
  expect(await hub.call("GET", "/api/v1/sync-spokes/ship")).toMatchObject({ enabled: true });
  await hub.call("DELETE", "/api/v1/tokens/reader");
  expect((await reader.get("")).status).toBe(303);

  expect((await admin.post("/spokes/ship/disable")).status).toBe(303);
  expect(await hub.call("GET", "/api/v1/sync-spokes/ship")).toMatchObject({ enabled: false });
  await admin.post("/sign-out");
  expect((await admin.get("")).status).toBe(303);
});

test("a session ends after console.session, whatever the browser does with its cookie", async () => {
  let aheadMs = 0;
  const { hub } = await fleet({ hub: { settings: { "console.session": "1h" }, system: withClockOff(() => aheadMs) } });
  const { response, get } = await signIn(hub, hub.adminToken);
  expect(response.headers.get("set-cookie")).toContain("Max-Age=3600;");
  aheadMs = 50 * 60_000;
  expect((await get("")).status).toBe(200);
  aheadMs = 61 * 60_000;
  expect((await get("")).status).toBe(303);
});

test("without the console, the API still answers", async () => {
  const { hub } = await fleet({ hub: { settings: { "console.enabled": false } } });
  const headers = { authorization: `Bearer ${hub.adminToken}` };
  const statusOf = async (path) => (await fetch(hub.url + path, { headers })).status;
  expect([await statusOf("/console/sign-in"), await statusOf("/api/v1/status")]).toEqual([404, 200]);
});

test("a token that is limited to one spoke sees no other", async () => {
  const { hub, spoke, addSpoke } = await fleet();
  for (const one of [spoke, await addSpoke("mill")]) {
    one.put("plant/pumps/a.parquet", await parquet("SELECT 1 AS n"));
    await one.sync();
  }
  const { get, post } = await signIn(hub, await addToken(hub, "own", { spokes: ["mill"] }));
  for (const page of [await get(""), await get("/coverage"), await post("/query", { sql: "FROM plant.pumps" })]) {
    const html = await page.text();
    expect([page.status, html.includes("mill"), html.includes("ship")]).toEqual([200, true, false]);
  }
  expect((await get("/spokes/ship/ledger")).status).toBe(403);
});

test("a spoke's text stays text in pages and in CSV, and numbers keep their digits", async () => {
  const { hub, spoke } = await fleet();
  spoke.put("<img src=x>.txt", "1");
  spoke.put("plant/notes/a.parquet", await parquet(`SELECT '=cmd()<b>' AS "<i>", 9007199254740993 AS n`));
  await spoke.sync();
  const { get, post } = await signIn(hub, hub.adminToken);
  expect(await (await get("/spokes/ship/ledger")).text()).toContain("&lt;img src=x&gt;.txt");
  const sql = 'SELECT "<i>", n FROM plant.notes';
  expect(await (await post("/query", { sql })).text()).toMatch(/&lt;i&gt;.*=cmd\(\)&lt;b&gt;.*>9007199254740993</s);
  expect(await (await post("/query/download", { sql, format: "csv" })).text()).toBe(
    "<i>,n\n'=cmd()<b>,9007199254740993\n",
  );
  expect(await (await post("/query", { sql: "FROM range(1e9::bigint)" })).text()).toContain("Over 10,000 rows");
});

test("a spoke's page is open on its own machine, and needs a token from anywhere else", async () => {
  const { spoke } = await fleet({ spoke: { mode: "daemon" } });
  const statusWith = (headers) =>
    new Promise((resolve) => http.get(spoke.url, { headers }, (response) => resolve(response.resume().statusCode)));
  expect(await (await fetch(spoke.url)).text()).toContain("Everything is delivered");
  expect(await statusWith({ host: "device.invalid" })).toBe(401);
  expect(await statusWith({ "x-forwarded-for": "192.0.2.1" })).toBe(401);
  expect(
    await statusWith({ host: "device.invalid", authorization: `Basic ${btoa(`me:${await addToken(spoke, "page")}`)}` }),
  ).toBe(200);
});

test("a spoke's page learns a table's pace from files that come between two visits", async () => {
  let aheadMs = 0;
  const system = withClockOff(() => aheadMs);
  const { spoke } = await fleet({ hub: { system }, spoke: { mode: "daemon", system } });
  const page = async () => (await fetch(spoke.url)).text();
  const start = Date.now();
  for (const hour of [1, 2, 3]) {
    aheadMs += 3_600_000;
    spoke.put(`plant/pumps/${hour}.parquet`, await parquet(`SELECT ${hour} AS n`), new Date(start + aheadMs - 60_000));
    await spoke.sync();
    await Promise.all([page(), page()]);
  }
  await expect.poll(page, { timeout: 60_000 }).toMatch(/plant\.pumps.*Reading.*usually comes every 60 min/s);
  aheadMs += 4 * 3_600_000;
  expect(await page()).toMatch(/plant\.pumps.*Quiet/s);
});

test("after a fork, the runs of both histories are listed, each once and across pages", async () => {
  const { site, hub, spoke } = await fleet();
  const run = async (id) => {
    const record = { id, pipeline: "p", digest: "d", status: "succeeded", started_at: 1, steps: [], sources: [] };
    await spoke.node.commit({ files: [], run: record });
    await spoke.sync();
  };
  await run("shared");
  const rollBack = await snapshot(site, spoke);
  await run("forgotten");
  await rollBack();
  await run("new");
  const ids = [];
  for (let next = {}; next; ) {
    const page = await hub.call("GET", `/api/v1/fleet/ship/runs?${new URLSearchParams({ ...next, limit: 1 })}`);
    ids.push(...page.runs.map(({ run, ended }) => [run.id, ended]));
    next = page.next;
  }
  expect(ids).toEqual([
    ["new", false],
    ["shared", false],
    ["forgotten", true],
  ]);
});
