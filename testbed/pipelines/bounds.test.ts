import { expect, test } from "vitest";
import { copying, startDevice } from "./fixture.js";

const csv = (header, count, row) => `${header}\n${Array.from({ length: count }, (_, n) => row(n)).join("\n")}\n`;

test("a window by keys that never repeat keeps a bounded state, and still knows recent late rows", async () => {
  const device = await startDevice();
  device.define(
    "p",
    copying({}, { window: { every: "1m", by: ["id"], values: { n: "count(id)" }, close_after_run: true } }),
  );
  const kept = [];
  for (const run of [0, 1, 2, 3]) {
    device.put(
      `in/${run}.csv`,
      csv("time,id", 6000, (n) => `2026-01-01T00:0${run}:00Z,k${run}-${n}`),
    );
    expect(await device.run("p")).toMatchObject({ status: "succeeded" });
    const series = device.node.db.selectFrom("pipeline_state").select("key").where("key", "like", "series %");
    kept.push((await series.execute()).length);
  }
  expect(kept).toEqual([6000, 12_000, 16_000, 16_000]);
  device.put("in/late.csv", "time,id\n2026-01-01T00:02:00Z,k2-1\n");
  await device.run("p");
  expect(await device.column("t.out", "n")).toHaveLength(24_000);
});

test("rows that are scattered over a year give one file for each day", async () => {
  const device = await startDevice();
  device.define("p", [{ read_files: { glob: "in/*" } }, { write: { table: "t.out", partition: "day" } }]);
  const timeOf = (n) => new Date(Date.UTC(2025, 0, 1 + ((n * 7) % 365), 0, 0, n)).toISOString();
  device.put(
    "in/a.csv",
    csv("time,a,b,c", 50_000, (n) => `${timeOf(n)},${n},${n % 7},x`),
  );
  await device.run("p");
  expect(await device.files("t.out")).toHaveLength(365);
});

test("a file's own _nanos is kept beside the last digits of its time", async () => {
  const device = await startDevice();
  device.define("p", copying());
  device.put("in/a.csv", "time,_nanos\n2026-01-01T00:00:00.000000005Z,7\n");
  await device.run("p");
  expect(await device.rows("t.out")).toMatchObject([{ _nanos: "5", _nanos_original: "7" }]);
});
