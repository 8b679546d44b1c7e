import { createCipheriv } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import * as arrow from "apache-arrow";
import * as parquet from "parquet-wasm/node";
import { putFile } from "../../harness/site.js";

const channelLevels = [20, 50, 230, 3, 1450, 0.2, 31];
const firstMinute = Date.UTC(2026, 0, 1);

/** One minute of a seven-channel sensor read each second: random walks to two decimals, in Snappy Parquet. */
export function* minuteFiles(count: number): Generator<{ path: string; bytes: Uint8Array; time: Date }> {
  const levels = [...channelLevels];
  const steps = createCipheriv("aes-128-ctr", Buffer.alloc(16), Buffer.alloc(16));
  for (let minute = 0; minute < count; minute++) {
    const time = new Date(firstMinute + minute * 60_000);
    const micros = new BigInt64Array(60).map((_, second) => BigInt(time.getTime() + second * 1000) * 1000n);
    const channels = levels.map((start, channel) => {
      const random = steps.update(Buffer.alloc(120));
      let level = start;
      const readings = new Float64Array(60).map((_, second) => {
        level += random.readInt16LE(second * 2) / 0x10000;
        return Math.round(level * 100) / 100;
      });
      levels[channel] = level;
      return [`channel_${channel}`, arrow.makeVector(readings)] as const;
    });
    const times = arrow.makeVector({ type: new arrow.TimestampMicrosecond("UTC"), data: micros });
    const ipc = arrow.tableToIPC(new arrow.Table({ time: times, ...Object.fromEntries(channels) }), "stream");
    const snappy = new parquet.WriterPropertiesBuilder().setCompression(parquet.Compression.SNAPPY).build();
    const folder = time.toISOString().slice(0, 13).split(/\D/).join("/");
    const name = `pump_${String(minute).padStart(6, "0")}.parquet`;
    yield {
      path: `plant/pump/${folder}/${name}`,
      bytes: parquet.writeParquet(parquet.Table.fromIPCStream(ipc), snappy),
      time,
    };
  }
}

/** Returns their total size. */
export function writeMinuteFiles(root: string, count: number): number {
  let total = 0;
  for (const file of minuteFiles(count)) {
    putFile(path.join(root, file.path), file.bytes, file.time);
    total += file.bytes.length;
  }
  return total;
}

/** A settled file that does not compress. */
export function writeNoise(file: string, mebibytes: number): void {
  const stream = createCipheriv("aes-128-ctr", Buffer.alloc(16, 1), Buffer.alloc(16));
  const block = Buffer.alloc(1 << 20);
  putFile(file, "");
  for (let written = 0; written < mebibytes; written++) fs.appendFileSync(file, stream.update(block));
  fs.utimesSync(file, firstMinute / 1000, firstMinute / 1000);
}
