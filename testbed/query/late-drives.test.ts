import fs from "node:fs";
import { expect, test } from "vitest";
import { exportTo, fleet, importFrom } from "../courier/fixture.js";
import { command } from "../harness/commands.js";
import { eventually } from "../harness/processes.js";
import { askHub, parquet } from "../harness/sql.js";

const reading = (time: string, value: number) => parquet(`SELECT TIMESTAMPTZ '${time}' AS time, ${value} AS value`);

test("a withheld bundle makes --require-complete fail, and importing it makes it pass", async () => {
  const { hub, spoke, drive } = await fleet();
  for (const [at, name] of ["withheld", "carried"].entries()) {
    spoke.put(`plant/pumps/${name}.parquet`, await reading("2026-01-01", at + 1));
    await exportTo(spoke, drive(name));
  }
  await importFrom(hub, drive("carried"));
  const strict = ["query", "SELECT sum(value) AS total FROM plant.pumps", "--require-complete", "--format", "csv"];
  expect(await command(hub.dir, strict)).toMatchObject({
    code: 2,
    stdout: "",
    stderr: expect.stringContaining("of ship"),
  });
  expect(await askHub(hub, "SELECT sum(value) FROM plant.pumps")).toMatchObject({ data: [[2]], complete: false });
  await importFrom(hub, drive("withheld"));
  expect(await command(hub.dir, strict)).toMatchObject({ code: 0, stdout: "total\n3\n" });
  expect((await askHub(hub, "SELECT DISTINCT route[:7] FROM hubward.artifacts")).data).toEqual([["bundle:"]]);
});

test("a late drive corrects a rollup, and an old drive adds nothing after compaction", async () => {
  const { hub, spoke, drive, addSpoke } = await fleet();
  const pipeline = `
on_arrival: plant.pumps
steps:
  - rollup:
      source: plant.pumps
      every: 1h
      query: SELECT time_bucket(INTERVAL 1 HOUR, time) AS time, avg(value) AS mean FROM plant.pumps GROUP BY ALL
      table: plant.hourly
`;
  fs.writeFileSync(`${hub.dir}/pipelines/hourly.yaml`, pipeline);
  const means = async () => String((await askHub(hub, "SELECT mean FROM plant.hourly ORDER BY time")).data);
  spoke.put("plant/pumps/1.parquet", await reading("2026-01-01 10:05", 10));
  spoke.put("plant/pumps/2.parquet", await reading("2026-01-01 11:05", 50));
  await exportTo(spoke, drive("old"));
  await spoke.sync();
  await eventually("the rollup", async () => (await means()) === "10,50");

  const trawler = await addSpoke("trawler");
  trawler.put("plant/pumps/1.parquet", await reading("2026-01-01 10:45", 30));
  await exportTo(trawler, drive("late"));
  await importFrom(hub, drive("late"));
  await eventually("its correction", async () => (await means()) === "20,50");

  expect(await hub.call("POST", "/api/v1/compact")).toMatchObject({ files_before: 2 });
  expect(await importFrom(hub, drive("old"))).toMatchObject({ committed: 0, already_present: 2 });
  expect((await askHub(hub, "SELECT count(*) FROM plant.pumps")).data).toEqual([[3]]);
});
