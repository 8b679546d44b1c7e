import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { ackFrom, exportTo, filesUnder, fleet, importFrom } from "../courier/fixture.js";
import { command, commandJson } from "../harness/commands.js";
import { putFile } from "../harness/site.js";
import { askHub } from "../harness/sql.js";

const deploy = (hub, body) => hub.call("POST", "/api/v1/deploys", { name: "pumps", labels: {}, ...body });
const rollouts = async (hub) => (await hub.call("GET", "/api/v1/deploys")).rollouts;
const run = (spoke, body) => spoke.call("POST", "/api/v1/pipelines/pumps/runs", { wait: true, ...body });
const label = (hub, id, labels) => hub.call("PATCH", `/api/v1/sync-spokes/${id}`, { labels });
/** The first contact brings the order, and the next takes the answer back. */
const exchange = (spoke) => spoke.sync().then(() => spoke.sync());

async function withSource() {
  const all = await fleet();
  putFile(all.site.path("logs/a.csv"), "value\n10\n60\n90\n");
  await all.spoke.start({ "deploy.dirs": [all.site.path("logs")], "deploy.hosts": ["plc.invalid"] });
  const text = `params:\n  limit: 50\nsteps:\n  - read_files: ${all.site.path("logs")}/*.csv\n  - filter: value > \${params.limit}\n  - write: plant.pumps\n`;
  return { ...all, text };
}

test("a pipeline reaches an offline spoke by drive, and its result comes back by drive", async () => {
  const { site, hub, spoke, drive, addSpoke, text } = await withSource();
  await spoke.start({ "sync.enabled": false });
  await addSpoke("mill");
  await label(hub, "ship", { fleet: "north" });
  const args = [
    "deploy",
    putFile(site.path("pumps.yaml"), text),
    "--to",
    "fleet=north",
    "--params",
    putFile(site.path("own.csv"), "ID;Limit\nship;70\n"),
  ];
  expect(await commandJson(hub.dir, [...args, "--dry-run"])).toMatchObject({
    spokes: [{ spoke: "ship", params: { limit: "70" } }],
  });
  expect(await rollouts(hub)).toEqual([]);
  expect(await commandJson(hub.dir, args)).toMatchObject({ version: 1, changed: true });
  expect(await commandJson(hub.dir, args)).toMatchObject({ version: 1, changed: false });
  expect(await rollouts(hub)).toEqual([
    { name: "pumps", kind: "pipeline", spoke: "ship", wanted: 1, state: "waiting" },
  ]);

  await exportTo(spoke, drive());
  await importFrom(hub, drive());
  await ackFrom(spoke, drive());
  expect(await run(spoke)).toMatchObject({ status: "succeeded" });
  await exportTo(spoke, drive());
  await importFrom(hub, drive());
  expect((await askHub(hub, "SELECT value FROM plant.pumps")).data).toEqual([[90]]);
  expect((await command(hub.dir, ["deploy", "--status"])).stdout).toMatch(/pumps +ship +1 +1 +applied/);
});

test("a refused version leaves the last good one running; a late drive changes nothing; rollback is a new version", async () => {
  const { hub, spoke, drive, text } = await withSource();
  await deploy(hub, { text });
  await exportTo(spoke, drive());
  await importFrom(hub, drive());
  await deploy(hub, { text, params: { limit: "80" } });
  await exchange(spoke);
  await ackFrom(spoke, drive());
  expect(await spoke.status()).toMatchObject({ deployed: [{ name: "pumps", version: 2 }] });
  expect((await spoke.node.ledger.ofKind("deploy")).map(({ entry }) => entry.outcome)).toEqual(["applied", "outdated"]);

  await deploy(hub, { text: "steps:\n  - command: [id]\n  - write: plant.ids\n" });
  await exchange(spoke);
  expect(await rollouts(hub)).toMatchObject([
    { wanted: 3, running: 2, state: "refused", error: expect.stringContaining("deploy.allow") },
  ]);
  await spoke.start();
  expect((await run(spoke)).steps.at(-1)).toMatchObject({ id: "write", rows_in: 1 });

  expect(await deploy(hub, { version: 1 })).toMatchObject({ version: 4 });
  await exchange(spoke);
  expect(await rollouts(hub)).toMatchObject([{ running: 4, state: "applied" }]);
  await deploy(hub, { remove: true });
  await exchange(spoke);
  expect(await rollouts(hub)).toEqual([]);
  await expect(run(spoke)).rejects.toMatchObject({ code: "no_pipeline" });
});

test("a spoke follows its labels, and takes a refused order once its owner allows it", async () => {
  const { site, hub, addSpoke, text } = await withSource();
  await label(hub, "ship", { fleet: "north" });
  await deploy(hub, { text, labels: { fleet: "north" } });
  const mill = await addSpoke("mill");
  const state = async () =>
    exchange(mill).then(async () => (await rollouts(hub)).find(({ spoke }) => spoke === "mill")?.state);
  expect(await state()).toBeUndefined();
  await label(hub, "mill", { fleet: "north" });
  expect(await state()).toBe("refused");
  await mill.start({ "deploy.dirs": [site.path("logs")] });
  expect(await state()).toBe("applied");
  await mill.start({ "deploy.dirs": [] });
  await expect(run(mill)).rejects.toMatchObject({ code: "bad_pipeline" });
  expect(await state()).toBe("refused");
  await label(hub, "mill", { fleet: "" });
  expect(await state()).toBeUndefined();
});

test("the hub hears when a version in force stops running, and when it runs again", async () => {
  const { hub, spoke, text } = await withSource();
  await deploy(hub, { text });
  await exchange(spoke);
  const after = async (change) => {
    await change();
    await spoke.sync();
    return (await rollouts(hub)).map(({ state, running, error }) => [state, running, error]);
  };
  const [own, applied] = [path.join(spoke.dir, "pipelines/pumps.yaml"), [["applied", 1, undefined]]];
  const stoppedBy = (why) => [["refused", undefined, expect.stringContaining(why)]];
  expect(await after(() => putFile(own, text))).toEqual(stoppedBy("of its own"));
  expect(await after(() => fs.rmSync(own))).toEqual(applied);
  expect(await after(() => spoke.start({ "deploy.enabled": false }))).toEqual(stoppedBy("deploy.enabled"));
  expect(await after(() => spoke.start({ "deploy.enabled": true }))).toEqual(applied);
});

test("a pipeline is taken though the one that it runs after comes later", async () => {
  const { hub, spoke, text } = await withSource();
  await deploy(hub, { text });
  await deploy(hub, { name: "later", text: "after: pumps\nsteps:\n  - read_table: plant.pumps\n  - write: a.b\n" });
  await deploy(hub, { text, params: { limit: "80" } });
  await spoke.sync();
  expect((await spoke.status()).deployed).toEqual([
    { name: "later", version: 1 },
    { name: "pumps", version: 2 },
  ]);
});

test("a deployed pipeline follows links within its folder, and none that leads out", async () => {
  const { site, hub, spoke } = await withSource();
  const logs = site.path("logs");
  fs.symlinkSync(putFile(site.path("private.csv"), "value\n999\n", new Date(0)), `${logs}/out.csv`);
  fs.symlinkSync(putFile(`${logs}/old/b.txt`, "value\n1\n", new Date(0)), `${logs}/in.csv`);
  const glob = `${logs}/{in,out}.csv`;
  await deploy(hub, { text: JSON.stringify({ steps: [{ read_files: glob }, { write: "plant.pumps" }] }) });
  await deploy(hub, { name: "files", text: JSON.stringify({ steps: [{ ship: glob }] }) });
  await spoke.sync();
  for (const name of ["pumps", "files"]) {
    const result = await spoke.call("POST", `/api/v1/pipelines/${name}/runs`, { wait: true });
    expect(JSON.stringify(result)).toContain("out.csv: It is a link out of its folder");
  }
  await spoke.sync();
  expect((await askHub(hub, "SELECT value FROM plant.pumps")).data).toEqual([[1]]);
  expect(filesUnder(hub.data("ship")).flatMap((file) => /\w+\.csv$/.exec(file) ?? [])).toEqual(["in.csv"]);
});

test("the device's settings fence what a deployed pipeline touches", async () => {
  const { site, hub, spoke } = await withSource();
  const logs = site.path("logs");
  fs.symlinkSync(site.path("hub"), path.join(logs, "link"));
  fs.symlinkSync(putFile(site.path("other.db"), ""), path.join(logs, "link.db"));
  await spoke.start({ "deploy.dirs": [logs, spoke.dir] });
  const reading = (step) => ({ steps: [step, { write: "a.b" }] });
  const mapping = (step) => ({ steps: [{ read_files: `${logs}/a.csv` }, { map: { step } }, { write: "a.b" }] });
  const trespasses = [
    [reading({ read_files: site.path("other.csv") }), "deploy.dirs"],
    [reading({ read_files: `${logs}/*/../../other.csv` }), "with .."],
    [reading({ read_files: `${logs}/link/*.json` }), "deploy.dirs"],
    [{ steps: [{ ship: "secrets.yaml" }] }, "own directory"],
    [{ steps: [{ ship: { glob: `${logs}/*`, after: "delete" } }] }, "delete files"],
    [reading({ read_http: "http://other.invalid/" }), "deploy.hosts"],
    [reading({ read_http: `http://plc.invalid/?k=\${secret.sync_secret}` }), "deploy.secrets"],
    [reading({ read_http: `http://plc.invalid/?k=\${env.HOME}` }), "deploy.env"],
    [reading({ read_database: { url: "postgres://plc.invalid/db?host=other.invalid", table: "t" } }), "set host"],
    [reading({ read_database: { url: `sqlite:${spoke.dir}/state/hubward.db`, table: "t" } }), "own directory"],
    [reading({ read_database: { url: `sqlite:${logs}/link.db`, table: "t" } }), "deploy.dirs"],
    [mapping({ read_files: `${logs}/\${item.value}` }), "an item"],
    [mapping({ command: ["id", `\${item.value}`] }), "run a command"],
    [{ steps: [{ read_system: {} }, { script: `${logs}/a.mjs` }, { write: "a.b" }] }, "run a script"],
    [{ on_file: site.path("*"), ...reading({ read_system: {} }) }, "deploy.dirs"],
  ];
  for (const [at, [definition]] of trespasses.entries())
    await deploy(hub, { name: `p${at + 10}`, text: JSON.stringify(definition) });
  await deploy(hub, { name: "z", text: JSON.stringify(mapping({ read_http: `http://plc.invalid/\${item.value}` })) });
  await exchange(spoke);
  expect(await rollouts(hub)).toMatchObject([
    ...trespasses.map(([, why]) => ({ state: "refused", error: expect.stringContaining(why) })),
    { name: "z", state: "applied" },
  ]);
});

test("the hub refuses a file with mistakes, an unknown parameter, and labels that nobody has", async () => {
  const { hub, text } = await withSource();
  await expect(deploy(hub, { text: text.replace("value >", "value > >") })).rejects.toThrow(/pumps.yaml:5/);
  await expect(deploy(hub, { text, params: { limt: "1" } })).rejects.toMatchObject({
    remedy: expect.stringContaining("limit"),
  });
  await expect(deploy(hub, { text, params: { limit: "high" } })).rejects.toThrow(/^Parameter limit .* number/);
  await expect(deploy(hub, { text, spoke_params: { ship: { limit: "6,5" } } })).rejects.toThrow(/^ship: .* 6,5 is not/);
  // No spoke takes the shared value now, but the next one to join would.
  const overridden = { text, params: { limit: "high" }, spoke_params: { ship: { limit: "6" } } };
  await expect(deploy(hub, overridden)).rejects.toMatchObject({ code: "bad_parameter" });
  await expect(deploy(hub, { text, labels: { fleet: "south" } })).rejects.toMatchObject({ code: "no_such_spoke" });
  await expect(deploy(hub, { text: "priorities:\n  - priority: low\n" })).rejects.toMatchObject({ code: "bad_rules" });
  await expect(deploy(hub, { text: "" })).rejects.toThrow(/the file is empty\.?$/);
});

test("a command that could be misread is refused", async () => {
  const { hub, spoke } = await fleet();
  for (const [node, line, why] of [
    [hub, "deploy --all --remove", "No pipeline is named"],
    [hub, "deploy pumps --remove --to fleet=north --to fleet=south", "fleet is given twice"],
    [spoke, "config set deploy.dirs logs", "must be an absolute path"],
    [spoke, "config set deploy.hosts http://plc.invalid", "not a URL"],
  ]) {
    expect(await command(node.dir, line.split(" "))).toMatchObject({ code: 1, stderr: expect.stringContaining(why) });
  }
});

test("deployed rules hold artifacts back, and `fetch` gets one of them", async () => {
  const { hub, spoke } = await fleet({
    spoke: { settings: { links: [{ name: "satellite", lowest_priority: "normal" }] } },
  });
  await deploy(hub, { name: "rules", text: "priorities:\n  - { path: 'camera/**', priority: low }\n" });
  await spoke.sync();
  for (const name of ["camera/a.jpg", "camera/b.jpg", "log"]) spoke.put(name, name);
  expect(await spoke.sync()).toMatchObject({ sent: 1, held_back: { artifacts: 2 } });
  expect(await commandJson(hub.dir, ["fetch", "ship/camera/a.jpg"])).toMatchObject({ paths: ["camera/a.jpg"] });
  await exchange(spoke);
  expect(fs.readdirSync(hub.data("ship/camera"))).toEqual(["a.jpg"]);
  expect(await command(hub.dir, ["fetch", "ship/camera/a.jpg"])).toMatchObject({ code: 1 });
});
