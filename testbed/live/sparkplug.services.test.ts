import mqtt from "mqtt";
import sparkplug from "sparkplug-payload";
import { expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import { eventually } from "../harness/processes.js";
import { askHub } from "../harness/sql.js";
import { startMosquitto } from "../services/mosquitto.js";
import { textRows } from "./fixture.js";

const { encodePayload, decodePayload } = sparkplug.get("spBv1.0");
const bdSeq = (value) => ({ name: "bdSeq", type: "Int64", value });
const flow = (value, more) => ({ alias: 1, type: "Float", value, ...more });

async function setUp(options) {
  const site = testSite();
  const [broker, hub] = await Promise.all([startMosquitto(site), startHub(site)]);
  const subscribe = [{ topic: "spBv1.0/#", format: "sparkplug", table: "plant.metrics", ...options }];
  const settings = { mqtt: { plant: { url: broker.url, subscribe } } };
  const spoke = await startSpoke(site, hub, "ship", { mode: "daemon", settings });
  const state = async () => (await spoke.status()).mqtt[0];
  const connected = () => eventually("a connection", async () => (await state()).connected);
  await connected();
  const will = { topic: "spBv1.0/g/NDEATH/edge", payload: Buffer.from(encodePayload({ metrics: [bdSeq(4)] })), qos: 1 };
  const edge = await mqtt.connectAsync(broker.url, { will, reconnectPeriod: 0 });
  site.onClose(() => edge.end(true));
  const start = Date.now() - 600_000;
  async function taken(send) {
    const { messages } = await state();
    await send();
    await eventually("the message", async () => (await state()).messages > messages);
  }
  /** Each message is one second after the one before it in the sequence. */
  const publish = (topic, seq, metrics) =>
    taken(() =>
      edge.publishAsync(
        `spBv1.0/g/${topic}`,
        Buffer.from(encodePayload({ timestamp: start + seq * 1000, seq, metrics })),
      ),
    );
  const rows = (sql) => spoke.sync().then(() => textRows(hub, sql));
  const gaps = async () => (await rows("SELECT reason FROM hubward.gaps")).flat().join("\n");
  const restart = () => spoke.start({ ...settings }).then(connected);
  return { hub, edge, start, taken, publish, rows, gaps, restart };
}

test("births name the aliases, which outlast a restart, and each type keeps its value", async () => {
  const { publish, rows, gaps, restart } = await setUp();
  await publish("NBIRTH/edge", 0, [bdSeq(4), { name: "Node Control/Rebirth", type: "Boolean", value: false }]);
  const dataset = { numOfColumns: 1, columns: ["n"], types: ["Int32"], rows: [[-1]] };
  await publish("DBIRTH/edge/pump", 1, [
    flow(12.3, { name: "flow" }),
    { name: "tilt", alias: 2, type: "Int8", value: -5, properties: { Quality: { type: "Int32", value: 192 } } },
    { name: "total", type: "UInt64", value: { low: -1, high: -1, unsigned: true } },
    { name: "motor", type: "Template", value: { metrics: [{ name: "on", type: "Boolean", value: true }] } },
    { name: "recipe", type: "DataSet", value: dataset },
  ]);
  await restart();
  await publish("DDATA/edge/pump", 2, [flow(-0.1), { alias: 2, type: "Int8", value: null }, flow(1, { alias: 9 })]);
  const value = "coalesce(value_int::TEXT, value::TEXT, value_boolean::TEXT, value_text)";
  expect(
    await rows(`SELECT metric, ${value}, quality FROM plant.metrics WHERE device = 'pump' ORDER BY time, metric`),
  ).toEqual([
    ["flow", "12.3", null],
    ["motor/on", "true", null],
    ["recipe", '{"columns":["n"],"rows":[[-1]]}', null],
    ["tilt", "-5.0", "192"],
    ["total", "18446744073709551615", null],
    ["flow", "-0.1", null],
    ["tilt", null, null],
  ]);
  expect(await rows("SELECT reason FROM quarantine.ingest")).toEqual([[expect.stringContaining("alias 9")]]);
  expect(await gaps()).toBe("");
});

test("a skipped number and a death are gaps, and the will of an older connection is not", async () => {
  const { hub, edge, start, taken, publish, rows, gaps } = await setUp({ rebirth: true });
  const commands = [];
  edge.on("message", (_, bytes) => commands.push(decodePayload(bytes)));
  await edge.subscribeAsync("spBv1.0/g/NCMD/edge");
  await publish("NBIRTH/edge", 255, [bdSeq(4), flow(1, { name: "flow" })]);
  await publish("NDEATH/edge", 0, [bdSeq(3)]);
  await publish("NDATA/edge", 0, [flow(2)]);
  expect(await gaps()).toBe("");

  await publish("NDATA/edge", 3, [flow(3)]);
  await eventually("a gap", async () => /messages are missing/.test(await gaps()));
  expect((await rows("FROM hubward.gaps")).flat().join()).toContain(new Date(start + 3000).toISOString().slice(11, 19));
  await eventually("a request", () => commands.length > 0);
  expect(commands).toMatchObject([{ metrics: [{ name: "Node Control/Rebirth", type: "Boolean", value: true }] }]);

  await taken(() => edge.stream.destroy());
  expect(await gaps()).toContain("went offline");
  const { completeness } = await askHub(hub, "SELECT count(*) FROM plant.metrics");
  expect(completeness.complete).toBe(false);
  expect(Date.parse(completeness.heard_through)).toBeLessThanOrEqual(start + 3000);
});
