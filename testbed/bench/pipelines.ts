import fs from "node:fs";
import path from "node:path";
import { setTimeout } from "node:timers/promises";
import { DuckDBInstance } from "@duckdb/node-api";
import { childrenOf, type Daemon, hubwardJson, residentBytes } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { bareNode, inTurns, megabytes, milliseconds, type Suite, seconds, secondsOf } from "./support/suite.js";

const rowsIn100MB = 2_000_000;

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

export const suite: Suite = {
  async speed(site) {
    const { dir, csv } = await prepare(site, rowsIn100MB);
    const duckdb = await (await DuckDBInstance.create(":memory:", { threads: "1" })).connect();
    const copy = `COPY (SELECT * FROM read_csv('${csv}') WHERE value > 50) TO '${site.path("peer.parquet")}' (COMPRESSION zstd)`;
    const rows = new Set<number>();
    const { ours, theirs } = await inTurns({
      ours: () => secondsOf(async () => rows.add(await runPipeline(dir))),
      theirs: () => secondsOf(async () => rows.add((await duckdb.run(copy)).rowsChanged)),
    });
    if (rows.size > 1) throw new Error(`The pipeline and DuckDB stored different numbers of rows: ${[...rows]}.`);
    return [
      {
        work: `${megabytes(fs.statSync(csv).size)} of CSV through a filter to Parquet (all of \`hubward run\`)`,
        ours: `${seconds(ours)}, ${(ours / theirs).toFixed(2)} times`,
        peers: `DuckDB on one thread, in process: ${seconds(theirs)}`,
        target: "at most 2 times",
        met: ours <= theirs * 2,
      },
    ];
  },

  async line(site) {
    const { dir, csv, daemon } = await prepare(site, 100);
    const { token } = await hubwardJson(dir, ["tokens", "add", "bench", "--level", "admin"]);
    async function run(): Promise<number> {
      fs.appendFileSync(csv, "2026-01-02 00:00:00,pump-10,75.5,2.5,1200,ok\n");
      const request = { method: "POST", headers: { authorization: `Bearer ${token}` }, body: '{"wait":true}' };
      return secondsOf(async () => {
        const answer = await (await fetch(`${daemon.url}/api/v1/pipelines/pumps/runs`, request)).text();
        if (!answer.includes('"artifacts":1')) throw new Error(`The run stored nothing: ${answer}`);
      });
    }
    const [first] = [await run(), await run()];
    const { ours, theirs } = await inTurns({ ours: run, theirs: bareNode });
    return [
      {
        work: "A run of one new line under a daemon, while runs are frequent",
        ours: `${milliseconds(ours)}, ${(ours / theirs).toFixed(2)} times; the first ${milliseconds(first)}`,
        peers: `starting bare Node: ${milliseconds(theirs)}`,
        target: "at most 2 times",
        met: ours <= theirs * 2,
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
