import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { recordTables } from "../../hub/records/schema.js";
import { SigningKey, sha256 } from "../../protocol/crypto.js";
import { chainHash, chainStart, signHead } from "../../protocol/ledger.js";
import { writePack } from "../../protocol/pack.js";
import { joinHub } from "../../spoke/init.js";
import { ackFrom, exportTo, filesUnder, importFrom } from "../courier/fixture.js";
import { command, commandJson } from "../harness/commands.js";
import { testSite } from "../harness/fixture.js";
import { openSpoke, startHub, startSpoke } from "../harness/nodes.js";
import { eventually } from "../harness/processes.js";
import { askHub, parquet } from "../harness/sql.js";

const readings = (from, to) => parquet(`SELECT make_timestamp(n) AS time, n FROM range(${from}, ${to}) AS t(n)`);
const totals = async (hub) =>
  (await askHub(hub, "SELECT _spoke, count(*)::INT, count(DISTINCT n)::INT FROM plant.pumps GROUP BY 1 ORDER BY 1"))
    .data;
const spokeOn = (hub, id) => hub.call("GET", `/api/v1/sync-spokes/${id}`);
const syncUp = (relay) => relay.call("POST", "/api/v1/spoke-sync/run");

async function relayUnder(site, upper, id, options = {}) {
  const relay = await startHub(site, { id, ...options });
  await joinHub(relay.dir, relay.system, await upper.invite(id, { relay: true }));
  return relay;
}

test("two levels of relay deliver each row once, under the spoke's own signature", async () => {
  const site = testSite();
  const shore = await startHub(site, { id: "shore" });
  const port = await relayUnder(site, shore, "port");
  const ship = await relayUnder(site, port, "ship");
  const engine = await startSpoke(site, ship, "engine");
  const crane = await startSpoke(site, port, "crane");
  engine.put("plant/pumps/a.parquet", await readings(0, 100));
  engine.put("video.bin", engine.system.random(9 << 20));
  crane.put("plant/pumps/a.parquet", await readings(0, 7));
  for (const spoke of [engine, crane]) await spoke.sync();
  for (const relay of [ship, port]) await syncUp(relay);
  engine.put("plant/pumps/b.parquet", await readings(100, 150));
  await engine.sync();
  for (const relay of [ship, port, ship, port]) await syncUp(relay);

  expect(await totals(shore)).toEqual([
    ["crane", 7, 7],
    ["engine", 150, 150],
  ]);
  expect(sha256(fs.readFileSync(shore.data("engine/video.bin")))).toBe(
    sha256(fs.readFileSync(engine.data("video.bin"))),
  );
  const { key_fingerprint } = await spokeOn(ship, "engine");
  expect(await spokeOn(shore, "engine")).toMatchObject({ via: "ship", held: 3, missing: 0, key_fingerprint });
  expect(await spokeOn(shore, "ship")).toMatchObject({ via: "port", relay: true });
  expect(await shore.call("POST", "/api/v1/verify")).toMatchObject({ problems: [] });
  const proof = site.path("proof.json");
  await commandJson(shore.dir, ["trace", "engine/plant/pumps/a.parquet", "--proof", proof]);
  expect(await commandJson(shore.dir, ["check-proof", proof, "--fingerprint", key_fingerprint])).toMatchObject({
    spoke: "engine",
  });

  await shore.call("POST", "/api/v1/compact");
  expect(filesUnder(shore.data()).filter((file) => file.endsWith(".parcel"))).toEqual([]);
  await expect(shore.call("POST", "/api/v1/sync-spokes/engine/rotate")).rejects.toMatchObject({
    code: "relayed_spoke",
  });
});

test("rows that are erased on a relay leave no gap above, and each hub names the other", async () => {
  const site = testSite();
  const shore = await startHub(site, { id: "shore" });
  const ship = await relayUnder(site, shore, "ship");
  const engine = await startSpoke(site, ship, "engine");
  engine.put("plant/pumps/a.parquet", await readings(0, 10));
  await engine.sync();
  const request = { table: "plant.pumps", where: "n < 4", reason: "asked" };
  const places = async (hub) => (await hub.call("POST", "/api/v1/erase", request)).remains.map(({ place }) => place);
  expect(await places(ship)).toContain("upstream");
  await syncUp(ship);
  expect(await places(shore)).toContain("relay");
  for (const hub of [ship, shore]) {
    expect(await askHub(hub, "SELECT min(n), count(*) FROM plant.pumps")).toMatchObject({
      data: [[4, 6]],
      complete: true,
    });
    expect(await hub.call("POST", "/api/v1/verify")).toMatchObject({ problems: [] });
  }
  expect(filesUnder(shore.data())).toEqual([]);
});

test("a relay's daemon forwards by itself, and the spoke's commands work on its directory", async () => {
  const site = testSite();
  const shore = await startHub(site, { id: "shore" });
  const ship = await startHub(site, { id: "ship" });
  expect(await command(ship.dir, ["sync"])).toMatchObject({ code: 1 });
  const { join } = await commandJson(shore.dir, ["spokes", "add", "ship", "--relay"]);
  await commandJson(ship.dir, ["init", "spoke", "--join", join]);
  const engine = await startSpoke(site, ship, "engine");
  engine.put("plant/pumps/a.parquet", await readings(0, 10));
  await engine.sync();
  expect(await eventually("the rows", () => totals(shore))).toEqual([["engine", 10, 10]]);
  await ship.stop();
  await commandJson(ship.dir, ["sync"]);
  expect((await commandJson(ship.dir, ["status"])).upstream).toMatchObject({ hub_id: "shore", pending: 0 });
});

test("by drive, originals stay until the ack is back, and a withheld drive shows above", async () => {
  const site = testSite();
  const system = { env: { HUBWARD_BUNDLES_ALLOWED_DIRS: site.path("media") } };
  const drive = (name) => fs.mkdirSync(site.path("media", name), { recursive: true }) && site.path("media", name);
  const [first, second] = [drive("first"), drive("second")];
  const shore = await startHub(site, { id: "shore", system });
  const ship = await startHub(site, { id: "ship", system });
  await joinHub(ship.dir, ship.system, await shore.invite("ship", { relay: true, url: "http://127.0.0.1:1" }));
  await commandJson(path.join(ship.dir, "upstream"), ["config", "set", "sync.enabled", "false"]);
  const engine = await startSpoke(site, ship, "engine");
  for (const [index, to] of [first, second].entries()) {
    engine.put(`plant/pumps/${index}.parquet`, await readings(index * 10, index * 10 + 10));
    await engine.sync();
    await exportTo(ship, to, { seal: true });
  }
  await ship.call("POST", "/api/v1/compact");
  expect(filesUnder(ship.data("engine"))).toHaveLength(2);

  await importFrom(shore, second);
  const demanding = () => askHub(shore, "SELECT count(*)::INT FROM plant.pumps", { require_complete: true });
  expect(await demanding()).toMatchObject({ code: "incomplete" });
  await importFrom(shore, first);
  expect((await demanding()).data).toEqual([[20]]);
  await ackFrom(ship, first);
  await ship.call("POST", "/api/v1/compact");
  expect(filesUnder(ship.data("engine"))).toEqual([]);
  expect(await totals(ship)).toEqual(await totals(shore));
});

test("a relay cannot speak for another's spoke: a name that is taken becomes name@relay", async () => {
  const site = testSite();
  const shore = await startHub(site, { id: "shore" });
  await shore.invite("engine");
  const ship = await relayUnder(site, shore, "ship");
  const engine = await startSpoke(site, ship, "engine");
  engine.put("plant/pumps/a.parquet", await readings(0, 3));
  await engine.sync();
  await syncUp(ship);
  expect(await totals(shore)).toEqual([["engine@ship", 3, 3]]);
  expect(await spokeOn(shore, "engine")).toMatchObject({ declared: 0 });
  expect(await shore.call("POST", "/api/v1/verify")).toMatchObject({ problems: [] });

  await ship.call("POST", "/api/v1/sync-spokes/engine/replace");
  await syncUp(ship);
  expect(
    await recordTables(shore.node.db).selectFrom("epochs").select("spoke_id").where("abandoned", "=", 1).execute(),
  ).toEqual([{ spoke_id: "engine@ship" }]);
});

async function forgedParcel(change) {
  const key = new SigningKey(Buffer.alloc(32, 1).toString("base64url"));
  const chain = { spoke: "engine", hub: "ship", epoch: "0123456789abcdef" };
  const text = JSON.stringify({ kind: "artifact", at: 0, path: "a", sha256: sha256("1"), size: 1 });
  const signature = signHead(key, chain, 1, chainHash(chainStart(chain), 1, text));
  async function* members() {
    yield {
      segment: { ...chain, first: 1, previous: chainStart(chain), signature, texts: [change.text?.(text) ?? text] },
    };
    yield { seq: 1, offset: 0, length: 1, body: [Buffer.from(change.body ?? "1")] };
  }
  const label = { version: 1, through: ["ship"], ...chain, key: key.publicKey, head: 1, name: "engine", labels: {} };
  const chunks = [Buffer.from(`${JSON.stringify({ ...label, abandoned: false, relay: false, ...change.label })}\n`)];
  for await (const chunk of writePack(members())) chunks.push(chunk);
  return Buffer.concat(chunks);
}

test.each([
  ["as it was signed", {}, undefined],
  ["with an altered entry", { text: (text) => text.replace('"a"', '"b"') }, /signature/],
  ["with altered bytes", { body: "2" }, /SHA-256/],
  ["that has been through this hub", { label: { through: ["ship", "shore"] } }, /through hub shore/],
  ["under another spoke's name", { label: { spoke: "other" } }, /ledger of engine/],
])("a parcel %s", async (_, change, problem) => {
  const site = testSite();
  const shore = await startHub(site, { id: "shore" });
  const { relay, ...invitation } = await shore.invite("ship", { relay: true });
  expect(relay).toBe(true);
  await joinHub(site.path("forger"), shore.system, invitation);
  const forger = await openSpoke(site, site.path("forger"));
  forger.put("relay/engine/x.parcel", await forgedParcel(change));
  await forger.sync();
  const { refused_parcels } = await shore.status();
  expect(filesUnder(shore.data("engine"))).toEqual(problem ? [] : ["a"]);
  if (problem) expect(refused_parcels[0].problem).toMatch(problem);
  else expect(refused_parcels).toBeUndefined();
});

test("an ordinary spoke's parcels are only files", async () => {
  const site = testSite();
  const shore = await startHub(site, { id: "shore" });
  const spoke = await startSpoke(site, shore, "ship");
  spoke.put("relay/engine/x.parcel", await forgedParcel({}));
  await spoke.sync();
  expect(filesUnder(shore.data())).toEqual(["ship/relay/engine/x.parcel"]);
});

test("a loop is refused, and no row doubles", async () => {
  const site = testSite();
  const one = await startHub(site, { id: "one" });
  const two = await relayUnder(site, one, "two");
  await joinHub(one.dir, one.system, await two.invite("one", { relay: true }));
  const engine = await startSpoke(site, two, "engine");
  engine.put("plant/pumps/a.parquet", await readings(0, 5));
  await engine.sync();
  await syncUp(two);
  await expect(syncUp(one)).rejects.toMatchObject({ code: "relay_loop" });
  for (const hub of [one, two]) expect(await totals(hub)).toEqual([["engine", 5, 5]]);
});

test("a relay takes no orders, and its spokes are not silent between its reports", async () => {
  const site = testSite();
  const shore = await startHub(site, { id: "shore", settings: { "alerts.silent_after": "1ms" } });
  const ship = await relayUnder(site, shore, "ship");
  const engine = await startSpoke(site, ship, "engine");
  await shore.invite("crane");
  const text = "priorities:\n  - { path: '**', priority: low }\n";
  await shore.call("POST", "/api/v1/deploys", { name: "rules", labels: {}, text });
  engine.put("a", "1");
  await engine.sync();
  for (const _ of ["an order", "its answer"]) await syncUp(ship);
  const kinds = await recordTables(shore.node.db)
    .selectFrom("entries")
    .select("kind")
    .where("spoke_id", "=", "ship")
    .execute();
  expect(new Set(kinds.map(({ kind }) => kind))).toEqual(new Set(["artifact"]));
  const healthOf = async (id) => (await shore.call("GET", `/api/v1/fleet/${id}`)).health;
  expect([await healthOf("crane"), await healthOf("engine")]).toEqual(["failing", "healthy"]);
});

test("a relay's state is not moved to PostgreSQL, and a password stays out of its settings", async () => {
  const site = testSite();
  const ship = await relayUnder(site, await startHub(site, { id: "shore" }), "ship");
  await ship.stop();
  const env = { HUBWARD_STATE_URL: "postgres://hubward:s3cret@db.invalid/hubward" };
  expect((await command(ship.dir, ["migrate"], { env })).stderr).toContain("shared_relay");
  const shown = await commandJson(ship.dir, ["config", "show"], { env });
  expect(shown.state.url).toBe("postgres://hubward:***@db.invalid/hubward");
  const set = await command(ship.dir, ["config", "set", "state.url", env.HUBWARD_STATE_URL]);
  expect(set.stderr).toContain("the secret state_password");
  expect(fs.readFileSync(path.join(ship.dir, "hubward.yaml"), "utf8")).not.toContain("s3cret");
});

test("priority travels with the data through two relays, whose own rules come first", async () => {
  const site = testSite();
  const shore = await startHub(site, { id: "shore" });
  const port = await relayUnder(site, shore, "port");
  const ship = await relayUnder(site, port, "ship");
  const upstreamSettings = (relay, more) => fs.appendFileSync(path.join(relay.dir, "upstream/hubward.yaml"), more);
  upstreamSettings(port, "links: [{ name: sat, lowest_priority: high }]\n");
  upstreamSettings(ship, "priorities: [{ path: logs/**, priority: high }]\n");
  const priorities = [{ table: "plant.alarms", priority: "urgent" }];
  const engine = await startSpoke(site, ship, "engine", { settings: { priorities } });
  engine.put("plant/pumps/a.parquet", await readings(0, 100));
  engine.put("plant/alarms/a.parquet", await readings(0, 1));
  engine.put("logs/today", "started");
  await engine.sync();
  for (const relay of [ship, port]) await syncUp(relay);
  expect(filesUnder(shore.data("engine"))).toEqual(["logs/today", "plant/alarms/a.parquet"]);
  await eventually("the relays to agree", async () => (await spokeOn(shore, "engine")).held === 2);
});
