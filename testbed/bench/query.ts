import http from "node:http";
import { finished } from "node:stream/promises";
import { judge } from "../../hub/query/completeness/demand.js";
import { hubQuerySettings } from "../../hub/query/module.js";
import type { Compacted } from "../../hub/tables/compaction/compact.js";
import { openEngine } from "../../hub/tables/engine.js";
import { sha256 } from "../../protocol/crypto.js";
import { inChunks } from "../../src/platform/state/state.js";
import { hashFile } from "../../src/platform/system/hash-file.js";
import { startHub, type TestHub } from "../harness/nodes.js";
import { childrenOf, type Daemon, residentBytes } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { duckdb } from "../harness/sql.js";
import { megabytes, type Result, type Suite, seconds, secondsOf } from "./support/suite.js";
import { minuteFiles } from "./support/workloads.js";

const ms = (value: number): string => `${Math.round(value * 1000)} ms`;
const median = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >>> 1] ?? Number.NaN;

interface Served {
  daemon: Daemon;
  /** Reads the whole answer over HTTP, and returns its size and its end. */
  ask(sql: string, format?: string): Promise<{ bytes: number; tail: string }>;
}

/** Hands the loaded hub over to a real daemon. */
async function serve(site: Site, hub: TestHub): Promise<Served> {
  await hub.stop();
  const daemon = await site.serve(hub.dir);
  const headers = { authorization: `Bearer ${hub.adminToken}` };
  async function ask(sql: string, format = "json"): ReturnType<Served["ask"]> {
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      const request = http.request(`${daemon.url}/api/v1/query`, { method: "POST", headers }, resolve);
      request.on("error", reject).end(JSON.stringify({ sql, format }));
    });
    let [bytes, last] = [0, Buffer.alloc(0)];
    await finished(
      response.on("data", (chunk) => {
        bytes += chunk.length;
        last = chunk;
      }),
    );
    const tail = last.toString();
    if (response.statusCode !== 200 || tail.includes('"success":false')) throw new Error(tail);
    return { bytes, tail };
  }
  return { daemon, ask };
}

/** Each spoke gets two files of five million readings: fifty sensors, every ten seconds. */
export async function loadReadings(site: Site, spokes: number): Promise<TestHub> {
  const hub = await startHub(site, { mode: "command" });
  for (let part = 0; part < spokes * 2; part++) {
    const file = site.path("part.parquet");
    await (await duckdb()).run(`COPY (
      SELECT TIMESTAMPTZ '2026-01-01' + to_seconds((range // 50 + ${(part % 2) * 100_000}) * 10) AS time,
        'sensor-' || range % 50 AS sensor, (hash(range + ${part}) % 10000) / 100 AS value FROM range(5000000)
    ) TO '${file}' (COMPRESSION zstd, PARQUET_VERSION v2)`);
    const arrival = { path: `plant/readings/${part}.parquet`, ...(await hashFile(file)), content: { file } };
    await hub.node.committer.commit({ spoke: `ship-${part >> 1}`, route: "link", arrivals: [arrival] });
  }
  return hub;
}

async function loadMinutes(site: Site, spokes: number): Promise<TestHub> {
  const hub = await startHub(site, { mode: "command" });
  const arrivals = [...minuteFiles(10_000)].map(({ path, bytes }) => {
    return { path, sha256: sha256(bytes), size: bytes.length, content: { bytes: Buffer.from(bytes) } };
  });
  for (let spoke = 0; spoke < spokes; spoke++) {
    for (const some of inChunks(arrivals, 2000)) {
      await hub.node.committer.commit({ spoke: `ship-${spoke}`, route: "link", arrivals: some });
    }
  }
  return hub;
}

const oneDay = "time >= '2026-01-15' AND time < '2026-01-16'";
const typical = {
  "count of all rows": "SELECT count(*) FROM plant.readings",
  "mean by spoke": "SELECT _spoke, avg(value) FROM plant.readings GROUP BY ALL",
  "range by sensor": "SELECT sensor, min(value), max(value) FROM plant.readings GROUP BY ALL",
  "one day by the hour": `SELECT time_bucket(INTERVAL 1 HOUR, time), avg(value) FROM plant.readings WHERE ${oneDay} GROUP BY ALL`,
  "ten highest of a sensor":
    "SELECT time, value FROM plant.readings WHERE sensor = 'sensor-7' ORDER BY value DESC, time LIMIT 10",
  "largest step in one spoke's day": `SELECT max(step) FROM (SELECT value - lag(value) OVER (PARTITION BY sensor ORDER BY time) AS step
    FROM plant.readings WHERE _spoke = 'ship-3' AND ${oneDay})`,
};

async function sixQueries(site: Site): Promise<Result[]> {
  const hub = await loadReadings(site, 10);
  const { ask } = await serve(site, hub);
  const bare = await duckdb();
  const results: Result[] = [];
  for (const [name, sql] of Object.entries(typical)) {
    // Bare DuckDB has no `_spoke`, so it groups by file, and is handed just that spoke's files.
    const files = `'${hub.data(sql.includes("ship-3") ? "ship-3" : "*")}/plant/readings/*.parquet'`;
    const bareSql = sql
      .replace("plant.readings", files)
      .replace("_spoke = 'ship-3' AND", "")
      .replace("_spoke", "filename");
    const times = { ours: [] as number[], peer: [] as number[] };
    for (let round = 0; round < 8; round++) {
      times.ours.push(await secondsOf(() => ask(sql)));
      times.peer.push(await secondsOf(async () => (await bare.runAndReadAll(bareSql)).getRows()));
    }
    const [ours, peer] = [median(times.ours.slice(1)), median(times.peer.slice(1))];
    const target = "1.2 times DuckDB + 20 ms";
    results.push({
      work: `100M rows: ${name}`,
      ours: ms(ours),
      peers: `DuckDB ${ms(peer)}`,
      target,
      met: ours <= peer * 1.2 + 0.02,
    });
  }
  return results;
}

async function oneHour(site: Site): Promise<Result[]> {
  const hub = await loadMinutes(site, 10);
  const indexing = await secondsOf(() => hub.call("POST", "/api/v1/query", { sql: "SELECT 1" }));
  const { ask } = await serve(site, hub);
  const hour = (at: number): string => `time >= '2026-01-02 ${10 + at}:00:00' AND time < '2026-01-02 ${11 + at}:00:00'`;
  const times: number[] = [];
  for (let round = 0; round < 10; round++) {
    const sql = `SELECT count(*), avg(channel_0) FROM plant.pump WHERE _spoke = 'ship-${round}' AND ${hour(round)}`;
    times.push(
      await secondsOf(async () => (await ask(sql)).tail.includes("[[3600,") || Promise.reject(new Error(sql))),
    );
  }
  const ours = median(times.slice(1));

  return [
    { work: "one spoke's hour of 100,000 files", ours: ms(ours), target: "100 ms", met: ours <= 0.1 },

    { work: "index 100,000 files", ours: seconds(indexing) },
  ];
}

async function compaction(site: Site): Promise<Result[]> {
  const hub = await loadMinutes(site, 1);
  const started = performance.now();
  const { bytes_before, bytes_after } = await hub.call<Compacted>("POST", "/api/v1/compact");
  const share = bytes_after / bytes_before;
  const ours = `${megabytes(bytes_before)} to ${megabytes(bytes_after)} (${Math.round(share * 100)}%) in ${seconds((performance.now() - started) / 1000)}`;
  return [{ work: "compact 10,000 minute files", ours, target: "25% of their size", met: share <= 0.25 }];
}

function peakWithChildren(pid: number | undefined): number {
  const children = childrenOf(pid);
  return [pid, ...children].reduce((sum: number, one) => sum + residentBytes(one, "VmHWM"), 0);
}

async function streaming(site: Site, formats: string[]): Promise<Result[]> {
  const hub = await loadReadings(site, 2);
  const results: Result[] = [];
  for (const format of formats) {
    const { daemon, ask } = await serve(site, hub);
    const started = performance.now();
    const { bytes } = await ask("SELECT time, sensor, value, _spoke FROM plant.readings", format);
    const took = seconds((performance.now() - started) / 1000);
    const peak = peakWithChildren(daemon.child.pid);
    const ours = `${megabytes(peak)} resident, ${megabytes(bytes)} in ${took}`;
    results.push({ work: `stream 20M rows as ${format}`, ours, target: "500 MB, hub and workers", met: peak < 500e6 });
    await daemon.stop();
  }
  return results;
}

/** Each spoke has buffered rows, a scheduled pipeline, and twenty held-back files from outside the hour that is asked for. */
async function completeness(site: Site): Promise<Result[]> {
  const hub = await startHub(site, { mode: "command" });
  const { registry, committer } = hub.node;
  const ids = Array.from({ length: 1000 }, (_, at) => `ship-${at}`);
  await registry.addNew(ids.map((id) => ({ id, name: id, labels: {} })));
  const tables = ["plant.pump"];
  for (const spoke of ids) {
    const entries = Array.from({ length: 20 }, (_, at) => {
      const min = Date.UTC(2026, 5, 1, at);
      const declared = { path: `plant/pump/${at}.parquet`, sha256: sha256(`${at}`), size: 1, rows: 60 };
      const entry = { kind: "artifact" as const, at: min, ...declared, time: { min, max: min + 59_000 } };
      return { seq: at + 1, entry, text: JSON.stringify(entry), hash: declared.sha256 };
    });
    const [epoch, previous, through] = ["0".repeat(16), sha256(""), Date.now()];
    const segments = [{ spoke, hub: "hub", epoch, first: 1, last: 20, previous, signature: "", entries }];
    await committer.commit({
      spoke,
      route: "link",
      arrivals: [],
      ledger: { epoch, publicKey: "", head: 20, segments },
    });
    const holds = ["buffered", "scheduled"].map((reason) => ({ reason, tables, since: through - 1000 }));
    const greeting = { declared: { through, holds: [...holds, { reason: "priority", tables }] } };
    await registry.seen(spoke, { route: "link", heardThrough: through, greeting });
  }
  const arrivals = [...minuteFiles(60)].map(({ path, bytes }) => {
    return { path, sha256: sha256(bytes), size: bytes.length, content: { bytes: Buffer.from(bytes) } };
  });
  await committer.commit({ spoke: "ship-0", route: "link", arrivals });

  const sql = "SELECT count(*), avg(channel_0) FROM plant.pump WHERE time < '2026-02-01'";
  const reads = [{ table: "plant.pump", filters: [{ to: Date.UTC(2026, 1, 1) }], unreadable: [], warnings: [] }];
  const engine = await openEngine(hub.node, hubQuerySettings.query.parse(undefined));
  const times = { query: [] as number[], check: [] as number[] };
  for (let round = 0; round < 60; round++) {
    times.query.push(await secondsOf(() => hub.call("POST", "/api/v1/query", { sql, require_complete: true })));
    times.check.push(await secondsOf(() => judge(engine, reads, {})));
  }
  const [query, check] = [median(times.query), median(times.check)];
  const share = check / (query - check);
  const ours = `${(check * 1000).toFixed(2)} ms of ${ms(query)}, adding ${Math.round(share * 100)}%`;
  return [{ work: "completeness of a small query at 1,000 spokes", ours, target: "10%", met: share < 0.1 }];
}

export const suite: Suite = {
  six: sixQueries,
  hour: oneHour,
  completeness,
  compact: compaction,
  stream: (site) => streaming(site, ["arrow", "parquet"]),
  "stream-text": (site) => streaming(site, ["csv", "json"]),
};
