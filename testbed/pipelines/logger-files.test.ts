import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { hasShared, shared, testSite } from "../harness/fixture.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import { askHub } from "../harness/sql.js";

const at = "strftime(time, '%y-%m-%d %H:%M:%S')";
const day = (...clocks) => clocks.map((clock) => `26-02-17 ${clock.padEnd(8, ":00")}`);
const pairs = (times, values) => times.map((time, row) => [time, values[row]]);

/** Each file, what to select from its table, the right answer, and the flags that it needs. */
const cases = [
  ["tower.csv", at, day("09:00", "09:30", "10:00")],
  ["creek.csv", at, day("13:00", "13:15")],
  ["meter.csv", `${at}, kwh`, pairs(day("00:00", "00:15", "13:30"), [0.25, 0.5, 1.75])],
  [
    "interleaved.csv",
    "kwh, strftime(time, '%d %H:%M')",
    pairs([1, 2, 3, 4, 5, 6], ["24 23:30", "25 00:00", "25 01:00", "25 00:30", "25 01:30", "25 02:00"]),
    { timezone: "Europe/Berlin" },
  ],
  [
    "bus.log",
    "id",
    ["100", "1E2", "244", "3E8"],
    { pattern: String.raw`\((?<time>\S+)\) \S+ (?<id>\w+)#(?<data>\w+)` },
  ],
  ["tanks.csv", "tank", ["T4", "T4", "T4"]],
  ["probe.csv", "max(v)", [12.3]],
  ["p1.csv", "* EXCLUDE (time, _spoke, _artifact)", [1.5]],
  ["ridge.csv", "RECORD, Volt_Avg", pairs([1, 2, 3], [12.5, 12.75, 12.25])],
  ["mast.csv", `${at}, Wind`, pairs(day("09:00", "09:10"), [6.5, 7.25])],
  ["export.csv", `${at}, _value`, pairs(day("09:00:00", "09:00:15"), [91.5, 92.25])],
  ["lift.csv", "count(load), count(column_3)", [[12, 10]]],
  ["cellar.csv", "No, Serial", pairs([1, 2, 3, 4], [55500123, null, null, null])],
  [
    "buoy.txt",
    `${at}, [WDIR, WVHT]`,
    pairs(day("09:40", "09:50"), [
      [85, 1.4],
      [240, null],
    ]),
  ],
  ["weir.dat", `${at}, level`, pairs(day("09:00", "09:10"), [1.5, 1.75])],
  ["cave.csv", at, day("13:00", "14:00")],
  ["swell.csv", `${at}, wave`, pairs(day("09:00", "09:10", "09:20", "09:30"), [null, 1.25, null, 10.5])],
  ["turbine.csv", "avg(kw), count(*) FILTER (kw > 5000)", [[1300, 0]]],
  ["syslog", at, day("09:00:01", "09:00:05", "09:01:00")],
];

test.skipIf(!hasShared)("each logger's file goes from new to the right values in SQL, with its units", async () => {
  const site = testSite();
  const hub = await startHub(site);
  const folder = site.path("logger");
  fs.cpSync(path.join(shared, "logger-files"), folder, { recursive: true });
  fs.utimesSync(path.join(folder, "syslog"), new Date("2026-03-01"), new Date("2026-03-01"));
  const device = await startSpoke(site, hub, "ship");
  const nameOf = (file) => path.parse(file).name;
  // All at once, since drafts share a file.
  await Promise.all(
    cases.map(([file, , , options]) =>
      device.call("POST", "/api/v1/pipelines/draft", { file: path.join(folder, file), name: nameOf(file), options }),
    ),
  );
  for (const [file] of cases) {
    const run = await device.call("POST", `/api/v1/pipelines/${nameOf(file)}/runs`, { wait: true });
    expect([file, run.status, run.steps[0].rejected]).toEqual([file, "succeeded", 0]);
  }
  await device.sync();
  for (const [file, select, rows] of cases) {
    const { data } = await askHub(hub, `SELECT ${select} FROM data."${nameOf(file)}" ORDER BY ALL`);
    expect
      .soft(
        data?.map((row) => (row.length === 1 ? row[0] : row)),
        file,
      )
      .toEqual(rows);
  }
});
