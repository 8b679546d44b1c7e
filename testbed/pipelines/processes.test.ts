import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { command, commandJson } from "../harness/commands.js";
import { testSite } from "../harness/fixture.js";
import { childrenOf, eventually, hubward } from "../harness/processes.js";
import { putFile } from "../harness/site.js";

/** Its script waits at a gate, which holds a run open after it has read its rows. */
const gated = `import fs from "node:fs";
export default async function (rows, { options }) {
  fs.appendFileSync(options.dir + "/arrived", "x");
  while (!fs.existsSync(options.dir + "/open")) await new Promise((resolve) => setTimeout(resolve, 20));
  return rows;
}`;

test("a daemon that is killed in a run stores each row once, and one that is stopped lets its run finish", async () => {
  const site = testSite();
  const { dir } = await site.initHub();
  const steps = [{ read_files: "in/*.csv" }, { script: { file: "gate.mjs", options: { dir } } }, { write: "t.out" }];
  putFile(path.join(dir, "gate.mjs"), gated);
  putFile(path.join(dir, "in/a.csv"), "n\n1\n2\n");
  putFile(path.join(dir, "pipelines/p.yaml"), JSON.stringify({ on_file: "in/*.csv", steps }));
  const arrivals = (count) =>
    eventually("the run", () => fs.statSync(path.join(dir, "arrived"), { throwIfNoEntry: false })?.size >= count);

  const killed = await site.serve(dir);
  await arrivals(1);
  await killed.stop("SIGKILL");
  const drained = await site.serve(dir);
  await arrivals(2);
  const stopped = drained.stop("SIGTERM");
  await eventually("the signal", () => drained.log.includes("stopping"));
  putFile(path.join(dir, "open"), "");
  await stopped;

  const { runs } = await commandJson(dir, ["runs", "list", "--status", "succeeded"]);
  expect(runs).toMatchObject([{ attempts: 2, artifacts: 1 }]);
  expect((await command(dir, ["query", "SELECT n FROM t.out ORDER BY n", "--format", "csv"])).stdout).toMatch(
    /^n\s+1\s+2\s*$/,
  );
});

test("frequent runs share a process, which a script never gets and whose death costs no row", async () => {
  const site = testSite();
  const { dir } = await site.initHub();
  const log = putFile(path.join(dir, "in/a.csv"), "n\n");
  const source = { read_files: "in/*.csv" };
  putFile(path.join(dir, "pid.mjs"), "export default (rows) => rows.map(() => ({ pid: process.pid }));");
  putFile(path.join(dir, "pipelines/plain.yaml"), JSON.stringify({ steps: [source, { write: "t.plain" }] }));
  const scripted = [source, { script: "pid.mjs" }, { write: "t.pids" }];
  putFile(path.join(dir, "pipelines/scripted.yaml"), JSON.stringify({ steps: scripted }));
  const { child } = await site.serve(dir);
  const runProcesses = () =>
    childrenOf(child.pid).filter((pid) => fs.readFileSync(`/proc/${pid}/cmdline`, "utf8").includes("engine/child.js"));
  let lines = 0;
  async function run(pipeline) {
    fs.appendFileSync(log, `${++lines}\n`);
    await commandJson(dir, ["run", pipeline]);
    return runProcesses();
  }

  expect(await run("plain")).toEqual([]);
  const [warm] = await run("plain");
  expect(await run("plain")).toEqual([warm]);
  expect(await run("scripted")).toEqual([warm]);
  process.kill(warm, "SIGKILL");
  await eventually("its end", () => !fs.existsSync(`/proc/${warm}`));
  expect(await run("plain")).toHaveLength(1);
  const sql = `SELECT list(n ORDER BY n)::text, (SELECT bool_or(pid = ${warm}) FROM t.pids) FROM t.plain`;
  expect((await commandJson(dir, ["query", sql])).data).toEqual([["[1, 2, 3, 4, 5]", false]]);
});

test("from a sample to a table by the command line, with a bad file's exit code", async () => {
  const site = testSite();
  const { dir } = await site.initHub();
  const sample = putFile(site.path("logs (old)/pump_01.csv"), "Zeit;Druck\n04.03.2026 05:06;1,5\n");
  expect((await hubward(dir, ["new", sample])).stdout).toContain("time: Zeit");
  const bad = putFile(site.path("logs (old)/pump_02.csv"), "Tag;Druck\n04.03.2026;2\n");
  const { code, stdout, stderr } = await hubward(dir, ["run", "pump"]);
  expect(code).toBe(4);
  expect(stdout).toMatch(/write +1 +1 +0/);
  expect(stderr).toContain(`${bad}: There is no column Zeit`);
});
