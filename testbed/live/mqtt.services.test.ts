import fs from "node:fs";
import path from "node:path";
import { setTimeout } from "node:timers/promises";
import mqtt from "mqtt";
import { expect, test } from "vitest";
import { realDisk } from "../../src/platform/system/disk.js";
import { testSite } from "../harness/fixture.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import { eventually, hubwardJson } from "../harness/processes.js";
import { askHub } from "../harness/sql.js";
import { deploy } from "../orders/fixture.js";
import { startMosquitto } from "../services/mosquitto.js";
import { textRows } from "./fixture.js";

async function setUp(subscribe, system) {
  const site = testSite();
  const [broker, hub] = await Promise.all([startMosquitto(site), startHub(site)]);
  const settings = { mqtt: { plant: { url: broker.url, subscribe } } };
  const spoke = await startSpoke(site, hub, "ship", { mode: "daemon", settings, system });
  const until = (what, check) => eventually(what, async () => check((await spoke.status()).mqtt[0]));
  await until("a connection", ({ connected }) => connected);
  async function publish(messages, retain = false) {
    const client = await mqtt.connectAsync(broker.url);
    for (const [topic, payload] of messages) await client.publishAsync(topic, payload, { qos: 1, retain });
    await client.endAsync();
  }
  const rows = (sql) => spoke.sync().then(() => textRows(hub, sql));
  const stored = (count) => until(`${count} messages`, ({ messages }) => messages >= count);
  return { site, broker, hub, spoke, publish, until, stored, rows };
}

const values = [{ topic: "v/#", format: "value", table: "d.v" }];

test("each format is stored exactly, and what is unreadable is quarantined", async () => {
  const { publish, stored, rows } = await setUp([
    { topic: "json/+/+/#", columns: ["line", "_", "rest"], table: "d.j", time: "ts" },
    { topic: "lines", format: "line_protocol", database: "d" },
    ...values,
  ]);
  await publish([
    ["json/7/x/a/b", '{"ts":1700000000000000001,"n":18446744073709551615,"code":"00123"}'],
    ["json/7/x", '{"ts":'],
    ["json/7/x", Buffer.of(255, 0)],
    ["lines", 'm,t=a\\ b\\,c s="x\\"y",n=-9223372036854775808i\nm s="open\nm n=1i'],
    ["v/a", "9007199254740993"],
    ["v/b", "00123"],
  ]);
  await stored(6);
  expect(await rows("SELECT epoch_us(time), _nanos, n, code, line, rest, topic FROM d.j")).toEqual([
    ["1700000000000000", "1", "18446744073709551615", "00123", "7", "a/b", "json/7/x/a/b"],
  ]);
  expect(await rows("SELECT t, s, n FROM d.m ORDER BY n")).toEqual([
    ["a b,c", 'x"y', "-9223372036854775808"],
    [null, null, "1"],
  ]);
  expect(await rows("SELECT value, value__varchar FROM d.v ORDER BY topic")).toEqual([
    ["9007199254740993", null],
    [null, "00123"],
  ]);
  expect(await rows("SELECT reason, row FROM quarantine.ingest ORDER BY reason")).toEqual([
    [expect.stringContaining("not JSON"), JSON.stringify({ topic: "json/7/x", payload: '{"ts":' })],
    [expect.stringContaining("not UTF-8"), JSON.stringify({ topic: "json/7/x", base64: "/wA=" })],
    [expect.stringContaining("line 2"), expect.stringContaining("open")],
  ]);
});

test("the session outlasts both ends, repeats no retained message, and follows a change of topics", async () => {
  const { broker, spoke, publish, until, stored, rows } = await setUp([...values, { ...values[0], topic: "old" }]);
  await publish(
    [
      ["v/a", "1"],
      ["new", "0"],
    ],
    true,
  );
  await stored(1);
  await spoke.stop();
  await publish([["v/a", "2"]]);
  await spoke.start({ "mqtt.plant.subscribe": [...values, { ...values[0], topic: "new" }] });
  await until("a connection", ({ connected }) => connected);
  await publish([
    ["old", "9"],
    ["v/a", "3"],
  ]);
  await stored(3);
  await spoke.stop();
  await broker.restart();
  await spoke.start();
  await until("a connection", ({ connected }) => connected);
  await broker.restart();
  await publish([["v/a", "4"]]);
  await stored(1);
  expect(await rows("SELECT value FROM d.v ORDER BY 1")).toEqual([["0"], ["1"], ["2"], ["3"], ["4"]]);
  expect((await spoke.status()).mqtt[0].quarantined).toBe(0);
});

test("a message is not acknowledged while it cannot be made durable", async () => {
  let full = true;
  const open = (file, ...rest) =>
    full && file.endsWith(".wal") ? Promise.reject(new Error("no space")) : realDisk.open(file, ...rest);
  const { spoke, publish, until, stored, rows } = await setUp(values, { disk: { ...realDisk, open } });
  await publish([
    ["v/a", "1"],
    ["v/a", "2"],
  ]);
  await until("the failure", ({ problems }) => problems.includes("no space"));
  await spoke.stop();
  full = false;
  await spoke.start();
  await stored(2);
  expect(await rows("SELECT value FROM d.v ORDER BY 1")).toEqual([["1"], ["2"]]);
});

test("TLS and credentials, and what doctor says when they are wrong", async () => {
  const { broker, spoke, publish, until, stored } = await setUp(values);
  async function check(password, more) {
    await spoke.node.secrets.store({ broker: password });
    const plant = {
      url: broker.secureUrl,
      username: "plant",
      password: `\${secret.broker}`,
      subscribe: values,
      ...more,
    };
    await spoke.start({ mqtt: { plant } });
    return (await spoke.call("POST", "/api/v1/doctor")).checks.find(({ subject }) => subject === "mqtt.plant");
  }
  expect(await check("secret")).toMatchObject({ ok: false, remedy: expect.stringContaining("`ca`") });
  expect(await check("wrong", { ca: broker.ca })).toMatchObject({
    ok: false,
    remedy: expect.stringContaining("password"),
  });
  expect(await check("secret", { ca: broker.ca })).toMatchObject({ ok: true });
  await until("a connection", ({ connected }) => connected);
  await publish([["v/a", "1"]]);
  await stored(1);
});

test("kills lose no message, and dedupe removes what the broker repeats", async () => {
  const { site, hub, spoke, publish } = await setUp([{ topic: "n", table: "d.raw" }]);
  await spoke.stop();
  const count = 6000;
  await publish(Array.from({ length: count }, (_, n) => ["n", `{"time":${1700000000 + n},"n":${n}}`]));
  for (const ms of [250, 400, 550]) {
    const daemon = await site.serve(spoke.dir);
    await setTimeout(ms);
    await daemon.stop("SIGKILL");
  }
  await site.serve(spoke.dir);
  await eventually("every message", async () => {
    await hubwardJson(spoke.dir, ["sync"]);
    return (await textRows(hub, "SELECT count(DISTINCT n) FROM d.raw").catch(() => [[]]))[0][0] === `${count}`;
  });
  const steps = "steps:\n  - read_table: d.raw\n  - dedupe: [topic, time]\n  - write: d.clean\n";
  fs.writeFileSync(path.join(spoke.dir, "pipelines/clean.yaml"), steps);
  await hubwardJson(spoke.dir, ["run", "clean"]);
  await hubwardJson(spoke.dir, ["sync"]);
  expect(await textRows(hub, "SELECT count(*), count(DISTINCT n) FROM d.clean")).toEqual([[`${count}`, `${count}`]]);
});

test("a session that the broker forgot is a gap for the time that the spoke was away, and one that it kept is none", async () => {
  const { broker, hub, spoke, publish, until, stored } = await setUp(values);
  await publish([["v/a", "1"]]);
  await stored(1);
  async function away(meanwhile) {
    await spoke.stop();
    await meanwhile();
    await spoke.start();
    await until("a connection", ({ connected }) => connected);
    await spoke.sync();
    return (await askHub(hub, "FROM d.v")).completeness;
  }
  expect(await away(broker.restart)).toMatchObject({ complete: true });
  const leftAt = new Date().toISOString();
  const { gaps } = await away(broker.forget);
  expect(gaps).toMatchObject([{ kind: "lost_at_source", reason: expect.stringContaining("MQTT plant") }]);
  expect([gaps[0].from <= leftAt, leftAt < gaps[0].until]).toEqual([true, true]);
  expect((await askHub(hub, "FROM d.v WHERE time < '2025-01-01'")).complete).toBe(true);
});

test("the hub adds a broker, changes its topics and takes it away, with no restart", async () => {
  const site = testSite();
  const [broker, hub] = await Promise.all([startMosquitto(site), startHub(site)]);
  const settings = { "deploy.allow": ["settings"], "deploy.hosts": [new URL(broker.url).host] };
  const spoke = await startSpoke(site, hub, "ship", { mode: "daemon", settings });
  const client = await mqtt.connectAsync(broker.url);
  site.onClose(() => client.endAsync());
  const brokers = async () => (await spoke.status()).mqtt;
  for (const topic of ["v/a", "v/b"]) {
    await deploy(hub, "plant", {
      settings: { mqtt: { plant: { url: broker.url, subscribe: [{ ...values[0], topic }] } } },
    });
    await spoke.sync();
    await eventually("a connection", async () => (await brokers())[0].connected);
    for (const other of ["v/a", "v/b"]) await client.publishAsync(other, "1", { qos: 1 });
    await eventually("the message", async () => (await brokers())[0].messages === 1);
  }
  await hub.call("POST", "/api/v1/deploys", { name: "plant", remove: true, labels: {} });
  await spoke.sync();
  expect(await brokers()).toEqual([]);
  expect(await textRows(hub, "SELECT topic FROM d.v ORDER BY 1")).toEqual([["v/a"], ["v/b"]]);
});
