import { setTimeout } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { sha256 } from "../../protocol/crypto.js";
import { hasShared, testSite } from "../harness/fixture.js";
import { returningSpoke } from "../harness/light-spoke.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import { eventually, hubwardJson } from "../harness/processes.js";
import { Site } from "../harness/site.js";
import { askHub, parquet } from "../harness/sql.js";
import { startNginx } from "../services/nginx.js";
import type { PostgresServer } from "../services/postgres.js";
import { startPostgres } from "../services/postgres.js";
import type { S3Server } from "../services/s3.js";
import { startS3 } from "../services/s3.js";
import { startTrino } from "../services/trino.js";
import { copyOfHub, putSeries } from "./fixture.js";

const servers = new Site();
let postgres: PostgresServer;
let s3: S3Server;
beforeAll(async () => {
  postgres = await startPostgres(servers);
  s3 = await startS3(servers);
});
afterAll(() => servers.close());

const place = async () => ({ ...s3.environment(), HUBWARD_STATE_URL: await postgres.database() });

test("two replicas behind nginx take 200 spokes' backlog while one is killed and PostgreSQL and S3 restart", async () => {
  const [site, env] = [testSite(), await place()];
  const dir = site.path("one");
  const { admin_token } = await hubwardJson(dir, ["init", "hub"], { env });
  const replicas = [await site.serve(dir, env), await site.serve(copyOfHub(site, dir, "two"), env)];
  const url = await startNginx(
    site,
    replicas.map((one) => one.url),
  );
  const call = async (route, body) => {
    const init = { method: "POST", headers: { authorization: `Bearer ${admin_token}` }, body: JSON.stringify(body) };
    return (await fetch(`${url}/api/v1/${route}`, init)).json();
  };
  const files = [];
  for (let at = 0; at < 20; at++) {
    const bytes = await parquet(`SELECT range AS n FROM range(${at * 50}, ${(at + 1) * 50})`);
    files.push({ path: `plant/pumps/${at}.parquet`, bytes, sha256: sha256(bytes) });
  }
  const { spokes } = await call("sync-spokes/enrol", {
    url,
    spokes: Array.from({ length: 200 }, (_, at) => ({ spoke_id: `ship-${at}` })),
  });
  const deliveries = await Promise.all(spokes.map(({ join }) => returningSpoke(join, files)));

  let done = 0;
  const all = Promise.all(
    deliveries.map((deliver, at) =>
      setTimeout(at * 100)
        .then(deliver)
        .then(() => done++),
    ),
  );
  const faults = [() => replicas[1].stop("SIGKILL"), () => postgres.crash(), () => s3.stop().then(s3.start)];
  for (const [at, fault] of faults.entries()) {
    await eventually("more deliveries", () => done >= 15 * (at + 1), 300_000);
    expect(done).toBeLessThan(200);
    await fault();
  }
  await all;
  const sql = "SELECT count(*), count(DISTINCT (_spoke, n)) FROM plant.pumps";
  expect(await call("query", { sql })).toMatchObject({ data: [[200_000, 200_000]], complete: true });
  expect(await hubwardJson(dir, ["verify"])).toMatchObject({ ok: true, checked: { artifacts: 4000 } });
});

test.skipIf(!hasShared)(
  "Trino agrees with the hub on NAB, again after a new column, and a time filter skips files",
  async () => {
    const site = testSite();
    const hub = await startHub(site, { system: { env: await place() } });
    const trino = await startTrino(site, {
      "connector.name": "iceberg",
      "iceberg.catalog.type": "rest",
      "iceberg.rest-catalog.uri": `${hub.url}/iceberg`,
      "iceberg.rest-catalog.security": "OAUTH2",
      "iceberg.rest-catalog.oauth2.token": hub.adminToken,
      "fs.native-s3.enabled": "true",
      "s3.endpoint": s3.endpoint,
      "s3.region": "us-east-1",
      "s3.path-style-access": "true",
      "s3.aws-access-key": s3.keys.id,
      "s3.aws-secret-key": s3.keys.secret,
    });
    async function agree(columns, where = "true") {
      const sql = (table) => `SELECT ${columns} FROM ${table} WHERE ${where}`;
      const theirs = await trino(sql("hubward.nab.readings"));
      expect(theirs.rows).toEqual((await askHub(hub, sql("nab.readings"))).data);
      return theirs;
    }
    const totals = "count(*), round(sum(value), 3)";
    await putSeries(await startSpoke(site, hub, "plant"), "machine_temperature_system_failure");
    await hub.call("POST", "/api/v1/compact");
    expect((await agree(totals)).rows).toEqual([[22695, 1950101.877]]);

    await putSeries(await startSpoke(site, hub, "road"), "speed_6005", ", 18446744073709551615::UBIGINT AS serial");
    await hub.call("POST", "/api/v1/compact");
    const whole = await agree(`${totals}, count(serial), CAST(max(serial) AS VARCHAR)`);
    expect(whole.rows).toEqual([[25195, 2154868.877, 2500, "18446744073709551615"]]);

    const day = "TIMESTAMP '2014-02-02 00:00:00 UTC'";
    const { rows } = await trino(
      `EXPLAIN ANALYZE VERBOSE SELECT sum(value) FROM hubward.nab.readings WHERE time BETWEEN ${day} AND ${day} + INTERVAL '1' DAY`,
    );
    // Each of the five files is one split.
    const filesRead = (plan) =>
      Number(/'Input rows distribution' = \{count=(\d+)/.exec(plan.slice(plan.lastIndexOf("[table")))?.[1]);
    const everything = await trino("EXPLAIN ANALYZE VERBOSE SELECT sum(value) FROM hubward.nab.readings");
    expect([filesRead(everything.rows[0][0]), filesRead(rows[0][0])]).toEqual([5, 1]);
    expect((await trino("SHOW TABLES FROM hubward.nab")).rows).toEqual([["readings"]]);

    // Delta and byte-stream encodings, nulls among them, and a file that also keeps values in their own type.
    const lab = await startSpoke(site, hub, "lab");
    const noisy = `SELECT make_timestamptz(range * 1000000) AS time, nullif(sqrt(range), 2) AS v, sqrt(range)::FLOAT AS f,
      nullif(range, 5) AS n, 'text ' || nullif(range, 7) AS s, DATE '2000-01-01' + range::INTEGER AS day,
      (range / 100)::DECIMAL(9,2) AS small, (range / 100)::DECIMAL(18,2) AS large, [sqrt(range)] AS l FROM range(20000)`;
    lab.put("lab/noisy/1.parquet", await parquet(noisy));
    lab.put("lab/noisy/2.parquet", await parquet("SELECT unnest([7, 9223372036854775807]) AS v"));
    await lab.sync();
    await hub.call("POST", "/api/v1/columns", { table: "lab.noisy", column: "v", type: "double" });
    await hub.call("POST", "/api/v1/compact");
    const sums = `count(DISTINCT time), round(sum(v)), round(max(f)), sum(n), max(s), count(s), count(DISTINCT day),
      CAST(sum(small + large) AS VARCHAR), round(sum(l[1])), CAST(max(v__bigint) AS VARCHAR)`;
    expect((await trino(`SELECT ${sums} FROM hubward.lab.noisy`)).rows).toEqual(
      (await askHub(hub, `SELECT ${sums} FROM lab.noisy`)).data,
    );
  },
);
