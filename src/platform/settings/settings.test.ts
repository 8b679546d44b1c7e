import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { realSystem } from "../system/system.js";
import { Secrets } from "./secrets.js";
import { changeSetting, loadSettings, showSettings } from "./settings.js";
import { duration, rate, size } from "./units.js";

const schema = z.strictObject({
  name: z.string(),
  box: z
    .strictObject({
      wait: duration.prefault("5s"),
      on: z.boolean().default(false),
      dirs: z.array(z.string()).default([]),
    })
    .prefault({}),
});

function directory(yaml) {
  const dir = fs.mkdtempSync(path.join(os.tmpdir(), "hubward-"));
  onTestFinished(() => fs.rmSync(dir, { recursive: true }));
  fs.writeFileSync(path.join(dir, "hubward.yaml"), yaml);
  return dir;
}

test("the environment overrides the file, by each setting's own type", () => {
  const env = { HUBWARD_NAME: "007", HUBWARD_BOX_WAIT: "2m", HUBWARD_BOX_ON: "true", HUBWARD_BOX_DIRS: "/a, /b" };
  expect(loadSettings(directory("name: x\nbox:\n"), schema, env)).toEqual({
    name: "007",
    box: { wait: 120_000, on: true, dirs: ["/a", "/b"] },
  });
});

test.each([
  ["name: x\nnmae: y", {}, 'Unrecognized key: "nmae"'],
  ["name: x\nbox:\n  wait: 5", {}, "box.wait: must be a number with a unit"],
  ["name: x\n  box: [", {}, /line \d/],
  ["name: x", { HUBWARD_BOX_ON: "maybe" }, "HUBWARD_BOX_ON"],
  ["", {}, "holds no settings"],
])("%j is refused by its cause", (yaml, env, cause) => {
  expect(() => loadSettings(directory(yaml), schema, env)).toThrow(cause);
});

test("a secret in the file is refused without being repeated", () => {
  const load = () => loadSettings(directory("name: x\nbox:\n  token: hunter2"), schema, {});
  expect(load).toThrow("box.token is a secret");
  expect(load).not.toThrow("hunter2");
});

test("a change keeps comments, and a bad one changes nothing", async () => {
  const dir = directory("# mine\nname: x\n");
  await changeSetting(realSystem.disk, dir, schema, "box.on", "true");
  await expect(changeSetting(realSystem.disk, dir, schema, "box.wait", "soon")).rejects.toThrow("box.wait");
  await expect(changeSetting(realSystem.disk, dir, schema, "box.nope", "1")).rejects.toThrow("no setting box.nope");
  expect(fs.readFileSync(path.join(dir, "hubward.yaml"), "utf8")).toBe("# mine\nname: x\nbox:\n  on: true\n");
  expect(showSettings(dir, schema, {})).toEqual({ name: "x", box: { wait: "5s", on: true, dirs: [] } });
});

test("units read as people write them", () => {
  expect(["5MB", "5 mb", "1.5KiB", 42].map((text) => size.parse(text))).toEqual([5e6, 5e6, 1536, 42]);
  expect(["64kbit/s", "2 MB/s"].map((text) => rate.parse(text))).toEqual([8000, 2e6]);
  expect(rate.safeParse("2Mb/s").error?.message).toContain("Mbit/s or MB/s");
  expect([0, "30d"].map((text) => duration.parse(text))).toEqual([0, 2_592_000_000]);
});

test("a secret comes from the environment, a credential or a private file, in that order", async () => {
  const dir = directory("");
  fs.writeFileSync(path.join(dir, "b"), "from systemd\n");
  const secrets = new Secrets(dir, {
    ...realSystem,
    env: { HUBWARD_SECRET_A: "from env", CREDENTIALS_DIRECTORY: dir },
  });
  await secrets.store({ a: "1", b: "2", c: "003" });
  expect(["a", "b", "c", "d"].map((name) => secrets.find(name))).toEqual([
    "from env",
    "from systemd",
    "003",
    undefined,
  ]);
  fs.chmodSync(secrets.file, 0o644);
  expect(() => secrets.find("c")).toThrow("Others can read");
});
