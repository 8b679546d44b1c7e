import fs from "node:fs";
import http from "node:http";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { sha256 } from "../../protocol/crypto.js";
import { hasShared, noise, testSite } from "../harness/fixture.js";
import { History } from "../harness/history.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import { eventually, hubward, hubwardJson } from "../harness/processes.js";
import { Site } from "../harness/site.js";
import { askHub, parquet } from "../harness/sql.js";
import type { PostgresServer } from "../services/postgres.js";
import { startPostgres } from "../services/postgres.js";
import type { S3Server } from "../services/s3.js";
import { startS3 } from "../services/s3.js";
import { contract } from "../stores/contract.js";
import { copyOfHub, putSeries, pyiceberg, startReplica } from "./fixture.js";

const servers = new Site();
let postgres: PostgresServer;
let s3: S3Server;
beforeAll(async () => {
  postgres = await startPostgres(servers);
  s3 = await startS3(servers);
});
afterAll(() => servers.close());

const place = async () => ({ ...s3.environment(), HUBWARD_STATE_URL: await postgres.database() });

async function replicated(settings) {
  const site = testSite();
  const hub = await startHub(site, { system: { env: await place() }, settings });
  return { site, hub, other: await startReplica(site, hub) };
}

describe("PostgreSQL and S3", () => contract(place));

test("an upload that is cut on one replica resumes on another", async () => {
  const { site, hub, other } = await replicated();
  const bytes = noise(30e6);
  const link = await site.link(hub.url, { bitsPerSecond: 100e6 });
  const spoke = await startSpoke(site, hub, "ship", { url: link.url });
  spoke.put("large", bytes);
  const cut = spoke.sync().catch(() => {});
  const upload = { spoke: "ship", path: "large", sha256: sha256(bytes) };
  await eventually("half of it", async () => (await hub.node.store.staging.length(upload)) > 15e6);
  await link.close();
  await cut;
  await hub.stop();
  await spoke.start({ "hub.url": other.url });
  const { sent, bytes_sent } = await spoke.sync();
  expect([sent, bytes_sent < 20e6]).toEqual([1, true]);
  expect(fs.readFileSync(await other.node.store.localFile("data/ship/large")).equals(bytes)).toBe(true);
});

test("a request that one replica took is a replay on another, and a conflict holds across them", async () => {
  const { site, hub, other } = await replicated();
  let seen: http.IncomingMessage;
  const url = await site.http((request, response) => {
    const body = [];
    seen = { request, body };
    request.on("data", (chunk) => body.push(chunk));
    const forward = http.request(
      hub.url + request.url,
      { method: request.method, headers: request.headers },
      (reply) => {
        reply.pipe(response.writeHead(reply.statusCode, reply.headers));
      },
    );
    request.pipe(forward);
  });
  const spoke = await startSpoke(site, hub, "ship", { url });
  spoke.put("a", "one");
  await spoke.sync();
  const headers = Object.entries(seen.request.headers).filter(([name]) =>
    /^(x-|authorization|content-type)/.test(name),
  );
  expect(
    await (
      await fetch(other.url + seen.request.url, { method: "POST", headers, body: Buffer.concat(seen.body) })
    ).json(),
  ).toMatchObject({
    code: expect.stringContaining("replay"),
  });
  await spoke.start({ "hub.url": other.url });
  spoke.put("a", "other");
  expect((await spoke.sync()).conflicts).toHaveLength(1);
  expect((await hub.call("GET", "/api/v1/conflicts")).conflicts).toHaveLength(1);
});

test("a write that is sent to two replicas at once, under one key, is stored once", async () => {
  const { hub, other } = await replicated();
  const write = (to, n) => {
    const headers = { authorization: `Bearer ${hub.adminToken}`, "idempotency-key": `k${n}` };
    return fetch(`${to.url}/write?db=plant`, { method: "POST", headers, body: `pumps n=${n}i` });
  };
  const replies = await Promise.all([1, 2, 3, 4].flatMap((n) => [write(hub, n), write(other, n)]));
  expect(replies.map(({ status }) => status)).toEqual(Array(8).fill(204));
  for (const one of [hub, other]) await one.call("POST", "/api/v1/write/line-protocol/flush");
  expect((await askHub(hub, "SELECT n FROM plant.pumps ORDER BY n")).data).toEqual([[1], [2], [3], [4]]);
});

test("a wrong database, hub ID or encoding is refused, and nothing is begun there", async () => {
  const site = testSite();
  const env = await place();
  const hub = await startHub(site, { system: { env } });
  const dir = copyOfHub(site, hub.dir, "replica");
  await postgres.sql("CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0");
  const empty = { HUBWARD_STATE_URL: await postgres.database() };
  for (const [command, change, code] of [
    ["status", empty, "lost_state"],
    ["migrate", empty, "lost_state"],
    ["status", { HUBWARD_ID: "another" }, "wrong_hub"],
    ["status", { HUBWARD_STATE_URL: postgres.url.replace(/postgres$/, "latin") }, "LATIN1"],
  ]) {
    expect((await hubward(dir, [command], { env: { ...env, ...change } })).stderr).toContain(code);
  }
});

test("a mistyped bucket can be corrected while the hub holds nothing", async () => {
  const site = testSite();
  const wrong = { HUBWARD_STORAGE_URL: "s3://felet/hub" };
  const embedded = await startHub(site, { id: "embedded", system: { env: { ...s3.environment(), ...wrong } } });
  Object.assign(embedded.system.env, s3.environment());
  const env = await place();
  const shared = await startHub(site, { id: "shared", system: { env: { ...env, ...wrong } } });
  Object.assign(shared.system.env, env);
  await expect(shared.start()).rejects.toMatchObject({ remedy: expect.stringContaining("hubward migrate") });
  await hubwardJson(shared.dir, ["migrate"], { env });
  for (const hub of [embedded, shared]) expect((await fetch(`${(await hub.start()).url}/ready`)).status).toBe(200);
});

test("compaction runs once, and a replica that has lost its lease commits nothing", async () => {
  const { site, hub, other } = await replicated();
  const spoke = await startSpoke(site, hub, "ship");
  for (const n of [1, 2, 3]) spoke.put(`plant/pumps/${n}.parquet`, await parquet(`SELECT ${n} AS n`));
  await spoke.sync();
  const { store, db } = hub.node;
  const { publish } = store;
  store.publish = async (files) => {
    await db
      .updateTable("leases")
      .set((row) => ({ token: row("token", "+", 1), expires_at: 0 }))
      .where("name", "=", "upkeep")
      .execute();
    return publish.call(store, files);
  };
  await expect(hub.call("POST", "/api/v1/compact")).rejects.toMatchObject({ code: "lease_lost" });
  store.publish = publish;
  const results = await Promise.all([hub, other].map((one) => one.call("POST", "/api/v1/compact")));
  expect(results.map(({ files_before }) => files_before).sort()).toEqual([0, 3]);
  for (const one of [hub, other]) expect((await askHub(one, "SELECT sum(n) FROM plant.pumps")).data).toEqual([[6]]);
});

test.for(["PostgreSQL", "S3"])(
  "while %s is away the hub is not ready and gives no receipt, and it recovers",
  async (name) => {
    const { site, hub } = await replicated();
    const spoke = await startSpoke(site, hub, "ship");
    const server = name === "S3" ? s3 : postgres;
    const readiness = async () => (await fetch(`${hub.url}/ready`)).status;
    expect(await readiness()).toBe(200);
    await server.stop();
    await eventually("/ready to fail", async () => (await readiness()) === 503);
    spoke.put("a", "1");
    await spoke.node.gather(AbortSignal.timeout(60_000));
    await spoke.stop();
    const daemon = await site.serve(spoke.dir);
    const status = () => hubwardJson(spoke.dir, ["status"]);
    expect(await eventually("a refusal", async () => (await status()).last_error)).toMatchObject({ retryable: true });
    expect(await status()).toMatchObject({ synced: 0, failed: 0 });
    await daemon.stop();
    await server.start();
    await eventually("/ready", async () => (await readiness()) === 200);
    expect(await (await spoke.start()).sync()).toMatchObject({ sent: 1 });
  },
);

test("a folded ledger moves to PostgreSQL, and goes on folding there", async () => {
  const hub = await startHub(testSite());
  await hub.invite("ship-012");
  const history = new History(hub, { withRuns: true, suffix: ".bin", bytesAt: (time) => Buffer.from(String(time)) });
  await history.deliver(260);
  await hub.call("POST", "/api/v1/compact");
  await hub.stop();
  const env = await place();
  await hubwardJson(hub.dir, ["migrate"], { env });
  Object.assign(hub.system.env, env);
  await hub.start();
  await history.deliver(130);
  expect(await hub.call("POST", "/api/v1/compact")).toMatchObject({ problems: [] });
  expect(await hub.node.db.selectFrom("entry_packs").select("last").orderBy("last").execute()).toEqual([
    { last: 256 },
    { last: 512 },
  ]);
  for (const at of [3, 200]) {
    const { data } = await askHub(hub, `SELECT path FROM hubward.artifacts WHERE run = '${history.runs[at]}'`);
    expect(data).toEqual([[history.paths[at]]]);
    expect(await hub.call("GET", `/api/v1/proof?artifact=${history.paths[at]}`)).toHaveProperty("run");
  }
  expect(await hub.call("POST", "/api/v1/verify")).toMatchObject({ ok: true, checked: { ledger_entries: 780 } });
});

test.skipIf(!hasShared)("`migrate` moves a hub, can be repeated, and spokes and pyiceberg notice nothing", async () => {
  const site = testSite();
  const hub = await startHub(site);
  const spoke = await startSpoke(site, hub, "ship");
  await putSeries(spoke, "speed_6005");
  await hub.call("POST", "/api/v1/compact");
  spoke.put("note", "kept");
  await spoke.sync();
  const env = await place();
  expect(await hubward(hub.dir, ["migrate"], { env })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("Stop the daemon"),
  });
  await hub.stop();

  fs.writeFileSync(hub.data("ship/note"), "torn");
  expect(await hubward(hub.dir, ["migrate"], { env })).toMatchObject({ code: 3 });
  fs.writeFileSync(hub.data("ship/note"), "kept");
  expect(await hubwardJson(hub.dir, ["migrate"], { env })).toMatchObject({ files: { files: 3 } });
  // As if it had been cut short just before its last step.
  fs.renameSync(`${hub.dir}/state/hubward.db.migrated`, `${hub.dir}/state/hubward.db`);
  expect(await hubwardJson(hub.dir, ["migrate"], { env })).toMatchObject({ files: { sent: 0 } });
  expect(await hubwardJson(hub.dir, ["migrate"], { env })).toEqual({});

  for (const folder of ["data", "tables"]) fs.rmSync(`${hub.dir}/${folder}`, { recursive: true });
  Object.assign(hub.system.env, env);
  await hub.start();
  spoke.put("after", "1");
  expect(await spoke.sync()).toMatchObject({ sent: 1, bytes_sent: 1 });
  expect(await hub.call("POST", "/api/v1/verify")).toMatchObject({ ok: true });
  expect((await askHub(hub, "SELECT count(*), sum(value) FROM nab.readings")).data).toEqual([[2500, 204767]]);
  const script =
    'rows = catalog.load_table("nab.readings").scan().to_arrow()\nshow(rows.num_rows, sum(rows["value"].to_pylist()))';
  expect(await pyiceberg(hub, script, s3)).toEqual([2500, 204767]);
  expect(await hubward(hub.dir, ["backup", site.path("backup")])).toMatchObject({ code: 1 });
});
