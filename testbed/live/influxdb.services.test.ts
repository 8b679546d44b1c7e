import { expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { startHub } from "../harness/nodes.js";
import { startInfluxdb } from "../services/influxdb.js";
import { textRows, writerTo } from "./fixture.js";

/** What follows the measurement. */
const oddLines = [
  ...[
    ' v=1,time="noon"',
    " v=1,time=5i",
    " v=1,Time=5",
    " v=1,v=2",
    ' v=1,v="a"',
    ",v=a v=1",
    ",a=1,A=2 v=1",
    ",a=1,a=2 v=1",
  ],
  ...[
    " v=1.",
    " v=.5",
    " v=-.5e-3",
    " v=1E+5",
    " v=007i",
    " v=-0",
    " v=+1",
    " v=NaN",
    " v=1e400",
    " v=1e-400",
    " v=tRUE",
  ],
  ...[
    ' v=""',
    ' v="a\nb"',
    ' v="a\\b"',
    ' v="a\\\\"',
    ' v="a\0b"',
    ' v="caf\xe9"',
    ",a=caf\xe9 v=1",
    " caf\xe9=1",
    "\xe9 v=1",
  ],
  ...[
    ",a==b v=1",
    ",a=b=c v=1",
    ",a=b\\=c v=1",
    ',a="b v=1',
    ',a="b c" v=1',
    ",a=b\tc v=1",
    ",a=b\\c v=1",
    ",a= v=1",
    ",a=\\  v=1",
  ],
  ...[
    " a\\ b=1",
    " a\\ =1",
    " \\ a=1",
    " a\tb=1",
    ",a\tb=c v=1",
    "\tx v=1",
    ' a"b=1',
    " a.b/c=1",
    " _spoke=1",
    ",_artifact=x v=1",
    " _nanos=1",
  ],
  ...[
    "=x v=1",
    "\\ x v=1",
    "\\  v=1",
    "/x v=1",
    "..x v=1",
    '"x v=1',
    "#x v=1",
    "  v=1",
    " v=1  5",
    " v=1 5 ",
    " v=1 -5",
    " v=1 5\r",
  ],
  ...[" v=1 9223372036854775806", " v=1,", ", v=1", ` v="${"x".repeat(60_000)}"`, `,a=${"x".repeat(60_000)} v=1`],
];

test("each odd line that a real InfluxDB takes is taken too, and is a row in SQL", async () => {
  const site = testSite();
  const [influx, hub] = await Promise.all([startInfluxdb(site), startHub(site)]);
  const post = await writerTo(hub);
  const refused = [];
  let taken = 0;
  for (const [at, line] of oddLines.entries()) {
    const body = Buffer.from(`m${at}${line}`, "latin1");
    const theirs = await fetch(`${influx.url}/write?db=bench`, { method: "POST", body });
    const ours = await post("/write?db=bench", body);
    if (ours.status === 204) taken++;
    else if (theirs.status === 204) refused.push([line, (await ours.json()).error]);
    else expect([line, ours.status]).toEqual([line, theirs.status]);
  }
  expect(refused).toEqual([]);
  expect(taken).toBeGreaterThan(40);

  await hub.call("POST", "/api/v1/write/line-protocol/flush");
  const tables = await textRows(hub, "SELECT name FROM hubward.tables");
  const all = tables.map(([table]) => `SELECT time FROM bench."${table.replaceAll('"', '""')}"`);
  expect(await textRows(hub, `SELECT count(*) FROM (${all.join(" UNION ALL ")})`)).toEqual([[`${taken}`]]);

  for (const route of ["/ping", "/ping?verbose=false", "/ping?wait_for_leader=1s"]) {
    const answer = async (url) => {
      const response = await fetch(url + route);
      const keys = Object.keys(JSON.parse((await response.text()) || "{}"));
      return [route, response.status, keys, response.headers.has("x-influxdb-version")];
    };
    expect(await answer(hub.url)).toEqual(await answer(influx.url));
  }
});
