import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { ackFrom, exportTo, filesUnder, fleet, flip, importFrom } from "../courier/fixture.js";
import { command, commandJson } from "../harness/commands.js";
import { openSpoke } from "../harness/nodes.js";
import { rollouts, states } from "./fixture.js";

const allowing = (more = {}) => fleet({ spoke: { settings: { "deploy.allow": ["logs"], ...more } } });
const ask = (hub, subject) => hub.call("POST", "/api/v1/orders/ask", { for: subject, labels: {} });
const answers = (node, ...below) => filesUnder(node.data(...below, "answers"));

test("`ask` brings status, doctor and the log, bounded and with no secret, also from before a restart", async () => {
  const { hub, spoke } = await allowing();
  await spoke.node.secrets.store({ plc: "p@ss word/1" });
  const secrets = spoke.node.secrets.values();
  const { recentLog } = spoke.node;
  for (let line = 0; line < 5000; line++) recentLog.add(`line ${line} ${"x".repeat(80)}\n`);
  recentLog.add(
    `${JSON.stringify([...secrets, encodeURIComponent("p@ss word/1"), "pg://u:other1@db/?api_key=other2"])}\n`,
  );
  recentLog.add(`${JSON.stringify({ msg: 'host=db password=other3 {"token": "other4"}' })}\n`);
  recentLog.add(`${"x ".repeat(2044)}"${encodeURIComponent("p@ss word/1")}"\n`);
  await spoke.start();
  for (const subject of ["logs", "doctor", "status"]) await commandJson(hub.dir, ["ask", subject, "--spoke", "ship"]);
  const read = async (subject) => (await command(hub.dir, ["ask", subject, "--spoke", "ship", "--answer"])).stdout;
  expect(await read("logs")).toContain("not answered yet");
  await spoke.sync();
  expect(await read("status")).toMatch(/^spoke ship/);
  expect(await read("doctor")).toMatch(/ok +hub:/);
  const log = await read("logs");
  expect(log).toContain("line 4999");
  expect(Buffer.byteLength(log)).toBeLessThanOrEqual(128 << 10);
  for (const secret of [...secrets, "p%40ss", "other1", "other2", "other3", "other4"])
    expect(log).not.toContain(secret);
  await spoke.sync();
  expect(answers(hub, "ship")).toHaveLength(3);
});

test("an errand is for the spokes of today, needs the owner's leave, and can be called off", async () => {
  const { hub, spoke, addSpoke } = await fleet();
  await ask(hub, "logs");
  await ask(hub, "status");
  await hub.call("POST", "/api/v1/orders/withdraw", { name: "ask:status", labels: {} });
  const late = await addSpoke("late", { settings: { "deploy.allow": ["logs"] } });
  for (const one of [spoke, late]) await one.sync();
  await (await spoke.start({ "deploy.allow": ["logs"] })).sync();
  expect(await rollouts(hub)).toMatchObject([
    { name: "ask:logs", spoke: "ship", state: "refused", error: expect.stringContaining("add logs") },
    { name: "ask:status", spoke: "ship", state: "removed" },
  ]);
  expect([...answers(spoke), ...answers(late)]).toEqual([]);
});

test("an order that is forged, replayed or another's changes nothing", async () => {
  const { site, hub, spoke, drive, addSpoke } = await allowing({ "sync.enabled": false });
  await ask(hub, "status");
  const { dir } = await exportTo(spoke, drive());
  await importFrom(hub, drive());
  const ack = path.join(dir, "ack.txt");
  const at = fs.readFileSync(ack).indexOf('"serial":') + 12;
  flip(ack, at);
  await expect(ackFrom(spoke, drive())).rejects.toMatchObject({ code: "bad_ack" });
  expect(answers(spoke)).toEqual([]);
  flip(ack, at);

  const mill = await addSpoke("mill", { settings: { "deploy.allow": ["logs"] } });
  await ackFrom(mill, drive()).catch(() => {});
  for (let again = 0; again < 3; again++) await ackFrom(await spoke.start(), drive());
  expect([answers(spoke).length, answers(mill).length]).toEqual([1, 0]);
  await exportTo(spoke, drive("second"));
  await importFrom(hub, drive("second"));
  expect(await states(hub)).toEqual({ "ask:status": "applied" });

  // A device that has lost its state has no serials to go by.
  await spoke.stop();
  for (const folder of ["state", "data"]) fs.rmSync(path.join(spoke.dir, folder), { recursive: true });
  const reborn = await openSpoke(site, spoke.dir, { settings: { "sync.enabled": true } });
  await ackFrom(reborn, drive()).catch(() => {});
  await reborn.sync();
  expect(answers(reborn)).toEqual([]);
});

test("an errand that is called off too late still shows that it was done", async () => {
  const { hub, spoke } = await allowing();
  await ask(hub, "status");
  await spoke.sync();
  await hub.call("POST", "/api/v1/orders/withdraw", { name: "ask:status", labels: {} });
  await spoke.sync();
  expect(await rollouts(hub)).toMatchObject([{ state: "removed", detail: expect.stringContaining("done already") }]);
});
