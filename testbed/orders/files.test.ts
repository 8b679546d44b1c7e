import { randomBytes } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { sweepFiles } from "../../hub/fleet/orders/files.js";
import { filesNeeded } from "../../hub/fleet/orders/status.js";
import { sha256 } from "../../protocol/crypto.js";
import { DriveUpload } from "../../src/delivery/drives/upload.js";
import { realSystem } from "../../src/platform/system/system.js";
import { ackFrom, exportTo, filesUnder, fleet, flip, importFrom } from "../courier/fixture.js";
import { command, commandJson } from "../harness/commands.js";
import { withClockOff } from "../harness/nodes.js";
import { putFile } from "../harness/site.js";
import { askHub } from "../harness/sql.js";
import { deploy, rollouts, send, states } from "./fixture.js";

const allowing = (settings = {}, more = {}) =>
  fleet({ ...more, spoke: { ...more.spoke, settings: { "deploy.allow": ["files"], ...settings } } });
const inbox = (spoke, name) => path.join(spoke.dir, "inbox", name);
const hashAt = (file) => sha256(fs.readFileSync(file));
const spent = async (spoke) => (await spoke.status()).bill.links[0].bytes;
const run = (spoke, name = "pumps") => spoke.call("POST", `/api/v1/pipelines/${name}/runs`, { wait: true });

test("`send` puts a file in the inbox, replaces it whole, and `withdraw` takes it away", async () => {
  const { site, hub, spoke, addSpoke } = await allowing();
  const mill = await addSpoke("mill", { settings: { "deploy.allow": ["files"] } });
  const [model, text] = [randomBytes(1_500_000), "id,name\n".repeat(50_000)];
  const sending = (content) => commandJson(hub.dir, ["send", putFile(site.path("m.onnx"), content), "--spoke", "ship"]);
  await sending(model);
  await send(hub, "deep/empty", "");
  for (const one of [spoke, mill]) await one.sync();
  expect(hashAt(inbox(spoke, "m.onnx"))).toBe(sha256(model));
  expect(filesUnder(inbox(mill, ""))).toEqual(["deep/empty"]);
  expect(await sending(model)).toMatchObject({ changed: false });

  const [reader, before] = [fs.openSync(inbox(spoke, "m.onnx"), "r"), await spent(spoke)];
  await sending(text);
  await spoke.sync();
  expect(fs.readFileSync(inbox(spoke, "m.onnx"), "utf8")).toBe(text);
  expect(sha256(fs.readFileSync(reader))).toBe(sha256(model));
  expect((await spent(spoke)) - before).toBeLessThan(text.length / 20);
  expect((await command(hub.dir, ["orders"])).stdout).toMatch(/file:m.onnx +ship +2 +2 +applied/);

  await commandJson(hub.dir, ["orders", "withdraw", "file:m.onnx", "--all"]);
  await spoke.sync();
  expect(filesUnder(inbox(spoke, ""))).toEqual(["deep/empty"]);
  expect(filesUnder(path.join(spoke.dir, "work/orders"))).toEqual([]);
  expect((await send(hub, "../hubward.yaml", "x").catch((fault) => fault)).code).toBe("bad_request");
});

test("a file keeps to the budget, leaves the reserve, and goes on the next day from where it was", async () => {
  let aheadMs = 0;
  const system = withClockOff(() => aheadMs);
  const links = [{ name: "vsat", daily_budget: "200kB" }];
  const { hub, spoke } = await allowing({ links }, { hub: { system }, spoke: { system } });
  const model = randomBytes(300_000);
  await spoke.sync();
  expect((await send(hub, "model", model)).spokes[0].note).toContain("left of its daily budget");
  await spoke.sync();
  expect(await spent(spoke)).toBeLessThanOrEqual(180_000);
  expect(fs.existsSync(inbox(spoke, "model"))).toBe(false);
  const [{ received_bytes }] = (await spoke.status()).pending_orders;
  expect(received_bytes).toBeGreaterThan(140_000);
  expect(await rollouts(hub)).toMatchObject([{ state: "waiting", bytes: 300_000, sent_bytes: received_bytes }]);
  aheadMs = 86_400_000;
  await (await spoke.start()).sync();
  expect(hashAt(inbox(spoke, "model"))).toBe(sha256(model));
  expect(await states(hub)).toEqual({ "file:model": "applied" });
});

test("a daemon gets a file over a link that keeps breaking, and readings go on meanwhile", async () => {
  const { site, hub, addSpoke } = await fleet();
  const link = await site.link(hub.url, { bitsPerSecond: 4e6 });
  const cutting = setInterval(() => link.down.bytes > (link.cuts + 1) * 150_000 && link.cut(), 10);
  site.onClose(() => clearInterval(cutting));
  const settings = { "deploy.allow": ["files"], "sync.max_backoff": "200ms" };
  const spoke = await addSpoke("buoy", { url: link.url, mode: "daemon", settings });
  const model = randomBytes(600_000);
  await send(hub, "model", model, { spokes: ["buoy"] });
  spoke.put("log", "a reading");
  await spoke.sync().catch(() => {});
  await expect.poll(() => states(hub), { timeout: 60_000 }).toEqual({ "file:model": "applied" });
  expect(hashAt(inbox(spoke, "model"))).toBe(sha256(model));
  expect(fs.existsSync(hub.data("buoy/log"))).toBe(true);
  expect(link.cuts).toBeGreaterThan(2);
  expect(await spent(spoke)).toBeLessThan(model.length * 2);
});

test("a file that the device does not allow is not fetched, until it does", async () => {
  const { hub, spoke } = await fleet();
  await send(hub, "model", randomBytes(200_000));
  await spoke.sync();
  expect(await rollouts(hub)).toMatchObject([{ state: "refused", error: expect.stringContaining("add files") }]);
  expect(await spent(spoke)).toBeLessThan(20_000);
  await (await spoke.start({ "deploy.allow": ["files"] })).sync();
  expect(await states(hub)).toEqual({ "file:model": "applied" });
});

test.each([false, true])("a drive carries it, and a changed copy is not taken (sealed: %s)", async (sealed) => {
  const { hub, spoke, drive } = await allowing({ "sync.enabled": false });
  const model = Buffer.from("a secret recipe ".repeat(100_000));
  await send(hub, "model", model);
  const { dir } = await exportTo(spoke, drive(), { seal: sealed });
  await importFrom(hub, drive());
  const copy = path.join(
    dir,
    fs.readdirSync(dir).find((name) => name.startsWith("order-")),
  );
  expect(fs.readFileSync(copy).includes("secret recipe")).toBe(!sealed);
  flip(copy, 70_000);
  expect((await ackFrom(spoke, drive())).warnings).toEqual([
    expect.stringContaining("not the file that the hub signed"),
  ]);
  expect(fs.existsSync(inbox(spoke, "model"))).toBe(false);

  // A courier who is far from the hub gets it too.
  const to = { url: hub.url, token: hub.adminToken, stallMs: 10_000 };
  for await (const bundle of new DriveUpload(realSystem, to, () => {}).run(drive()))
    expect(bundle.warnings).toBeUndefined();
  await ackFrom(spoke, drive());
  expect(hashAt(inbox(spoke, "model"))).toBe(sha256(model));
});

test("a spoke cannot fetch a file that is another's", async () => {
  const { hub, spoke, addSpoke } = await allowing();
  await addSpoke("mill");
  await send(hub, "model", "for the mill", { spokes: ["mill"] });
  const { downloads } = spoke.node.delivery.notices;
  const file = { name: "model", sha256: sha256("for the mill"), size: 12 };
  await downloads.want([file]);
  await spoke.node.uplink.drain(Promise.resolve(), new AbortController().signal);
  expect(downloads.progressOf(file)).toBe(0);
});

test("the hub drops a file once no order needs it", async () => {
  let aheadMs = 0;
  const { hub } = await allowing({}, { hub: { system: withClockOff(() => aheadMs) } });
  for (const content of ["old", "new"]) await send(hub, "model", content);
  aheadMs = 2 * 86_400_000;
  await sweepFiles(hub.node, () => filesNeeded(hub.node));
  const kept = await hub.node.db.selectFrom("order_file_chunks").select("bytes").execute();
  expect(kept.map(({ bytes }) => String(bytes))).toEqual(["new"]);
});

const joining = (logs, lookup, more = "") => `steps:
  - { id: names, read_files: ${lookup} }
  - { id: rows, read_files: "${logs}/*.csv" }
  - { join: id, from: [rows, names] }${more}
  - write: plant.pumps
`;

test("a deploy carries its script, what that imports, and its lookup; a version that could only fail is refused", async () => {
  const { site, hub, spoke } = await fleet();
  const logs = site.path("logs");
  putFile(`${logs}/a.csv`, "id,value\n1,10\n2,20\n");
  await spoke.start({ "deploy.dirs": [logs] });
  const names = `id,name\n1,fore\n${Array.from({ length: 3000 }, (_, at) => `${at + 3},${randomBytes(20).toString("hex")}\n`).join("")}2,aft`;
  putFile(site.path("work/lookups/names.csv"), names);
  putFile(site.path("work/lib/factor.mjs"), "export const factor = 2;");
  const script =
    'import { factor } from "./lib/factor.mjs";\nexport const row = (one) => ({ ...one, value: Number(one.value) * factor });';
  putFile(site.path("work/scale.mjs"), script);
  const deploying = async (more) => {
    await commandJson(hub.dir, [
      "deploy",
      putFile(site.path("work/pumps.yaml"), joining(logs, "lookups/names.csv", more)),
      "--all",
    ]);
    await spoke.sync();
    return (await rollouts(hub))[0];
  };
  expect(await deploying("")).toMatchObject({ state: "applied" });
  const before = await spent(spoke);
  expect(await deploying("\n  - script: ./scale.mjs")).toMatchObject({
    running: 1,
    error: expect.stringContaining("add script"),
  });
  await (await spoke.start({ "deploy.allow": ["script"] })).sync();
  expect(await rollouts(hub)).toMatchObject([{ state: "applied", running: 2 }]);
  // The lookup was on the device already.
  expect((await spent(spoke)) - before).toBeLessThan(30_000);

  expect(await deploying("\n  - script: absent.mjs")).toMatchObject({
    running: 2,
    error: expect.stringContaining("absent.mjs"),
  });
  putFile(site.path("work/lib/factor.mjs"), "export const factor = ;");
  expect(await deploying("\n  - script: scale.mjs")).toMatchObject({
    running: 2,
    error: expect.stringContaining("does not load"),
  });
  expect(await run(spoke)).toMatchObject({ status: "succeeded" });
  await spoke.sync();
  expect((await askHub(hub, "SELECT name, value FROM plant.pumps ORDER BY id")).data).toEqual([
    ["fore", 20],
    ["aft", 40],
  ]);
  await commandJson(hub.dir, ["deploy", "pumps", "--rollback", "1", "--spoke", "ship"]);
  await spoke.sync();
  expect(await rollouts(hub)).toMatchObject([{ state: "applied", running: 5 }]);
});

test("a deployed pipeline reads the inbox, and is taken once its lookup has come", async () => {
  const { site, hub, spoke } = await allowing();
  putFile(site.path("logs/a.csv"), "id,value\n1,10\n");
  await spoke.start({ "deploy.dirs": [site.path("logs")] });
  await deploy(hub, "pumps", joining(site.path("logs"), "inbox/names.csv"));
  await spoke.sync();
  expect(await states(hub)).toEqual({ pumps: "refused" });
  await send(hub, "names.csv", "id,name\n1,fore\n");
  await spoke.sync();
  expect(await states(hub)).toEqual({ pumps: "applied", "file:names.csv": "applied" });
  await run(spoke);
  await spoke.sync();
  expect((await askHub(hub, "SELECT name FROM plant.pumps")).data).toEqual([["fore"]]);
});

test("a lookup travels by a glob, by a parameter and from a node's directory, and sample data does not", async () => {
  const { site, hub, spoke } = await fleet();
  const logs = site.path("logs");
  putFile(`${logs}/a.csv`, "id,value\n1,10\n2,20\n");
  await spoke.start({ "deploy.dirs": [logs] });
  putFile(site.path("bench/sites/north.csv"), "id,name\n1,fore\n");
  putFile(site.path("bench/sites/south.csv"), "id,name\n2,aft\n");
  const deploying = (file, text, ...more) =>
    commandJson(hub.dir, ["deploy", putFile(site.path(`bench/${file}`), text), "--all", ...more]);
  await deploying("pipelines/pumps.yaml", joining(logs, "sites/*.csv"));
  const byParam = `params: { site: { type: text } }\n${joining(logs, `"sites/\${params.site}.csv"`)}`;
  const values = putFile(site.path("values.csv"), "id,site\nship,south\n");
  await deploying("sited.yaml", byParam.replace("plant.pumps", "plant.sited"), "--params", values);
  const { notes } = await deploying("feed.yaml", "steps: [{ read_files: sites/*.csv }, { write: plant.feed }]");
  expect(notes).toEqual(["sites/*.csv does not travel, since it is no lookup."]);
  await spoke.sync();
  expect(await states(hub)).toEqual({ pumps: "applied", sited: "applied", feed: "refused" });
  for (const name of ["pumps", "sited"]) await run(spoke, name);
  await spoke.sync();
  const names = async (table) =>
    (await askHub(hub, `SELECT name FROM ${table} WHERE name > '' ORDER BY id`)).data.flat();
  expect([await names("plant.pumps"), await names("plant.sited")]).toEqual([["fore", "aft"], ["aft"]]);
});
