import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { zipSync } from "fflate";
import tar from "tar-stream";
import { expect, test } from "vitest";
import { copying, startDevice } from "./fixture.js";

const zip = (files, level = 6) =>
  Buffer.from(
    zipSync(Object.fromEntries(Object.entries(files).map(([name, text]) => [name, Buffer.from(text)])), { level }),
  );

function tarOf(files) {
  const pack = tar.pack();
  for (const [name, text] of Object.entries(files)) pack.entry({ name }, text);
  pack.finalize();
  return buffer(pack);
}

/** A number with `@` in front is a cell with the format of a date. */
function workbook(sheets, far = "") {
  const cell = (value, at) => {
    if (typeof value === "number") return `<c r="${at}"><v>${value}</v></c>`;
    if (value.startsWith("@")) return `<c r="${at}" s="1"><v>${value.slice(1)}</v></c>`;
    return `<c r="${at}" t="inlineStr"><is><t>${value}</t></is></c>`;
  };
  const sheet = (rows) =>
    rows.map(
      (cells, row) =>
        `<row r="${row + 1}">${cells.map((value, at) => cell(value, "ABC"[at] + (row + 1))).join("")}</row>`,
    );
  const names = Object.keys(sheets);
  const kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
  const links = names.map((_, id) => `<Relationship Id="r${id}" Type="${kinds}/worksheet" Target="s${id}.xml"/>`);
  return zip({
    "xl/workbook.xml": `<workbook xmlns:r="${kinds}"><sheets>${names.map((name, id) => `<sheet name="${name}" sheetId="${id + 1}" r:id="r${id}"/>`).join("")}</sheets></workbook>`,
    "xl/_rels/workbook.xml.rels": `<Relationships>${links.join("")}<Relationship Id="s" Type="${kinds}/styles" Target="styles.xml"/></Relationships>`,
    "xl/styles.xml": '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>',
    ...Object.fromEntries(
      names.map((name, id) => [
        `xl/s${id}.xml`,
        `<worksheet><sheetData>${sheet(sheets[name]).join("")}${far}</sheetData></worksheet>`,
      ]),
    ),
  });
}

const draft = (device, file) => device.call("POST", "/api/v1/pipelines/draft", { file, name: "p" });

test.each([
  ["a.zip", zip],
  ["a.tar", tarOf],
  ["a.tar.gz", async (files) => gzipSync(await tarOf(files))],
])("%s is drafted and read, and gives only its new rows when it is saved again", async (name, pack) => {
  const device = await startDevice();
  const files = {
    README: "Hello there",
    "day/1.dat": "time,v\n2026-02-17 09:00,1\n",
    "day/2.dat": "time,v\n2026-02-18 09:00,2\n",
  };
  await draft(device, device.put(`in/${name}`, await pack(files)));
  expect(await device.run("p")).toMatchObject({ status: "succeeded" });
  files["day/2.dat"] += "2026-02-18 10:00,3\n";
  device.put(`in/${name}`, await pack({ ...files, "day/3.dat": "time,v\n2026-02-19 09:00,4\n" }));
  await device.run("p");
  await device.run("p");
  expect(await device.column("data.p", "v")).toEqual(["1", "2", "3", "4"]);
});

test("a damaged member is named, and costs only itself", async () => {
  const device = await startDevice();
  const bytes = zip({ "a.csv": "v\n111\n", "b.csv": "v\n2\n", "notes.pdf": "x" }, 0);
  bytes.write("9", bytes.indexOf("111"));
  device.put("in/a.zip", bytes);
  device.define("p", copying({ file_column: "file" }));
  expect((await device.run("p")).error.message).toMatch(/a\.zip: a\.csv: .*checksum/);
  expect(await device.rows("t.out")).toEqual([{ v: "2", file: "a.zip/b.csv" }]);
});

test("what would unpack beyond the limits is refused before it does", async () => {
  const device = await startDevice();
  const bytes = zip({ "a.csv": "v\n1\n" });
  bytes.writeUInt32LE(2 ** 30, bytes.indexOf("PK\x01\x02") + 24);
  await expect(draft(device, device.put("a.zip", bytes))).rejects.toMatchObject({ code: "archive_too_large" });
  const far = workbook({ Data: [["v"], [1]] }, '<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>');
  await expect(draft(device, device.put("a.xlsx", far))).rejects.toMatchObject({ code: "too_wide" });
  await expect(draft(device, device.put("b.xlsx", "v\n1\n"))).rejects.toMatchObject({ code: "bad_workbook" });
});

test.each([
  ["a.zip", zip],
  ["a.tar", tarOf],
])("a zipped member of %s counts against the limit by what it unpacks to", async (name, pack) => {
  const device = await startDevice();
  const large = Buffer.concat([gzipSync("v\n2\n"), ...Array(65).fill(gzipSync(Buffer.alloc(2 ** 20, "\n")))]);
  device.put(`in/${name}`, await pack({ "small.csv.gz": gzipSync("v\n1\n"), "large.csv.gz": large }));
  device.define("p", copying({}));
  expect((await device.run("p")).error.message).toMatch(/large\.csv\.gz: It unpacks to more than its limit/);
  expect(await device.column("t.out", "v")).toEqual(["1"]);
});

test("a workbook's sheet of readings is found, with its title, units and times, and followed as it grows", async () => {
  const device = await startDevice();
  const rows = [["Pump log"], ["When", "Flow", "Tag"], ["", "l/min", ""], ["@46070.381944444445", 2.3, "007"]];
  const Info = [
    ["Made by", "Version"],
    ["Logger", 2],
  ];
  const { sample } = await draft(device, device.put("in/a.xlsx", workbook({ Info, Data: rows })));
  expect(sample.columns[1]).toEqual({ name: "Flow", type: "double", unit: "l/min" });
  await device.run("p");
  device.put("in/a.xlsx", workbook({ Info, Data: [...rows, ["@46071", 4, "a,b"]] }));
  await device.run("p");
  expect(await device.rows("data.p")).toEqual([
    { time: "2026-02-17T09:10:00Z", Flow: "2.3", Tag: "007" },
    { time: "2026-02-18T00:00:00Z", Flow: "4", Tag: "a,b" },
  ]);
  device.define("q", copying());
  expect((await device.run("q")).error).toMatchObject({
    code: "which_sheet",
    message: expect.stringContaining("Info, Data"),
  });
});

test("a draft's glob takes the sample's siblings, but not a file with other columns", async () => {
  const device = await startDevice();
  for (const name of ["line1_20260217.csv", "line1_20260218.csv"])
    device.put(`in/${name}`, "time,bar\n2026-02-17 09:00,1\n");
  device.put("in/line2_20260217.csv", "day,eur\n2026-02-17,1\n");
  const { files } = await draft(device, device.path("in/line1_20260217.csv"));
  expect(files).toEqual(["line1_20260217.csv", "line1_20260218.csv"].map((name) => device.path(`in/${name}`)));
});
