import fs from "node:fs";
import path from "node:path";
import { gzipSync } from "node:zlib";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Content } from "../../src/pipeline/files/content.js";
import { batchOfRows } from "../../src/table/batch.js";
import { encodeParquet } from "../../src/table/writers/large.js";
import { hasShared, shared } from "../harness/fixture.js";
import { eventually } from "../harness/processes.js";
import { copying, startDevice } from "./fixture.js";

async function deviceReading(read = {}, ...between) {
  const device = await startDevice();
  device.define("p", copying(read, ...between));
  return device;
}

test("filters, selects and renames, and reads a file once", async () => {
  const device = await deviceReading(
    { time: "at" },
    { filter: "Value > 50" },
    { select: ["time", "value"] },
    { rename: { value: "v" } },
  );
  device.put("in/a.csv", "at,value,note\n2026-03-04 05:06:07,50,x\n2026-03-04T07:06:08+02:00,50.5,y\n");
  const run = await device.run("p");
  expect(run.steps.map((step) => step.rows_out)).toEqual([2, 1, 1, 1, 1]);
  expect((await device.run("p")).artifacts).toBe(0);
  expect(await device.rows("t.out")).toEqual([{ time: "2026-03-04T05:06:08Z", v: "50.5" }]);
  expect((await device.ledgerRuns())[0]).toMatchObject({
    id: run.id,
    digest: expect.stringMatching(/^[0-9a-f]{64}$/),
    sources: [{ source: device.path("in/a.csv"), from: "0", to: "72" }],
  });
});

describe("a file that is still being written", () => {
  test("gives one row for a line written in two parts, and a last line once it settles", async () => {
    const device = await deviceReading();
    device.put("in/a.csv", "n\n1\n12", { settled: false });
    await device.run("p");
    device.put("in/a.csv", "34\n56", { append: true, settled: false });
    await device.run("p");
    expect(await device.column("t.out", "n")).toEqual(["1", "1234"]);
    device.put("in/a.csv", "", { append: true });
    await device.run("p");
    expect(await device.column("t.out", "n")).toEqual(["1", "1234", "56"]);
  });

  test("never takes the rest of a settled line for a row", async () => {
    const device = await deviceReading();
    device.put("in/a.csv", "n\n12");
    await device.run("p");
    device.put("in/a.csv", "34\n5\n", { append: true });
    await device.run("p");
    expect(await device.column("t.out", "n")).toEqual(["12", "5"]);
    expect(await device.column("quarantine.p", "row")).toEqual(['{"_line":"34"}']);
  });

  test.each([
    ["a.csv", 'n,s\r\n1,"é\r\n""x"""\r\n22,y\r\n'],
    ["a.ndjson", '{"n":1,"s":"é\\r\\n\\"x\\""}\n{"n":22,"s":"y"}\n'],
    ["a.json", '[{"n":1,"s":"é\\r\\n\\"x\\""},\n {"n":22,"s":"y"}]'],
  ])("%s reads the same when it grows a byte at a time", async (name, text) => {
    const device = await deviceReading();
    for (const byte of Buffer.from(text)) {
      device.put(`in/${name}`, Buffer.of(byte), { append: true, settled: false });
      expect((await device.run("p")).error).toBeUndefined();
    }
    expect(await device.rows("t.out")).toEqual([
      { n: "1", s: 'é\r\n"x"' },
      { n: "22", s: "y" },
    ]);
  });
});

test("a log rotated twice is finished, and the new file on its inode is read from its start", async () => {
  const device = await deviceReading({ glob: "in/app.log" });
  const log = device.put("in/app.log", "a1\na2\n");
  await device.run("p");
  device.put("in/app.log.2.gz", gzipSync("a1\na2\na3\n"));
  device.put("in/app.log.1", "b1\nb2\n");
  const inode = fs.statSync(log).ino;
  device.put("in/app.log", "c1\nc2\nc3\n");
  expect(fs.statSync(log).ino).toBe(inode);
  await device.run("p");
  fs.renameSync(`${log}.2.gz`, `${log}.3.gz`);
  fs.renameSync(`${log}.1`, `${log}.2`);
  fs.renameSync(log, `${log}.1`);
  device.put("in/app.log", "d1\n");
  await device.run("p");
  expect((await device.column("t.out", "line")).join()).toBe("a1,a2,a3,b1,b2,c1,c2,c3,d1");
});

test("two files with the same content are both read", async () => {
  const device = await deviceReading({ file_column: "file" });
  device.put("in/a.csv", "n\n1\n");
  await device.run("p");
  device.put("in/b.csv", "n\n1\n");
  await device.run("p");
  expect(await device.column("t.out", "file")).toEqual(["a.csv", "b.csv"]);
});

test("a truncated CSV has its header read again", async () => {
  const device = await deviceReading();
  device.put("in/a.csv", "a,b\n1,x\n");
  await device.run("p");
  device.put("in/a.csv", "b,a\ny,2\nz,3\n");
  await device.run("p");
  expect((await device.rows("t.out")).map(({ a, b }) => `${a}${b}`)).toEqual(["1x", "2y", "3z"]);
});

test("a header that comes again further down, in another order, is followed", async () => {
  const device = await deviceReading();
  device.put("in/a.csv", "a,b\n1,2\nb,a,c\n4,3,5\n");
  await device.run("p");
  device.put("in/a.csv", "7,6,8\n", { append: true });
  await device.run("p");
  expect((await device.rows("t.out")).map(({ a, b, c }) => [a, b, c].join(""))).toEqual(["12", "345", "678"]);
});

test("followed files of local times each keep their place in the hour that repeats", async () => {
  const device = await deviceReading({ timezone: "Europe/Berlin" });
  for (const lines of [["time", "02:20", "02:50"], ["02:05"], ["02:35"]]) {
    const text = lines.map((line) => (line === "time" ? "time\n" : `2027-10-31 ${line}\n`)).join("");
    for (const name of ["a", "b"])
      device.put(`in/${name}.csv`, name === "a" ? text : text.replaceAll("\n", "\r\n"), { append: true });
    await device.run("p");
  }
  const times = (await device.column("t.out", "time")).map((time) => time.slice(11, 16));
  expect(times.join(" ")).toBe("00:20 00:50 00:20 00:50 01:05 01:05 01:35 01:35");
});

test("a file that the disk failed to give is read by the next triggered run, though it has not changed", async () => {
  const device = await startDevice({ mode: "daemon" });
  const open = vi.spyOn(Content, "open").mockRejectedValueOnce(Object.assign(new Error("i/o error"), { code: "EIO" }));
  onTestFinished(() => open.mockRestore());
  device.put("in/a.csv", "n\n1\n");
  device.define("p", { every: "100ms", steps: copying() });
  await eventually("the row", async () => (await device.rows("t.out")).length > 0);
  expect((await device.ledgerRuns()).map(({ status }) => status)).toEqual(["failed", "succeeded"]);
});

test("types only widen, misfits are kept with a reason, and a column can appear later", async () => {
  const device = await deviceReading();
  for (const [index, text] of [
    "k,v\na,2\n",
    "k,v\nb,2.1\n",
    "k,v\nc,ERR\n",
    "k,v\nd,\n",
    "k,v,w\ne,3,new\n",
  ].entries()) {
    device.put(`in/${index}.csv`, text);
    expect((await device.run("p")).status).toBe("succeeded");
  }
  expect(await device.rows("t.out")).toEqual([
    { k: "a", v: "2" },
    { k: "b", v: "2.1" },
    { k: "d", v: null },
    { k: "e", v: "3", w: "new" },
  ]);
  expect(await device.rows("quarantine.p")).toMatchObject([
    { row: '{"k":"c","v":"ERR"}', reason: `${device.path("in/2.csv")}:2: v: "ERR" is not a number` },
  ]);
});

describe("values stay exact", () => {
  const values = {
    a: "9007199254740993",
    b: "-9223372036854775808",
    c: "18446744073709551615",
    d: "00123",
    e: "0.12345678901234567891",
  };
  const times = ["2026-01-02T03:04:05.000000001Z", "2026-01-02T03:04:05.000000002Z"];
  const csv = ["t,a,b,c,d,e", ...times.map((time) => `${time},${Object.values(values)}`)];
  const objects = times.map(
    (time) => `{"t":"${time}","a":${values.a},"b":${values.b},"c":${values.c},"d":"00123","e":${values.e}}`,
  );

  test.each([
    ["a.csv", csv.join("\n")],
    ["a.tsv", csv.join("\n").replaceAll(",", "\t")],
    ["a.ndjson", objects.join("\n")],
    ["a.json", `[${objects}]`],
  ])("from %s, and again from the Parquet", async (name, text) => {
    const device = await deviceReading(
      { time: "t" },
      { filter: "a = 9007199254740993 and a <> 9007199254740992 and c > 18446744073709551614" },
    );
    device.define("again", [
      { read_files: "data/t/out/*.parquet" },
      { select: ["time", ...Object.keys(values)] },
      { write: "t.again" },
    ]);
    device.put(`in/${name}`, text);
    await device.run("p");
    await device.run("again");
    const expected = ["1", "2"].map((_nanos) => ({ time: "2026-01-02T03:04:05Z", _nanos, ...values }));
    expect(await device.rows("t.out")).toEqual(expected);
    expect(await device.rows("t.again")).toEqual(expected);
  });

  test("in one column, and empty against null", async () => {
    const device = await deviceReading();
    device.put("in/a.csv", `v,s\n${values.a},""\n${values.b},\n${values.c},x\n00123,y\n`);
    await device.run("p");
    expect(await device.column("t.out", "v")).toEqual([values.a, values.b, values.c, "00123"]);
    expect(await device.column("t.out", "s")).toEqual(["", null, "x", "y"]);
  });
});

test("a truncated Parquet file is named, gives no rows and blocks no other", async () => {
  const device = await deviceReading();
  const parquet = (n) => encodeParquet([batchOfRows([["n", "integer"]], [[n]])]);
  const cut = device.put("in/a.parquet", parquet(1n).subarray(0, -20));
  device.put("in/b.parquet", parquet(2n));
  const run = await device.run("p");
  expect(run).toMatchObject({
    status: "failed",
    error: { code: "bad_parquet", kind: "bad_data", message: expect.stringContaining(cut) },
  });
  expect(await device.column("t.out", "n")).toEqual(["2"]);
  expect(JSON.stringify((await device.status()).pipelines)).toContain("1 file cannot be read");
  device.put("in/a.parquet", parquet(1n));
  expect((await device.run("p")).status).toBe("succeeded");
  expect(await device.column("t.out", "n")).toEqual(["2", "1"]);
  expect((await device.status()).pipelines).toMatchObject([{ state: "ok", problems: [] }]);
});

test("a misspelled column stores nothing and keeps the file for the corrected pipeline", async () => {
  const device = await deviceReading({}, { filter: "valeu > 1" });
  device.put("in/a.csv", "value\n2\n");
  expect((await device.run("p")).error).toMatchObject({
    code: "no_column",
    remedy: expect.stringContaining("Did you mean value?"),
  });
  device.define("p", copying({}, { filter: "value > 1" }));
  await device.run("p");
  expect(await device.column("t.out", "value")).toEqual(["2"]);
});

test("--reprocess reads the files that it names again", async () => {
  const device = await deviceReading();
  device.put("in/a.csv", "n\n1\n");
  device.put("in/b.csv", "n\n2\n");
  await device.run("p");
  await device.run("p", { reprocess: "b*.csv" });
  await device.run("p");
  expect(await device.column("t.out", "n")).toEqual(["1", "2", "2"]);
});

describe.skipIf(!hasShared)("public test files", () => {
  test("csv-spectrum reads right", async () => {
    const device = await startDevice();
    const folder = path.join(shared, "data/csv-spectrum");
    const names = fs.readdirSync(`${folder}/csvs`).map((file) => path.parse(file).name);
    expect(names.length).toBeGreaterThan(10);
    for (const name of names) {
      device.define(name, [
        { read_files: device.put(`in/${name}.csv`, fs.readFileSync(`${folder}/csvs/${name}.csv`)) },
        { write: `t.${name}` },
      ]);
      await device.run(name);
      expect(await device.rows(`t.${name}`), name).toEqual(
        JSON.parse(fs.readFileSync(`${folder}/json/${name}.json`, "utf8")),
      );
    }
  });

  test("each parquet-testing file gives its rows or is refused by name", async () => {
    const device = await startDevice();
    const folder = path.join(shared, "data/parquet-testing");
    const refused = [];
    for (const [name, rows] of Object.entries(JSON.parse(fs.readFileSync(`${folder}/rows.json`, "utf8")))) {
      device.define("p", copying({ glob: `${folder}/${name}` }));
      const run = await device.run("p");
      if (run.error) refused.push(`${name}: ${run.error.message}`);
      else expect(run.steps.at(-1).rows_out, name).toBe(rows);
    }
    expect(refused).toEqual([expect.stringMatching(/^repeated_no_annotation.*0 of its 6 rows/)]);
  });
});
