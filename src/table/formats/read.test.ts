import { describe, expect, test } from "vitest";
import { columnsOf, typesOf } from "../batch.js";
import { textReader } from "../convert.js";
import { Typing } from "../typing.js";
import { readText } from "./read.js";

async function read(text, options = {}, format = "csv") {
  const [typing, spelling] = [new Typing(options), {}];
  const result = { rows: [], types: [], rejected: [], notes: [] };
  for await (const { rows, broken } of readText(
    [Buffer.from(text)],
    format,
    options,
    { offset: 0, line: 0 },
    () => true,
  )) {
    result.rejected.push(...broken.map(({ line, reason }) => `${line}: ${reason}`));
    if (!rows) continue;
    const { batch, reasons, notes } = typing.apply(rows, spelling);
    const readers = [...columnsOf(batch).values()].map(textReader);
    result.types = typesOf(batch);
    result.rejected.push(...reasons.values());
    result.notes.push(...notes);
    for (let row = 0; row < batch.numRows; row++) if (!reasons.has(row)) result.rows.push(readers.map((at) => at(row)));
  }
  return result;
}

describe("CSV as people save it", () => {
  const clean = "time,value,note\n2026-03-04 05:06:00,1234.5,a\n2026-03-25 17:00:00,-0.5,b\n";
  const expected = {
    types: [
      ["time", "timestamp"],
      ["value", "double"],
      ["note", "text"],
    ],
    rows: [
      ["2026-03-04T05:06:00Z", "1234.5", "a"],
      ["2026-03-25T17:00:00Z", "-0.5", "b"],
    ],
    rejected: [],
    notes: [],
  };

  test.each(
    Object.entries({
      clean,
      "a byte-order mark and CRLF": `\ufeff${clean.replaceAll("\n", "\r\n")}`,
      "CR alone": clean.replaceAll("\n", "\r"),
      "semicolons and decimal commas": "time;value;note\n04.03.2026 05:06;1.234,5;a\n25.03.2026 17:00;-0,5;b\n",
      "Excel's sep line": `sep=|\n${clean.replaceAll(",", "|")}`,
      "a title and empty rows": `Pump report,,\nExported,2026-04-01\n\n${clean.replace("a\n", "a\n,,\n\n")}\n`,
      "every field quoted": clean.replace(/[^,\n]+/g, '"$&"'),
      "spaces after commas": clean.replaceAll(",", ", "),
      "trailing commas": clean.replaceAll("\n", ",\n"),
      "a repeated header": clean.replace("a\n", "a\ntime,value,note\n"),
      "thousands, and month first": 'time,value,note\n3/4/2026 5:06 AM,"1,234.50",a\n3/25/2026 5:00 PM,−0.5,b',
      "day first": clean.replace("2026-03-04", "04/03/2026").replace("2026-03-25", "25/03/2026"),
    }),
  )("%s", async (_, text) => {
    expect(await read(text)).toEqual(expected);
  });

  test("a date and a time in two columns, with no header", async () => {
    const options = { header: ["day", "clock", "value", "note"], time: ["day", "clock"] };
    expect(await read(clean.slice(clean.indexOf("\n") + 1).replaceAll(" ", ","), options)).toEqual(expected);
  });

  test("a ragged row costs only itself, and is named by its line", async () => {
    expect(await read('a,b\n"x\ny",1\nz\nw,2,3\nv,4\n')).toMatchObject({
      rows: [
        ["x\ny", "1"],
        ["v", "4"],
      ],
      rejected: ["4: it has 1 field, and the header has 2", "5: it has 3 fields, and the header has 2"],
    });
  });

  test("a row of words among the rows is never taken for the header", async () => {
    expect((await read("a,b\n1,2\n\nx,y\n3,4\n")).rows).toHaveLength(3);
  });

  test("ERR is a misfit, and other words make a column text with a note", async () => {
    expect(await read("v\n2\n2.1\nERR\nN/A\n")).toMatchObject({
      rows: [["2"], ["2.1"], [null]],
      rejected: ['v: "ERR" is not a number'],
    });
    expect(await read("v\n2\n3\nabout 4\n")).toMatchObject({
      types: [["v", "text"]],
      notes: [expect.stringContaining('"about 4"')],
    });
  });

  test.each([
    ["time\n03/04/2026\n", "ambiguous_date", "time_format"],
    ["a;b\n1,234;x\n", "ambiguous_number", "decimal"],
    ["1,2\n3,4\n", "no_header", "header"],
    ['a,b\n1,"x\n2,y\n', "open_quote", "Close it"],
    [Buffer.from("a\né\n", "latin1"), "bad_encoding", "windows-1252"],
    [Buffer.from("\ufeffa\n1\n", "utf16le"), "bad_encoding", "utf-16le"],
  ])("%j is refused by its cause", async (text, code, remedy) => {
    await expect(read(text)).rejects.toMatchObject({ code, remedy: expect.stringContaining(remedy) });
  });
});

describe("JSON as people save it", () => {
  test.each([
    '\ufeff[\r\n  {"n": 1, "s": "007"},\r\n  {"n": 2, "s": "]"}\r\n]\r\n',
    '{"rows": [{"n": 1, "s": "007"}, {"n": 2, "s": "]"}]}',
    '{"n": 1, "s": "007"}\n{"n": 2, "s": "]"}\n',
  ])("%j", async (text) => {
    expect((await read(text, {}, "json")).rows).toEqual([
      ["1", "007"],
      ["2", "]"],
    ]);
  });

  test.each([
    ['[{"n": 1}, {"n": 2', "bad_json"],
    ['[{"n": 1}', "bad_json"],
    ['{"site": "a", "rows": [{"n": 1}]}', "ambiguous_records"],
    [`[{"n": ${"[".repeat(100_000)}${"]".repeat(100_000)}}]`, "bad_json"],
  ])("refuses case %#", async (text, code) => {
    await expect(read(text, {}, "json")).rejects.toMatchObject({ code });
  });
});

test("local times follow the clocks' changes", async () => {
  const times = ["03-28 02:30", "10-31 02:30", "10-31 02:59", "10-31 02:00", "10-31 02:30", "02-30 00:00"];
  expect(
    await read(`time\n${times.map((time) => `2027-${time}:00\n`).join("")}`, { timezone: "Europe/Berlin" }),
  ).toMatchObject({
    rows: ["00:30", "00:59", "01:00", "01:30"].map((utc) => [`2027-10-31T${utc}:00Z`]),
    rejected: ["time: clocks in Europe/Berlin skip that time", "time: 2027-02-30 00:00:00 is not a time that exists"],
  });
});

test("a row that is a little out of order does not start the repeated hour's second pass", async () => {
  const { rows } = await read("time\n2027-10-31 02:10:05\n2027-10-31 02:10:04\n", { timezone: "Europe/Berlin" });
  expect(rows).toEqual([["2027-10-31T00:10:05Z"], ["2027-10-31T00:10:04Z"]]);
});

test("NaN and Infinity, as Python writes them in JSON, are numbers", async () => {
  const text = '{"v": NaN, "s": "a: NaN \\" NaN"}\n{"v": -Infinity, "s": ""}\n{"v": 1.5, "s": ""}\n';
  const { rows, types } = await read(text, {}, "ndjson");
  expect([rows.flat(), types[0]]).toEqual([
    ["NaN", 'a: NaN " NaN', "-Infinity", "", "1.5", ""],
    ["v", "double"],
  ]);
});

test("stray bytes in a log cost only their line", async () => {
  const text = Buffer.concat([Buffer.from("é\nx"), Buffer.of(0xff), Buffer.from("\nü\n")]);
  expect(await read(text, {}, "lines")).toMatchObject({
    rows: [["é"], ["ü"]],
    rejected: [expect.stringMatching(/^2: it is not UTF-8/)],
  });
});

test("sparse JSON is read up to the limit of columns, and refused past it", async () => {
  const pieces = async (keys) => {
    const text = Array.from({ length: keys }, (_, key) => `{"k${key}":1}\n`).join("");
    let rows = 0;
    for await (const piece of readText([Buffer.from(text)], "ndjson", {}, { offset: 0, line: 0 }, () => true))
      rows += piece.rows.batch.numRows;
    return rows;
  };
  expect(await pieces(4096)).toBe(4096);
  await expect(pieces(4097)).rejects.toThrow("the limit is 4096");
});

test.each([
  [
    "toa5",
    '"TOA5","a","1"\r\n"TIMESTAMP","v"\r\n"TS","m"\r\n"","Avg"\r\n"2026-01-01 00:00:00",1\r\n"2026-01-01 00:01:00",2\r\n',
    {},
  ],
  ["csv", "Log\nat,v\n,kW\n2026-01-01 00:00,1\n\0\0\x002026-01-01 00:01,2\n", { time: "at" }],
  [
    "csv",
    "#n   v\r\n#-   m\r\n1   10\r\n2   20\r\n",
    { delimiter: "spaces", comment: "#", header_rows: ["names", "units"] },
  ],
  ["syslog", "Feb 17 09:00:05 plc app: a\n  b\n  c\nFeb 17 09:00:06 plc app: d\n  e\n", {}],
  ["nmea", "$GPZDA,235959,17,02,2026,,\r\n$GPGLL,4916.45,N,12311.12,W,000001,A\r\n", {}],
])("%s gives the same rows when it grows a byte at a time (%#)", async (format, text, options) => {
  const bytes = Buffer.from(text);
  const rowsAt = async (sizes) => {
    const found = [];
    let position = { offset: 0, line: 0 };
    for (const [at, size] of sizes.entries()) {
      const rest = [bytes.subarray(position.offset, size)];
      for await (const piece of readText(rest, format, options, position, () => at === sizes.length - 1)) {
        position = JSON.parse(JSON.stringify(piece.position));
        expect(piece.broken).toEqual([]);
        for (const row of piece.rows?.batch ?? [])
          found.push(Object.entries(row.toJSON()).filter(([, value]) => value !== null));
      }
    }
    return found;
  };
  const whole = await rowsAt([bytes.length]);
  expect(whole).toHaveLength(2);
  expect(await rowsAt([...bytes.keys(), bytes.length, bytes.length])).toEqual(whole);
});
