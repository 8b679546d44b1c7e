import { afterAll, beforeAll, expect, test } from "vitest";
import YAML from "yaml";
import { fleet } from "../courier/fixture.js";
import { eventually } from "../harness/processes.js";
import { Site } from "../harness/site.js";
import { startDevice } from "../pipelines/fixture.js";
import { startMongodb } from "../services/mongodb.js";
import { reading, runOrThrow } from "./cases.js";

const site = new Site();
let server: Awaited<ReturnType<typeof startMongodb>>;
beforeAll(async () => {
  server = await startMongodb(site, { size: 2 });
  await server.client.db().collection("orders").insertOne({ _id: 1 });
});
afterAll(() => site.close());

test("a deployed pipeline needs each of its hosts allowed, and connects to no other member", async () => {
  const [primary, secondary] = server.members.map(({ host }) => host);
  const { hub, spoke } = await fleet();
  async function deploy(address) {
    const text = YAML.stringify({ steps: reading({ url: `mongodb://${address}`, table: "orders" }) });
    await hub.call("POST", "/api/v1/deploys", { name: "p", labels: {}, text });
    for (const _ of [1, 2]) await spoke.sync();
    const [{ error }] = (await hub.call("GET", "/api/v1/deploys")).rollouts;
    return error ?? (await spoke.call("POST", "/api/v1/pipelines/p/runs", { wait: true })).error?.message;
  }
  await spoke.start({ "deploy.hosts": [secondary] });
  expect(await deploy(`${secondary},${primary}/plant`)).toContain(`may not connect to ${primary}`);
  expect(await deploy(`${secondary}/plant?replicaSet=set`)).toContain("is a primary now");
  expect(JSON.stringify(await spoke.call("POST", "/api/v1/doctor"))).toContain("is a primary now");
  expect(await deploy(`${secondary}/plant?readPreference=primaryPreferred`)).toBeUndefined();
  await spoke.start({ "deploy.hosts": [primary, secondary] });
  expect(await deploy(`${secondary},${primary}/plant`)).toBeUndefined();
});

test("capture goes on after a failover", async () => {
  const [orders, admin] = [server.client.db().collection("orders"), server.client.db("admin")];
  const [first, second] = server.members.map(({ host }) => host);
  const device = await startDevice();
  device.define("p", reading({ url: `mongodb://${first}/plant?replicaSet=set`, table: "orders", changes: true }));
  await runOrThrow(device);
  await orders.insertOne({ _id: 2 });
  await runOrThrow(device);
  await orders.insertOne({ _id: 3 });
  const { config } = await admin.command({ replSetGetConfig: 1 });
  config.members[1].priority = 2;
  await admin.command({ replSetReconfig: { ...config, version: config.version + 1 } });
  await admin.command({ replSetStepDown: 60 });
  await eventually("the new primary", async () => (await admin.command({ hello: 1 })).me === second);
  await orders.insertOne({ _id: 4 });
  await runOrThrow(device);
  expect(await device.column("t.out", "_id")).toEqual([null, "1", "2", "3", "4"]);
});

test("a standalone server is read, and capture names the setting that it lacks", async () => {
  const { url, client } = await startMongodb(site, { size: 0 });
  await client.db().collection("orders").insertOne({ _id: 1 });
  const device = await startDevice();
  device.define("p", reading({ url, table: "orders", changes: true }));
  await expect(runOrThrow(device)).rejects.toThrow(/capture_not_ready.*replication.replSetName/);
  device.define("p", reading({ url, table: "orders", cursor: "_id" }));
  await runOrThrow(device);
  expect(await device.column("t.out", "_id")).toEqual(["1"]);
});
