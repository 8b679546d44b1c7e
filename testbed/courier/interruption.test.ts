import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { type Disk, realDisk } from "../../src/platform/system/disk.js";
import { noise } from "../harness/fixture.js";
import { ackFrom, differing, exportTo, filesUnder, fleet, flip, importFrom, putAll } from "./fixture.js";

/** A disk whose writes to files with `part` in their path go through `onWrite`. */
function diskWith(part: string, onWrite: (file: string, chunk: Uint8Array) => Uint8Array): Disk {
  return {
    ...realDisk,
    async open(file, flags, mode) {
      const handle = await realDisk.open(file, flags, mode);
      if (!file.includes(part)) return handle;
      return { ...handle, write: async (...chunks) => handle.write(...chunks.map((chunk) => onWrite(file, chunk))) };
    },
  };
}

const failure = (code) => Object.assign(new Error(code), { code });
const files = Object.fromEntries(
  [100_000, 700_000, 90_000, 80_000].map((size, n) => [`f${n}.parquet`, noise(size, n)]),
);

test.each([
  ["pack-0002", "ENOSPC", "drive_full", {}],
  ["pack-0003", "EIO", "drive_gone", { seal: true }],
  ["manifest", "EIO", "drive_gone", {}],
  ["manifest", "ENOSPC", "drive_full", { format: "arc" }],
])("an export that fails at %s with %s is recognised, and continues", async (name, errno, code, options) => {
  let failing = true;
  const written = new Set<string>();
  const disk = diskWith("media", (file, chunk) => {
    if (failing && file.includes(name)) throw failure(errno);
    written.add(path.basename(file));
    return chunk;
  });
  const { hub, spoke, drive } = await fleet({
    spoke: { system: { disk }, settings: { "bundles.pack_size": "256KiB" } },
  });
  putAll(spoke, files);
  await expect(exportTo(spoke, drive(), options)).rejects.toMatchObject({ code, retryable: true });
  expect(await spoke.status()).toMatchObject({ pending: 4, exported: 0 });
  await expect(importFrom(hub, drive())).rejects.toMatchObject({ code: "unfinished_bundle", exitCode: 3 });

  const first = [...written].filter((file) => /^(pack-|f\d)/.test(file));
  failing = false;
  written.clear();
  expect(await exportTo(await spoke.start(), drive(), options)).toMatchObject({
    resumed: true,
    files: 4,
    bytes: 970_000,
  });
  expect(first.length).toBeGreaterThan(0);
  expect(first.filter((file) => written.has(file))).toEqual([]);
  expect(await importFrom(hub, drive())).toMatchObject({ committed: 4, bundles: [{}] });
  expect(differing(hub, "ship", files)).toEqual([]);
  expect(await ackFrom(spoke, drive())).toMatchObject({ synced: 4 });
});

test("a pack that was torn when the drive was pulled out is written again", async () => {
  let failing = true;
  const disk = diskWith("manifest", (_, chunk) => {
    if (failing) throw failure("EIO");
    return chunk;
  });
  const { hub, spoke, drive } = await fleet({
    spoke: { system: { disk }, settings: { "bundles.pack_size": "256KiB" } },
  });
  putAll(spoke, files);
  await expect(exportTo(spoke, drive())).rejects.toThrow();
  failing = false;
  flip(path.join(drive(), filesUnder(drive()).find((name) => name.endsWith("pack-0003.tar")) ?? ""), 5000);
  await exportTo(spoke, drive());
  await importFrom(hub, drive());
  expect(differing(hub, "ship", files)).toEqual([]);
});

test("a drive that stores other bytes than it was given is found out by reading back", async () => {
  const disk = diskWith("pack-0001", (_, chunk) => Buffer.from(chunk).fill(7, 2000, 2001));
  const { spoke, drive } = await fleet({ spoke: { system: { disk } } });
  spoke.put("a", Buffer.alloc(5000));
  await expect(exportTo(spoke, drive())).rejects.toMatchObject({ code: "bad_drive", exitCode: 3 });
  expect(await spoke.status()).toMatchObject({ pending: 1, exported: 0 });
  expect(filesUnder(drive()).join()).not.toContain("manifest");
});

test("a bundle that comes back cut short is replaced", async () => {
  const { hub, spoke, drive } = await fleet();
  putAll(spoke, files);
  const { dir, bundle_id } = await exportTo(spoke, drive());
  fs.truncateSync(path.join(dir, "pack-0001.tar"), 1000);
  expect(await exportTo(spoke, drive())).toMatchObject({ cleared: [bundle_id], files: 4 });
  expect(await importFrom(hub, drive())).toMatchObject({ committed: 4 });
});

test("what is committed is what was verified, even if the drive changes in between", async () => {
  let onCommit = () => {};
  const disk: Disk = {
    ...realDisk,
    rename(from, to) {
      onCommit();
      return realDisk.rename(from, to);
    },
  };
  const { hub, spoke, drive } = await fleet({ hub: { system: { disk } } });
  const large = { a: noise(5_000_000), b: noise(5_000_000, 1), c: "small" };
  putAll(spoke, large);
  const pack = path.join((await exportTo(spoke, drive())).dir, "pack-0001.tar");
  onCommit = () => fs.writeFileSync(pack, Buffer.alloc(fs.statSync(pack).size));
  await importFrom(hub, drive());
  expect(fs.readFileSync(pack).some(Boolean)).toBe(false);
  expect(differing(hub, "ship", large)).toEqual([]);
});

test("an import that fails while committing gives no ack, and the next one finishes it", async () => {
  let renames = Number.POSITIVE_INFINITY;
  const disk: Disk = {
    ...realDisk,
    rename: (from, to) => (renames-- > 0 ? realDisk.rename(from, to) : Promise.reject(failure("ENOSPC"))),
  };
  const { hub, spoke, drive } = await fleet({ hub: { system: { disk } } });
  const large = { a: noise(5_000_000), b: noise(5_000_000, 1) };
  putAll(spoke, large);
  await exportTo(spoke, drive());
  renames = 1;
  await expect(importFrom(hub, drive())).rejects.toMatchObject({ code: "disk_full" });
  expect(await ackFrom(spoke, drive())).toMatchObject({ applied: false });
  renames = Number.POSITIVE_INFINITY;
  expect(await importFrom(hub, drive())).toMatchObject({ committed: 1, already_present: 1 });
  expect(differing(hub, "ship", large)).toEqual([]);
});

test("the same bundle is not imported twice at once", async () => {
  const { hub, spoke, drive } = await fleet();
  putAll(spoke, files);
  await exportTo(spoke, drive());
  const replies = await Promise.all([1, 2].map(() => hub.fetch("POST", "/api/v1/bundle-import", { path: drive() })));
  expect(replies.map(({ status }) => status).sort()).toEqual([200, 409]);
});

test("an ack that cannot be written is a warning that names --ack-to", async () => {
  const disk = diskWith("ack.txt", () => {
    throw failure("EROFS");
  });
  const { hub, spoke, drive } = await fleet({ hub: { system: { disk } } });
  spoke.put("a", "1");
  await exportTo(spoke, drive());
  expect(await importFrom(hub, drive())).toMatchObject({
    committed: 1,
    warnings: [expect.stringContaining("--ack-to")],
  });
});
