import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { sha256 } from "../../protocol/crypto.js";
import { realSystem } from "../../src/system/system.js";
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

test("slices in any order, overlapping, side by side and across restarts, make the whole file", async () => {
  const dir = directory();
  const bytes = Buffer.from(Array.from({ length: 1000 }, (_, index) => (index * 7) % 251));
  const slices = fc.array(fc.record({ from: fc.nat(999), length: fc.nat(400), restart: fc.boolean() }), {
    maxLength: 6,
  });
  let run = 0;
  await fc.assert(
    fc.asyncProperty(slices, async (extra) => {
      const upload = { spoke: "s", path: `f${run++}`, sha256: sha256(bytes) };
      let { staging } = await open(dir);
      const write = (from, to) => staging.write(upload, from, [bytes.subarray(from, to)]);
      for (const { from, length, restart } of extra) {
        await write(from, from + length);
        if (restart) ({ staging } = await open(dir));
      }
      await Promise.all([write(700, 1000), write(300, 700), write(0, 300)]);
      expect(Object.values(await staging.list("s"))).toEqual([[[0, 999]]]);
      expect(fs.readFileSync((await staging.finish(upload, 1000)).file)).toEqual(bytes);
      expect(await staging.list("s")).toEqual({});
    }),
    { seed: 3, numRuns: 25 },
  );
});

test("wrong bytes are dropped, and stale uploads are swept", async () => {
  const { staging } = await open(directory());
  const upload = { spoke: "s", path: "f", sha256: sha256("right") };
  await staging.write(upload, 0, [Buffer.from("wr")]);
  expect(await staging.finish(upload, 5)).toBeUndefined();
  await staging.write(upload, 2, [Buffer.from("ong")]);
  expect(await staging.finish(upload, 5)).toBe("mismatch");
  await staging.write(upload, 0, [Buffer.from("ri")]);
  expect(await staging.sweep(Date.now() - 60_000)).toBe(0);
  expect(await staging.sweep(Date.now() + 60_000)).toBe(1);
  expect(await staging.length(upload)).toBe(0);
});
