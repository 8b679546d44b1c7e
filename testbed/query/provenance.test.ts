import fs from "node:fs";
import { expect, test } from "vitest";
import { checkProof } from "../../hub/query/provenance/proof.js";
import type { Trace } from "../../hub/query/provenance/trace.js";
import { sha256 } from "../../protocol/crypto.js";
import { command } from "../harness/commands.js";
import { testSite } from "../harness/fixture.js";
import { startHub, startSpoke, type TestSpoke } from "../harness/nodes.js";
import { putFile } from "../harness/site.js";
import { askHub, parquet, SqlHub } from "../harness/sql.js";

/** Commits what a run of a pipeline would: a file for each value, and the run's record. */
async function run(spoke: TestSpoke, id: string, values: number[]) {
  const files = [];
  for (const value of values) {
    const bytes = await parquet(`SELECT TIMESTAMPTZ '2026-01-01' AS time, ${value} AS value`);
    const file = putFile(`${spoke.dir}/work/${value}`, bytes);
    files.push({ file, path: `plant/pumps/${value}.parquet`, sha256: sha256(bytes), size: bytes.length, rows: 1 });
  }
  const sources = [{ source: "/var/log/pumps.csv", from: "0", to: "120" }];
  const checks = [{ step: "range", check: "value < 9", action: "warn", failed: 2 }];
  const record = {
    id,
    pipeline: "pumps",
    digest: "d1",
    status: "succeeded" as const,
    started_at: 1,
    steps: [],
    sources,
    checks,
  };
  await spoke.node.commit({ files, run: record });
}

test("an answer says what is declared but not held, and what is lost", async () => {
  const site = testSite();
  const hub = await startHub(site);
  const spoke = await startSpoke(site, hub, "ship");
  await run(spoke, "r1", [1, 2]);
  fs.rmSync(spoke.data("plant/pumps/2.parquet"));
  spoke.put("plant/valves/1.parquet", await parquet("SELECT 1 AS v"));
  await spoke.sync();
  await spoke.sync();
  const reply = await askHub(hub, "SELECT value FROM plant.pumps");
  expect(reply).toMatchObject({ data: [[1]], complete: false, completeness: { lost: 1, missing: 0 } });
  expect(await askHub(hub, "FROM plant.pumps", { require_complete: true })).toMatchObject({
    code: "incomplete",
    retryable: false,
  });
  expect(await askHub(hub, "FROM plant.valves", { require_complete: true })).toMatchObject({ complete: true });
  const csv = await hub.fetch("POST", "/api/v1/query", { sql: "FROM plant.pumps", format: "csv" });
  expect(csv.headers.get("hubward-complete")).toBe("false");
  const tables = {
    "SELECT artifact, rows, reason LIKE '%vanished%' FROM hubward.losses": [["ship/plant/pumps/2.parquet", 1, true]],
    "SELECT table_name, artifacts, lost FROM hubward.coverage ORDER BY ALL": [
      ["plant.pumps", 1, 1],
      ["plant.valves", 1, 0],
    ],
    "SELECT run, pipeline, sources[1].source FROM hubward.runs": [["r1", "pumps", "/var/log/pumps.csv"]],
    "SELECT run, rule, failed FROM hubward.checks": [["r1", "value < 9", 2]],
    "SELECT value, run FROM plant.pumps JOIN hubward.artifacts ON _artifact = artifact": [[1, "r1"]],
    "FROM hubward.gaps": [],
  };
  for (const [sql, data] of Object.entries(tables)) expect(await askHub(hub, sql)).toMatchObject({ data });
});

test("--through names each spoke that has been silent", async () => {
  const site = testSite();
  const hub = await startHub(site);
  const spoke = await startSpoke(site, hub, "ship");
  await hub.call("PATCH", "/api/v1/sync-spokes/ship", { labels: { sea: "north" } });
  await hub.invite("ferry");
  const through = new Date(Date.now() - 60_000).toISOString();
  await run(spoke, "r1", [1]);
  await spoke.sync();
  const sql = "SELECT value FROM plant.pumps";
  const failed = await command(hub.dir, ["query", sql, "--through", through]);
  expect(failed).toMatchObject({ code: 2, stdout: "", stderr: expect.stringMatching(/up to .*: ferry \(never\)\./) });
  const passed = await command(hub.dir, [
    "query",
    sql,
    "--through",
    through,
    "--label",
    "sea=north",
    "--format",
    "csv",
  ]);
  expect(passed).toMatchObject({ code: 0, stdout: "value\n1\n", stderr: expect.stringMatching(/^Complete: /) });
  expect((await askHub(hub, sql, { through: "2099-01-01" })).silent).toMatchObject([
    { spoke: "ferry" },
    { spoke: "ship" },
  ]);
  expect((await askHub(hub, sql, { through, labels: { sea: "nroth" } })).code).toBe("no_such_label");
});

test("trace goes from a row to its run, and writes a proof that checks offline, even after compaction", async () => {
  const site = testSite();
  const hub = await startHub(site);
  const spoke = await startSpoke(site, hub, "ship");
  await run(spoke, "r1", [1, 2, 3]);
  await spoke.sync();
  await hub.call("POST", "/api/v1/compact");
  const [[artifact]] = (await askHub(hub, "SELECT _artifact FROM plant.pumps WHERE value = 2")).data;
  const file = site.path("proof.json");
  const traced: Trace = JSON.parse((await command(hub.dir, ["trace", artifact, "--proof", file, "--json"])).stdout);
  expect(traced).toMatchObject({ route: "link", location: null, receipt: { hub: "hub" } });
  expect(traced.run).toMatchObject({ id: "r1", pipeline: "pumps", digest: "d1", sources: [{ to: "120" }] });

  const key = traced.ledger?.key_fingerprint ?? "";
  const check = ["check-proof", file, "--fingerprint", key, "--file"];
  expect(await command(site.path("nowhere"), [...check, spoke.data("plant/pumps/2.parquet")])).toMatchObject({
    code: 0,
  });
  expect(await command(site.path("nowhere"), [...check, spoke.data("plant/pumps/1.parquet")])).toMatchObject({
    code: 3,
  });
  const text = fs.readFileSync(file, "utf8");
  const other = await hub.call<object>("GET", "/api/v1/proof?artifact=ship/plant/pumps/3.parquet");
  expect(() => checkProof(text, "0".repeat(64))).toThrow("is signed with the key");
  expect(() => checkProof(text.replace("pumps/2", "pumps/7"), key)).toThrow("signature");
  expect(() => checkProof(text.replaceAll("pumps.csv", "other.csv"), key)).toThrow("signature");
  expect(() => checkProof(JSON.stringify({ ...other, receipt: JSON.parse(text).receipt }), key)).toThrow(
    "receipt is not for",
  );
});

test("retracting a run hides its rows, those that arrive later too, on the record and reversibly", async () => {
  const site = testSite();
  const hub = await startHub(site);
  const spoke = await startSpoke(site, hub, "ship");
  const values = async () => (await askHub(hub, "SELECT value FROM plant.pumps ORDER BY 1")).data.flat();
  await run(spoke, "good", [1]);
  await run(spoke, "bad", [2, 3]);
  await spoke.sync();
  await hub.call("POST", "/api/v1/compact");
  expect(await hub.call("POST", "/api/v1/retract", { target: "bad", reason: "miswired" })).toMatchObject({
    artifacts: 2,
    rows: 2,
  });
  await run(spoke, "bad", [4]);
  await spoke.sync();
  expect(await values()).toEqual([1]);
  await hub.call("POST", "/api/v1/retract", { target: "bad", undo: true });
  expect(await values()).toEqual([1, 2, 3, 4]);
  const { entries } = await hub.call<{ entries: object[] }>("GET", "/api/v1/audit?limit=2");
  expect(entries[1]).toMatchObject({
    actor: "local",
    action: "POST /api/v1/retract",
    detail: '{"target":"bad","reason":"miswired"}',
  });
  await expect(hub.call("POST", "/api/v1/retract", { target: "no-such-run" })).rejects.toThrow("no artifact or run");
});

test("a conflict stays outside the table until a copy is picked, and the choice can be changed", async () => {
  const hub = await SqlHub.create();
  await hub.deliver("ship", { "a/b/1.parquet": "SELECT 1 AS v", "a/b/2.parquet": "SELECT 2 AS v" });
  await hub.call("POST", "compact");
  expect(await hub.deliver("ship", { "a/b/1.parquet": "SELECT 10 AS v" })).toEqual(["conflict"]);
  const answer = () => hub.query("SELECT list(v ORDER BY v) FROM a.b");
  expect(await answer()).toMatchObject({ data: [[[1, 2]]], complete: false, completeness: { conflict: 1 } });
  const [{ artifact, copies }] = (await hub.call("GET", "conflicts")).conflicts;
  await hub.call("POST", "conflicts/resolve", { artifact, keep: "latest" });
  await hub.deliver("ship", { "a/b/3.parquet": "SELECT 3 AS v" });
  await hub.call("POST", "compact");
  expect(await answer()).toMatchObject({ data: [[[2, 3, 10]]], complete: true });
  expect((await hub.call("GET", "conflicts")).conflicts).toEqual([]);
  await hub.call("POST", "conflicts/resolve", { artifact, keep: copies[0].sha256.slice(0, 8) });
  expect(await answer()).toMatchObject({ data: [[[1, 2, 3]]], complete: true });
  await hub.remove();
});
