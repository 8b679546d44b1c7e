import { expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { startHub } from "../harness/nodes.js";
import { textRows, writerTo } from "./fixture.js";

async function written(settings = {}) {
  const hub = await startHub(testSite(), { settings });
  const rows = async (sql) => {
    await hub.call("POST", "/api/v1/write/line-protocol/flush");
    return (await textRows(hub, sql)).map((row) => row.join(" "));
  };
  return { hub, rows, post: await writerTo(hub) };
}

test("InfluxDB 3's route finds each timestamp's unit, and names bad lines in its own form", async () => {
  const { post, rows } = await written();
  const send = (query, body) => post(`/api/v3/write_lp?${query}`, body);
  const sizes = ["", "000", "000000", "000000000"].map((zeros) => `auto v=1 1708976567${zeros}`);
  expect((await send("db=d", [...sizes, "auto v=1 -86400"].join("\n"))).status).toBe(204);
  expect((await send("db=d&precision=millisecond&no_sync=true", "auto v=1 5000")).status).toBe(204);
  for (const query of ["precision=second", "db=d&precision=h", "db=d&accept_partial=no", "db=d&no_sync=1"])
    expect((await send(query, "auto v=1")).status).toBe(400);
  expect((await send("db=d", "")).status).toBe(400);

  const body = "m v=1 1\r\n\r\nm v=oops 2\r\nm v=3 3";
  const line = { original_line: "m v=oops 2", line_number: 3, error_message: expect.stringContaining("oops") };
  const [whole, partial] = [await send("db=d&accept_partial=false", body), await send("db=d", body)];
  expect([whole.status, partial.status]).toEqual([400, 400]);
  expect(await whole.json()).toMatchObject({ error: "line protocol parsing error", data: line, stored: 0 });
  expect(await partial.json()).toMatchObject({ error: "partial write of line protocol occurred", data: [line] });
  expect(await rows("SELECT epoch(time), count(*) FROM d.auto GROUP BY 1 ORDER BY 1")).toEqual([
    ...["-86400.0 1", "5.0 1", "1708976567.0 4"],
  ]);
  expect(await rows("SELECT v FROM d.m ORDER BY v")).toEqual(["1.0", "3.0"]);
});

test("a line that would pass the limit on tables or columns costs only itself", async () => {
  const { post, rows } = await written({ "ingest.max_tables": 2, "ingest.max_columns": 3 });
  const first = await post("/write?db=d", "m a=1\nm b=1,c=1\nx oops\nn a=1\no a=1\nm a=2,d=2");
  expect(await first.json()).toMatchObject({
    code: "partial_write",
    stored: 3,
    lines: [{ line: 2 }, { line: 3 }, { line: 5 }],
  });
  const second = await post("/api/v3/write_lp?db=d", "m a=9 1708976567000000001\nm a=3");
  expect([second.status, (await second.json()).data]).toMatchObject([422, [{ line_number: 1 }]]);
  expect(await rows("SELECT sum(a), sum(d) FROM d.m")).toEqual(["6.0 2.0"]);
});

test("points that InfluxDB 1 keeps are kept, under any of its forms of token", async () => {
  const { hub, post, rows } = await written();
  const token = await hub.node.tokens.add("telegraf", "write");
  const body = Buffer.from('rtl temp=1,temp=3.5,time="noon",at="caf\xe9 \xc2\xb0" 1', "latin1");
  expect((await post("/write?db=d&precision=s", body, { authorization: `Token any one:${token}` })).status).toBe(204);
  expect((await post("/write?db=d", "m v=1", { authorization: `Token ${token}:wrong` })).status).toBe(401);
  expect(await rows('SELECT epoch(time), temp, time_original, "at" FROM d.rtl')).toEqual(["1.0 3.5 noon caf\\xe9 °"]);
});
