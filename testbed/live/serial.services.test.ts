import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { startCable } from "../services/serial-cable.js";
import { Collector } from "./instruments.js";

const send = (cable, text) =>
  fs.writeFileSync(cable.far, text, { flag: fs.constants.O_WRONLY | fs.constants.O_NOCTTY });

test("a port that is missing, unplugged and back gives whole lines only, and a gap", async () => {
  const cable = await startCable(testSite());
  await cable.unplug();
  const read_serial = { device: cable.near, baud: 4800, stop_bits: 2, format: "csv", header: ["kg"] };
  const collector = (await Collector.start()).read({ read_serial });
  await collector.complains(/No such file.*plugged in/);

  await cable.plug();
  await collector.isWell();
  expect(execFileSync("stty", ["-a", "-F", cable.near]).toString()).toMatch(/speed 4800 baud.* cstopb/s);
  send(cable, "3.5\r\n123.5\r\n124.5\r\n12");
  await collector.until("lines", ({ frames }) => frames === 3);
  await cable.unplug();
  await collector.until("an outage", ({ state }) => state === "down");

  await cable.plug();
  await collector.isWell();
  send(cable, "5.5\r\n126.5\r\n");
  await collector.until("lines", ({ frames }) => frames === 6);
  expect((await collector.rows()).map(({ kg }) => kg)).toEqual(["123.5", "124.5", "126.5"]);
  expect(await collector.device.column("quarantine.p", "reason")).toEqual(
    [/may lack its start/, /ended in the middle/, /may lack its start/].map((reason) => expect.stringMatching(reason)),
  );
  expect(await collector.gaps()).toContain("near cannot be read");
});

test("a first line that shows itself to be whole is kept, and the port outlasts a change of speed", async () => {
  const cable = await startCable(testSite());
  const collector = (await Collector.start()).read({ read_serial: { device: cable.near, format: "nmea" } });
  const fix = "$GPRMC,123519,A,4807.038,N,01131.000,E,022.4,084.4,230394,003.1,W*6A\r\n";
  await collector.isWell();
  send(cable, fix);
  await collector.until("a line", ({ frames }) => frames === 1);
  collector.read({ read_serial: { device: cable.near, format: "nmea", baud: 38_400 } });
  await collector.until("a new port", ({ frames, state }) => frames === 0 && state === "up");
  send(cable, fix.slice(1) + fix);
  await collector.until("lines", ({ frames }) => frames === 2);
  expect((await collector.rows()).map(({ latitude }) => latitude)).toEqual(["48.1173", "48.1173"]);
  expect(await collector.device.rows("quarantine.p")).toHaveLength(1);
});
