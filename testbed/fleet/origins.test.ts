import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { fleet } from "../courier/fixture.js";
import { putFile } from "../harness/site.js";
import { parquet } from "../harness/sql.js";

async function runOn(node, name, steps) {
  if (steps) putFile(path.join(node.dir, `pipelines/${name}.yaml`), JSON.stringify({ steps }));
  const run = await node.call("POST", `/api/v1/pipelines/${name}/runs`, { wait: true });
  expect(run.error).toBeUndefined();
}

async function getAs(hub, limits, route) {
  const name = Object.keys(limits).join();
  const { token } = await hub.call("POST", "/api/v1/tokens", { name, level: "read", ...limits });
  const response = await fetch(hub.url + route, { headers: { authorization: `Bearer ${token}` } });
  await hub.call("DELETE", `/api/v1/tokens/${name}`);
  return response.json();
}

test("a preview reads only its samples, whatever the pipeline names", async () => {
  const { site, hub } = await fleet({ hub: { system: { env: { WORD: "of-the-hub" } } } });
  let calls = 0;
  const server = http.createServer((_, response) => response.end(String(++calls))).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await new Promise((resolve) => server.once("listening", resolve));
  const [url, made] = [`http://127.0.0.1:${server.address().port}/`, site.path("made")];
  const own = putFile(site.path("own.csv"), "n\nof-the-hub\n");
  const script = putFile(site.path("a.mjs"), `import fs from "node:fs"; fs.writeFileSync("${made}", "");`);
  const steps = [
    { id: "file", read_files: own },
    { id: "web", read_http: { url, format: "csv" } },
    { id: "program", command: { run: ["touch", made], format: "csv" } },
    { id: "each", map: { step: { read_http: { url: `${url}\${item.n}`, format: "csv" } } } },
    { id: "all", from: ["file", "web", "each"], union: {} },
    { id: "word", derive: { word: `'<\${env.WORD}>'` } },
    { notify: { url, format: "slack" } },
    { from: "word", script },
    { write: "a.b" },
    { ship: { glob: own, after: "delete" } },
  ];
  const bytes = btoa("n\n7\n");
  const samples = ["file", "web", "program", "each", "ship"].map((step) => ({ step, name: "../../a.csv", bytes }));
  const shown = await hub.call("POST", "/api/v1/deploys/preview", {
    text: JSON.stringify({ steps }, null, 1),
    samples,
  });
  expect(shown.steps.slice(6)).toMatchObject([
    { id: "notify", rows: Array(3).fill(["7", "<>"]) },
    { id: "script", skipped: "A preview on the hub never runs script." },
    { id: "write", skipped: "It needs the rows of script." },
    { id: "ship", skipped: "A preview on the hub never runs ship." },
  ]);
  expect([calls, fs.existsSync(made), fs.existsSync(own)]).toEqual([0, false, true]);

  const text = "steps:\n- read_socket: {url: 'udp://127.0.0.1:9', format: csv, header: [a]}\n- select: a\n- write: a.b";
  const preview = (bytes) =>
    hub.call("POST", "/api/v1/deploys/preview", { text, samples: [{ step: "read_socket", name: "a", bytes }] });
  expect((await preview(btoa("1\r\n2\r\n"))).steps[2].rows).toEqual([["1"], ["2"]]);
  expect((await preview(btoa("1\n".repeat(30_000)))).steps[2].rows_out).toBe(30_000);
  const limited = {
    text: `every: 1h\nparams:\n  limit: {type: number}\nsteps:\n- read_files: /a.csv\n- filter: n > \${params.limit}\n- write: a.b`,
  };
  const mistakes = async (params) => (await hub.call("POST", "/api/v1/deploys/check", { ...limited, params })).problems;
  expect(await mistakes({})).toMatchObject([{ line: 3, message: expect.stringContaining("no value") }]);
  expect(await mistakes({ limit: "high" })).toContainEqual(expect.objectContaining({ line: 2 }));
  const filtered = await hub.call("POST", "/api/v1/deploys/preview", {
    ...{ ...limited, params: { limit: "5" } },
    samples: [{ step: "read_files", name: "a.csv", bytes: btoa(`n\n${"4\n".repeat(400_000)}6\n`) }],
  });
  expect(filtered.steps[2].rows).toEqual([["6"]]);
  await expect(preview(Buffer.alloc(4_000_001).toString("base64"))).rejects.toThrow("at most 4 MB");
  expect(JSON.stringify(await hub.call("GET", "/api/v1/audit"))).not.toContain("preview");
});

test("a column's origin is as much as the hub can know, and an alarm is open until its own series clears", async () => {
  const { site, hub, spoke, addSpoke } = await fleet();
  const mill = await addSpoke("mill");
  const rows = ["10:00,a,95,1", "10:01,b,96,9", "10:02,a,70,1", "10:03,c,70,9"].map((row) => `2026-03-01 ${row}\n`);
  const log = putFile(site.path("logs/a.csv"), `at,engine,celsius,bar\n${rows.join("")}`);
  const source = { id: "log", read_files: { glob: log, time: "at" } };
  await spoke.start({ "deploy.dirs": [site.path("logs")] });
  const deployed = [
    source,
    { rename: { celsius: "c" } },
    { derive: { k: "c + 273", f: "k * bar" } },
    { write: "plant.heat" },
  ];
  await hub.call("POST", "/api/v1/deploys", { name: "heat", labels: {}, text: JSON.stringify({ steps: deployed }) });
  await spoke.sync();
  await runOn(spoke, "heat");
  await runOn(mill, "own", [
    source,
    { write: "plant.heat" },
    { from: "log", alarm: { when: "celsius > 90", by: "engine" } },
    { id: "hot", derive: { alarm: "'hot'" } },
    { from: "log", alarm: { when: "bar < 2", by: "engine" } },
    { id: "low", derive: { alarm: "'low'" } },
    { from: ["hot", "low"], union: {} },
    { rename: { engine: "unit" } },
    { write: "plant.alarms" },
  ]);
  spoke.put("plant/heat/a.parquet", await parquet("SELECT 1 AS placed"));
  spoke.put("plant/doors/a.parquet", await parquet("SELECT 'raised' AS state"));
  await spoke.node.api.app.request(
    "/api/v2/write?bucket=plant",
    { method: "POST", body: "heat posted=1" },
    { local: true },
  );
  for (const one of [spoke, mill]) await one.sync();
  await runOn(hub, "copy", [{ read_table: "plant.heat" }, { select: ["k"] }, { write: "shore.copy" }]);
  await hub.call("POST", "/api/v1/views", { name: "warm", sql: "SELECT k AS kelvin FROM plant.heat" });

  const route = "/api/v1/origins?table=";
  const summary = ({ columns, origins }) =>
    Object.fromEntries(
      columns.map(({ name, from }) => [
        name,
        from
          .map(({ origin, roots }) => {
            const { pipeline, kind, tables } = origins[origin];
            return [
              pipeline ?? kind,
              ...tables,
              ...roots.map((root) => `${root.step}.${root.column ?? "?"}`).sort(),
            ].join(" ");
          })
          .sort(),
      ]),
    );
  expect(summary(await hub.call("GET", `${route}plant.heat`))).toMatchObject({
    time: ["buffer", "heat log.at", "own log.?"],
    f: ["heat log.bar log.celsius"],
    celsius: ["own log.?"],
    placed: ["file"],
    posted: ["buffer"],
  });
  expect(summary(await hub.call("GET", `${route}shore.copy`))).toEqual({ k: ["copy plant.heat read_table.k"] });
  expect(summary(await hub.call("GET", `${route}main.warm`))).toEqual({ kelvin: ["view plant.heat"] });
  expect((await getAs(hub, { spokes: ["mill"] }, `${route}plant.heat`)).origins).toMatchObject([{ pipeline: "own" }]);
  expect(await getAs(hub, { databases: ["plant"] }, `${route}plant.heat`)).toMatchObject({ code: "out_of_scope" });

  expect(await hub.call("GET", "/api/v1/alarms")).toMatchObject({
    total: 2,
    tables: [{ table: "plant.alarms", notices: [] }],
    alarms: [
      {
        spoke: "mill",
        series: { unit: "b", alarm: "hot" },
        values: { celsius: "96" },
        since: "2026-03-01T10:01:00.000Z",
      },
      { series: { unit: "a", alarm: "low" } },
    ],
  });
  expect((await hub.call("GET", "/api/v1/alarms?offset=1&limit=1")).alarms).toMatchObject([{ series: { unit: "a" } }]);
  for (const limits of [{ spokes: ["ship"] }, { databases: ["shore"] }])
    expect(await getAs(hub, limits, "/api/v1/alarms")).toEqual({ alarms: [], total: 0, tables: [] });
});
