import assert from "node:assert";
import { DuckDBInstance } from "@duckdb/node-api";
import pg from "pg";
import { eventually, freePort } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { expandMacros } from "../pgwire/grafana.js";
import { loadReadings } from "./query.js";
import { inTurns, milliseconds, type Result, type Suite, secondsOf } from "./support/suite.js";

const from = "FROM plant.readings WHERE $__timeFilter(time)";
const series = (values: string, where = "", groups = "1"): string =>
  `SELECT $__timeGroupAlias(time, $__interval), ${values} ${from} ${where} GROUP BY ${groups} ORDER BY 1`;

const panels = [
  `SELECT count(*) ${from}`,
  `SELECT avg(value) ${from}`,
  `SELECT max(value) ${from} AND sensor = 'sensor-1'`,
  `SELECT count(*) ${from} AND value > 99`,
  series("avg(value)"),
  series("min(value), max(value)", "AND sensor = 'sensor-2'"),
  series("count(*)", "AND value > 95"),
  series("_spoke AS metric, avg(value)", "AND sensor = 'sensor-3'", "1, 2"),
  series("sensor AS metric, avg(value)", "AND sensor IN ('sensor-4', 'sensor-5', 'sensor-6')", "1, 2"),
  `SELECT sensor, arg_max(value, time) ${from} GROUP BY 1 ORDER BY 1`,
  `SELECT floor(value / 5) * 5 AS bucket, count(*) ${from} GROUP BY 1 ORDER BY 1`,
  `SELECT time, sensor, value ${from} ORDER BY value DESC, time LIMIT 20`,
];

/** By name, when a range starts and its seconds to a point. */
const ranges = {
  "a week": ["2026-01-09T00:00:00Z", 1800],
  "a day": ["2026-01-15T00:00:00Z", 300],
  "an hour": ["2026-01-15T23:00:00Z", 10],
} as const;

/** All panels are sent at once, each on its own connection, as Grafana sends them. */
async function dashboard(site: Site): Promise<Result[]> {
  const hub = await loadReadings(site, 10);
  await hub.stop();
  const port = await freePort();
  await site.serve(hub.dir, { HUBWARD_PGWIRE_LISTEN: `127.0.0.1:${port}` });
  const pool = new pg.Pool({ host: "127.0.0.1", port, user: "grafana", password: hub.adminToken, max: panels.length });
  site.onClose(() => pool.end());
  await eventually("the PostgreSQL port", () => pool.query("SELECT 1").catch(() => false));
  const instance = await DuckDBInstance.create();
  const bare = await Promise.all(panels.map(() => instance.connect()));
  for (const connection of bare) await connection.run("SET TimeZone = 'UTC'");
  const files = `'${hub.data("*")}/plant/readings/*.parquet'`;

  const results: Result[] = [];
  for (const [name, [start, step]] of Object.entries(ranges)) {
    const queries = panels.map((sql) => expandMacros(sql, start, "2026-01-16T00:00:00Z", step));
    const ask = (): Promise<number[]> => Promise.all(queries.map(async (sql) => (await pool.query(sql)).rows.length));
    const askBare = (): Promise<(number | undefined)[]> =>
      Promise.all(
        queries.map(async (sql, at) => {
          // Bare DuckDB has no `_spoke`, so it takes that from each file's path.
          const own = sql.replace("plant.readings", files).replace("_spoke", "split_part(filename, '/', -4)");
          return (await bare[at]?.runAndReadAll(own))?.getRows().length;
        }),
      );
    assert.deepStrictEqual(await ask(), await askBare());
    const { ours, peer } = await inTurns({ ours: () => secondsOf(ask), peer: () => secondsOf(askBare) });
    results.push({
      work: `twelve panels over ${name} of 100M rows`,
      ours: `${milliseconds(ours)}, ${(ours / peer).toFixed(2)} times`,
      peers: `DuckDB ${milliseconds(peer)}`,
      target: "1.5 times DuckDB",
      met: ours <= peer * 1.5,
    });
  }
  return results;
}

export const suite: Suite = { dashboard };
