import { Binary, Decimal128, Double, Long, ObjectId, Timestamp, UUID } from "mongodb";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Site } from "../harness/site.js";
import { seeded, textRows } from "../live/fixture.js";
import { startDevice } from "../pipelines/fixture.js";
import { startMongodb } from "../services/mongodb.js";
import { failCommit, reading, runOrThrow } from "./cases.js";
import { spokeReading } from "./mongodb-fixture.js";

const site = new Site();
let server: Awaited<ReturnType<typeof startMongodb>>;
beforeAll(async () => {
  server = await startMongodb(site, { logins: true });
});
afterAll(() => site.close());

async function setUp(table, documents, options = {}) {
  const collection = server.client.db().collection(table);
  if (documents.length > 0) await collection.insertMany(documents);
  const device = await startDevice();
  const define = (more) => device.define("p", reading({ url: server.url, table, ...options, ...more }));
  define({});
  const ids = async () => (await device.column("t.out", "_id")).join(" ");
  const doctor = async () =>
    (await device.call("POST", "/api/v1/doctor")).checks.find(({ subject }) => subject.includes("mongodb"));
  return { collection, device, define, ids, doctor };
}
const at = (...pairs) => pairs.map(([_id, value]) => ({ _id, at: value }));
const decimal = (text) => Decimal128.fromString(text);

test("types reach the hub exactly, from a collection and from its changes", async () => {
  const id = "65f0c0ffee0000000000abcd";
  const uuid = "123e4567-e89b-12d3-a456-426614174000";
  const nested = new Map([
    ["b", [Long.fromString("9007199254740993"), new Double(1), decimal("0.10"), null]],
    ["1", { id: new ObjectId(id), at: new Date(1), $ref: 'a"b' }],
  ]);
  const json = `{"b":[9007199254740993,1.0,{"$numberDecimal":"0.10"},null],"1":{"id":{"$oid":"${id}"},"at":{"$date":"1970-01-01T00:00:00.001Z"},"$ref":"a\\"b"}}`;
  const fields = [
    [Long.MIN_VALUE, "-9223372036854775808", "BIGINT"],
    [decimal("-1234567890123456789012.345678901234"), "-1234567890123456789012.345678901234", "DECIMAL(38,12)"],
    [decimal("12.50"), "12.50", "DECIMAL(38,2)"],
    [decimal("1E+400"), null, "DECIMAL(38,0)"],
    [0.30000000000000004, "0.30000000000000004", "DOUBLE"],
    [true, "true", "BOOLEAN"],
    ["00123😀", "00123😀", "VARCHAR"],
    [new Date("1066-10-14T09:00:00.001Z"), "1066-10-14 09:00:00.001+00", "TIMESTAMP WITH TIME ZONE"],
    [new ObjectId(id), id, "VARCHAR"],
    [new UUID(uuid), uuid, "VARCHAR"],
    [Buffer.of(255, 0), "\\xFF\\x00", "BLOB"],
    [new Binary(Buffer.of(1), 128), '{"$binary":{"base64":"AQ==","subType":"80"}}', "VARCHAR"],
    [new Timestamp({ t: 4e9, i: 2 }), '{"$timestamp":{"t":4000000000,"i":2}}', "VARCHAR"],
    [/a.b/i, '{"$regularExpression":{"pattern":"a.b","options":"i"}}', "VARCHAR"],
    [nested, json, "VARCHAR"],
  ];
  const types = server.client.db().collection("types");
  const insert = (_id) => types.insertOne({ _id, ...Object.fromEntries(fields.map(([value], n) => [`c${n}`, value])) });
  await insert(1);
  const { hub, spoke, run } = await spokeReading({ url: server.url, table: "types", changes: true });
  await run();
  await insert(2);
  await run();
  await spoke.sync();
  const list = fields.map((_, n) => `c${n}, typeof(c${n}) AS t${n}`);
  const row = ["1E400", "9007199254740993", ...fields.flatMap(([, text, type]) => [text, type])];
  expect(await textRows(hub, `SELECT c3__varchar, c14->>'$.b[0]', ${list} FROM t.out_current`)).toEqual([row, row]);
});

test("an odd value or document changes no other", async () => {
  const wide = Object.fromEntries(Array.from({ length: 5000 }, (_, n) => [`f${n}`, n]));
  const { device, collection } = await setUp(
    "mixed",
    [
      { _id: 1, name: "a", temp: 20, price: decimal("12.50") },
      { _id: 2, name: "b", temp: 20.5, price: 3 },
      { _id: 3, name: 7, temp: "ERR", price: decimal("NaN"), Temp: 1, "": 2 },
      { _id: 4, name: "d", temp: Long.fromString("9007199254740993"), price: decimal("1E+37"), ...wide },
    ],
    { cursor: "_id" },
  );
  await runOrThrow(device);
  await collection.insertOne({ _id: 5, name: 8 });
  await collection.updateOne({ _id: 5 }, [{ $set: { far: { $toDate: Long.MAX_VALUE } } }]);
  await runOrThrow(device);
  const rows = await device.rows("t.out");
  expect(rows.map((row) => Object.fromEntries(Object.entries(row).filter(([, value]) => value !== null)))).toEqual([
    { _id: "1", name: "a", temp: "20", price: "12.50" },
    { _id: "2", name: "b", temp: "20.5", price: "3.00" },
    { _id: "3", name__bigint: "7", temp__varchar: "ERR", price__varchar: "NaN", Temp_2: "1", _more_fields: '{"":2}' },
    {
      ...{ _id: "4", name: "d", temp__bigint: "9007199254740993", price__varchar: "1E37" },
      _more_fields: JSON.stringify(wide),
    },
    { _id: "5", name__bigint: "8", far: '{"$date":{"$numberLong":"9223372036854775807"}}' },
  ]);
});

test("a cursor is safe under ties, across chunks and across runs", async () => {
  const first = at([5, 1], [6, 2], [7, new Double(2)], [8, decimal("2.0")], ["9", 2], [3, null]);
  const { device, collection, ids } = await setUp("ties", first, { cursor: "at", chunk: 2 });
  failCommit(device, 2);
  await expect(runOrThrow(device)).rejects.toThrow("the power failed");
  await runOrThrow(device);
  await collection.insertMany(at([1, 2], [10, 2], [2, Long.fromString("9007199254740992")]));
  await runOrThrow(device);
  await collection.insertMany(at([0, Long.fromString("9007199254740993")]));
  await runOrThrow(device);
  await runOrThrow(device);
  expect(await ids()).toBe("5 6 7 8  1 10 2 0");
  expect(await device.column("t.out", "_id__varchar")).toContain("9");
  expect(JSON.stringify(await device.status())).toContain("Rows whose at is null");
});

test("a cursor of several types misses none of them, and says what it cannot follow", async () => {
  const table = "kinds";
  await server.client.db().createCollection(table, { collation: { locale: "en", strength: 1 } });
  const first = at([1, new Date(5)], [2, "a"], [3, "A"], [4, "a"], [5, Number.NaN], [6, [1, 99]], [7, 1]);
  const { device, collection, ids } = await setUp(table, first, { cursor: "at" });
  await runOrThrow(device);
  await collection.insertMany(at([8, 2], [9, "b"], [10, new Date(6)], [11, new ObjectId()]));
  await runOrThrow(device);
  await runOrThrow(device);
  expect(await ids()).toBe("7 3 2 4 1 8 9 11 10");
  expect(JSON.stringify(await device.status())).toContain("has no order");
});

test("more ties than can be remembered go on by _id", async () => {
  const many = Array.from({ length: 50_010 }, (_, _id) => ({ _id, at: 1 }));
  const { device, collection } = await setUp("many", many.slice(20), { cursor: "at" });
  for (const more of [many.slice(0, 20), at(["text", 1], [-1, 2]), []]) {
    await runOrThrow(device);
    if (more.length > 0) await collection.insertMany(more);
  }
  await runOrThrow(device);
  const ids = await device.column("t.out", "_id");
  expect([ids.length, new Set(ids).size]).toEqual([50_012, 50_012]);
});

test("beside a writing application, a cursor ends with each document's last version, and none twice", async () => {
  const first = Array.from({ length: 2000 }, (_, _id) => ({ _id, at: 0, n: 0 }));
  const { device, collection } = await setUp("busy", first, { cursor: "at", chunk: 700 });
  const random = seeded(3);
  let isWriting = true;
  const writer = (async () => {
    for (let n = 1; isWriting; n++)
      await collection.updateOne({ _id: Math.floor(random() * 2100) }, { $set: { at: n >> 2, n } }, { upsert: true });
  })();
  for (let round = 0; round < 6; round++) await runOrThrow(device);
  isWriting = false;
  await writer;
  await runOrThrow(device);
  const rows = (await device.rows("t.out")).map(({ _id, n }) => [Number(_id), Number(n)]);
  expect(new Set(rows.map(String)).size).toBe(rows.length);
  expect(new Map(rows)).toEqual(new Map((await collection.find().toArray()).map(({ _id, n }) => [_id, n])));
});

test("a whole read that fails goes on after its last commit, whatever the types of _id", async () => {
  const documents = [1, 2, "a", { b: 1 }, new ObjectId()].map((_id, n) => ({ _id, n }));
  const { device } = await setUp("whole.read", documents, { chunk: 2 });
  failCommit(device, 2);
  await expect(runOrThrow(device)).rejects.toThrow("the power failed");
  await runOrThrow(device);
  await runOrThrow(device);
  expect((await device.column("t.out", "n")).join("")).toBe("0123401234");
});

test("a time series is read by its time, with a filter and nested fields", async () => {
  await server.client.db().createCollection("series", { timeseries: { timeField: "at", metaField: "meta" } });
  const point = (day, site, v) => ({ at: new Date(Date.UTC(2026, 0, day)), meta: { site }, v });
  const { device, collection } = await setUp("series", [point(1, "a", 1), point(2, "a", 2), point(2, "b", 3)], {
    ...{ cursor: "at", time: "at", columns: ["at", "meta.site", "v"] },
    match: { "meta.site": "a", at: { $gt: { $date: "2026-01-01" } } },
  });
  await runOrThrow(device);
  await collection.insertMany([point(2, "a", 4)]);
  await runOrThrow(device);
  expect(await device.rows("t.out")).toEqual(
    ["2", "4"].map((v) => ({ time: "2026-01-02T00:00:00Z", "meta.site": "a", v })),
  );
});

test("a mistyped name is refused, and so is another cursor", async () => {
  const { device, define } = await setUp("names", at([1, 1]), { cursor: "at" });
  for (const [options, error] of [
    [{ table: "nmes" }, /database_error.*Did you mean names/],
    [{ cursor: "At" }, /no_column.*Did you mean at/],
    [{ columns: ["at", "b"] }, /no_column/],
    [{ time: "when" }, /no_column/],
    [{ match: { at: { $date: "yesterday" } } }, /database_error.*yesterday/],
    [{ match: { at: { $above: 1 } } }, /database_error.*\$above/],
  ]) {
    define(options);
    await expect(runOrThrow(device)).rejects.toThrow(error);
  }
  define({});
  await runOrThrow(device);
  define({ cursor: "_id" });
  await expect(runOrThrow(device)).rejects.toThrow(/cursor_changed.*--reset/);
});

test("doctor's remedy works, a reader's role is enough, and nothing is left on the server", async () => {
  const db = server.client.db();
  await db.command({ createUser: "reader", pwd: "p@ss/word", roles: [] });
  const url = `mongodb://reader@${server.members[0].host}/plant`;
  const { device, define, doctor, ids } = await setUp("private", at([1, 1]), { url, password: `\${secret.db}` });
  await device.node.secrets.store({ db: "mistyped" });
  expect(await doctor()).toMatchObject({ ok: false, remedy: expect.stringContaining("password") });
  await device.node.secrets.store({ db: "p@ss/word" });
  expect((await doctor()).remedy).toContain('grantRolesToUser("reader", [{ role: "read", db: "plant" }])');
  await db.command({ grantRolesToUser: "reader", roles: [{ role: "read", db: "plant" }] });
  define({ cursor: "at" });
  expect(await doctor()).toMatchObject({ ok: true, message: expect.stringContaining("createIndex") });

  await db.collection("private").insertMany(Array.from({ length: 60_000 }, (_, n) => ({ _id: n + 2 })));
  define({ changes: true });
  expect(await doctor()).toMatchObject({ ok: true });
  const [preview] = (await device.call("POST", "/api/v1/pipelines/p/preview", {})).steps;
  expect([preview.rows[0][0], await ids()]).toEqual(["1", ""]);
  await runOrThrow(device);
  await runOrThrow(device);
  const ours = [{ $currentOp: { allUsers: true, idleCursors: true } }, { $match: { type: "idleCursor" } }];
  expect(await server.client.db("admin").aggregate(ours).toArray()).toEqual([]);
  expect(JSON.stringify([await device.ledgerRuns(), await device.runs()])).not.toMatch(/p(@|%40)ss/);
});
