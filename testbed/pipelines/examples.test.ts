import dgram from "node:dgram";
import fs from "node:fs";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { hasShared, shared, testSite } from "../harness/fixture.js";
import { eventually, freePort } from "../harness/processes.js";
import { startDevice } from "./fixture.js";

const example = (file) => fs.readFileSync(new URL(`../../docs/examples/${file}`, import.meta.url), "utf8");

test.skipIf(!hasShared)("downsampling the NAB machine temperatures, with a range check", async () => {
  const device = await startDevice();
  device.define("temperatures", example("temperatures/temperatures.yaml"));
  const text = fs.readFileSync(`${shared}/data/nab/machine_temperature_system_failure.csv`, "utf8");
  // It arrives in two parts, cut inside a line and an hour.
  for (const part of [text.slice(0, 300_010), text.slice(300_010)]) {
    device.put("incoming/machine_temperature.csv", part, { append: true, settled: false });
    expect((await device.run("temperatures")).status).toBe("succeeded");
  }

  const readings = text
    .trim()
    .split("\n")
    .slice(1)
    .map((line) => line.split(","));
  const hours = new Map();
  for (const [time, value] of readings.filter(([, value]) => value >= 20)) {
    const hour = `${time.slice(0, 13).replace(" ", "T")}:00:00Z`;
    hours.set(hour, [...(hours.get(hour) ?? []), (value - 32) / 1.8]);
  }
  const stored = await device.rows("plant.temperature_hourly");
  // The last hour is still open.
  expect(stored.map(({ time }) => time)).toEqual([...hours.keys()].slice(0, -1));
  for (const { time, readings, mean, low, high } of stored) {
    const values = hours.get(time);
    expect([readings, low, high].map(Number)).toEqual([values.length, Math.min(...values), Math.max(...values)]);
    expect(Number(mean)).toBeCloseTo(values.reduce((a, b) => a + b) / values.length, 9);
  }
  const tooCold = readings.filter(([, value]) => value < 20);
  expect(tooCold.length).toBeGreaterThan(0);
  expect(await device.column("quarantine.temperatures", "reason")).toEqual(
    tooCold.map(([, value]) => `range value 20..120: value is ${Number(value)}`),
  );
});

test("a rotating log", async () => {
  const device = await startDevice();
  device.define("controller", example("rotating-log/controller.yaml"));
  const first = "2026-07-01 12:00:00 INFO  started\n2026-07-01 12:00:01 WARN  pressure low\n";
  device.put("logs/controller.log", first);
  await device.run("controller");
  device.put(
    "logs/controller.log.1.gz",
    gzipSync(`${first}2026-07-01 12:00:02 ERROR pump 2 stopped\n    at valve.c:12\n`),
  );
  device.put("logs/controller.log", "2026-12-01 12:00:00 WARN  pressure high\n");
  await device.run("controller");
  expect(await device.rows("controller.warnings")).toEqual([
    { time: "2026-07-01T10:00:01Z", level: "WARN", message: "pressure low" },
    { time: "2026-12-01T11:00:00Z", level: "WARN", message: "pressure high" },
  ]);
  expect(await device.column("controller.errors", "message")).toEqual(["pump 2 stopped"]);
  expect(await device.column("quarantine.controller", "row")).toEqual(['{"_line":"    at valve.c:12"}']);
});

test("a paged API joined to a lookup file", async () => {
  const meters = ["007", "012", "099", "007", "012"];
  let available = 3;
  let isBusy = true;
  const url = await testSite().http((request, response) => {
    if (request.headers.authorization !== "Bearer hunter2-hunter2") return response.writeHead(401).end();
    const query = new URL(request.url, url).searchParams;
    if (query.has("cursor") && isBusy) {
      isBusy = false;
      return response.writeHead(429, { "retry-after": "0" }).end();
    }
    const start = Number(query.get("cursor") ?? query.get("after_id") ?? 0);
    const all = meters
      .slice(0, available)
      .map((meter, at) => ({ id: at + 1, meter, kwh: at + 0.5, taken_at: 1_772_000_000 + at }));
    response.end(
      JSON.stringify({ data: all.slice(start, start + 2), next_cursor: start + 2 < available ? `${start + 2}` : null }),
    );
  });
  const device = await startDevice({
    system: { env: { GATEWAY_URL: url, HUBWARD_SECRET_GATEWAY_TOKEN: "hunter2-hunter2" } },
  });
  device.define("meters", example("paged-api/meters.yaml"));
  device.put("lookups/meters.csv", example("paged-api/meters.csv"));
  await device.run("meters");
  available = 5;
  await device.run("meters");
  await device.run("meters");
  const rows = await device.rows("energy.readings");
  expect(rows[0]).toEqual({ time: "2026-02-25T06:13:20Z", meter: "007", site: "Engine room", kwh: "0.5" });
  expect(rows.map(({ site }) => site)).toEqual(["Engine room", "Galley", null, "Engine room", "Galley"]);
  expect(isBusy).toBe(false);
  const recorded = JSON.stringify([await device.ledgerRuns(), await device.runs()]);
  expect(recorded).toContain("GATEWAY_URL}/readings");
  expect(recorded).not.toMatch(/hunter2|127\.0\.0\.1/);
});

test("a vessel's track and shallow-water alarm, from NMEA over UDP", async () => {
  const [device, port] = [await startDevice({ mode: "daemon" }), await freePort()];
  device.define("vessel", example("vessel/vessel.yaml").replace("0.0.0.0:10110", `127.0.0.1:${port}`));
  const source = async () => (await device.status()).pipelines[0]?.source;
  await eventually("the source", async () => (await source())?.state === "up");
  const socket = dgram.createSocket("udp4");
  onTestFinished(() => socket.close());
  async function send(...lines) {
    const { frames } = await source();
    socket.send(`${lines.join("\r\n")}\r\n`, port, "127.0.0.1");
    await eventually("the datagram", async () => (await source()).frames > frames);
    await device.node.gather(new AbortController().signal);
  }
  // At first there is no fix, and the sounder is off.
  await send(sentence("GPRMC,123518.50,V,,,,,,,230326,,"));
  expect((await device.runs()).filter(({ status }) => status === "failed")).toEqual([]);
  await send(
    sentence("GPRMC,123519.50,A,4807.038,N,01131.000,W,022.4,084.4,230326,,"),
    sentence("GPRMC,123520.50,A,4807.039,N,01131.000,W,022.4,084.4,230326,,"),
    sentence("GPRMC,123522.50,A,4807.100,N,01131.000,W,022.4,084.4,230326,,").replace("4807", "9807"),
    sentence("GNRMC,123523.50,A,4807.200,S,01131.000,W,0,084.4,230326,,"),
    ...[9, 4.5, 5.5, 4, 6.5].map((depth) => sentence(`SDDPT,${depth},0.5`)),
  );
  expect(await device.rows("vessel.positions")).toMatchObject([
    { time: "2026-03-23T12:35:19.500Z", latitude: "48.1173", speed_knots: "22.4" },
    { time: "2026-03-23T12:35:23.500Z", latitude: "-48.12", speed_knots: "0" },
  ]);
  expect(await device.rows("vessel.alarms")).toMatchObject([
    { depth_m: "4.5", state: "raised" },
    { depth_m: "6.5", state: "cleared" },
  ]);
  expect(await device.column("quarantine.vessel", "reason")).toEqual([expect.stringContaining("checksum")]);
});

function sentence(body) {
  return `$${body}*${Buffer.from(body)
    .reduce((sum, byte) => sum ^ byte)
    .toString(16)
    .padStart(2, "0")}`;
}
