import fs from "node:fs";
import path from "node:path";
import { setTimeout } from "node:timers/promises";
import { DuckDBInstance } from "@duckdb/node-api";
import { childrenOf, type Daemon, hubwardJson, residentBytes } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { megabytes, type Suite, seconds, secondsOf } from "./support/suite.js";

const rowsIn100MB = 2_000_000;
const rounds = 3;

/** Readings of about 50 bytes: a time, a sensor, three numbers and a state. Half have `value > 50`. */
function writeReadings(file: string, rows: number): void {
  let seed = 1;
  const random = (): number => {
    seed = (seed * 48271) % 2147483647;
    return seed / 2147483647;
  };
  const out = fs.openSync(file, "w");
  fs.writeSync(out, "timestamp,sensor,value,pressure,rpm,state\n");
  for (let minute = 0; minute * 60 < rows; minute += 100) {
    let text = "";
    for (let at = minute; at < minute + 100; at++) {
      const prefix = new Date(Date.UTC(2026, 0, 1) + at * 60_000).toISOString().slice(0, 17).replace("T", " ");
      for (let second = 0; second < 60 && at * 60 + second < rows; second++) {
        const numbers = `${(random() * 100).toFixed(3)},${(1 + random() * 9).toFixed(3)},${1000 + Math.floor(random() * 900)}`;
        text += `${prefix}${String(second).padStart(2, "0")},pump-${10 + (second % 20)},${numbers},${random() < 0.9 ? "ok" : "warn"}\n`;
      }
    }
    fs.writeSync(out, text);
  }
  fs.closeSync(out);
  fs.utimesSync(file, 0, 0);
}

async function prepare(site: Site, rows: number): Promise<{ dir: string; csv: string; daemon: Daemon }> {
  const csv = site.path("readings.csv");
  writeReadings(csv, rows);
  // No hub is served: the spoke only collects.
  const dir = await site.initSpoke(
    (await site.initHub()).dir,
    "spoke",
    await site.http((_, response) => response.writeHead(503).end()),
  );
  const steps = [{ read_files: { glob: csv, time: "timestamp" } }, { filter: "value > 50" }, { write: "plant.pumps" }];
  fs.writeFileSync(path.join(dir, "pipelines/pumps.yaml"), JSON.stringify({ steps }));
  const daemon = await site.serve(dir);
  await hubwardJson(dir, ["check"]);
  return { dir, csv, daemon };
}

async function runPipeline(dir: string): Promise<number> {
  const { steps } = await hubwardJson<{ steps: { rows_out: number }[] }>(dir, ["run", "pumps", "--reset"]);
  return steps.at(-1)?.rows_out ?? 0;
}

const median = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN;

export const suite: Suite = {
  async speed(site) {
    const { dir, csv } = await prepare(site, rowsIn100MB);
    const duckdb = await (await DuckDBInstance.create(":memory:", { threads: "1" })).connect();
    const copy = `COPY (SELECT * FROM read_csv('${csv}') WHERE value > 50) TO '${site.path("peer.parquet")}' (COMPRESSION zstd)`;
    const [ours, theirs] = [[] as number[], [] as number[]];
    for (let round = 0; round < rounds; round++) {
      let [stored, expected] = [0, 0];
      ours.push(
        await secondsOf(async () => {
          stored = await runPipeline(dir);
        }),
      );
      theirs.push(
        await secondsOf(async () => {
          expected = (await duckdb.run(copy)).rowsChanged;
        }),
      );
      if (stored !== expected) throw new Error(`The pipeline stored ${stored} rows, and DuckDB ${expected}.`);
    }
    const ratio = median(ours) / median(theirs);
    return [
      {
        work: `${megabytes(fs.statSync(csv).size)} of CSV through a filter to Parquet (all of \`hubward run\`, median of ${rounds})`,
        ours: `${seconds(median(ours))}, ${ratio.toFixed(2)} times`,
        peers: `DuckDB on one thread, in process: ${seconds(median(theirs))}`,
        target: "at most 2.5 times",
        met: ratio <= 2.5,
      },
    ];
  },

  async memory(site) {
    const { dir, csv, daemon } = await prepare(site, rowsIn100MB * 10);
    let peak = 0;
    const timer = setInterval(() => {
      try {
        for (const child of childrenOf(daemon.child.pid)) peak = Math.max(peak, residentBytes(child, "VmHWM") || 0);
      } catch {
        // It has just exited.
      }
    }, 20);
    const took = await secondsOf(() => runPipeline(dir)).finally(() => clearInterval(timer));
    await setTimeout(2000);
    const after = residentBytes(daemon.child.pid);
    return [
      {
        work: `${megabytes(fs.statSync(csv).size)} of CSV: the run's process at its peak`,
        ours: `${megabytes(peak)}, in ${seconds(took)}`,
        target: "under 250 MB",
        met: peak > 0 && peak < 250e6,
      },
      { work: "The daemon 2 s afterwards", ours: megabytes(after), target: "at most 90 MB", met: after <= 90e6 },
    ];
  },
};
