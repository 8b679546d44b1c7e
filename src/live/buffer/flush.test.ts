import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { realSystem } from "../../platform/system/system.js";
import { readLineProtocol } from "../../table/formats/line-protocol.js";
import { Write } from "../../table/rows/write.js";
import { jobs } from "../converter/jobs.js";
import { flushSmall } from "./flush.js";
import { encodeEntry, recordOf } from "./segment.js";

/** What the daemon and the converter each make of a segment with these writes, whose times are in seconds. */
async function flushed(writes, partition = "none") {
  const dir = fs.mkdtempSync(path.join(os.tmpdir(), "flush-"));
  onTestFinished(() => fs.rmSync(dir, { recursive: true }));
  const name = "000000000001-6553f100aabbccdd.wal";
  const entries = writes.map((lines) => {
    const write = new Write("plant", { max_tables: 9, max_columns: 9 }, 0);
    readLineProtocol(Buffer.from(lines), write, { precision: "s" });
    return encodeEntry({ tables: write.finish() });
  });
  const bytes = Buffer.concat(recordOf(name, entries));
  fs.writeFileSync(path.join(dir, name), bytes);
  const job = () => ({
    file: path.join(dir, name),
    size: bytes.length,
    folder: fs.mkdtempSync(`${dir}/out`),
    partition,
  });
  const artifacts = (result) => result?.files.map(({ file, ...artifact }) => artifact);
  return { daemon: artifacts(await flushSmall(job(), realSystem.disk)), converter: artifacts(jobs.flush(job())) };
}

test.for(["none", "hour"])(
  "the daemon writes the same few rows as the converter, with partition %s",
  async (partition) => {
    const writes = [
      'pumps,hall=a v=1.5,on=t 1700000005\nfans n=2i,s="x" 1700000001',
      'pumps v=2i,u=3u 1700000002\npumps v="ERR" 1700000003',
    ];
    const { daemon, converter } = await flushed(writes, partition);
    expect(daemon).toEqual(converter);
    expect(daemon).toMatchObject([
      { rows: 3, time: { min: 1_700_000_002_000, max: 1_700_000_005_000 } },
      { rows: 1, time: { min: 1_700_000_001_000, max: 1_700_000_001_000 } },
    ]);
  },
);

test.for([
  ["many rows", [Array.from({ length: 40_000 }, (_, at) => `m v=1 ${at}`).join("\n")], "none", [40_000]],
  ["numbers that no double holds beside doubles", ["m v=0.5 1", "m v=9007199254740993i 2"], "none", [2]],
  ["rows of two hours for an Arc hub", ["m v=1 3599\nm v=1 3600"], "hour", [1, 1]],
])("the daemon leaves %s to the converter", async ([, writes, partition, rows]) => {
  const { daemon, converter } = await flushed(writes, partition);
  expect(daemon).toBeUndefined();
  expect(converter.map((file) => file.rows)).toEqual(rows);
});
