import * as arrow from "apache-arrow";
import fc from "fast-check";
import { Packr } from "msgpackr";
import { describe, expect, test } from "vitest";
import { Fault } from "../../../protocol/fault.js";
import { encodeEntry, lengthOf, readSegment, recordOf } from "../../live/buffer/segment.js";
import { columnsOf } from "../batch.js";
import { textReader } from "../convert.js";
import { batchesOfSparse } from "../rows/batches.js";
import { Write } from "../rows/write.js";
import { TimeParser } from "../time.js";
import { Misfit } from "../types.js";
import { readArrow } from "./arrow.js";
import { readLineProtocol } from "./line-protocol.js";
import { messageParser } from "./message.js";
import { readMsgpack } from "./msgpack.js";

const segment = "000000000001-0123456789abcdef.wal";
const epoch = "1970-01-01T00:00:00Z";
const packr = new Packr({ useRecords: false });

/** What a reader's rows are once they have been through the log, as text and without their nulls. */
function stored(read) {
  const write = new Write("db", { max_tables: 20, max_columns: 30 }, 0);
  read(write);
  const log = new Uint8Array(Buffer.concat(recordOf(segment, [encodeEntry({ tables: write.finish() })])));
  const rows = readSegment(segment, Buffer.from(log.buffer)).entries[0].tables.flatMap((table) =>
    [...batchesOfSparse([table])].flatMap((batch) => {
      const readers = [...columnsOf(batch)].map(([name, column]) => [name, textReader(column)]);
      return Array.from({ length: batch.numRows }, (_, row) => ({
        $: table.table,
        ...Object.fromEntries(readers.map(([name, read]) => [name, read(row)]).filter(([, text]) => text !== null)),
      }));
    }),
  );
  return { rows, bad: write.rejections };
}

const readNdjson = await messageParser("ndjson");
const lines = (text, precision = "ns") => stored((write) => readLineProtocol(Buffer.from(text), write, { precision }));
const json = (text, options = {}) =>
  stored((write) => readNdjson(Buffer.from(text), write, { table: "t", times: new TimeParser(options), ...options }));
const msgpack = (value) => stored((write) => readMsgpack(Buffer.isBuffer(value) ? value : packr.pack(value), write));
const ipc = (bytes) => stored((write) => readArrow(bytes, write, { table: "t", times: new TimeParser() }));

describe("line protocol", () => {
  test("escapes are undone, and a bad line swallows nothing", () => {
    const { rows, bad } = lines(
      [
        String.raw`a\ b\,c,k\=1=v\ \,\=,share=\\host\d s="x\"y\\",n=1i 0`,
        'm s="never closed 0',
        "m v=2 0",
        'm s="two\nlines" 0',
        "m v=,w=1",
        "m v=3 0",
      ].join("\n"),
    );
    expect(rows).toEqual([
      { $: "db.a b,c", time: epoch, "k=1": "v ,=", share: String.raw`\\host\d`, s: 'x"y\\', n: "1" },
      { $: "db.m", time: epoch, v: "2" },
      { $: "db.m", time: epoch, s: "two\nlines" },
      { $: "db.m", time: epoch, v: "3" },
    ]);
    expect(bad.map(({ line }) => line)).toEqual([2, 6]);
  });

  test.each([
    ["m", "no fields"],
    ["m,t=1", "no fields"],
    [",t=1 v=1", "no measurement"],
    ["m,t= v=1", "has no value"],
    ["m,t=a=b v=1", "no backslash"],
    ["m,t=1,t=2 v=1", "appears twice"],
    ["m v=NaN", "not a number"],
    ["m v=1,5", "has no value"],
    ["m v=1.5i", "not a number"],
    ["m v=1e999", "out of range"],
    ["m v=9223372036854775808i", "out of range"],
    ["m v=-1u", "not a number"],
    ["m v=1 12.5", "not a whole number"],
    ["m v=1 9223372036854775808", "outside the years"],
    ["m v=1 1 1", "after the timestamp"],
    [Buffer.from("m,t=caf\xe9 v=1", "latin1"), "not UTF-8"],
  ])("refuses %s", (line, reason) => {
    expect(lines(line)).toEqual({ rows: [], bad: [{ line: 1, reason: expect.stringContaining(reason) }] });
  });

  test("a byte-order mark, CRLF, comments and blank lines change nothing", () => {
    expect(lines('\ufeff# note\r\n\r\n  m v=1  5 \r\nm s="a"\r\nm b=T\r\n')).toEqual(
      lines('m v=1 5\nm s="a"\nm b=true'),
    );
  });

  test("values of clashing types are all kept", () => {
    expect(lines('m v="ERR"\nm v=2i\nm v=2.5\nm,v=tag V=7').rows.map(({ $, time, ...rest }) => rest)).toEqual([
      { v__varchar: "ERR" },
      { v: "2" },
      { v: "2.5" },
      { v: "7", v__varchar: "tag" },
    ]);
    expect(lines("m v=9223372036854775807i\nm v=1e-30").rows).toMatchObject([
      { v__bigint: "9223372036854775807" },
      { v: "1e-30" },
    ]);
    expect(lines("m v=9007199254740993i\nm v=0.5").rows.map(({ v }) => v)).toEqual(["9007199254740993.0", "0.5"]);
  });

  test("a name never leaves its folder", () => {
    expect(lines("../x/y v=1").rows[0].$).toBe("db.%2E%2E%2Fx%2Fy");
  });

  test("any values come back the same", () => {
    const name = fc.stringMatching(/^[a-z ,="é]{1,6}$/);
    const point = fc.record({
      tag: name,
      text: fc.string({ unit: fc.constantFrom(...'a "\\\n,=é#') }),
      double: fc.oneof(
        fc.double({ noNaN: true, noDefaultInfinity: true }),
        fc.integer().map((n) => n / 1000),
      ),
      integer: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
      nanos: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
    });
    const lineOf = (p) =>
      `m,tag=${p.tag.replace(/[ ,=]/g, "\\$&")} text="${p.text.replace(/["\\]/g, "\\$&")}",double=${p.double},integer=${p.integer}i ${p.nanos}`;
    const check = (points) => {
      const back = lines(points.map(lineOf).join("\n")).rows.map((row) => ({
        ...{ tag: row.tag, text: row.text, double: Number(row.double), integer: BigInt(row.integer) },
        nanos: new TimeParser().parse(row.time) + BigInt(row._nanos ?? 0),
      }));
      expect(back).toEqual(points.map((p) => ({ ...p, double: p.double + 0 })));
    };
    fc.assert(fc.property(fc.array(point), check), { seed: 6 });
  });

  test("ragged rows cost memory by their values", () => {
    const write = new Write("db", { max_tables: 1, max_columns: 1000 }, 0);
    const body = Array.from({ length: 20_000 }, (_, row) => `m f${row % 999}=${row}`).join("\n");
    readLineProtocol(Buffer.from(body), write, { unit: 1 });
    expect(lengthOf(encodeEntry({ tables: write.finish() }))).toBeLessThan(body.length * 3);
    const batches = [...batchesOfSparse(write.finish())];
    expect(batches.map((batch) => batch.numRows)).toEqual(Array(20).fill(1000));
    expect(batches[19].getChild("f19").get(0)).toBe(19_000);
  });
});

describe("NDJSON", () => {
  test("NaN is a number, and any key is only a key, as in files", () => {
    const [row] = json('{"v":NaN,"__proto__":"x","o":{"isLosslessNumber":true}}').rows;
    expect(Object.entries(row).slice(2)).toEqual([
      ["v", "NaN"],
      ["__proto__", "x"],
      ["o", '{"isLosslessNumber":true}'],
    ]);
  });

  test("times, nesting and bad lines", () => {
    const { rows, bad } = json(
      '{"Time":"2026-03-04 05:06:07+01:00","a":{"b":[1.10]},"n":null}\n{"a":\n7\n\n{"time":1700000000}',
    );
    expect(rows).toEqual([
      { $: "db.t", time: "2026-03-04T04:06:07Z", a: '{"b":[1.10]}' },
      { $: "db.t", time: "2023-11-14T22:13:20Z" },
    ]);
    expect(bad.map(({ line }) => line)).toEqual([2, 3]);
  });

  test.each([
    ['{"time":"03/04/2026"}', {}, "time_format"],
    ['{"v":1}', { time: "ts" }, "has no ts"],
    ["[".repeat(100_000), {}, "too deeply"],
    ['{"v":"\\ud800"}', {}, "half of"],
    ['[{"v":1},2]', {}, "not a JSON object"],
  ])("refuses a line whole (%#)", (line, options, reason) => {
    expect(json(line, options)).toEqual({ rows: [], bad: [{ line: 1, reason: expect.stringContaining(reason) }] });
  });
});

describe("MessagePack", () => {
  const one = { m: "cpu", columns: { time: [1700000000, 1700000001.5], v: [-200, 0.5], s: ["é", null] } };
  const rows = [
    { $: "db.cpu", time: "2023-11-14T22:13:20Z", v: "-200", s: "é" },
    { $: "db.cpu", time: "2023-11-14T22:13:21.500Z", v: "0.5" },
  ];

  test("one payload, a list and a batch, with keys in any order", () => {
    expect(msgpack(one).rows).toEqual(rows);
    expect(msgpack([one, { columns: one.columns, m: "cpu" }]).rows).toEqual([...rows, ...rows]);
    expect(msgpack({ batch: [one] }).rows).toEqual(rows);
  });

  test.each([1700000000, 1700000000000, 1700000000000000n, 1700000000000000000n])("the unit of %s", (time) => {
    expect(msgpack({ m: "m", columns: { time: [time] } }).rows[0].time).toBe("2023-11-14T22:13:20Z");
  });

  test("every width of integer", () => {
    const v = [7, 8, 15, 16, 31, 32, 53, 62].flatMap((bits) => [2n ** BigInt(bits) - 1n, -(2n ** BigInt(bits)) - 1n]);
    const packed = v.map((n) => (n > -(2n ** 31n) && n < 2n ** 32n ? Number(n) : n));
    expect(msgpack({ m: "m", columns: { v: packed } }).rows.map((row) => row.v)).toEqual(v.map(String));
  });

  test.each([
    [{ m: "m", columns: { a: [1], b: [1, 2] } }, "has 2 values"],
    [{ m: "m", columns: { a: [[1]] } }, "not a single value"],
    [{ m: "m", fields: { a: 1 } }, 'has "fields"'],
    [{ m: "m", columns: { time: [null] } }, "each time"],
    [packr.pack(one).subarray(0, 30), "ends in the middle"],
    [Buffer.from("82a16da16da7636f6c756d6e7381a161ddffffffff", "hex"), "over 8000000 values"],
  ])("refuses all of a bad body (%#)", (body, reason) => {
    expect(() => msgpack(body)).toThrow(reason);
  });
});

describe("Arrow", () => {
  const table = arrow.tableFromArrays({ s: ["a", "b"], n: Int16Array.of(1, -2), b: [true, null] });

  test.each(["stream", "file"])("a %s", (form) => {
    expect(ipc(arrow.tableToIPC(table, form)).rows).toEqual([
      { $: "db.t", time: epoch, s: "a", n: "1", b: "true" },
      { $: "db.t", time: epoch, s: "b", n: "-2" },
    ]);
  });

  test("a cut at any byte is refused, never read as fewer rows", () => {
    const bytes = arrow.tableToIPC(table.concat(table), "stream");
    for (let end = 0; end < bytes.length; end++) expect(() => ipc(bytes.slice(0, end))).toThrow(Misfit);
  });
});

test("whatever damaged input is accepted can be stored", () => {
  const samples = [
    [lines, Buffer.from('m,t=a\\ b s="x\\"y",v=1.5,n=2i,u=3u,b=t 1700000000000000001\n'.repeat(3))],
    [json, Buffer.from('{"time":1700000000,"v":1.5e3,"n":18446744073709551615,"s":"x","o":{"a":[1]}}\n'.repeat(3))],
    [msgpack, packr.pack([{ m: "m", columns: { time: [1.5, 2n ** 31n], v: [1.5, "x"], n: [2n ** 63n, true] } }])],
  ];
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 4 });
  const check = ([read, sample], changes) => {
    const bytes = Buffer.from(sample);
    for (const [at, byte] of changes) bytes[at % bytes.length] = byte;
    try {
      return read(bytes).rows.every((row) => row.time !== undefined);
    } catch (error) {
      return error instanceof Misfit || error instanceof Fault;
    }
  };
  fc.assert(fc.property(fc.constantFrom(...samples), edits, check), { seed: 8, numRuns: 3000 });
});

describe("formats of lines, a message at a time", async () => {
  const [nmea, syslog] = [await messageParser("nmea"), await messageParser("syslog")];
  const message = (parse, text, memory = {}) =>
    stored((write) => parse(Buffer.from(text), write, { table: "t", times: new TimeParser(), memory })).rows;

  test("an NMEA fix takes its date from an earlier message, and a reading with no time the time of arrival", () => {
    const memory = {};
    message(nmea, "$GPZDA,235959.00,17,02,2026,00,00\r\n", memory);
    expect(message(nmea, "$GPGLL,4916.45,N,12311.12,W,000001,A", memory)).toMatchObject([
      { time: "2026-02-18T00:00:01Z", latitude: "49.2741666667", longitude: "-123.1853333333" },
    ]);
    expect(message(nmea, "$HEHDT,12.0,T", memory)).toMatchObject([{ time: epoch, heading_true: "12" }]);
  });

  test("a syslog datagram of several lines is one row, in the year of its arrival", () => {
    expect(message(syslog, "<11>Dec 31 23:59:58 pumpd[4]: stuck\n  at valve 3\0")).toMatchObject([
      { time: "1969-12-31T23:59:58Z", app: "pumpd", severity: "err", message: "stuck\n  at valve 3" },
    ]);
  });
});

test("twelve digits are a date on the NDJSON route too", () => {
  expect(json('{"time":202602170900}').rows[0].time).toBe("2026-02-17T09:00:00Z");
});
