import type { Chart } from "../../hub/console/chart/shape.js";
import { hashFile } from "../../src/platform/system/hash-file.js";
import { formatCount } from "../../src/platform/text/format.js";
import { startHub } from "../harness/nodes.js";
import type { Site } from "../harness/site.js";
import { duckdb } from "../harness/sql.js";
import { inTurns, type Result, type Suite, secondsOf } from "./support/suite.js";

const days = Number(process.env.BENCH_DAYS ?? 365);
const rows = days * 86_400;
const fileRows = 30 * 86_400;

/** One spoke's readings at 1 Hz, drawn whole, beside one query that sums up the same rows by the hour. */
async function year(site: Site): Promise<Result[]> {
  const hub = await startHub(site, { mode: "command" });
  for (let first = 0; first < rows; first += fileRows) {
    const file = site.path("part.parquet");
    await (await duckdb()).run(`COPY (
      SELECT TIMESTAMPTZ '2026-01-01 00:00:00Z' + to_seconds(range) AS time, (hash(range) % 10000) / 100 AS bar
      FROM range(${first}, ${Math.min(rows, first + fileRows)})
    ) TO '${file}' (COMPRESSION zstd, PARQUET_VERSION v2)`);
    const arrival = { path: `plant/pump/${first}.parquet`, ...(await hashFile(file)), content: { file } };
    await hub.node.committer.commit({ spoke: "ship", route: "link", arrivals: [arrival] });
  }
  async function draw(sql: string): Promise<void> {
    const chart = await hub.call<Chart>("POST", "/api/v1/chart", { sql });
    if (chart.rows !== rows) throw new Error(`The chart has ${chart.rows} rows.`);
  }
  const sql = "SELECT time, _spoke, bar FROM plant.pump";
  const summing = (hour: string) => () => {
    const sql = `SELECT ${hour}, _spoke, min(bar), max(bar) FROM plant.pump GROUP BY ALL`;
    return secondsOf(() => hub.call("POST", "/api/v1/query", { sql }));
  };
  await draw(sql);
  const { chart, sorted, aggregate, bucketed } = await inTurns({
    chart: () => secondsOf(() => draw(sql)),
    sorted: () => secondsOf(() => draw(`${sql} ORDER BY time`)),
    aggregate: summing("epoch_us(time) // 3600000000"),
    bucketed: summing("time_bucket(INTERVAL 1 HOUR, time)"),
  });
  return Object.entries({ "": chart, ", with ORDER BY": sorted }).map(([how, took]) => ({
    work: `chart ${formatCount(rows)} rows${how}`,
    ours: `${took.toFixed(2)} s, ${(took / aggregate).toFixed(2)} times`,
    peers: `one aggregate query ${aggregate.toFixed(2)} s, or ${bucketed.toFixed(2)} s by time_bucket`,
    target: "1.5 times",
    met: took <= aggregate * 1.5,
  }));
}

export const suite: Suite = { year };
