import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { ackFrom, exportTo, fleet, importFrom } from "../courier/fixture.js";
import { command, commandJson } from "../harness/commands.js";
import { noise } from "../harness/fixture.js";
import { putFile } from "../harness/site.js";
import { numbers, Plant, valuesOn } from "../reruns/fixture.js";
import { Device, Maker } from "../upgrade/device.js";
import { deploy, states } from "./fixture.js";

test("an offline spoke takes settings, a file, a rerun and an upgrade from one drive, and answers on the next", async () => {
  const { site, hub, drive, addSpoke } = await fleet();
  const maker = await Maker.create(site);
  const first = await maker.release("1.0-1");
  const device = await Device.create(site, maker, first);
  const allowed = { "deploy.allow": ["settings", "files", "logs", "upgrade"], "deploy.dirs": [site.path("logs")] };
  const spoke = await addSpoke("buoy", {
    system: { env: device.env },
    settings: { ...allowed, "sync.enabled": false },
  });
  const plant = new Plant({ site, hub, spoke });
  const order = (...args) => commandJson(hub.dir, [...args, "--spoke", "buoy"]);
  const pumps = (...steps) =>
    `steps:\n${[plant.source, ...steps, "write: plant.pumps"].map((step) => `  - ${step}\n`).join("")}`;
  async function toShore(name) {
    await exportTo(spoke, drive(name), { seal: true });
    await importFrom(hub, drive(name));
  }
  await deploy(hub, "pumps", pumps("filter: n % 2 = 0"), { spokes: ["buoy"] });
  await toShore("first");
  await ackFrom(spoke, drive("first"));
  await plant.read("a.csv", 0, 6);
  await toShore("second");
  expect(await valuesOn(hub)).toEqual([0, 2, 4]);

  const model = noise(300_000, 7);
  await order("deploy", putFile(site.path("room.yaml"), "settings:\n  storage:\n    quota: 2GB\n"));
  await order("send", putFile(site.path("model.onnx"), model));
  await order("deploy", putFile(site.path("pumps.yaml"), pumps()));
  await order("rerun", "pumps", "--of-version", "1");
  await order("ask", "status");
  await order("upgrade", await maker.release("1.1-1"), "--base", first);
  await importFrom(hub, drive("second")).catch((fault) => expect(fault.code).toBe("already_imported"));
  await ackFrom(spoke, drive("second"));
  await device.upgrade(spoke);
  expect(device.version).toBe("1.1-1");
  expect(fs.readFileSync(path.join(spoke.dir, "inbox/model.onnx")).equals(model)).toBe(true);
  expect(await spoke.status()).toMatchObject({ storage: { quota_bytes: 2e9 } });
  expect(Object.values(await states(hub))).toEqual(Array(6).fill("waiting"));

  await toShore("third");
  expect(Object.values(await states(hub))).toEqual(Array(6).fill("applied"));
  expect(await valuesOn(hub)).toEqual(numbers(0, 6));
  expect((await command(hub.dir, ["ask", "status", "--spoke", "buoy", "--answer"])).stdout).toMatch(/^spoke buoy/);
});
