import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { z } from "zod";
import { decodeJoinCode } from "../../protocol/join-code.js";
import { joinHub } from "../../spoke/init.js";
import { ackFrom, exportTo, fleet, importFrom } from "../courier/fixture.js";
import { commandJson } from "../harness/commands.js";
import { openSpoke } from "../harness/nodes.js";

const ship = "/api/v1/sync-spokes/ship";
const keys = "/api/v1/hub-keys";
const secretOf = (spoke) => spoke.node.delivery.identity.secret;

test("a new secret reaches a spoke over its link, and the old one ends once it has", async () => {
  const { site, hub, spoke } = await fleet();
  await spoke.sync();
  await spoke.stop();
  fs.cpSync(spoke.dir, site.path("copy"), { recursive: true });
  await spoke.start();

  await hub.call("POST", `${ship}/rotate`);
  const { secret, overlaps } = await hub.call("POST", `${ship}/rotate`);
  expect(overlaps).toBe(true);
  expect(await hub.call("GET", ship)).toMatchObject({ secret_pending: true });
  spoke.put("a", "1");
  await spoke.sync();
  expect(secretOf(await spoke.start())).toBe(secret);
  await spoke.sync();
  expect(await hub.call("GET", ship)).toMatchObject({ secret_pending: false, held: 1 });
  await expect((await openSpoke(site, site.path("copy"))).sync()).rejects.toMatchObject({ code: "bad_mac" });
  expect(fs.statSync(path.join(spoke.dir, "renewals.json")).mode & 0o777).toBe(0o600);
});

test("a new secret rides an ack, unreadable, and a late ack does not bring an older one back", async () => {
  const { hub, spoke, drive } = await fleet();
  await spoke.sync();
  const secrets = [];
  for (const name of ["first", "second"]) {
    spoke.put(name, name);
    const { dir } = await exportTo(spoke, drive(name));
    secrets.push((await hub.call("POST", `${ship}/rotate`)).secret);
    await importFrom(hub, drive(name));
    for (const file of fs.readdirSync(dir))
      expect(fs.readFileSync(path.join(dir, file), "latin1")).not.toContain(secrets.at(-1));
  }
  await ackFrom(spoke, drive("second"));
  await ackFrom(spoke, drive("first"));
  expect(secretOf(spoke)).toBe(secrets[1]);
  spoke.put("third", "3");
  await exportTo(spoke, drive("third"));
  await importFrom(hub, drive("third"));
  expect(await hub.call("GET", ship)).toMatchObject({ secret_pending: false, held: 3 });
});

test("a hub restored from before a rotation still takes the spoke's deliveries", async () => {
  const { site, hub, spoke } = await fleet();
  await spoke.sync();
  await hub.stop();
  fs.cpSync(hub.dir, site.path("backup"), { recursive: true });
  await (await hub.start()).call("POST", `${ship}/rotate`);
  await spoke.sync();
  await hub.stop();
  fs.rmSync(hub.dir, { recursive: true });
  fs.renameSync(site.path("backup"), hub.dir);
  await hub.start();
  spoke.put("a", "1");
  await spoke.sync();
  expect(await hub.call("GET", ship)).toMatchObject({ held: 1 });
  expect(secretOf(await spoke.start())).toBe((await hub.node.registry.credentials("ship")).secret);
});

test("the hub's new keys reach spokes by link and by drive, and strand no sealed bundle", async () => {
  const { hub, spoke, drive, addSpoke } = await fleet();
  const offline = await addSpoke("offline");
  for (const name of ["a", "b"]) {
    offline.put(name, name);
    await exportTo(offline, drive(name), { seal: true });
  }
  await hub.call("POST", `${keys}/rotate`);
  await expect(hub.call("POST", `${keys}/retire`)).rejects.toMatchObject({ code: "key_in_use" });

  await spoke.sync();
  await (await spoke.start()).sync();
  for (const name of ["a", "b"]) {
    await importFrom(hub, drive(name));
    expect(await ackFrom(offline, drive(name))).toMatchObject({ synced: 1 });
  }
  offline.put("c", "c");
  await exportTo(offline, drive("c"), { seal: true });
  await importFrom(hub, drive("c"));
  expect(await hub.call("POST", `${keys}/retire`)).toEqual({ retired: 1, stranded: [] });
  expect(await ackFrom(offline, drive("c"))).toMatchObject({ synced: 1 });
  spoke.put("d", "d");
  expect(await spoke.sync()).toMatchObject({ sent: 1 });
});

test("a spoke whose key was retired by force is told so, and joins again", async () => {
  const { hub, spoke } = await fleet();
  await spoke.sync();
  await hub.call("POST", `${keys}/rotate`);
  expect(await hub.call("POST", `${keys}/retire`, { force: true })).toMatchObject({ stranded: ["ship"] });
  await expect(spoke.sync()).rejects.toMatchObject({ code: "unknown_hub_key" });
  await joinHub(spoke.dir, spoke.system, decodeJoinCode((await hub.call("POST", `${ship}/rotate`)).join));
  spoke.put("a", "1");
  expect(await (await spoke.start()).sync()).toMatchObject({ sent: 1 });
});

test("a revoked secret ends on drives too, and the device delivers again once it has the new one", async () => {
  const { hub, spoke, drive } = await fleet();
  await spoke.sync();
  const { join } = await hub.call("POST", `${ship}/rotate`, { revoke: true });
  spoke.put("a", "1");
  await exportTo(spoke, drive("old"));
  const { status, remedy } = await importFrom(hub, drive("old")).catch((fault) => fault);
  expect(status).toBe(422);
  await joinHub(spoke.dir, spoke.system, decodeJoinCode(join));
  await spoke.start();
  await commandJson(spoke.dir, /`hubward (.*)`/.exec(remedy)[1].split(" "));
  await exportTo(spoke, drive("new"));
  await importFrom(hub, drive("new"));
  expect(await hub.call("GET", ship)).toMatchObject({ held: 1, missing: 0 });
});

test("a replaced device is refused, its history stays, and what never arrived is lost", async () => {
  const { site, hub, spoke, drive } = await fleet();
  spoke.put("a", "1");
  await spoke.sync();
  spoke.put("b", "2");
  spoke.put("c", "3");
  await exportTo(spoke, drive("came"), { limit: 1 });
  await importFrom(hub, drive("came"));
  await exportTo(spoke, drive("late"));

  const { join, lost } = await hub.call("POST", `${ship}/replace`);
  expect(lost).toBe(1);
  await expect(spoke.sync()).rejects.toMatchObject({ code: "bad_token" });
  await expect(importFrom(hub, drive("late"))).rejects.toMatchObject({ status: 422 });
  await joinHub(site.path("new"), spoke.system, decodeJoinCode(join));
  const successor = await openSpoke(site, site.path("new"));
  successor.put("d", "4");
  await successor.sync();
  expect(await hub.call("GET", ship)).toMatchObject({ declared: 4, held: 3, missing: 0, lost: 1 });
  expect(await hub.call("POST", "/api/v1/verify")).toMatchObject({ problems: [] });
});

test("a notice is heard once by link or drive, again if its listener fails, and the hub hears the vitals", async () => {
  const { hub, spoke, drive } = await fleet();
  let word = "one";
  const heard = [];
  hub.node.notices.provide("weather", async (id) => `${id} ${word}`);
  spoke.node.delivery.notices.on("weather", z.string(), async (body) => {
    if (heard.push(body) === 1) throw new Error("not now");
  });
  for (let count = 0; count < 3; count++) await spoke.sync();
  word = "två";
  spoke.put("a", "1");
  await exportTo(spoke, drive());
  await importFrom(hub, drive());
  await ackFrom(spoke, drive());
  await spoke.sync();
  expect(heard).toEqual(["ship one", "ship one", "ship två"]);
  const { vitals } = await hub.call("GET", ship);
  expect(vitals.disk.total).toBe(fs.statfsSync(spoke.dir).blocks * fs.statfsSync(spoke.dir).bsize);
});
