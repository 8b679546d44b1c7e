import { randomBytes } from "node:crypto";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { expect, test } from "vitest";
import { parseOrderedSettings } from "../../src/node/ordered-settings.js";
import { ackFrom, exportTo, fleet, importFrom } from "../courier/fixture.js";
import { command } from "../harness/commands.js";
import { withClockOff } from "../harness/nodes.js";
import { deploy, rollouts, send, states } from "./fixture.js";

const allowing = (more = {}, options = {}) =>
  fleet({ spoke: { ...options, settings: { "deploy.allow": ["settings"], ...more } } });
const set = (hub, settings, name = "tuning") => deploy(hub, name, { settings });

test("settings apply with no restart, outlast one, and go when they are removed", async () => {
  const { hub, spoke } = await allowing();
  const file = fs.readFileSync(path.join(spoke.dir, "hubward.yaml"), "utf8");
  await spoke.sync();
  await set(hub, {
    links: [{ name: "default", lowest_priority: "normal", monthly_budget: "5MB" }],
    priorities: [{ path: "camera/**", priority: "low" }],
    storage: { quota: "1GB" },
  });
  await spoke.sync();
  expect(await states(hub)).toEqual({ tuning: "applied" });
  expect(fs.readFileSync(path.join(spoke.dir, "hubward.yaml"), "utf8")).toBe(file);
  for (const name of ["camera/a.jpg", "log"]) spoke.put(name, name);
  expect(await spoke.sync()).toMatchObject({ sent: 1, held_back: { artifacts: 1 } });
  await spoke.start();
  const status = await spoke.status();
  expect(status).toMatchObject({ storage: { quota_bytes: 1e9 }, held_back: { artifacts: 1 } });
  expect(status.bill.links).toMatchObject([{ link: "default", budget_bytes: 5e6 }]);
  expect((await command(spoke.dir, ["config", "show"])).stdout).toMatch(/^# Set by the hub: links.*quota: 1GB/s);
  expect((await command(spoke.dir, ["config", "set", "storage.quota", "2GB"])).stdout).toContain("hub has set it too");

  await hub.call("POST", "/api/v1/deploys", { name: "tuning", remove: true, labels: {} });
  await spoke.sync();
  await spoke.sync();
  expect(fs.existsSync(hub.data("ship/camera/a.jpg"))).toBe(true);
});

test("`sync` waits for no batch that an order has set meanwhile", async () => {
  const { hub, spoke } = await allowing(
    { "deploy.allow": ["settings", "files"], "sync.heartbeat": "1h" },
    { mode: "daemon" },
  );
  await spoke.sync();
  await send(hub, "tags.csv", "a,b\n");
  await set(hub, { links: [{ name: "vsat", monthly_budget: "20MB", batch: "1h" }] });
  await spoke.sync();
  expect(await states(hub)).toEqual({ tuning: "applied", "file:tags.csv": "applied" });
});

test("a daemon takes up a shorter retention at once", async () => {
  const { hub, spoke } = await allowing({ "retention.keep_synced": "forever" }, { mode: "daemon" });
  const file = spoke.put("log", "text");
  await set(hub, { retention: { keep_synced: "1ms" } });
  await spoke.sync();
  await expect.poll(() => fs.existsSync(file), { timeout: 15_000 }).toBe(false);
  expect(fs.readFileSync(hub.data("ship/log"), "utf8")).toBe("text");
});

test.each([
  [{ id: "other" }, "id cannot"],
  [{ hub: { url: "http://hub.invalid" } }, "hub.url cannot"],
  [{ tls: { ca: "a.pem" } }, "tls.ca cannot"],
  [{ deploy: { allow: ["command"] } }, "deploy.allow cannot"],
  [{ plugins: ["a.mjs"] }, "plugins cannot"],
  [{ storage: { when_full: "drop_oldest" } }, "storage.when_full cannot"],
  [{ retention: { without_receipt: true } }, "retention.without_receipt cannot"],
  [{ sync: { enabled: false } }, "sync.enabled cannot"],
  [{ links: [{ name: "a", daily_budget: "1kB" }] }, "could carry nothing"],
  [{ links: [{ name: "a", monthly_budget: "1MB", reserve: "0%" }] }, "above zero"],
  [{ links: [{ name: "a", heartbeat: "1ms" }] }, "from 1s"],
  [{ sync: { stall_timeout: "50ms" } }, "from 5s"],
  [
    {
      mqtt: { a: { url: "mqtt://b.invalid", username: "u", password: "x", subscribe: [{ topic: "a", table: "a.b" }] } },
    },
    "secret.NAME",
  ],
])("neither the hub nor a spoke takes %j", (settings, why) => {
  expect(() => parseOrderedSettings("tuning", JSON.stringify({ settings }))).toThrow(why);
});

test("hosts, secrets and paths pass the fence, and no quota deletes what has no receipt", async () => {
  const own = { "deploy.hosts": ["broker.invalid"], "storage.when_full": "drop_oldest", "storage.quota": "1GB" };
  const { hub, spoke } = await allowing(own);
  const broker = (more) => ({
    mqtt: { a: { url: "mqtts://broker.invalid", subscribe: [{ topic: "a", table: "a.b" }], ...more } },
  });
  const trespasses = [
    [{ links: [{ name: "a", url: "http://other.invalid" }] }, "deploy.hosts"],
    [broker({ url: "mqtt://other.invalid" }), "deploy.hosts"],
    [broker({ username: "u", password: `\${secret.sync_secret}` }), "deploy.secrets"],
    [broker({ ca: "/etc/other.pem" }), "deploy.dirs"],
    [broker({ ca: "inbox/absent.pem" }), "does not have"],
    [broker({ cert: "secrets.yaml", key: "secrets.yaml" }), "own directory"],
    [{ storage: { quota: "1MB" } }, "no receipt"],
  ];
  await expect(set(hub, { plugins: ["a"] })).rejects.toMatchObject({ code: "bad_settings" });
  for (const [at, [settings]] of trespasses.entries()) await set(hub, settings, `s${at}`);
  await spoke.sync();
  expect(await rollouts(hub)).toMatchObject(
    trespasses.map(([, why]) => ({ state: "refused", error: expect.stringContaining(why) })),
  );
  expect(await spoke.status()).toMatchObject({ hub_settings: {}, storage: { quota_bytes: 1e9 } });
});

test("settings need the owner's leave, and lapse with it", async () => {
  const { hub, spoke } = await fleet();
  await set(hub, { storage: { quota: "1GB" } });
  const after = async (allow) => {
    await (await spoke.start({ "deploy.allow": allow })).sync();
    return [(await states(hub)).tuning, (await spoke.status()).storage.quota_bytes];
  };
  expect(await after([])).toEqual(["refused", undefined]);
  expect(await after(["settings"])).toEqual(["applied", 1e9]);
  expect(await after([])).toEqual(["refused", undefined]);
});

test.each(["command", "daemon"])("settings that cut a spoke off are undone, and it says so (%s)", async (mode) => {
  const { site, hub, spoke } = await allowing({ "deploy.hosts": ["127.0.0.1"], "sync.heartbeat": "300ms" }, { mode });
  const state = async () => {
    if (mode === "command") await spoke.sync();
    return (await states(hub)).tuning;
  };
  const settle = (wanted) => expect.poll(state, { timeout: 20_000 }).toBe(wanted);
  await set(hub, { links: [{ name: "vsat", monthly_budget: "50MB" }] });
  await settle("applied");
  const url = await site.http((_, response) => response.writeHead(502).end());
  await set(hub, { links: [{ name: "vsat", url }] });
  await settle("reverted");
  expect(await rollouts(hub)).toMatchObject([{ running: 1, error: expect.stringMatching(/cut the spoke off.*502/) }]);
  await spoke.start();
  expect(await spoke.sync()).toMatchObject({ failed: 0 });
  expect((await spoke.status()).hub_settings).toEqual({ links: [{ name: "vsat", monthly_budget: "50MB" }] });
});

test("a budget that is spent for the month already is undone too", async () => {
  const { hub, spoke } = await allowing();
  spoke.put("noise", randomBytes(100_000));
  await spoke.sync();
  await set(hub, { links: [{ name: "default", monthly_budget: "50kB" }] });
  await spoke.sync();
  expect(await rollouts(hub)).toMatchObject([{ state: "reverted", error: expect.stringContaining("monthly budget") }]);
});

test("an outage is not blamed on new settings", async () => {
  const { hub, spoke, drive } = await allowing();
  await set(hub, { links: [{ name: "vsat", rate: "1MB/s" }] });
  await exportTo(spoke, drive());
  await importFrom(hub, drive());
  await hub.stop();
  await ackFrom(spoke, drive());
  await expect(spoke.sync()).rejects.toMatchObject({ code: "link_down" });
  await hub.start();
  await spoke.sync();
  expect(await states(hub)).toEqual({ tuning: "applied" });
});

test("nor are requests that a bad link loses, though the old settings' happen to get through", async () => {
  const { site, hub, spoke, drive } = await allowing();
  await spoke.sync();
  await set(hub, { sync: { max_backoff: "20s" } });
  await exportTo(spoke, drive());
  await importFrom(hub, drive());
  // The tries of `sync`, and then the old and the new settings in turn.
  const losses = [true, true, true, false, true, false, true];
  const lossy = await site.http((request, response) => {
    if (losses.shift()) return void response.writeHead(502).end();
    const { method, headers } = request;
    const answer = (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers));
    request.pipe(http.request(`${hub.url}${request.url}`, { method, headers }, answer));
  });
  await spoke.start({ "hub.url": lossy });
  await ackFrom(spoke, drive());
  await expect(spoke.sync()).rejects.toThrow("502");
  expect(losses).toEqual([]);
  await spoke.sync();
  expect(await states(hub)).toEqual({ tuning: "applied" });
});

test("a budget that leaves room for a last contact, and for no heartbeat, is undone", async () => {
  const { hub, spoke } = await allowing();
  spoke.put("noise", randomBytes(1_000_000));
  await spoke.sync();
  const used = spoke.node.uplink.links.meters[0].used.month_bytes;
  await set(hub, { links: [{ name: "default", monthly_budget: used + 40_000 }] });
  await spoke.sync();
  await spoke.sync();
  expect(await rollouts(hub)).toMatchObject([{ state: "reverted", error: expect.stringContaining("monthly budget") }]);
});

test("a spoke goes back to settings that worked, though they were still on trial", async () => {
  const { site, hub, spoke, drive } = await allowing({ "deploy.hosts": ["127.0.0.1"] });
  const dead = await site.http((_, response) => response.writeHead(502).end());
  await spoke.start({ links: [{ name: "old", url: dead }] });
  await set(hub, { links: [{ name: "new" }, { name: "spare", url: `${dead}/spare` }] }, "mend");
  await exportTo(spoke, drive());
  await importFrom(hub, drive());
  await ackFrom(spoke, drive());
  await spoke.sync();
  // The device's own again, which only an order on top can make a change.
  await set(hub, { links: [{ name: "old", url: dead }] }, "mistake");
  await spoke.sync().catch(() => {});
  await spoke.start();
  await spoke.sync();
  expect(await states(hub)).toEqual({ mend: "applied", mistake: "reverted" });
});

test("a window in which the hub never answers is undone, though the old one is closed then", async () => {
  const midnight = new Date().setUTCHours(24, 0, 0, 0);
  let hours = 2;
  const options = { system: withClockOff(() => midnight + hours * 3_600_000 - Date.now()) };
  const settings = {
    ...{ "deploy.allow": ["settings"], "deploy.hosts": ["127.0.0.1"] },
    links: [{ name: "vsat", windows: ["01:00-03:00"] }],
  };
  const { site, hub, spoke } = await fleet({ hub: options, spoke: { ...options, settings } });
  const url = await site.http((_, response) => response.writeHead(502).end());
  await set(hub, { links: [{ name: "vsat", url, windows: ["11:00-13:00"] }] });
  const seen = [];
  for (hours of [2, 12, 26, 36, 50, 60, 74]) {
    await (await spoke.start()).sync().catch(() => {});
    seen.push((await states(hub)).tuning);
  }
  expect([seen[1], seen.at(-1)]).toEqual(["waiting", "reverted"]);
});
