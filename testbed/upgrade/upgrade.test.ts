import fs from "node:fs";
import { expect, test } from "vitest";
import { sweepPackages } from "../../hub/fleet/upgrade/packages.js";
import { spokeRole } from "../../spoke/role.js";
import { host } from "../../src/node/host.js";
import { ackFrom, exportTo, importFrom } from "../courier/fixture.js";
import { command, commandJson } from "../harness/commands.js";
import { noise, testSite } from "../harness/fixture.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import { eventually, freePort } from "../harness/processes.js";
import { putFile } from "../harness/site.js";
import { writerTo } from "../live/fixture.js";
import { Device, Maker } from "./device.js";

/** A hub that has heard from the spoke `ship`, which has 1.0-1 and allows upgrades. */
async function fleet(settings = {}, mode = "command") {
  const site = testSite();
  const drives = { "bundles.allowed_dirs": [site.path("usb")] };
  fs.mkdirSync(site.path("usb"));
  const [hub, maker] = [await startHub(site, { settings: drives }), await Maker.create(site)];
  const first = await maker.release("1.0-1");
  async function addSpoke(id, deb, more = {}) {
    const device = await Device.create(site, maker, deb, id);
    const all = { ...drives, "deploy.enabled": true, "deploy.allow": ["upgrade"], ...more };
    const spoke = await startSpoke(site, hub, id, { system: { env: device.env }, settings: all, mode });
    await spoke.sync();
    return { device, spoke };
  }
  const { device, spoke } = await addSpoke("ship", first, settings);
  const order = (deb, ...flags) => commandJson(hub.dir, ["upgrade", deb, "--all", ...flags]);
  const rollout = async () => (await hub.call("GET", "/api/v1/deploys?name=upgrade")).rollouts[0];
  /** Syncs until the hub has the outcome. */
  const outcome = () =>
    eventually("the outcome", async () => {
      await spoke.sync();
      const now = await rollout();
      return now.state !== "waiting" && now;
    });
  /** Has the spoke hand 1.1-1 to the installer. */
  async function handOver() {
    await order(await maker.release("1.1-1"), "--base", first);
    const places = device.places(spoke);
    await eventually("the request", () => spoke.sync().then(() => fs.existsSync(places.daemons("request"))));
    return places;
  }
  return { site, hub, maker, first, device, spoke, addSpoke, order, rollout, outcome, handOver };
}

test("a spoke takes an upgrade from one drive, answers on the next, and the hub keeps the base for the one after", async () => {
  const { site, hub, maker, first, device, spoke, order, rollout } = await fleet();
  await spoke.start({ "sync.enabled": false });
  async function trip() {
    await exportTo(spoke, site.path("usb"));
    await importFrom(hub, site.path("usb"));
    await ackFrom(spoke, site.path("usb"));
  }
  const files = { "usr/lib/hubward/new.js": noise(2000, 1) };
  const { deltas } = await order(await maker.release("1.1-1", { files }), "--base", first);
  expect(deltas).toMatchObject([{ from: "1.0-1", spokes: ["ship"] }]);
  expect(deltas[0].file.size).toBeLessThan(3000);

  await trip();
  await device.upgrade(spoke);
  expect(device.version).toBe("1.1-1");
  await trip();
  expect(await rollout()).toMatchObject({ state: "applied", detail: "Upgraded from 1.0-1 to 1.1-1." });
  expect(fs.readdirSync(device.places(spoke).daemons())).toEqual(["word"]);
  expect(fs.readdirSync(device.places(spoke).installers())).toEqual(["progress"]);

  await sweepPackages(hub.node);
  expect((await hub.call("POST", "/api/v1/orders/upgrade/survey", { labels: {} })).kept).toHaveLength(1);
  const next = await order(await maker.release("1.2-1", { files }));
  expect(next.deltas[0].file.size).toBeLessThan(1000);
});

test("a version on trial takes and sends nothing, and if it is not taken up, the old state comes back whole", async () => {
  const listen = `127.0.0.1:${await freePort()}`;
  const { hub, device, spoke, outcome, handOver } = await fleet({ listen }, "daemon");
  const write = await writerTo(spoke);
  const places = await handOver();
  expect((await write("/api/v2/write?bucket=plant", "pump value=1 1")).status).toBe(204);
  const { epoch } = spoke.node.ledger;

  // The installer is held up here, so this is a new version that is ready, and has no word yet that it stays.
  async function duringTrial() {
    await eventually("the new version", () => fs.readFileSync(places.daemons("word"), "utf8").includes("trial"));
    const seen = (await hub.node.registry.find("ship")).last_seen_at;
    spoke.put("late.txt", "written meanwhile");
    const headers = { connection: "close" };
    const answer = await fetch(`http://${listen}/api/v2/write?bucket=plant`, {
      method: "POST",
      body: "pump value=2 2",
      headers,
    });
    expect([answer.status, answer.headers.get("retry-after")]).toEqual([503, "10"]);
    expect((await command(spoke.dir, ["sync"], { env: device.env })).stderr).toContain("An upgrade is under way");
    await device.stopDaemon();
    await expect(host(spokeRole, spoke.dir, spoke.system, "command")).rejects.toThrow("An upgrade is under way");
    expect((await hub.node.registry.find("ship")).last_seen_at).toBe(seen);
    // The worst that its migrations could have done.
    fs.writeFileSync(`${spoke.dir}/state/hubward.db`, "ruined");
    fs.rmSync(`${spoke.dir}/buffer`, { recursive: true });
    fs.rmSync(places.daemons("word"));
    hasTried = true;
  }
  let hasTried = false;
  const starts = (now) => now.phase !== "trial";
  async function before(doing, now) {
    if (doing !== "stopSpoke" || now.phase !== "trial") return;
    device.startDaemon(spoke);
    await duringTrial();
  }
  await device.upgrade(spoke, { readyWithinMs: 2000, starts, before });

  expect(await outcome()).toMatchObject({
    state: "reverted",
    error: expect.stringContaining("was not ready within 2"),
  });
  expect([hasTried, device.version, spoke.node.ledger.epoch]).toEqual([true, "1.0-1", epoch]);
  await spoke.sync();
  expect((await hub.call("POST", "/api/v1/query", { sql: "SELECT value FROM plant.pump" })).data).toEqual([[1]]);
  expect(fs.existsSync(hub.data("ship/late.txt"))).toBe(true);
  expect(await spoke.node.ledger.ofKind("fork")).toEqual([]);
});

const garble = (file) => fs.writeFileSync(file, "unknown: to this version, and far too long for it");
test.each([
  ["cannot read the state", ({ spoke }) => garble(`${spoke.dir}/state/hubward.db`), "It could not read the state"],
  ["cannot run a pipeline that worked", ({ device }) => delete device.env.LOGS, "It cannot run pipeline logs"],
  [
    "does not take the settings",
    ({ device }) => Object.assign(device.env, { HUBWARD_LOG_LEVEL: "loud" }),
    "HUBWARD_LOG_LEVEL: Invalid",
  ],
])("a version that %s is not ready, and says why", async (_, spoil, reason) => {
  const { device, spoke, outcome, handOver } = await fleet();
  const mend = () => Object.assign(device.env, { LOGS: "/var/log", HUBWARD_LOG_LEVEL: "silent" });
  mend();
  putFile(
    `${spoke.dir}/pipelines/logs.yaml`,
    `steps:\n  - read_files: { glob: "\${env.LOGS}/*.csv" }\n  - write: { table: a.b }\n`,
  );
  await handOver();
  const { epoch } = spoke.node.ledger;
  const before = (doing, { phase }) =>
    doing === "install" && (phase === "installing" ? spoil({ spoke, device }) : mend());
  await device.upgrade(spoke, { before });
  expect(await outcome()).toMatchObject({ state: "reverted", error: expect.stringContaining(reason) });
  expect([device.version, spoke.node.ledger.epoch]).toEqual(["1.0-1", epoch]);
});

test.each([
  [["keeping", "installing"], "applied", "1.1-1"],
  [["installing", "trial", "trial", "reverting"], "reverted", "1.0-1"],
])("cut off while %j, an upgrade ends as %s", async (cuts, state, version) => {
  const { device, spoke, outcome, handOver } = await fleet();
  await handOver();
  for (const phase of cuts) {
    await new Promise((cut) => {
      const before = (doing, now) => now.phase === phase && doing !== "stopSpoke" && new Promise(() => cut());
      device.runInstaller(spoke, { before });
    });
    await device.stopDaemon();
    expect(fs.existsSync(device.path("usr/lib/hubward-upgrade/dist/installer.mjs"))).toBe(true);
  }
  await device.runInstaller(spoke);
  await device.stopDaemon();
  await spoke.start();
  expect([(await outcome()).state, device.version]).toEqual([state, version]);
  expect(fs.readdirSync(device.path("usr/lib"))).toEqual(["hubward"]);
});

test("the installer trusts nothing that the daemon's user hands it", async () => {
  const { site, maker, device, spoke, handOver } = await fleet();
  const places = await handOver();
  await spoke.stop();
  const good = await maker.release("1.1-1");
  let attempts = 0;
  async function refusalOf(signed, place = (to) => fs.copyFileSync(signed, to)) {
    fs.rmSync(places.daemons("package"), { recursive: true });
    place(places.daemons("package"));
    const attempt = `${++attempts}`.padStart(16, "0");
    fs.writeFileSync(
      places.daemons("request"),
      JSON.stringify({ attempt, release: fs.readFileSync(`${signed}.sig`, "utf8") }),
    );
    await device.runInstaller(spoke, { before: (doing) => expect.soft(doing).toBe("nothing") });
    expect(places.progress()).toMatchObject({ attempt, phase: "refused" });
    return places.progress().reason;
  }
  expect(await refusalOf(await (await Maker.create(site, "other")).release("1.1-1"))).toContain("not signed by");
  expect(await refusalOf(await maker.release("1.0~rc.1-1"))).toContain("is lower than 1.0-1");
  expect(await refusalOf(await maker.release("1.0-1"))).toContain("has 1.0-1 already");
  expect(await refusalOf(await maker.release("1.1-1", { arch: "arm64" }))).toContain("1.1-1 for arm64, and");
  expect(await refusalOf(await maker.release("1.1-1", { name: "hubward" }))).toContain("is hubward 1.1-1");
  expect(await refusalOf(good, (to) => fs.writeFileSync(to, fs.readFileSync(good).fill(1, 9000, 9001)))).toContain(
    "not the one",
  );
  expect(await refusalOf(good, (to) => fs.symlinkSync(good, to))).toContain("not a plain file");
  expect(await refusalOf(good, (to) => fs.mkdirSync(to))).toContain("not a plain file");
  fs.chmodSync(places.pinnedKeys, 0o664);
  expect(await refusalOf(good)).toContain("nobody else may write");
  putFile(device.path("var/lib/hubward-hub/hubward.yaml"), "");
  expect(await refusalOf(good)).toContain("also runs a hub");
  expect([device.version, fs.readdirSync(places.installers())]).toEqual(["1.0-1", ["progress"]]);
});

test("an upgrade that is forged, lower or not allowed is refused in the ledger, and reaches no installer", async () => {
  const { site, hub, maker, first, device, spoke, order, outcome } = await fleet();
  const refused = (text) => ({ state: "refused", error: expect.stringContaining(text) });
  await order(await (await Maker.create(site, "other")).release("1.1-1"), "--base", first);
  expect(await outcome()).toMatchObject(refused("not signed by a release key that the device pins"));

  // The command would leave the spoke out.
  const release = fs.readFileSync(`${await maker.release("0.9-1")}.sig`, "utf8");
  await hub.call("POST", "/api/v1/orders/upgrade", { labels: {}, release, deltas: [], packages: [] });
  expect(await outcome()).toMatchObject(refused("0.9-1 is lower than 1.0-1"));

  await spoke.start({ "deploy.allow": ["settings"] });
  await order(await maker.release("1.1-1"));
  expect(await outcome()).toMatchObject(refused("deploy.allow"));
  expect(fs.existsSync(device.places(spoke).daemons())).toBe(false);
});

test("where a device's files differ it says so, and the next delta brings them", async () => {
  const { maker, first, device, spoke, order, outcome } = await fleet();
  const next = await maker.release("1.1-1");
  fs.appendFileSync(device.path("usr/lib/hubward/node"), "patched");
  await order(next, "--base", first);
  expect(await outcome()).toMatchObject({ state: "refused", error: expect.stringContaining("/usr/lib/hubward/node") });
  await order(next);
  await spoke.sync();
  await device.upgrade(spoke);
  expect([(await outcome()).state, device.version]).toEqual(["applied", "1.1-1"]);
});

test("each spoke gets the delta for its own package, and the whole goes only when asked for", async () => {
  const { hub, maker, first, addSpoke, order } = await fleet();
  await addSpoke("older", await maker.release("0.9-1"));
  await addSpoke("arm", await maker.release("1.0-1", { arch: "arm64" }));
  await hub.invite("unheard");
  const next = await maker.release("1.1-1");
  const said = async (...args) => (await command(hub.dir, ["upgrade", ...args, "--all"])).stderr;
  expect(await said(next, "--base", first)).toContain("For older, the hub lacks that build of hubward-spoke 0.9-1");

  const { deltas, left_out } = await order(next, "--base", first, "--whole", "--dry-run");
  expect(deltas.map(({ from, spokes, file }) => [from, spokes, file.size > 200_000])).toEqual([
    [undefined, ["older"], true],
    ["1.0-1", ["ship", "unheard"], false],
  ]);
  expect(left_out).toEqual([{ spoke: "arm", reason: expect.stringContaining("for arm64") }]);
  expect((await hub.call("GET", "/api/v1/deploys")).rollouts).toEqual([]);

  fs.copyFileSync(`${first}.sig`, `${next}.sig`);
  expect(await said(next)).toContain("the signature of another package");
  fs.rmSync(`${next}.sig`);
  expect(await said(next)).toContain("hubward release sign");
});
