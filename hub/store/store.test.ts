import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { realSystem } from "../../src/platform/system/system.js";
import { LocalStore } from "./local-store.js";

function directory() {
  const dir = fs.mkdtempSync(path.join(os.tmpdir(), "hubward-"));
  onTestFinished(() => fs.rmSync(dir, { recursive: true }));
  return dir;
}
const open = (dir) => LocalStore.open({ dir, system: realSystem, log: { warn() {} } });
const small = (location, text) => ({ location, content: { bytes: Buffer.from(text) } });
const read = (dir, location) => fs.readFileSync(path.join(dir, location), "utf8");

test("small files that a power cut tore or dropped come back from the journal", async () => {
  const dir = directory();
  await (await open(dir)).publish([small("data/s/a/1", "one"), small("data/s/b/2", "two"), small("data/s/3", "three")]);
  fs.writeFileSync(path.join(dir, "data/s/a/1"), "\0\0\0");
  fs.rmSync(path.join(dir, "data/s/b"), { recursive: true });
  const store = await open(dir);
  expect(["a/1", "b/2", "3"].map((name) => read(dir, `data/s/${name}`))).toEqual(["one", "two", "three"]);
  await store.close();
  expect(fs.readdirSync(path.join(dir, "state/journal"))).toEqual([]);
});

test("a removed file does not come back, and its empty folders go", async () => {
  const dir = directory();
  const store = await open(dir);
  await store.publish([small("data/s/a/1", "one")]);
  await store.remove(["data/s/a/1"]);
  await open(dir);
  expect(fs.readdirSync(path.join(dir, "data"))).toEqual([]);
});

test("an unknown file in the way is kept, and a name that cannot be had stops nothing else", async () => {
  const dir = directory();
  const store = await open(dir);
  await store.publish([small("data/s/x", "old"), small("data/s/d/1", "1")]);
  const faults = await store.publish([
    small("data/s/x", "new"),
    small("data/s/x/y", ""),
    small("data/s/d", ""),
    small("data/s/z", "z"),
  ]);
  expect(faults.map((fault) => fault?.code)).toEqual([undefined, "path_unusable", "path_unusable", undefined]);
  await open(dir);
  expect(read(dir, "data/s/x")).toBe("new");
  expect(read(dir, `orphans/${fs.readdirSync(path.join(dir, "orphans"))}/data/s/x`)).toBe("old");
});
