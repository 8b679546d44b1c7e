import { afterAll, beforeAll, expect, test } from "vitest";
import { Fields } from "../../hub/pgwire/wire/messages.js";
import { cString, frame, int16, int32 } from "../../src/sql/results/postgres/frames.js";
import { readings } from "../completeness/fixture.js";
import { useRealChildren } from "../harness/children.js";
import { testSite } from "../harness/fixture.js";
import { startSpoke } from "../harness/nodes.js";
import { eventually } from "../harness/processes.js";
import { Site } from "../harness/site.js";
import { SkippingClock } from "../harness/skipping-clock.js";
import { Door, rowsOf } from "./fixture.js";
import { expandMacros } from "./grafana.js";
import { bind, exchange, execute, messagesIn, opening, parse, startup } from "./raw.js";

const site = new Site();
const clock = new SkippingClock();
let door: Door;

beforeAll(async () => {
  door = await Door.open(site, { system: { clock } });
  await door.deliver("ship-1", "plant/valves/1.parquet", "SELECT TIMESTAMPTZ '2026-01-01' AS time, 1 AS v");
  await door.deliver("ship-3", "plant/valves/1.parquet", "SELECT TIMESTAMPTZ '2026-01-02' AS time, 2 AS v");
  await door.deliver("ship-1", "crew/pay/1.parquet", "SELECT 5000 AS wage");
});
afterAll(() => site.close());

const signedIn = async (...messages) => {
  const first = [startup("user", "a"), frame("p", cString(door.hub.adminToken))];
  const all = messagesIn(await exchange(door.port, ...first, ...messages, frame("X")));
  return all.slice(all.findIndex(({ type }) => type === "Z") + 1);
};
const typesOf = (messages) => messages.map(({ type }) => type).join("");
const endless = "SELECT sum(hash(range)) FROM range(1e15::BIGINT)";
const running = async (door, count) => {
  const metrics = async () => (await door.hub.fetch("GET", "/metrics")).text();
  await eventually("the queries", async () => (await metrics()).includes(`hubward_queries_running ${count}`));
};

test("parameters are values and never SQL, and take their type from their place", async () => {
  const client = await door.connect();
  const sql = "SELECT v, $3 FROM plant.valves WHERE time >= $1 AND _spoke = ANY($2) LIMIT $4";
  const values = [new Date("2026-01-01T12:00Z"), ["ship-3", 'a"b'], "'); --", 5];
  expect(await rowsOf(client, sql, values)).toEqual([["2", "'); --"]]);
  expect(await rowsOf(client, "SELECT $1::int8 + 1, $2::text", ["9007199254740992", null])).toEqual([
    ["9007199254740993", null],
  ]);
});

test("a table is named alone while that is clear, or through the search path", async () => {
  const client = await door.connect({ database: "fleet" });
  expect(await rowsOf(client, "SELECT count(*) FROM valves, fleet.crew.pay")).toEqual([["2"]]);
  await door.deliver("ship-1", "spare/pay/1.parquet", "SELECT 1 AS wage");
  const other = await door.connect();
  await expect(other.query("FROM pay")).rejects.toMatchObject({ code: "42P01" });
  expect(await rowsOf(other, "SET search_path = spare, crew; SELECT wage FROM pay")).toEqual([["1"]]);
  await door.hub.call("POST", "/api/v1/views", { name: "valves", sql: "SELECT max(v) * 10 AS v FROM plant.valves" });
  const sum = "SELECT sum(v) FROM valves";
  expect(await rowsOf(await door.connect(), sum)).toEqual([["20"]]);
  expect(await rowsOf(await door.connect({ options: "-c search_path=plant" }), sum)).toEqual([["3"]]);
});

test("an error has its SQLSTATE and position, fails its transaction, and leaves the connection usable", async () => {
  const client = await door.connect();
  const refusals = {
    "SET a = 1; SELECT 'é😀', 1 frm x": { code: "42601", position: "31" },
    "SELECT 1::float,\n nope FROM plant.valves": { code: "42703", position: "19" },
    "FROM plant.nope": { code: "42P01" },
    "DELETE FROM plant.valves": { code: "42501" },
    "SELECT 'x'::int": { code: "22P02" },
    "SET hubward.through = 'soon'": { code: "22023" },
    "SET hubward.require_compleet = on": { code: "42704" },
  };
  for (const [sql, error] of Object.entries(refusals))
    await expect(client.query(sql), sql).rejects.toMatchObject(error);
  await expect(client.query("BEGIN; SET application_name = 'a'; FROM nope")).rejects.toThrow();
  await expect(client.query("SELECT 1")).rejects.toMatchObject({ code: "25P02" });
  expect(await rowsOf(client, "ROLLBACK; SHOW application_name")).toEqual([[""]]);
  const skipped = await signedIn(parse("", "FROM nope"), bind("", ""), execute(""), execute(""), frame("S"));
  expect(typesOf(skipped)).toBe("12EZ");
});

test("a statement is described without being run, and a portal or cursor gives its rows in parts", async () => {
  const [, parameters, columns] = await signedIn(
    ...[
      parse("", `SELECT v, (${endless}) AS n FROM plant.valves WHERE time > $1`),
      frame("D", cString("S")),
      frame("S"),
    ],
  );
  expect(parameters.body).toEqual(Buffer.concat([int16(1), int32(1184)]));
  expect(new Fields(columns.body).uint16()).toBe(2);
  const parts = await signedIn(parse("", "FROM range(3)"), bind("", ""), execute("", 2), execute("", 2), frame("S"));
  expect(typesOf(parts)).toBe("12DDsDCZ");

  const client = await door.connect();
  await client.query("BEGIN; DECLARE c CURSOR FOR FROM range(1e15::BIGINT); MOVE 100000 c");
  expect(await rowsOf(client, "FETCH 2 FROM c")).toEqual([["100000"], ["100001"]]);
  await client.query("COMMIT");
  await running(door, 0);
});

test("a query stops when it is cancelled with its key, when its time is up and when its client leaves", async () => {
  useRealChildren();
  const door = await Door.open(testSite());
  const client = await door.connect();
  const cancel = (key) => exchange(door.port, opening(int16(1234), int16(5678), int32(client.processID), int32(key)));
  const stopped = client.query(endless).catch((error) => error);
  await running(door, 1);
  await cancel(client.secretKey ^ 1);
  await running(door, 1);
  await cancel(client.secretKey);
  expect(await stopped).toMatchObject({ code: "57014" });
  await expect(client.query(`SET statement_timeout = 1; ${endless}`)).rejects.toMatchObject({ code: "57014" });

  const leaving = await door.connect();
  leaving.query(endless).catch(() => {});
  await running(door, 1);
  await leaving.end();
  await running(door, 0);
});

test("an incomplete answer comes with a notice or is refused, but not for a gap outside Grafana's range", async () => {
  const settings = {
    links: [{ name: "satellite", lowest_priority: "normal" }],
    priorities: [{ path: "**/held-*", priority: "low" }],
  };
  const spoke = await startSpoke(site, door.hub, "ship-2", { settings });
  spoke.put("plant/pumps/sent.parquet", await readings("2025-12-23 06:00", 60));
  spoke.put("plant/pumps/held-1.parquet", await readings("2025-12-24 06:00", 360));
  await spoke.sync();
  const client = await door.connect();
  const notices = [];
  client.on("notice", ({ message }) => message.startsWith("Note:") || notices.push(message));
  const panel = (day) => {
    const sql =
      "SELECT $__timeGroupAlias(time, $__interval), count(*) FROM plant.pumps WHERE $__timeFilter(time) GROUP BY 1 ORDER BY 1";
    return expandMacros(sql, `2025-12-${day}T00:00:00.123Z`, `2025-12-${day}T23:00:00Z`, 300);
  };
  const buckets = [
    ["1766469600", "30"],
    ["1766469900", "30"],
  ];
  expect([await rowsOf(client, panel(23)), notices]).toEqual([buckets, []]);
  await client.query(panel(24));
  expect(notices).toEqual([expect.stringMatching(/^Incomplete: .*ship-2 lacks 06:00–07:00 on 24 December/)]);

  await client.query("SET hubward.require_complete = on");
  await expect(client.query(panel(24))).rejects.toMatchObject({ code: "55000" });
  expect(await rowsOf(client, panel(23))).toEqual(buckets);
  expect(await rowsOf(client, 'SELECT count(*) FROM pumps WHERE "plant"."pumps"."time" < $1', ["2025-12-24"])).toEqual([
    ["60"],
  ]);
  const strict = await door.connect({ options: "-c hubward.through=2999-01-01" });
  await expect(strict.query(panel(23))).rejects.toMatchObject({ code: "55000" });
  await strict.query("SELECT set_config('hubward.through', $1, false)", ["2025-12-24"]);
  expect(await rowsOf(strict, panel(23))).toEqual(buckets);
});

test("a token keeps to its scope, stops working when it is revoked, and each refusal is audited", async () => {
  const password = await door.token("owner", { databases: ["plant"], spokes: ["ship-1"] });
  const client = await door.connect({ password });
  expect(await rowsOf(client, "SELECT v FROM plant.valves")).toEqual([["1"]]);
  for (const sql of ["FROM crew.pay", "FROM crew.nope"])
    await expect(client.query(sql)).rejects.toMatchObject({ code: "42501" });
  await expect(client.query("SET search_path = crew; FROM pay")).rejects.toMatchObject({ code: "42P01" });
  await door.hub.call("DELETE", "/api/v1/tokens/owner");
  await expect(client.query("SELECT 1")).rejects.toMatchObject({ code: "28P01" });
  const courier = await door.token("courier", { level: "courier" });
  await expect(door.connect({ password: courier })).rejects.toMatchObject({ code: "42501" });

  const { entries } = await door.hub.call("GET", "/api/v1/audit");
  expect(entries.filter(({ refused }) => refused).slice(0, 3)).toMatchObject([
    { action: "pgwire sign-in", actor: "courier", outcome: "wrong_level", address: "127.0.0.1" },
    { action: "pgwire query", actor: null, outcome: "bad_token" },
    { action: "pgwire query", actor: "owner", outcome: "out_of_scope", detail: '{"sql":"FROM crew.nope"}' },
  ]);
});

test("one token cannot take every connection", async () => {
  const password = await door.token("many");
  await Promise.all(Array.from({ length: 100 }, () => door.connect({ password })));
  await expect(door.connect({ password })).rejects.toMatchObject({ code: "53300" });
  expect(await rowsOf(await door.connect(), "SELECT 1")).toEqual([["1"]]);
});

test("before sign-in, a client gets a few small messages and ten seconds, and a crowd shuts nobody out", async () => {
  const refusal = async (...bytes) => /C(\w{5})\0/.exec(String(await exchange(door.port, ...bytes)))?.[1];
  const tls = opening(int16(1234), int16(5679));
  expect(await refusal(int32(10_005))).toBe("54000");
  expect(await refusal(startup(), Buffer.from("p"), int32(2000))).toBe("54000");
  expect(await refusal(tls, tls)).toBe("08P01");
  expect(await refusal(startup(), frame("Q", cString("SELECT 1")))).toBe("08P01");
  expect(await refusal(startup(), frame("p", cString("guess")))).toBe("28P01");

  let closed = 0;
  for (let at = 0; at < 300; at++) void exchange(door.port).then(() => closed++);
  await eventually("room to be made", () => closed >= 300 - 256);
  const client = await door.connect();
  clock.skip(10_000);
  await eventually("the rest to be dropped", () => closed === 300);
  expect(await rowsOf(client, "SELECT 1")).toEqual([["1"]]);
});
