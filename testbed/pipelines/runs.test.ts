import fs from "node:fs";
import { setTimeout } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { inThisProcess } from "../../src/pipeline/engine/perform.js";
import { realClock } from "../../src/platform/system/clock.js";
import { realSystem } from "../../src/platform/system/system.js";
import { useRealChildren } from "../harness/children.js";
import { testSite } from "../harness/fixture.js";
import { eventually } from "../harness/processes.js";
import { copying, startDevice } from "./fixture.js";
import { givenRows } from "./given-rows.js";

const given = (count, more = {}) => ({
  given: { types: { n: "integer" }, rows: Array.from({ length: count }, (_, n) => [`${n + 1}`]), ...more },
});
const program = (code) => ({ command: [process.execPath, "-e", code] });
const ended = (device, name, count = 1) =>
  eventually(`${count} runs of ${name}`, async () => {
    const runs = (await device.runs(name)).filter(({ finished_at }) => finished_at);
    return runs.length >= count && runs.reverse();
  });
const isAlive = (pid) => fs.existsSync(`/proc/${pid}`) && !/\) Z /.test(fs.readFileSync(`/proc/${pid}/stat`, "utf8"));

/** A clock that stands where it is put, and whose waits are short, but for runs' timeouts. */
function standingClock(start) {
  const clock = {
    ...realClock,
    at: Date.parse(start),
    now: () => clock.at,
    sleep: (ms, signal) => realClock.sleep(ms >= 3_600_000 ? ms : Math.min(ms, 20), signal),
  };
  return clock;
}

test("a daily run comes once on the days that clocks change, and once after three days off", async () => {
  const clock = standingClock("2027-03-27T12:00Z");
  const device = await startDevice({ mode: "daemon", system: { clock }, pipelines: { steps: [givenRows] } });
  device.define("daily", { schedule: "30 2 * * *", timezone: "Europe/Berlin", steps: [given(1), { write: "t.out" }] });
  await device.status();
  const pass = async (times, expected) => {
    for (const time of times) {
      clock.at = Date.parse(time);
      await setTimeout(80);
    }
    await ended(device, "daily", expected);
  };
  await pass(["2027-03-28T00:45Z", "2027-03-28T01:15Z", "2027-03-28T01:45Z", "2027-03-28T23:00Z"], 1);
  await device.stop();
  clock.at = Date.parse("2027-03-31T12:00Z");
  await device.start();
  await pass(["2027-03-31T13:00Z"], 2);
  await pass(["2027-10-30T12:00Z"], 3);
  await pass(["2027-10-31T00:45Z", "2027-10-31T01:15Z", "2027-10-31T01:45Z", "2027-10-31T23:00Z"], 4);
  expect(
    (await device.runs())
      .reverse()
      .map(({ interval }) => `${interval.start.slice(5, 16)} ${interval.end.slice(5, 16)}`),
  ).toEqual([
    "03-27T12:00 03-28T01:00",
    "03-28T01:00 03-31T00:30",
    "03-31T00:30 10-30T00:30",
    "10-30T00:30 10-31T00:30",
  ]);
});

test("an idle tick starts no run and writes nothing; a new file does, and sets off the next pipeline", async () => {
  const device = await startDevice({ mode: "daemon" });
  device.define("first", { every: "100ms", steps: copying() });
  device.define("second", {
    after: "first",
    steps: [{ read_table: "t.out" }, { derive: { n: "n * 10" } }, { write: "t.next" }],
  });
  device.put("in/a.csv", "n\n1\n");
  await ended(device, "second");
  const before = await device.runs();
  await setTimeout(500);
  expect(await device.runs()).toEqual(before);
  device.put("in/b.csv", "n\n2\n");
  await eventually("the second row", async () => (await device.rows("t.next")).length > 1);
  expect(await device.column("t.next", "n")).toEqual(["10", "20"]);
});

test("on_file starts a run, a pause holds it, and a broken edit leaves the last good version running", async () => {
  const device = await startDevice({ mode: "daemon" });
  device.define("p", { on_file: "in/*", steps: copying({}, { filter: "n > 1" }) });
  await device.call("POST", "/api/v1/pipelines/p/pause");
  device.define("p", { on_file: "in/*", steps: copying({}, { filter: "n >" }) });
  await device.start();
  device.put("in/a.csv", "n\n1\n2\n");
  await eventually("a queued run", async () => (await device.runs()).length > 0);
  await setTimeout(200);
  expect(await device.runs()).toMatchObject([{ status: "queued", trigger: "file" }]);
  await device.call("POST", "/api/v1/pipelines/p/resume");
  await ended(device, "p");
  expect(await device.column("t.out", "n")).toEqual(["2"]);
  expect((await device.status()).pipelines).toMatchObject([
    { state: "broken", problems: [expect.stringContaining("pipelines/p.yaml:5:"), expect.anything()] },
  ]);
  await expect(device.run("p")).rejects.toMatchObject({ code: "bad_pipeline" });
});

describe("a run that times out", () => {
  test.runIf(process.platform === "linux")("is stopped, with its programs, before it is tried again", async () => {
    useRealChildren();
    const device = await startDevice({ mode: "daemon", pipelines: { execute: undefined } });
    const hangsOnce = `const fs = require("fs");
      if (fs.existsSync("pid")) console.log(fs.existsSync("/proc/" + fs.readFileSync("pid") + "/cwd") ? "both ran" : "alone");
      else { fs.writeFileSync("pid", String(process.pid)); console.log("first"); setInterval(() => {}, 1000); }`;
    // The timeout strikes when the first attempt is known to hang, however slow the machine.
    const hung = eventually("the first attempt", () => fs.existsSync(device.path("pid")));
    const timeouts = [hung];
    device.system.clock = {
      ...realClock,
      sleep: (ms, signal) => (ms === 7_777_000 && timeouts.shift()) || realClock.sleep(ms, signal),
    };
    device.define("p", { timeout: "7777s", backoff: "10ms", steps: [program(hangsOnce), { write: "t.out" }] });
    expect((await device.run("p")).log).toMatchObject([{ message: expect.stringContaining("timeout") }]);
    expect(await ended(device, "p")).toMatchObject([{ status: "succeeded", attempts: 2 }]);
    expect(await device.column("t.out", "line")).toEqual(["alone"]);
  });

  test("can no longer commit", async () => {
    const late = [];
    const execute = async (task, host, signal) => {
      if (task.kind !== "run") return inThisProcess(realSystem)(task);
      await realClock.sleep(Infinity, signal);
      return inThisProcess(realSystem)(task, host).catch((error) => Promise.reject(late.push(error.code)));
    };
    const device = await startDevice({ pipelines: { execute, steps: [givenRows] } });
    device.define("p", { timeout: "10ms", retries: 0, steps: [given(1), { write: "t.out" }] });
    expect(await device.run("p")).toMatchObject({ status: "failed", error: { code: "timeout" } });
    expect(late).toEqual(["superseded"]);
    expect(await device.files("t.out")).toEqual([]);
  });
});

test("when a commit fails, neither rows nor cursor nor ledger move", async () => {
  const device = await startDevice();
  const { ledger } = device.node;
  const append = ledger.append;
  ledger.append = () => Promise.reject(Object.assign(new Error("disk full"), { code: "ENOSPC" }));
  device.define("p", copying());
  device.put("in/a.csv", "n\n1\n");
  expect(await device.run("p")).toMatchObject({ status: "queued", error: { code: "disk_full" } });
  expect([await device.files("t.out"), await device.ledgerRuns()]).toEqual([[], []]);
  ledger.append = append;
  await device.run("p");
  await device.run("p");
  expect(await device.column("t.out", "n")).toEqual(["1"]);
});

describe("a cursor has one owner, and is never lost in silence", () => {
  test("two pipelines on one slot are refused by name", async () => {
    const device = await startDevice({ pipelines: { steps: [givenRows] } });
    device.define("older", [given(1, { slot: "s" }), { write: "t.a" }]);
    await device.run("older");
    device.define("newer", [given(1, { slot: "s" }), { write: "t.b" }]);
    await device.start();
    await expect(device.run("newer")).rejects.toThrow("The slot s is already used by step given of pipeline older");
    expect((await device.run("older")).status).toBe("succeeded");
  });

  test("lost state and a renamed source are refused until --reset", async () => {
    const device = await startDevice();
    device.define("p", copying());
    device.put("in/a.csv", "n\n1\n");
    await device.run("p");
    device.define("p", [{ id: "renamed", read_files: "in/*" }, { write: "t.out" }]);
    expect((await device.run("p")).error).toMatchObject({
      code: "cursor_orphaned",
      remedy: expect.stringContaining("id: read_files"),
    });
    await device.node.db.deleteFrom("pipeline_state").execute();
    expect((await device.run("p")).error).toMatchObject({
      code: "cursor_lost",
      message: expect.stringContaining("Pipeline p"),
    });
    expect(await device.column("t.out", "n")).toEqual(["1"]);
    await device.run("p", { reset: true });
    await device.run("p");
    expect(await device.column("t.out", "n")).toEqual(["1", "1"]);
  });

  test("a log that is replaced with bytes unread is reported as a gap", async () => {
    const device = await startDevice();
    device.define("p", copying());
    device.put("in/a.log", "one\ntw", { settled: false });
    await device.run("p");
    device.put("in/a.log", "three\n");
    expect((await device.run("p")).error).toMatchObject({
      code: "source_gap",
      message: expect.stringContaining("a.log was removed or replaced with 2 bytes"),
    });
    expect(await device.column("t.out", "line")).toEqual(["one", "three"]);
  });
});

test("row 500 of 1,000 fails a step, the rest flow, and it is replayed once", async () => {
  const device = await startDevice();
  device.put(
    "in/a.csv",
    `id,code\n${Array.from({ length: 1000 }, (_, at) => `${at + 1},${at === 499 ? "#x7" : "#7"}\n`).join("")}`,
  );
  device.define("p", copying({}, { derive: { code: "cast(ltrim(code, '#') as integer)" } }));
  expect((await device.run("p")).steps[1]).toMatchObject({ rows_in: 1000, rows_out: 999, rejected: 1 });
  expect(await device.rows("quarantine.p")).toMatchObject([
    { step: "derive", row: '{"id":"500","code":"#x7"}', reason: 'code: "x7" is not a number' },
  ]);
  device.define("p", copying({}, { derive: { code: "cast(ltrim(code, '#x') as integer)" } }));
  await device.call("POST", "/api/v1/pipelines/p/replay", { wait: true });
  expect((await device.rows("t.out")).slice(998)).toEqual([
    { id: "1000", code: "7" },
    { id: "500", code: "7" },
  ]);
  await expect(device.call("POST", "/api/v1/pipelines/p/replay")).rejects.toMatchObject({
    code: "nothing_quarantined",
  });
});

test("a source's misfits are replayed as their file spelled them", async () => {
  const device = await startDevice();
  device.define("p", copying({ columns: { v: "integer" } }));
  device.put("in/a.csv", "v;w\n1;0,5\n2,5;1.234\n");
  await device.run("p");
  device.define("p", copying({ columns: { v: "double" } }));
  await device.call("POST", "/api/v1/pipelines/p/replay", { wait: true });
  expect(await device.rows("t.out")).toEqual([
    { v: "1", w: "0.5" },
    { v: "2.5", w: "1234" },
  ]);
});

describe("a run that is cancelled or only previewed", () => {
  test.runIf(process.platform === "linux")("a cancelled run is stopped, and is no failure", async () => {
    useRealChildren();
    const device = await startDevice({ mode: "daemon", pipelines: { execute: undefined } });
    device.define("p", [
      program(`require("fs").writeFileSync("pid", String(process.pid)); setInterval(() => {}, 1000)`),
      { write: "t.out" },
    ]);
    const { id } = await device.run("p", { wait: false });
    const pid = await eventually(
      "the program",
      () => fs.existsSync(device.path("pid")) && fs.readFileSync(device.path("pid"), "utf8"),
    );
    const cancelled = await device.call("POST", `/api/v1/runs/${id}/cancel`);
    expect([cancelled.status, cancelled.error]).toEqual(["cancelled", undefined]);
    await eventually("the program's end", () => !isAlive(pid));
    expect((await device.status()).pipelines).toMatchObject([{ state: "ok", dead_letters: 0 }]);
  });

  test("a preview writes nothing", async () => {
    const device = await startDevice();
    device.put("in/a.csv", "n\n1\n2\n");
    device.define("p", [
      ...copying({}, { check: { range: { column: "n", max: 1 } } }),
      { ship: { glob: "in/*", after: "delete" } },
    ]);
    await device.status();
    const files = () =>
      fs
        .readdirSync(device.dir, { recursive: true })
        .sort()
        .map((name) => [name, fs.statSync(device.path(name)).mtimeMs]);
    const before = files();
    const { steps } = await device.call("POST", "/api/v1/pipelines/p/preview");
    expect(steps.slice(0, 3)).toMatchObject([
      { rows: [["1"], ["2"]] },
      { rejected: 1 },
      { rows: [["1"]], columns: [{ name: "n", type: "integer" }] },
    ]);
    expect(files()).toEqual(before);
  });
});

test("retries run out into a dead letter, with one hook for the failure and one for the recovery", async () => {
  const events = [];
  let status = 500;
  const url = await testSite().http(async (request, response) => {
    if (request.method === "GET") return response.writeHead(status).end('[{"n":1}]');
    events.push(JSON.parse((await request.toArray()).join("")).event);
    response.end();
  });
  const device = await startDevice({
    mode: "daemon",
    system: { env: { HUBWARD_SECRET_HOOK: "key-key" } },
    settings: { "pipelines.keep_runs": 2 },
  });
  const notify = { url, secret: `\${secret.hook}` };
  device.define("cleanup", [{ read_system: null }, { write: "t.system" }]);
  device.define("p", {
    retries: 2,
    backoff: "5ms",
    on_failure: { notify, run: "cleanup" },
    on_recovery: { notify },
    steps: [{ read_http: url }, { write: "t.out" }],
  });
  await device.run("p");
  const [dead] = await ended(device, "p");
  expect(dead).toMatchObject({ status: "failed", attempts: 3, error: { code: "http_failed" } });
  status = 404;
  expect(await device.run("p")).toMatchObject({ status: "failed", attempts: 1 });
  status = 200;
  await device.call(
    "POST",
    `/api/v1/runs/${(await device.call("POST", `/api/v1/runs/${dead.id.slice(0, 8)}/retry`)).id}/wait`,
  );
  await eventually("both hooks", () => events.length === 2);
  expect(events).toEqual(["failure", "recovery"]);
  expect(await ended(device, "cleanup")).toMatchObject([{ trigger: "hook", status: "succeeded" }]);
  expect(Number((await device.rows("t.system"))[0].memory_used_bytes)).toBeGreaterThan(0);
  for (let more = 0; more < 2; more++) await device.run("p");
  expect((await device.runs("p")).map((run) => run.status)).toEqual(["succeeded", "succeeded", "failed", "failed"]);
  expect((await device.ledgerRuns()).filter((run) => run.status === "failed")).toHaveLength(2);
});

test("a backfill runs each half-open interval, and leaves the cursor alone", async () => {
  const device = await startDevice();
  device.put(
    "in/a.csv",
    `time,n\n${["01T23:59:59", "02T00:00:00", "03T00:00:00", "04T00:00:00"].map((time, n) => `2026-03-${time},${n}\n`).join("")}`,
  );
  device.define("p", { schedule: "0 0 * * *", steps: copying({}, { derive: { day: `\${interval.start}` } }) });
  const { runs } = await device.call("POST", "/api/v1/pipelines/p/backfill", { from: "2026-03-02", to: "2026-03-04" });
  for (const id of runs) await device.call("POST", `/api/v1/runs/${id}/wait`);
  expect(await device.rows("t.out")).toMatchObject([
    { n: "1", day: "2026-03-02T00:00:00.000Z" },
    { n: "2", day: "2026-03-03T00:00:00.000Z" },
  ]);
  expect((await device.run("p")).steps[0].rows_out).toBe(4);
});
