import { createHmac } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { eventually } from "../harness/processes.js";
import { copying, startDevice } from "./fixture.js";

/** Runs steps over some CSV files, one run for each. */
async function through(steps, ...files) {
  const device = await startDevice();
  device.define("p", copying({}, ...steps));
  const runs = [];
  for (const [index, text] of files.entries()) {
    device.put(`in/${index}.csv`, text);
    runs.push(await device.run("p"));
  }
  return { device, runs, rows: await device.rows("t.out"), reasons: await device.column("quarantine.p", "reason") };
}

test("cast, drop and sort", async () => {
  const cast = { n: "decimal(4,1)", at: { type: "timestamp", time_format: "%d/%m/%y", timezone: "Asia/Tokyo" } };
  const { rows, reasons } = await through(
    [{ cast }, { drop: "x" }, { sort: "n desc" }],
    "n,at,x\n1.25,03/04/26,a\n,03/04/26,b\n12345,,c\n7,,d\n",
  );
  expect(rows).toEqual([
    { n: "7.0", at: null },
    { n: "1.3", at: "2026-04-02T15:00:00Z" },
    { n: null, at: "2026-04-02T15:00:00Z" },
  ]);
  expect(reasons).toEqual(["n: 12345.0 is out of range for decimal(4,1)"]);
});

test("an alarm is raised and cleared once for each series, across runs, and tells of a sensor that was quiet", async () => {
  const csv = (...rows) => `time,id,v,state\n${rows.map((row) => `2026-01-01T00:${row},on\n`).join("")}`;
  const { rows } = await through(
    [{ alarm: { when: "v > 90", clear: "v < 85", for: "1m", by: "id", stale: "10m" } }],
    csv("00:00Z,a,95", "00:00Z,b,20", "01:00Z,a,96", "02:00Z,a,"),
    csv("03:00Z,a,89", "04:00Z,a,97", "05:00Z,a,80", "30:00Z,b,21"),
  );
  expect(
    rows.map(({ time, id, v, state, reason, state_original }) => [
      time.slice(14, 16),
      id,
      v,
      state,
      reason,
      state_original,
    ]),
  ).toEqual([
    ["01", "a", "96", "raised", "when", "on"],
    ["05", "a", "80", "cleared", "when", "on"],
    ["10", "b", null, "raised", "stale", null],
    ["30", "b", "21", "cleared", "stale", "on"],
  ]);
});

test("steps tell two times a nanosecond apart, and keep 64-bit integers", async () => {
  const line = (nanos) => `2026-01-01T00:00:00.00000000${nanos}Z,9007199254740993\n`;
  const device = await startDevice();
  device.put("same.mjs", "export default (rows) => rows;");
  const aggregate = { by: "time", values: { n: "sum(n)" } };
  device.define(
    "p",
    copying(
      {},
      { dedupe: "time" },
      { script: "same.mjs" },
      { aggregate },
      { sort: "time desc" },
      { derive: { time: "time + interval '1 hour'" } },
    ),
  );
  device.put("in/a.csv", `time,n\n${line(1)}${line(2)}${line(1)}`);
  await device.run("p");
  expect(await device.rows("t.out")).toEqual(
    ["2", "1"].map((_nanos) => ({ time: "2026-01-01T01:00:00Z", _nanos, n: "9007199254740993" })),
  );
});

test("branches merge, and a join of two branches of one source waits for its right side", async () => {
  const { rows } = await through(
    [
      { id: "top", aggregate: { by: "k", values: { top: "max(n)" } } },
      { id: "both", from: ["read_files", "top"], join: "k" },
      { id: "best", filter: "n = top" },
      { id: "zero", from: "both", filter: "n = 0" },
      { from: ["best", "zero"], union: null },
    ],
    "k,n\na,0\na,2\nb,1\n",
  );
  expect(rows.map(({ k, n, top }) => k + n + top)).toEqual(["a22", "b11", "a02"]);
});

test("a missing lookup keeps the rows waiting", async () => {
  const { device, runs } = await through(
    [
      { id: "names", read_files: "names.csv" },
      { from: ["read_files", "names"], join: "k" },
    ],
    "k\na\n",
  );
  expect(runs[0].error.code).toBe("empty_lookup");
  device.put("names.csv", "k,name\na,Anna", { settled: false });
  await device.run("p");
  expect(await device.rows("t.out")).toEqual([{ k: "a", name: "Anna" }]);
});

test("a step that holds rows refuses at the pipeline's limit", async () => {
  const device = await startDevice();
  device.define("p", { memory: "10kB", steps: copying({}, { sort: "n" }) });
  device.put("in/a.csv", `n\n${"1\n".repeat(1000)}`);
  expect((await device.run("p")).error).toMatchObject({
    code: "memory_limit",
    message: "Step sort: The run needs to hold more than its limit of 10.0 kB.",
  });
});

test("dedupe forgets its oldest keys, and deadband remembers across runs", async () => {
  expect((await through([{ dedupe: { remember: 2 } }], "n\n1\n2\n1\n", "n\n2\n3\n1\n")).rows.map(({ n }) => n)).toEqual(
    ["1", "2", "3", "1"],
  );
  const { rows } = await through(
    [{ deadband: { column: "v", threshold: 0.5, by: "k" } }],
    "k,v\na,20.1\nb,20.2\na,20.6\n",
    "k,v\na,20.5\na,20.7\nb,\n",
  );
  expect(rows.map(({ k, v }) => k + v)).toEqual(["a20.1", "b20.2", "a20.7", "bnull"]);
});

test.each([
  ["quarantine", ["1", "1"], 1],
  ["append", ["1", "1", "1"], 0],
  ["drop", ["1", "1"], 0],
])("a window's late row under late: %s", async (late, counts, rejected) => {
  const at = (...minutes) => `time\n${minutes.map((minute) => `2026-01-01 00:0${minute}:00\n`).join("")}`;
  const { rows, reasons } = await through(
    [{ window: { every: "1m", late, values: { n: "count(*)" } } }],
    at(0, 1),
    at(0, 2),
  );
  expect([rows.map(({ n }) => n), reasons.length]).toEqual([counts, rejected]);
});

test("open windows close as they are when their definition changes", async () => {
  const windowed = (n) => ({ window: { every: "1h", values: { n } } });
  const { device } = await through([windowed("count(*)")], "time,v\n2026-01-01 00:01,5\n2026-01-01 00:02,6\n");
  device.define("p", copying({}, windowed("sum(v)")));
  device.put("in/later.csv", "time,v\n2026-01-01 00:03,7\n2026-01-01 01:00,8\n");
  await device.run("p");
  await device.run("p");
  expect(await device.column("t.out", "n")).toEqual(["2", "7"]);
});

describe("check", () => {
  test("quarantines by each rule, and records the counts in the ledger", async () => {
    const check = [
      { unique: "id" },
      { not_null: "v" },
      { range: { column: "v", min: -1.5 } },
      { pattern: { column: "tag", regex: "[a-z]+" } },
      { allowed: { column: "tag", values: ["ok", "X1"] } },
      { expression: "v < id", action: "warn" },
    ];
    const { device, rows, reasons } = await through(
      [{ check }],
      "id,v,tag\n1,0,ok\n2,,ok\n2,-2,ok\n2,0,X1\n2,0,no\n2,9,ok\n",
      "id,v,tag\n1,0,ok\n",
    );
    expect(rows.map(({ id }) => id)).toEqual(["1", "2"]);
    expect(reasons).toEqual([
      "not_null v: v is null",
      "range v -1.5..: v is -2",
      'pattern tag: tag is "X1"',
      'allowed tag: tag is "no"',
      "unique id: 1 has come before",
    ]);
    expect((await device.ledgerRuns())[0].checks).toContainEqual({
      step: "check",
      check: "v < id",
      action: "warn",
      failed: 1,
    });
  });

  const fresh = `time\n${new Date().toISOString()}\n`;
  describe.each([
    [{ row_count: { max: 1 } }, "n\n1\n", "n\n2\n3\n", "row_count: the run has 2 rows"],
    [{ schema: true }, "n\n1\n", "m\n2\n3\n", "schema: n is missing, m is new"],
    [{ schema: { n: "integer" } }, "n\n1\n", "n\n2.5\n3\n", "schema: n is double, not integer"],
  ])("%j", (rule, good, bad, reason) => {
    test("warns, quarantines or fails", async () => {
      const [warned, quarantined, failed] = await Promise.all(
        ["warn", "quarantine", "fail"].map((action) => through([{ check: { ...rule, action } }], good, bad)),
      );
      expect([warned.rows.length, warned.runs[1].log[0].level]).toEqual([3, "warn"]);
      expect([quarantined.rows.length, quarantined.reasons]).toEqual([1, [reason, reason]]);
      expect([failed.rows.length, failed.runs[1].error.message]).toEqual([1, `Step check: ${reason}.`]);
    });
  });

  test("freshness judges the newest row, or each row when it quarantines", async () => {
    const stale = "time\n2020-01-01 00:00:00\n";
    const { runs } = await through([{ check: { freshness: "1h", action: "fail" } }], stale, fresh);
    expect(runs.map(({ status }) => status)).toEqual(["failed", "succeeded"]);
    const { rows, reasons } = await through([{ check: { freshness: "1h", action: "quarantine" } }], stale, fresh);
    expect([rows.length, reasons.length]).toEqual([1, 1]);
  });
});

test("a parameter in an expression stays a value", async () => {
  const device = await startDevice();
  device.put("in/a.csv", "k,n\na,1\nb,2\n");
  const params = { k: "a", least: { type: "integer", default: -1 } };
  device.define("p", {
    params,
    steps: copying(
      { reread: true },
      { filter: `k = \${params.k} and k like '\${params.k}%' and n > 0-\${params.least}-1` },
    ),
  });
  expect((await device.run("p", { params: { k: "x' or 'a'='a" } })).steps[1].rows_out).toBe(0);
  expect((await device.run("p", { params: { k: "b" } })).steps[1].rows_out).toBe(1);
  await expect(device.run("p", { params: { least: "1 or true" } })).rejects.toThrow("must be of type integer");
});

test("command has no shell and none of the daemon's environment, and a failing one stores nothing", async () => {
  const device = await startDevice();
  const code =
    "console.log(JSON.stringify({ argument: process.argv[1], names: Object.keys(process.env).join() })); process.exitCode = process.env.CODE";
  const define = (CODE) =>
    device.define("p", [
      { command: { run: [process.execPath, "-e", code, "$HOME; id"], env: { CODE }, format: "ndjson" } },
      { write: "t.out" },
    ]);
  define(3);
  expect((await device.run("p")).error.code).toBe("command_failed");
  define(0);
  await device.run("p");
  expect(process.env.VITEST).toBeDefined();
  expect(await device.rows("t.out")).toEqual([{ argument: "$HOME; id", names: expect.not.stringContaining("VITEST") }]);
});

describe("read_http", () => {
  test("follows Link headers, numbered pages and a feed's cursor", async () => {
    const feed = [1, 2, 3];
    const url = await testSite().http((request, response) => {
      const { pathname, searchParams } = new URL(request.url, url);
      const page = Number(searchParams.get("page") ?? 0);
      const items = feed.slice(page * 2, page * 2 + 2).map((n) => ({ n }));
      const more = feed.length > page * 2 + 2;
      if (pathname === "/linked" && more) response.setHeader("link", `<?page=${page + 1}>; rel="next"`);
      response.end(JSON.stringify({ items, next: more ? page + 1 : null }));
    });
    const device = await startDevice();
    const pagings = {
      linked: undefined,
      numbered: { param: "page", first: 0 },
      feed: { param: "page", next: "next", resume: true },
    };
    for (const [name, page] of Object.entries(pagings)) {
      device.define(name, [{ read_http: { url: `${url}/${name}`, records: "items", page } }, { write: `t.${name}` }]);
      await device.run(name);
      expect(await device.column(`t.${name}`, "n"), name).toEqual(["1", "2", "3"]);
    }
    feed.push(4, 5);
    await device.run("feed");
    expect(await device.column("t.feed", "n")).toEqual(["1", "2", "3", "4", "5"]);
  });

  test("goes on after max_pages in the next run, or fails where the next run asks for another interval", async () => {
    const url = await testSite().http((request, response) => {
      const page = Number(new URL(request.url, url).searchParams.get("page"));
      response.end(JSON.stringify(page < 3 ? [{ page }] : []));
    });
    const device = await startDevice();
    const read_http = { url, page: { param: "page", first: 1 }, max_pages: 1 };
    device.define("p", [{ read_http }, { write: "t.out" }]);
    for (const _ of [1, 2]) await device.run("p");
    expect(await device.column("t.out", "page")).toEqual(["1", "2"]);
    device.define("q", [{ read_http: { ...read_http, query: { to: `\${interval.end}` } } }, { write: "t.q" }]);
    expect((await device.run("q")).error.code).toBe("too_many_pages");
  });

  test("bounds a body, keeps to one server, and gives a long Retry-After to the queue", async () => {
    const site = testSite();
    const other = await site.http(() => expect.unreachable());
    const url = await site.http((request, response) => {
      if (request.url === "/large") response.end(" ".repeat(2000));
      else if (request.url === "/away") response.writeHead(302, { location: other }).end();
      else response.writeHead(429, { "retry-after": "600" }).end();
    });
    const device = await startDevice();
    const read = (route) => {
      device.define("p", [{ read_http: { url: url + route, max_body: "1kB" } }, { write: "t.out" }]);
      return device.run("p");
    };
    expect((await read("/large")).error.code).toBe("body_too_large");
    expect((await read("/away")).error.code).toBe("other_server");
    const { retry_at, started_at } = await read("/busy");
    expect(Date.parse(retry_at) - Date.parse(started_at)).toBeGreaterThanOrEqual(600_000);
  });
});

test("map keeps to its parallelism, gives each item a status, and replays one that failed", async () => {
  let [active, most, broken] = [0, 0, "/c%2F.."];
  const url = await testSite().http(async (request, response) => {
    most = Math.max(most, ++active);
    await eventually("a second request", () => most > 1);
    active--;
    response.writeHead(request.url === broken ? 500 : 200).end(JSON.stringify({ path: request.url }));
  });
  const { device, runs, rows } = await through(
    [{ map: { parallel: 2, step: { read_http: `${url}/\${item.id}` } } }],
    "id\na\nb\nc/..\nd\n",
  );
  expect(most).toBe(2);
  expect(rows.map(({ id, path }) => id + path).sort()).toEqual(["a/a", "b/b", "d/d"]);
  expect(runs[0].items.filter(({ status }) => status === "failed")).toMatchObject([
    { item: '{"id":"c/.."}', error: expect.stringContaining("500") },
  ]);
  broken = "";
  await device.call("POST", "/api/v1/pipelines/p/replay", { wait: true });
  expect((await device.rows("t.out")).slice(3)).toEqual([{ id: "c/..", path: "/c%2F.." }]);
});

test("write partitions by hour, which is the default toward an Arc hub", async () => {
  const device = await startDevice();
  Object.assign(device.node, { protocol: "arc" });
  device.define("p", copying());
  device.put("in/a.csv", "time\n2026-03-04 05:59:59\n2026-03-04 06:00:00\n");
  await device.run("p");
  expect((await device.files("t.out")).map((file) => path.dirname(file).slice(-13))).toEqual([
    "2026/03/04/05",
    "2026/03/04/06",
  ]);
});

test("ship sends settled files as they are, numbers their versions, and deletes only when told", async () => {
  const device = await startDevice();
  const shipped = async () =>
    (await device.files("files.p")).map(
      (file) => `${path.relative(device.data("files/p"), file)} ${fs.readFileSync(file)}`,
    );
  device.define("p", [{ ship: "in/**" }]);
  const report = device.put("in/cam/report.pdf", "one");
  const growing = device.put("in/growing.bin", "half", { settled: false });
  await device.run("p");
  device.put("in/cam/report.pdf", "one");
  await device.run("p");
  expect(await shipped()).toEqual(["cam/report.pdf one"]);
  device.put("in/cam/report.pdf", "two");
  device.put("in/growing.bin", "more", { settled: false });
  device.define("p", [{ ship: { glob: "in/**", after: "delete", settle: "1h" } }]);
  await device.run("p");
  expect(await shipped()).toEqual(["cam/report.pdf one", expect.stringMatching(/^cam\/report\.v2-\w{6}\.pdf two$/)]);
  expect([fs.existsSync(report), fs.existsSync(growing)]).toEqual([false, true]);
});

test("notify waits through an outage and a restart, and signs its call", async () => {
  const calls = [];
  let isUp = false;
  const url = await testSite().http(async (request, response) => {
    if (isUp) calls.push({ headers: request.headers, body: (await request.toArray()).join("") });
    response.writeHead(isUp ? 204 : 503).end();
  });
  const device = await startDevice({ system: { env: { HUBWARD_SECRET_HOOK: "key-key" } } });
  device.define("p", [{ read_files: "in/*" }, { notify: { url, secret: `\${secret.hook}` } }]);
  device.put("in/a.csv", "n\n9007199254740993\n");
  await device.run("p");
  expect((await device.status()).pipelines).toMatchObject([
    { webhooks_waiting: 1, problems: [expect.stringContaining("503")] },
  ]);
  isUp = true;
  await device.start();
  await device.run("p");
  expect(calls).toMatchObject([{ body: expect.stringContaining('"row_count":1,"rows":[{"n":9007199254740993}]') }]);
  const [{ headers, body }] = calls;
  expect(headers["x-hubward-signature"]).toBe(
    `sha256=${createHmac("sha256", "key-key").update(`${headers["x-hubward-timestamp"]}.${body}`).digest("hex")}`,
  );
});
