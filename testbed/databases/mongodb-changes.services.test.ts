import fs from "node:fs";
import { Double, Long, ObjectId } from "mongodb";
import { afterAll, beforeAll, expect, test } from "vitest";
import { eventually } from "../harness/processes.js";
import { Site } from "../harness/site.js";
import { seeded, textRows } from "../live/fixture.js";
import { startDevice } from "../pipelines/fixture.js";
import { startMongodb } from "../services/mongodb.js";
import { failCommit, reading, runOrThrow } from "./cases.js";
import { spokeReading } from "./mongodb-fixture.js";

const site = new Site();
let server: Awaited<ReturnType<typeof startMongodb>>;
beforeAll(async () => {
  server = await startMongodb(site);
});
afterAll(() => site.close());

const admin = (command) => server.client.db("admin").command(command);

async function capturing(table, more = {}) {
  const collection = server.client.db().collection(table);
  await collection.insertOne({ _id: 1, v: "a" });
  const device = await startDevice();
  device.define("p", reading({ url: server.url, table, changes: true, ...more }));
  const log = async () =>
    (await device.rows("t.out")).map(({ _op, _id, v }) => [_op, _id, v].filter(Boolean).join(" "));
  return { collection, device, log };
}

test("each kind of change is stored once, with a transaction in one commit", async () => {
  const { collection, device, log } = await capturing("kinds", { chunk: 1 });
  await runOrThrow(device);
  await collection.updateOne({ _id: 1 }, { $set: { v: "before images" } });
  await server.client.db().command({ collMod: "kinds", changeStreamPreAndPostImages: { enabled: true } });
  await server.client.withSession((session) =>
    session.withTransaction(async () => {
      await collection.insertOne({ _id: 2, v: "b" }, { session });
      await collection.updateOne({ _id: 2 }, { $set: { v: "c" } }, { session });
    }),
  );
  await collection.replaceOne({ _id: 2 }, { other: 1 });
  await collection.createIndex({ v: 1 });
  await collection.deleteOne({ _id: 2 });
  failCommit(device, 3);
  await expect(runOrThrow(device)).rejects.toThrow("the power failed");
  const first = ["truncate", "snapshot 1 a", "update 1 before images", "insert 2 b", "update 2 c"];
  expect(await log()).toEqual(first);
  await runOrThrow(device);
  await runOrThrow(device);
  expect(await log()).toEqual([...first, "update 2", "delete 2"]);
});

test("a delete is stored though it has no time", async () => {
  const { collection, device, log } = await capturing("timed", { time: "at" });
  await collection.updateOne({ _id: 1 }, { $set: { at: "2026-03-04 05:06:07" } });
  await runOrThrow(device);
  await collection.deleteOne({ _id: 1 });
  await runOrThrow(device);
  expect(await log()).toEqual(["truncate", "snapshot 1 a", "delete 1"]);
});

test("what a capped collection pushes out is deleted", async () => {
  await server.client.db().createCollection("capped", { capped: true, size: 4096, max: 1 });
  const { collection, device, log } = await capturing("capped");
  await runOrThrow(device);
  await collection.insertOne({ _id: 2 });
  await runOrThrow(device);
  expect((await log()).sort()).toEqual(["delete 1", "insert 2", "snapshot 1 a", "truncate"]);
});

test("an update of the largest document fits in its event", async () => {
  const { collection, device } = await capturing("large");
  await admin({ replSetResizeOplog: 1, minRetentionHours: 1 });
  await runOrThrow(device);
  await collection.updateOne({ _id: 1 }, { $set: { v: "x".repeat(16_777_000) } });
  await runOrThrow(device);
  await admin({ replSetResizeOplog: 1, minRetentionHours: 0 });
  expect((await device.column("t.out", "v")).at(-1).length).toBe(16_777_000);
});

async function rollOplog() {
  const { operationTime } = await server.client.db().command({ insert: "filler", documents: [{}] });
  await eventually("the oplog to roll", async () => {
    await server.client
      .db()
      .collection("filler")
      .insertOne({ text: "x".repeat(100_000) });
    return (await server.client.db("local").collection("oplog.rs").findOne()).ts.greaterThan(operationTime);
  });
}

test.each([
  ["dropped", (collection) => collection.drop()],
  ["renamed", async (collection) => (await collection.rename("away")).rename("renamed")],
  ["replaced", (collection) => collection.aggregate([{ $out: "replaced" }]).toArray()],
  ["rolled", rollOplog],
])("a gap stops the run, until a new snapshot (%s)", async (name, cause) => {
  const { collection, device, log } = await capturing(name);
  await runOrThrow(device);
  await runOrThrow(device);
  await cause(collection);
  await collection.replaceOne({ _id: 1 }, { v: "missed" }, { upsert: true });
  for (const _ of [1, 2]) await expect(runOrThrow(device)).rejects.toThrow(/source_gap.*--reset/);
  await runOrThrow(device, { reset: true });
  await runOrThrow(device);
  expect(await log()).toEqual(["truncate", "snapshot 1 a", "truncate", "snapshot 1 missed"]);
});

test("a snapshot that outlasts the server's history is made whole in its own commit", async () => {
  const { collection, device } = await capturing("slow");
  await collection.insertMany(Array.from({ length: 300 }, (_, n) => ({ _id: n + 2, v: "a" })));
  const data = { failCommands: ["getMore"], appName: "hubward", errorCode: 239 };
  await admin({ configureFailPoint: "failCommand", mode: { times: 1 }, data });
  await runOrThrow(device);
  const ids = await device.column("t.out", "_id");
  expect([ids.length, new Set(ids).size]).toEqual([302, 302]);
});

test("after random changes beside the runs, the hub's current state equals the collection", async () => {
  const busy = server.client.db().collection("busy");
  await admin({ replSetResizeOplog: 1, minRetentionHours: 1 });
  // Each of these is another document, though they print alike.
  const ids = Array.from({ length: 150 }, (_, n) => n.toString(16).padStart(24, "0")).flatMap((hex, n) => [
    ...[n, `${n}`, hex, new ObjectId(hex), { n }],
  ]);
  await busy.insertMany(ids.map((_id, slot) => ({ _id, slot, n: 0 })));
  const { hub, spoke, run } = await spokeReading({ url: server.url, table: "busy", changes: true, chunk: 50 });
  let isWriting = true;
  const writers = [5, 6].map(async (seed, writer) => {
    const random = seeded(seed);
    const change = (options) => {
      const slot = Math.floor(random() * (ids.length / 2)) * 2 + writer;
      const _id = slot % 5 === 0 && random() < 0.5 ? new Double(ids[slot]) : ids[slot];
      const upsert = { ...options, upsert: true };
      return [
        () => busy.updateOne({ _id }, { $inc: { n: 1 }, $set: { slot, tag: { by: seed } } }, upsert),
        () => busy.updateOne({ _id }, { $unset: { tag: 1 } }, options),
        () => busy.replaceOne({ _id }, { slot, n: Long.fromString("9007199254740993") }, upsert),
        () => busy.deleteOne({ _id }, options),
      ][Math.floor(random() * 4)]();
    };
    while (isWriting) {
      await change({});
      await server.client.withSession(async (session) => {
        session.startTransaction();
        for (const _ of [1, 2, 3]) await change({ session });
        await (random() < 0.8 ? session.commitTransaction() : session.abortTransaction());
      });
    }
  });
  for (const body of [{}, {}, { reset: true }, {}, {}]) await run(body);
  isWriting = false;
  await Promise.all(writers);
  await run();
  await spoke.sync();
  const source = await busy.find({}, { sort: "slot", useBigInt64: true }).toArray();
  expect(await textRows(hub, "SELECT slot, n, tag FROM t.out_current ORDER BY slot")).toEqual(
    source.map(({ slot, n, tag }) => [`${slot}`, `${n}`, tag ? JSON.stringify(tag) : null]),
  );
  const counts = "count(DISTINCT _op), count(*) - count(DISTINCT (_position, _seq, _key))";
  expect(await textRows(hub, `SELECT ${counts} FROM t.out`)).toEqual([["5", "0"]]);
});

test("a restart is no gap, and a restore from older files is", async () => {
  server = await startMongodb(site);
  const [member] = server.members;
  async function restart(work) {
    await member.stop();
    work();
    await member.start();
    await eventually("a primary", () =>
      server.client
        .db()
        .collection("up")
        .insertOne({})
        .catch(() => false),
    );
  }
  const { collection, device, log } = await capturing("restored");
  await runOrThrow(device);
  await collection.insertOne({ _id: 2 });
  await runOrThrow(device);
  await restart(() => fs.cpSync(member.folder, `${member.folder}.old`, { recursive: true }));
  await collection.insertOne({ _id: 3 });
  await runOrThrow(device);
  expect(await log()).toEqual(["truncate", "snapshot 1 a", "insert 2", "insert 3"]);
  await restart(() => {
    fs.rmSync(member.folder, { recursive: true });
    fs.renameSync(`${member.folder}.old`, member.folder);
  });
  await expect(runOrThrow(device)).rejects.toThrow(/source_gap.*earlier state/);
});
