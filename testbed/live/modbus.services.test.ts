import fs from "node:fs";
import { expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { eventually } from "../harness/processes.js";
import { askHub } from "../harness/sql.js";
import { startModbus } from "../services/modbus.js";
import { startCable } from "../services/serial-cable.js";
import { Collector } from "./instruments.js";

async function connect(way, memory) {
  const cable = way === "a serial line" ? await startCable(testSite()) : undefined;
  const framing = way === "a serial server" ? "rtu" : undefined;
  const plc = await startModbus(testSite(), memory, { device: cable?.far, framing });
  return { plc, cable, place: cable ? { device: cable.near } : { url: plc.url, framing } };
}

test.each(["TCP", "a serial line", "a serial server"])("each table and type is read exactly over %s", async (way) => {
  const hr = { 0: [0xff85, 0x41b8, 0xcccd, 0x0002, 0x0001, 0xffff, 0xffff, 0xffff, 0xffff], 20: [0b100] };
  const ir = { 7: [0x4009, 0x21fb, 0x5444, 0x2d18] };
  const { plc, place } = await connect(way, { 1: { hr, ir, co: { 3: [0, 1] }, di: { 9: [1] } } });
  const registers = {
    outside: { address: 0, type: "int16", scale: 0.1, unit: "°C" },
    flow: { address: 1, type: "float32" },
    starts: { address: 3, type: "uint32", word_order: "little" },
    total: { address: 5, type: "uint64" },
    signed: { address: 5, type: "int64" },
    energy: { address: 5, type: "uint64", scale: 0.001 },
    tripped: { address: 20, bit: 2 },
    pi: { address: 7, table: "input", type: "float64" },
    off: { address: 3, table: "coil" },
    on: { address: 4, table: "coil" },
    door: { address: 9, table: "discrete" },
  };
  const read_modbus = { ...place, every: "100ms", timeout: "10s", registers, units: { flow: "l/min" } };
  const collector = (await Collector.start()).read({ read_modbus });
  await collector.more(2);
  expect((await collector.rows())[0]).toEqual({
    time: expect.any(String),
    ...{ outside: "-12.3", flow: "23.1", starts: "65538", pi: "3.141592653589793" },
    ...{ total: "18446744073709551615", signed: "-1", energy: "18446744073709551.615" },
    ...{ tripped: "true", off: "false", on: "true", door: "true" },
  });
  expect([...new Set(plc.requests())].sort()).toEqual(["1 1 3 2", "1 2 9 1", "1 3 0 9", "1 3 20 1", "1 4 7 4"]);
  expect(await collector.units()).toEqual({ outside: "°C", flow: "l/min" });
});

test("a dead unit and a refused register cost only themselves, and each is a gap once it is back", async () => {
  const { plc, place } = await connect("TCP", { 1: { hr: { 0: [10], 2: [12] } } });
  const read_modbus = { ...place, unit_id: [2, 1], every: "50ms", timeout: "500ms", registers: { a: 0, b: 1, c: 2 } };
  const collector = (await Collector.start()).read({ read_modbus });
  await collector.complains(/Unit 2 at .* does not answer/);
  await collector.complains(/Unit 1 refuses b, at holding 1: it has no such address/);
  await collector.more(3);
  expect((await collector.rows())[0]).toEqual({ time: expect.any(String), unit_id: "1", a: "10", c: "12" });
  expect(await collector.source()).toMatchObject({ state: "up" });

  plc.set({ 1: { hr: { 0: [10, 11, 12] } }, 2: { hr: { 0: [20, 21, 22] } } });
  await collector.until("b", ({ last_reading }) => last_reading.text.includes('"b":11'));
  expect(await collector.gaps()).toContain("refuses b");
  await plc.stop();
  await collector.until("an outage", ({ state }) => state === "down");
  await plc.start();
  await collector.isWell();
  expect(await collector.rows()).toContainEqual({ time: expect.any(String), unit_id: "2", a: "20", b: "21", c: "22" });
  expect((await collector.gaps()).split("\n")).toEqual(
    expect.arrayContaining([/Unit 2/, /cannot be read/].map((why) => expect.stringMatching(why))),
  );
});

test("a serial line goes on past a dead unit, and after it was unplugged", async () => {
  const { plc, cable, place } = await connect("a serial line", { 1: { hr: { 0: [10] } } });
  const read_modbus = { ...place, unit_id: [2, 1], every: "50ms", timeout: "500ms", registers: { a: 0 } };
  const collector = (await Collector.start()).read({ read_modbus });
  await collector.complains(/Unit 2/);
  await collector.more(3);
  await cable.unplug();
  await plc.stop();
  await collector.complains(/plugged in/);
  await cable.plug();
  await plc.start();
  await collector.more(3);
  expect(new Set((await collector.rows()).map(({ unit_id, a }) => `${unit_id} ${a}`))).toEqual(new Set(["1 10"]));
});

test("the plant example stores a boiler's readings, and its alarm reaches the hub unasked", async () => {
  const example = (file) => fs.readFileSync(new URL(`../../docs/examples/plant/${file}`, import.meta.url), "utf8");
  const boiler = (tenths) => ({ 1: { hr: { 0: [tenths, 0xff85, 0x3fe6, 0x6666, 1, 0] }, co: { 0: [1] } } });
  const plc = await startModbus(testSite(), boiler(961));
  const collector = await Collector.start();
  const { device, hub } = collector;
  device.put("maps/boiler.csv", example("boiler.csv"));
  device.define("p", example("boiler.yaml").replace("tcp://192.168.1.10:502", plc.url));
  const alarms = async () =>
    (await askHub(hub, "SELECT state, flow_temperature FROM plant.alarms ORDER BY time").catch(() => ({}))).data ?? [];
  await eventually("the alarm", async () => (await alarms()).length > 0);
  plc.set(boiler(880));
  await eventually("its end", async () => (await alarms()).length > 1);
  expect(await alarms()).toEqual([
    ["raised", 96.1],
    ["cleared", 88],
  ]);
  expect(await collector.ask("SELECT DISTINCT outside_temperature, pressure, heat, burner FROM plant.boiler")).toEqual([
    [-12.3, 1.8, 655.36, true],
  ]);
  expect(await collector.units("plant.boiler")).toMatchObject({ pressure: "bar", heat: "kWh" });

  device.put("maps/boiler.csv", `${example("boiler.csv")}raw,40002,int61\n`);
  await collector.complains(/boiler.csv: line 7: the type int61/);
  await collector.more(1);
  device.put("maps/boiler.csv", `${example("boiler.csv")}raw,40002,int16\n`);
  await collector.until("the new register", ({ last_reading }) => last_reading.text.includes('"raw":-123'));
  await collector.isWell();
});
