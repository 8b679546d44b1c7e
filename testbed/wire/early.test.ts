import fs from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { Hashing } from "../../src/delivery/hashing.js";
import { hashFile } from "../../src/platform/system/hash-file.js";
import { noise } from "../harness/fixture.js";
import { eventually } from "../harness/processes.js";
import { pair } from "./fixture.js";

/** Holds the hashing of a large file after its first 4 MiB, so that no test depends on which is quicker. */
function holdHashing() {
  const { run } = Hashing.prototype;
  let open = () => {};
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  async function held(file, onBytes) {
    onBytes(4 << 20);
    await opened;
    return hashFile(file);
  }
  const spy = vi.spyOn(Hashing.prototype, "run").mockImplementation(function (isUnchanged) {
    spy.mockRestore();
    return run.call(this, isUnchanged, held);
  });
  onTestFinished(() => {
    spy.mockRestore();
    open();
  });
  return open;
}

const video = Buffer.alloc(65 << 20, noise(1 << 20));

async function begin(options) {
  const all = await pair(options);
  const open = holdHashing();
  const { staging } = all.hub.node.store;
  const written = vi.spyOn(staging, "write");
  const file = all.spoke.put("video.bin", video);
  const syncing = all.spoke.sync();
  const staged = () => eventually("early bytes", async () => (await staging.bytes()) >= 4 << 20);
  return { ...all, open, file, syncing, staging, staged, written };
}

test("a large file's start crosses while it is hashed, counts as used, and is not sent again", async () => {
  const { hub, link, open, syncing, staging, staged, written } = await begin();
  await staged();
  expect((await hub.status()).storage.used_bytes).toBe(4 << 20);
  expect(fs.existsSync(hub.data("ship-1/video.bin"))).toBe(false);
  open();
  expect(await syncing).toMatchObject({ sent: 1, failed: 0 });
  expect(written.mock.calls[0][1]).toBe(4 << 20);
  expect(link.bytes).toBeLessThan(video.length + 100_000);
  expect(fs.readFileSync(hub.data("ship-1/video.bin")).equals(video)).toBe(true);
  expect(await staging.bytes()).toBe(0);
});

test("the early bytes of a file that changes are dropped", async () => {
  const { spoke, hub, open, syncing, staging, staged } = await begin();
  await staged();
  spoke.put("video.bin", "shorter");
  open();
  await syncing;
  expect(fs.readFileSync(hub.data("ship-1/video.bin"), "utf8")).toBe("shorter");
  expect(await staging.bytes()).toBe(0);
});

test("a hub offers to take no early bytes of a file that it would not keep", async () => {
  for (const settings of [{ "storage.quota": "1MB" }, { "receive.max_artifact": "1MB" }]) {
    const { spoke, open, syncing, staging } = await begin({ hub: { settings } });
    const early = vi.spyOn(staging, "writeEarly");
    await eventually("the answer", async () => spoke.node.uplink.health.last_contact_at);
    fs.rmSync(spoke.data("video.bin"));
    open();
    await syncing;
    expect(early).not.toHaveBeenCalled();
  }
});
