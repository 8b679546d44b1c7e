import { execFile } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { startHub } from "../harness/nodes.js";
import { cleanEnvironment } from "../harness/processes.js";
import { putFile } from "../harness/site.js";

const page = fs.readFileSync("docs/tasks/plugins.md", "utf8");
const [source, pipeline, format] = [...page.matchAll(/```\w+\n(.*?)```/gs)].map((match) => match[1]);
const run = (program, args, cwd) =>
  promisify(execFile)(program, args, { cwd, env: { ...cleanEnvironment(), ALREADY_BUILT: "1" } });

/** A project with the tarball in it, and beside it only the packages that the tarball depends on. */
async function consumerIn(site) {
  const [project, home] = [site.path("project"), site.path("project/node_modules/hubward")];
  fs.mkdirSync(home, { recursive: true });
  const { stdout } = await run("npm", ["pack", "--ignore-scripts", "--silent", "--pack-destination", project]);
  await run("tar", ["-xzf", stdout.trim(), "-C", home, "--strip-components=1"], project);
  const { dependencies } = JSON.parse(fs.readFileSync(`${home}/package.json`, "utf8"));
  for (const name of [...Object.keys(dependencies), "@types/node"]) {
    fs.mkdirSync(path.dirname(`${project}/node_modules/${name}`), { recursive: true });
    fs.symlinkSync(path.resolve("node_modules", name), `${project}/node_modules/${name}`);
  }
  return project;
}

const program = `
import { connect, defineStep, openSpoke } from "hubward";
const [dir = "", url = "", token] = process.argv.slice(2);
// @ts-expect-error The options' type comes from their schema.
defineStep({ name: "a", summary: "", inputs: 0, options: (z) => z.object({ n: z.int() }), open: (o) => o.n.trim() });
const before = [globalThis.Response, process.listenerCount("SIGTERM"), process.listenerCount("SIGINT")];
const spoke = await openSpoke({ dir, env: { HUBWARD_LISTEN: "127.0.0.1:0" } });
await spoke.write("plant.counts", [{ time: new Date(0), n: 9007199254740993n }]);
const { failed } = await spoke.sync();
const { id } = await spoke.status();
const after = [globalThis.Response, process.listenerCount("SIGTERM"), process.listenerCount("SIGINT")];
await spoke.close();
const hub = await connect({ url, token });
await hub.write("plant.notes", [{ note: "hello" }]);
const { table, completeness } = await hub.query(
  "SELECT (SELECT n FROM plant.counts) n, (SELECT sum(kg) FROM plant.weights) kg, sum(litres) litres FROM plant.tank",
);
console.log(JSON.stringify({
  failed, id, role: (await hub.status()).role, complete: completeness.complete,
  row: table.get(0)?.toArray().map(String),
  untouched: before.every((one, at) => one === after[at]),
  codes: await Promise.all([spoke.status(), hub.query("SELECT * FROM no.such")].map((p) => p.catch((e) => e.code))),
}));
`;

test("the manual's plugins, and a typed program, work with the packed package", async () => {
  expect(source.split("\n").length).toBeLessThan(40);
  const site = testSite();
  const [project, hub, dir] = [await consumerIn(site), await startHub(site), site.path("spoke")];
  const hubward = (...args) => run("node", ["node_modules/hubward/dist/src/main.js", "--dir", dir, ...args], project);
  const levels = [1, 2].map((id) => ({ id, at: `2026-03-01T10:0${id}:00Z`, litres: id + 0.25 }));
  const gauge = http.createServer(({ url }, response) => response.end(JSON.stringify(levels.slice(url.split("=")[1]))));
  await once(gauge.listen(0, "127.0.0.1"), "listening");
  site.onClose(() => void gauge.close());

  await hubward("init", "spoke", "--join", (await hub.call("POST", "/api/v1/sync-spokes", { spoke_id: "mill" })).join);
  putFile(`${dir}/tank.mjs`, source);
  putFile(`${dir}/node_modules/scale/index.js`, format);
  putFile(
    `${dir}/node_modules/scale/package.json`,
    JSON.stringify({ type: "module", exports: { import: "./index.js" } }),
  );
  putFile(`${dir}/clash.mjs`, source.replace("read_tank", "filter"));
  for (const [name, why] of [
    ["./gone.mjs", "no file"],
    ["./clash.mjs", "two steps called filter"],
  ]) {
    await hubward("config", "set", "plugins", name);
    await expect(hubward("check")).rejects.toThrow(why);
  }
  await hubward("config", "set", "plugins", "./tank.mjs,scale");
  putFile(`${dir}/pipelines/tank.yaml`, pipeline.replace("gauge.local", `127.0.0.1:${gauge.address().port}`));
  putFile(`${dir}/weights.txt`, "1.5kg\n2kg\n");
  const steps = [{ read_files: { glob: "weights.txt", format: "scale" } }, { write: "plant.weights" }];
  putFile(`${dir}/pipelines/weights.yaml`, JSON.stringify({ steps }));
  expect((await hubward("preview", "tank")).stdout).toContain("2.25");
  for (const name of ["tank", "tank", "weights"]) await hubward("run", name);

  putFile(`${project}/main.mts`, program);
  const strict = ["--strict", "--module", "nodenext", "--target", "es2023", "--types", "node", "main.mts"];
  await run(path.resolve("node_modules/.bin/tsc"), strict, project).catch(({ stdout }) => expect.fail(stdout));
  const { stdout } = await run("node", ["main.mjs", dir, hub.url, hub.adminToken], project);
  expect(JSON.parse(stdout)).toEqual({
    ...{ failed: 0, id: "mill", role: "hub", complete: true, untouched: true },
    row: ["9007199254740993", "3.5", "3.5"],
    codes: ["closed", "unknown_table"],
  });
});
