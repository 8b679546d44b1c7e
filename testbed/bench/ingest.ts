import { execFile } from "node:child_process";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import { DuckDBInstance } from "@duckdb/node-api";
import { Packr } from "msgpackr";
import { type Daemon, hubwardJson } from "../harness/processes.js";
import { Site } from "../harness/site.js";
import { seeded } from "../live/fixture.js";
import { startInfluxdb } from "../services/influxdb.js";
import { startPostgres } from "../services/postgres.js";
import { treePeak } from "./support/process-tree.js";
import { inTurns, median, megabytes, type Result, type Suite, seconds, secondsOf } from "./support/suite.js";

const clients = 4;
const batchRows = 5000;
const lineRows = 4_000_000;

interface Measured {
  /** Rows a second. */
  rate: number;
  peak: number;
}

const perSecond = (rate: number): string => `${(Math.round(rate / 1000) * 1000).toLocaleString("en")}/s`;

/** Batches of readings with 2 tags and 3 fields, from 100 machines. No two have the same machine and time. */
function* readings(rows: number): Generator<Record<string, (string | number)[]>> {
  const random = seeded(1);
  for (let first = 0; first < rows; first += batchRows) {
    const column = <T>(value: (row: number) => T): T[] =>
      Array.from({ length: batchRows }, (_, at) => value(first + at));
    yield {
      time: column((row) => Date.UTC(2026, 0, 1) + row),
      machine: column((row) => `pump-${row % 100}`),
      site: column((row) => `plant-${row % 4}`),
      flow: column(() => Math.floor(random() * 10_000) / 100 + 0.005),
      pressure: column(() => Math.floor(random() * 10_000) / 1000 + 0.0005),
      rpm: column(() => 1000 + Math.floor(random() * 900)),
    };
  }
}

function asLines({
  time = [],
  machine = [],
  site = [],
  flow = [],
  pressure = [],
  rpm = [],
}: Record<string, unknown[]>): Buffer {
  const fields = (row: number): string =>
    `flow=${Number(flow[row]).toFixed(3)},pressure=${Number(pressure[row]).toFixed(4)},rpm=${rpm[row]}i`;
  return Buffer.from(
    time.map((ms, row) => `pumps,machine=${machine[row]},site=${site[row]} ${fields(row)} ${ms}000000\n`).join(""),
  );
}

/** Posts every body until it is acknowledged. */
async function postAll(url: string, bodies: Buffer[], token = ""): Promise<void> {
  const options = {
    method: "POST",
    agent: new http.Agent({ keepAlive: true }),
    headers: { authorization: `Token ${token}` },
  };
  const waiting = bodies.toReversed();
  async function client(): Promise<void> {
    for (let body = waiting.pop(); body; body = waiting.pop()) {
      const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
        http.request(url, options, resolve).on("error", reject).end(body);
      });
      const answer = await text(response);
      if (response.statusCode === 204) continue;
      if (response.statusCode !== 429) throw new Error(`${url} answered ${response.statusCode}: ${answer}`);
      waiting.push(body);
      await setTimeout(Number(response.headers["retry-after"]) * 1000);
    }
  }
  await Promise.all(Array.from({ length: clients }, client)).finally(() => options.agent.destroy());
}

/** A spoke whose hub is away. */
async function startSpoke(site: Site): Promise<{ dir: string; token: string; daemon: Daemon }> {
  const away = await site.http((_, response) => response.writeHead(503).end());
  const dir = await site.initSpoke((await site.initHub()).dir, "spoke", away);
  const { token = "" } = await hubwardJson(dir, ["tokens", "add", "bench", "--level", "admin"]);
  return { dir, token, daemon: await site.serve(dir) };
}

async function expectRows(dir: string, expected: number): Promise<void> {
  const duckdb = await (await DuckDBInstance.create(":memory:")).connect();
  const [[rows] = []] = (await duckdb.runAndReadAll(`SELECT count(*) FROM '${dir}/data/plant/*/*.parquet'`)).getRows();
  if (Number(rows) !== expected) throw new Error(`The spoke's files hold ${rows} rows of ${expected}.`);
}

/** The time runs until every row is in Parquet, so a log that only grows would gain nothing. */
async function writeToSpoke(site: Site, route: string, bodies: Buffer[]): Promise<Measured> {
  const { dir, token, daemon } = await startSpoke(site);
  const peak = treePeak(daemon.child.pid);
  const took = await secondsOf(async () => {
    await postAll(`${daemon.url}${route}?db=plant`, bodies, token);
    await fetch(`${daemon.url}/api/v1/write/line-protocol/flush`, { method: "POST", headers: { "x-api-key": token } });
  });
  const result = { rate: (bodies.length * batchRows) / took, peak: peak() };
  await daemon.stop();
  await expectRows(dir, bodies.length * batchRows);
  return result;
}

async function writeToInfluxdb(site: Site, bodies: Buffer[]): Promise<Measured> {
  const { url, server } = await startInfluxdb(site);
  const peak = treePeak(server.child?.pid);
  const took = await secondsOf(() => postAll(`${url}/write?db=bench`, bodies));
  return { rate: (bodies.length * batchRows) / took, peak: peak() };
}

/** The median rates and peaks of a spoke, and of InfluxDB taking `lines`. Each round starts them anew. */
async function besideInfluxdb(route: string, bodies: Buffer[], lines: Buffer[]): Promise<[Measured, Measured]> {
  const [ourPeaks, theirPeaks] = [[] as number[], [] as number[]];
  async function rateOf(write: (site: Site) => Promise<Measured>, peaks: number[]): Promise<number> {
    const site = new Site();
    const { rate, peak } = await write(site).finally(() => site.close());
    peaks.push(peak);
    return rate;
  }
  const { ours, theirs } = await inTurns({
    ours: () => rateOf((site) => writeToSpoke(site, route, bodies), ourPeaks),
    theirs: () => rateOf((site) => writeToInfluxdb(site, lines), theirPeaks),
  });
  return [
    { rate: ours, peak: median(ourPeaks) },
    { rate: theirs, peak: median(theirPeaks) },
  ];
}

const rateResult = (work: string, ours: Measured, theirs: Measured, times: number): Result => ({
  work: `${work} to Parquet, from ${clients} clients, with fsync`,
  ours: `${perSecond(ours.rate)}, ${(ours.rate / theirs.rate).toFixed(2)} times`,
  peers: `InfluxDB 1.6, until 4 million lines are acknowledged: ${perSecond(theirs.rate)}`,
  target: `at least ${times} times`,
  met: ours.rate >= theirs.rate * times,
});

const peakResult = (ours: Measured, theirs: Measured): Result => ({
  work: "The daemon and its child meanwhile, at their peak",
  ours: megabytes(ours.peak),
  peers: `InfluxDB 1.6: ${megabytes(theirs.peak)}`,
});

export const suite: Suite = {
  async lines() {
    const lines = Array.from(readings(lineRows), asLines);
    const [ours, theirs] = await besideInfluxdb("/write", lines, lines);
    return [
      rateResult("4 million lines of line protocol", ours, theirs, 2),
      { ...peakResult(ours, theirs), target: "under 250 MB", met: ours.peak < 250e6 },
    ];
  },

  async msgpack() {
    const packr = new Packr({ useRecords: false });
    const some = Array.from(readings(1_000_000), (columns) => Buffer.from(packr.pack({ m: "pumps", columns })));
    const lines = Array.from(readings(lineRows), asLines);
    const [ours, theirs] = await besideInfluxdb("/api/v1/write/msgpack", Array(12).fill(some).flat(), lines);
    return [rateResult("12 million rows of columnar MessagePack", ours, theirs, 4), peakResult(ours, theirs)];
  },

  async postgres(site) {
    const [rows, rounds] = [1_000_000, 3];
    const { url, sql, tool } = await startPostgres(site);
    await sql(`CREATE TABLE orders (id bigint PRIMARY KEY, at timestamptz, customer text, total numeric(12,2),
        weight double precision, paid boolean);
      INSERT INTO orders SELECT n, timestamptz '2026-01-01Z' + n * interval '1.5 s', 'customer-' || n % 5000,
        n % 99991 / 100.0, n % 7919 / 8.0, n % 3 = 0 FROM generate_series(1, ${rows}) n`);
    await sql("VACUUM ANALYZE orders");
    const { dir } = await startSpoke(site);
    const steps = [{ read_database: { url, table: "orders", cursor: "id" } }, { write: "plant.orders" }];
    fs.writeFileSync(path.join(dir, "pipelines/orders.yaml"), JSON.stringify({ steps }));
    await hubwardJson(dir, ["check"]);
    const copy = ["--no-psqlrc", url, "--command", `\\copy orders TO '${site.path("orders.csv")}' CSV`];
    const [ours, theirs] = [[] as number[], [] as number[]];
    for (let round = 0; round < rounds; round++) {
      ours.push(await secondsOf(() => hubwardJson(dir, ["run", "orders", "--reset"])));
      theirs.push(await secondsOf(() => promisify(execFile)(tool("psql"), copy)));
    }
    await expectRows(dir, rows * rounds);
    const ratio = median(ours) / median(theirs);
    return [
      {
        work: `1 million PostgreSQL rows of 6 columns to Parquet (all of \`hubward run\`, median of ${rounds})`,
        ours: `${seconds(median(ours))}, ${ratio.toFixed(2)} times`,
        peers: `psql \\copy to CSV: ${seconds(median(theirs))}`,
        target: "at most 4 times",
        met: ratio <= 4,
      },
    ];
  },

  async freshness(site) {
    const { dir, token } = await site.initHub();
    const { url } = await site.serve(dir);
    const query = (sql: string): Promise<Response> =>
      fetch(`${url}/api/v1/query`, {
        method: "POST",
        headers: { "x-api-key": token, "content-type": "application/json" },
        body: JSON.stringify({ sql }),
      });
    await query("SELECT 1").then((response) => response.text());
    const waits: number[] = [];
    for (let round = 1; round <= 10; round++) {
      await postAll(`${url}/write?db=plant`, [Buffer.from(`pumps n=${round}i`)], token);
      const seen = async (): Promise<boolean> =>
        (await (await query(`SELECT 'seen' || n FROM plant.pumps`)).text()).includes(`seen${round}`);
      waits.push(
        await secondsOf(async () => {
          while (!(await seen())) await setTimeout(20);
        }),
      );
    }
    return [
      {
        work: "From a hub's 204 to an answer that has the row (10 writes, the first ever among them)",
        ours: `${seconds(median(waits))}, at worst ${seconds(Math.max(...waits))}`,
        target: "within 1 s",
        met: Math.max(...waits) <= 1,
      },
    ];
  },
};
