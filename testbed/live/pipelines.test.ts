import dgram from "node:dgram";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { RunProcesses } from "../../src/pipeline/engine/processes.js";
import { frugal } from "../../src/platform/children/child.js";
import { realClock } from "../../src/platform/system/clock.js";
import { health, moment, pair, pipeline, through } from "../completeness/fixture.js";
import { useRealChildren } from "../harness/children.js";
import { childrenOf, eventually, freePort } from "../harness/processes.js";
import { askHub } from "../harness/sql.js";
import { startDevice } from "../pipelines/fixture.js";

const sourceOf = async (node, name = "p") => (await node.status()).pipelines.find((one) => one.name === name)?.source;
const isIn = (node, state, name) => eventually(state, async () => (await sourceOf(node, name))?.state === state);
const hasTaken = (node, frames, name) =>
  eventually(`${frames} frames`, async () => (await sourceOf(node, name)).frames >= frames);
const flush = (node) => node.node.gather(new AbortController().signal);

async function sendUdp(port, ...datagrams) {
  const socket = dgram.createSocket("udp4");
  for (const text of datagrams) await new Promise((sent) => socket.send(text, port, "127.0.0.1", sent));
  socket.close();
}

/** A device whose pipeline p listens on UDP, with these options and then these steps. */
async function listening(options, steps = [{ write: "t.out" }], settings = {}) {
  const port = await freePort();
  const device = await startDevice({ settings, mode: "daemon" });
  const define = (more, rest) => device.define("p", [{ read_socket: { url: `udp://:${port}`, ...more } }, ...rest]);
  define(options, steps);
  await isIn(device, "up");
  let sent = 0;
  async function send(...datagrams) {
    await sendUdp(port, ...datagrams);
    sent += datagrams.length;
    await hasTaken(device, sent);
  }
  return { device, define, send };
}

test("fixes from UDP become rows with their own time, and a bad sentence goes to quarantine alone", async () => {
  const { device, send } = await listening({ format: "nmea", sender: "from" });
  const fix = "$GPRMC,123519,A,4807.038,N,01131.000,E,022.4,084.4,230394,003.1,W*6A";
  await send(`${fix}\r\n${fix.replace("*6A", "*00")}\r\n`);
  expect((await device.call("POST", "/api/v1/pipelines/p/preview", {})).steps[0]).toMatchObject({
    rows_out: 1,
    rejected: 1,
  });
  await flush(device);
  expect(await device.rows("t.out")).toMatchObject([
    { time: expect.stringMatching(/^1994-03-23.12:35:19/), latitude: "48.1173", from: "127.0.0.1" },
  ]);
  expect(JSON.stringify(await device.rows("quarantine.p"))).toContain("checksum");
  expect((await sourceOf(device)).last_reading.text).toContain("$GPRMC");
});

test("an edit drops no frame, and lines that were quarantined are replayed with the time when they came", async () => {
  const { device, define, send } = await listening({ format: "csv", header: ["a"] });
  const before = Date.now();
  await send("1", "2,x");
  const after = Date.now();
  await flush(device);
  await send("3,y");
  define({ format: "csv", header: ["a", "b"] }, [{ write: "t.out" }]);
  await device.call("POST", "/api/v1/pipelines/p/replay", { wait: true });
  await send("4,z");
  await flush(device);
  const rows = await device.rows("t.out");
  expect(rows.map(({ a, b }) => `${a}${b ?? ""}`).sort()).toEqual(["1", "2x", "3y", "4z"]);
  const arrival = Date.parse(rows.find(({ a }) => a === "2").time);
  expect([arrival >= before, arrival <= after]).toEqual([true, true]);
});

test("frames wait through a failing step and a restart, and are stored once", async () => {
  const { device, define, send } = await listening({ format: "ndjson" }, [
    { filter: "absent > 0" },
    { write: "t.out" },
  ]);
  await send('{"n":1}', '{"n":2}');
  await flush(device);
  expect((await device.status()).pipelines[0].state).toBe("failing");
  await device.stop();
  define({ format: "ndjson" }, [{ write: "t.out" }]);
  await device.start();
  await eventually("the rows", async () => (await device.files("t.out")).length > 0);
  await device.start();
  await flush(device);
  expect(await device.column("t.out", "n")).toEqual(["1", "2"]);
});

test("a pipeline that is removed first stores what it had taken in", async () => {
  const { device, send } = await listening({ format: "line_protocol" });
  await send("pump v=1.5\nfan v=2.5");
  fs.rmSync(device.path("pipelines/p.yaml"));
  await eventually(
    "its end",
    async () => (await device.files("t.out")).length > 0 && !fs.existsSync(device.path("buffer/pipelines/p")),
  );
  expect(await device.rows("t.out")).toMatchObject([
    { _measurement: "pump", v: "1.5" },
    { _measurement: "fan", v: "2.5" },
  ]);
});

test("an urgent row is committed as it comes, without the wait that others have", async () => {
  const steps = [{ filter: "n > 1" }, { write: { table: "t.out", priority: "urgent" } }];
  const { device, send } = await listening({ format: "ndjson" }, steps, { "ingest.flush_age": "1h" });
  await send('{"n":1}', '{"n":2}');
  await eventually("the row", async () => (await device.files("t.out")).length > 0);
  expect(await device.column("t.out", "n")).toEqual(["2"]);
});

test("an urgent row does not wait for a step that holds rows until its run ends", async () => {
  const steps = [
    { filter: "n > 1" },
    { write: { table: "t.out", priority: "urgent" } },
    { sort: "n" },
    { write: "t.all" },
  ];
  const { device, send } = await listening({ format: "ndjson" }, steps, { "ingest.flush_age": "1h" });
  for (const n of [2, 3]) {
    await send(`{"n":${n}}`);
    await eventually("the row", async () => (await device.rows("t.out")).length === n - 1);
  }
  expect(await device.column("t.all", "n")).toEqual(["2", "3"]);
});

test("readings whose columns and types vary from one second to the next share a file", async () => {
  const steps = [{ write: "t.out" }, { alarm: "heat > 90" }, { write: { table: "t.alarms", priority: "urgent" } }];
  const options = { format: "ndjson", columns: { heat: "double" } };
  const { device, send } = await listening(options, steps, { "ingest.flush_age": "1h" });
  await flush(device);
  for (const line of ['{"a":1}', '{"b":"x","a":1.5}']) {
    const { buffered_bytes } = await sourceOf(device);
    await send(line);
    await eventually("the frame", async () => (await sourceOf(device)).buffered_bytes > buffered_bytes);
  }
  await flush(device);
  expect(await device.files("t.out")).toHaveLength(1);
  expect(await device.rows("t.out")).toMatchObject([
    { a: "1", b: null },
    { a: "1.5", b: "x" },
  ]);
});

test("the clock alone raises an alarm whose hold time runs out, and one for a sensor that has gone quiet", async () => {
  const alarm = { when: "v > 90", for: "1s", stale: "2s", by: "id" };
  const steps = [{ alarm }, { write: { table: "t.out", priority: "urgent" } }];
  const { device, send } = await listening({ format: "ndjson" }, steps);
  await send('{"id":"hot","v":95}', '{"id":"cool","v":20}');
  await eventually("both", async () => (await device.rows("t.out")).length === 2);
  expect(await device.rows("t.out")).toMatchObject([
    { id: "hot", v: "95", state: "raised", reason: "when" },
    { id: "cool", v: null, state: "raised", reason: "stale" },
  ]);
});

test("the hub is told of frames that wait, of a source that is away, and of what there was no room for", async () => {
  const { hub, spoke, site } = await pair({
    mode: "daemon",
    settings: { listen: "127.0.0.1:0", "ingest.max_buffer": "1kB" },
  });
  const port = await freePort();
  const instrument = net.createServer().listen(port, "127.0.0.1");
  site.onClose(() => instrument.close());
  pipeline(
    spoke,
    "p",
    JSON.stringify({ steps: [{ read_socket: { url: `tcp://:${port}`, format: "ndjson" } }, { write: "plant.pumps" }] }),
  );
  const sync = () => spoke.call("POST", "/api/v1/spoke-sync/run", {});
  const [first] = await once(instrument, "connection");
  first.write('{"n":1}\n');
  await hasTaken(spoke, 1);
  const early = await moment();
  await sync();
  expect(await through(hub, early)).toMatchObject({ data: [[1]], complete: true });

  instrument.close();
  first.end('{"n":2}\n{"n":3');
  await isIn(spoke, "down");
  const late = await moment();
  await sync();
  const waiting = await through(hub, late);
  expect(waiting).toMatchObject({ complete: false });
  expect(JSON.stringify(waiting)).toContain("does not hear its source");
  expect(JSON.stringify(await health(hub))).toContain("The source of pipeline p is down.");

  const [second] = await once(instrument.listen(port, "127.0.0.1"), "connection");
  onTestFinished(() => second.destroy());
  await spoke.call("POST", "/api/v1/pipelines/p/pause", {});
  second.write('{"n":4}\n'.repeat(100));
  await eventually("a full buffer", async () => (await sourceOf(spoke)).buffered_bytes > 1000);
  second.write('{"n":5}\n'.repeat(7));
  await eventually("the drop", async () => (await sourceOf(spoke)).dropped === 7);
  await spoke.call("POST", "/api/v1/pipelines/p/resume", {});
  const losses = async () => (await sync().then(() => askHub(hub, "SELECT reason, rows FROM hubward.gaps"))).data;
  await eventually("both gaps", async () => (await losses()).length === 2);
  expect(await losses()).toEqual(
    expect.arrayContaining([
      [expect.stringMatching(/ECONNREFUSED|closed/), null],
      [expect.stringContaining("no room"), 7],
    ]),
  );
  expect((await askHub(hub, "SELECT count(*)::INT FROM plant.pumps")).data).toEqual([[102]]);
});

const commandOf = (pid) => fs.readFileSync(`/proc/${pid}/cmdline`, "utf8");
const runProcesses = () => childrenOf(process.pid).filter((pid) => commandOf(pid).includes("engine/child"));

test("live pipelines share one process, and its death fails none of them and doubles no row", async () => {
  useRealChildren();
  const device = await startDevice({
    mode: "daemon",
    pipelines: { execute: undefined },
    settings: { "ingest.flush_age": "1h" },
  });
  const ports = { a: await freePort(), b: await freePort(), c: await freePort() };
  for (const [name, port] of Object.entries(ports)) {
    const source = { read_socket: { url: `udp://:${port}`, format: "ndjson" } };
    device.define(name, [
      source,
      { write: `t.${name}` },
      { filter: "n < 0" },
      { write: { table: "t.odd", priority: "urgent" } },
    ]);
  }
  for (const name of Object.keys(ports)) await isIn(device, "up", name);
  async function send(n) {
    for (const [name, port] of Object.entries(ports)) {
      await sendUdp(port, `{"n":${n}}`);
      await hasTaken(device, Math.abs(n), name);
    }
  }
  await send(-1);
  await eventually("three commits", async () => (await device.files("t.odd")).length === 3);
  await send(2);
  const processes = runProcesses();
  expect(processes).toHaveLength(1);
  process.kill(processes[0], "SIGKILL");
  await send(3);
  await flush(device);
  for (const name of Object.keys(ports)) expect(await device.column(`t.${name}`, "n")).toEqual(["-1", "2", "3"]);
  expect((await device.runs()).filter(({ status }) => status === "failed")).toEqual([]);
});

test.each([
  { kills: ["last commit", "question"], shares: true },
  { kills: ["question", "question"], shares: false },
])(
  "a live pipeline gets its own process only if two deaths in a row cut it short: $kills",
  async ({ kills, shares }) => {
    useRealChildren();
    const processes = new RunProcesses({ dir: ".", names: [] }, realClock);
    onTestFinished(() => processes.close());
    const isShared = [];
    function execute(task, daemon, signal) {
      if (task.kind !== "run") return processes.execute(task, daemon, signal);
      const turn = isShared.push(undefined) - 1;
      function reach(moment) {
        const [pid] = runProcesses();
        isShared[turn] = commandOf(pid).includes(frugal.nodeFlags[0]);
        if (kills[turn] === moment) process.kill(pid, "SIGKILL");
      }
      const ask = (...args) => daemon.ask(...args).finally(() => reach("question"));
      const commit = (what) => daemon.commit(what).finally(() => what.last && reach("last commit"));
      return processes.execute(task, { ...daemon, ask, commit }, signal);
    }
    const device = await startDevice({
      mode: "daemon",
      pipelines: { execute },
      settings: { "ingest.flush_age": "1h" },
    });
    const port = await freePort();
    device.define("a", [{ read_socket: { url: `udp://:${port}`, format: "ndjson" } }, { write: "t.a" }]);
    await isIn(device, "up", "a");
    for (const n of [1, 2]) {
      await sendUdp(port, `{"n":${n}}`);
      await hasTaken(device, n, "a");
      await flush(device);
    }
    expect(isShared.slice(0, 3)).toEqual([true, true, shares]);
    expect(await device.column("t.a", "n")).toEqual(["1", "2"]);
  },
);

test.each([
  [{ every: "1m" }, [], "takes no every"],
  [{}, [{ read_system: {} }, { write: "t.b" }], "can only be a join's lookup"],
])("a live pipeline with %j and %j is refused", async (settings, more, message) => {
  const device = await startDevice();
  device.define("p", { ...settings, steps: [{ read_socket: "udp://:10110" }, { write: "t.a" }, ...more] });
  await expect(device.run("p")).rejects.toThrow(message);
});
