import { sql } from "kysely";
import pg from "pg";
import { afterAll, beforeAll, test } from "vitest";
import { startHub, startSpoke } from "../harness/nodes.js";
import { eventually } from "../harness/processes.js";
import { Site } from "../harness/site.js";
import { startReplica } from "../scale/fixture.js";
import { startGoogleMock } from "../services/google.js";
import { startPgBouncer } from "../services/pgbouncer.js";
import { type PostgresServer, startPostgres } from "../services/postgres.js";
import { Switch } from "./switch.js";

// These mostly wait, so they run side by side.
const servers = new Site();
let postgres: PostgresServer;
beforeAll(async () => {
  postgres = await startPostgres(servers);
  await postgres.sql("CREATE ROLE hub LOGIN PASSWORD 'secret'");
});
afterAll(() => servers.close());

function siteOf({ onTestFinished }) {
  const site = new Site();
  onTestFinished(() => site.close());
  return site;
}
const hubOn = (site, url, env) => startHub(site, { system: { env: { ...env, HUBWARD_STATE_URL: url } } });
const readiness = async (hub) => (await fetch(`${hub.url}/ready`)).status;
const untilReady = (hub) => eventually("/ready", async () => (await readiness(hub)) === 200, 30_000);

test.concurrent("through a failover the hub answers 503, and then goes on with the promoted standby", async (context) => {
  const [site, { expect }] = [siteOf(context), context];
  const primary = await startPostgres(site);
  const address = await Switch.before(site, await primary.database());
  const hub = await hubOn(site, address.url);
  const spoke = await startSpoke(site, hub, "ship");
  spoke.put("before", "1");
  await spoke.sync();
  const standby = await primary.standby();

  address.moveTo(undefined);
  expect(await readiness(hub)).toBe(503);
  address.moveTo(standby.url);
  await eventually("the standby to be refused", async () =>
    (await (await fetch(`${hub.url}/ready`)).text()).includes("standby"),
  );
  await standby.promote();
  await untilReady(hub);
  spoke.put("after", "2");
  expect(await spoke.sync()).toMatchObject({ sent: 1 });
  expect(await hub.call("POST", "/api/v1/verify")).toMatchObject({ ok: true, checked: { ledger_entries: 2 } });
});

test.concurrent("when only the path to the server dies, the locks of its sessions are freed", async (context) => {
  const [site, { expect }] = [siteOf(context), context];
  await postgres.sql("CREATE DATABASE owned OWNER hub");
  const address = await Switch.before(site, postgres.url.replace(/postgres@(.*)postgres$/, "hub:secret@$1owned"));
  const hub = await hubOn(site, address.url);
  const { coordination } = hub.node;
  const cutOff = coordination.exclusively("work", (db) =>
    db.transaction().execute(async (trx) => {
      await coordination.joinWriters(trx);
      address.moveTo(postgres.url);
      await sql`select 1`.execute(trx);
    }),
  );
  await expect(cutOff).rejects.toMatchObject({ code: "state_unavailable" });
  const held =
    "SELECT 1 FROM pg_locks JOIN pg_database d ON d.oid = database WHERE locktype = 'advisory' AND datname = 'owned'";
  // The server would end them itself only after a minute.
  await eventually("the locks to go", async () => (await postgres.sql(held)).length === 0, 30_000);
  expect(await coordination.exclusively("work", async () => "again")).toBe("again");
  await untilReady(hub);
});

test.concurrent("a long statement, and a long wait for a lock, are not taken for a dead connection", async (context) => {
  const hub = await hubOn(siteOf(context), await postgres.database());
  const slow = () => hub.node.db.transaction().execute((trx) => sql`select pg_sleep(7)`.execute(trx));
  context.expect(await Promise.all([slow(), slow()])).toHaveLength(2);
});

test.concurrent.for(
  [
    ["pool_mode = transaction"],
    ["pool_mode = transaction", "default_pool_size = 5", "min_pool_size = 5", "server_round_robin = 1"],
    ["pool_mode = statement", "default_pool_size = 5"],
  ].map((settings) => ({ settings })),
)("PgBouncer with $settings is refused at start, and nothing is left there", async ({ settings }, context) => {
  const site = siteOf(context);
  const pooled = await startPgBouncer(site, await postgres.database(), settings);
  const refusal = { code: "bad_config", remedy: context.expect.stringContaining("pool_mode = session") };
  await context.expect(hubOn(site, pooled)).rejects.toMatchObject(refusal);
  const left = "select current_setting('idle_session_timeout') as limit, to_regclass('schema_versions') as made";
  const client = new pg.Client(pooled);
  await client.connect();
  context.expect((await client.query(left).finally(() => client.end())).rows).toEqual([{ limit: "0", made: null }]);
});

test.concurrent("behind PgBouncer in session mode, a lock has one holder at a time", async (context) => {
  const site = siteOf(context);
  const settings = ["pool_mode = session", "default_pool_size = 45"];
  const bucket = (await startGoogleMock(site)).environment();
  const hub = await hubOn(site, await startPgBouncer(site, await postgres.database(), settings), bucket);
  const replicas = [hub, await startReplica(site, hub)];
  let inside = 0;
  const hold = ({ node }) =>
    node.coordination.exclusively("work", async (db) => {
      inside++;
      await sql`select pg_sleep(0.05)`.execute(db);
      return inside--;
    });
  context.expect(await Promise.all([...replicas, ...replicas, ...replicas].map(hold))).toEqual(Array(6).fill(1));
});
