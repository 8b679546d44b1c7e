import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { signedManifest, sumsOf } from "../../protocol/bundle/manifest.js";
import { SigningKey, sha256 } from "../../protocol/crypto.js";
import { headerOf } from "../../protocol/tar.js";
import { noise } from "../harness/fixture.js";
import { startHub } from "../harness/nodes.js";
import { ackFrom, exportTo, filesUnder, fleet, flip, forEachFlip, importFrom, leftovers, putAll } from "./fixture.js";

async function expectUntouched(hub) {
  expect([...filesUnder(hub.data()), ...leftovers(hub)]).toEqual([]);
  expect(await hub.status()).toMatchObject({ spokes: [{ declared: 0 }] });
}

test.each([false, true])("any one flipped byte of a bundle or an ack is refused (sealed: %s)", async (seal) => {
  const { hub, spoke, drive } = await fleet({ hub: { mode: "command" } });
  putAll(spoke, { "a/b.csv": "1,2,3", c: noise(600) });
  const { dir } = await exportTo(spoke, drive(), { seal });
  expect(filesUnder(dir)).toHaveLength(4);
  for (const name of filesUnder(dir)) {
    await forEachFlip(path.join(dir, name), 80, async (where) => {
      const outcome = await importFrom(hub, drive()).catch((error) => error);
      expect(outcome, where).toMatchObject({
        exitCode: 3,
        status: 422,
        message: expect.stringContaining(path.join(dir, name)),
      });
    });
  }
  await expectUntouched(hub);

  const ack = (await importFrom(hub, drive())).bundles[0]?.ack ?? "";
  await forEachFlip(ack, 120, async (where) => {
    const outcome = await ackFrom(spoke, drive()).catch((error) => error);
    expect(outcome, where).toMatchObject({ exitCode: 3, message: expect.stringContaining(ack) });
  });
  expect(await spoke.status()).toMatchObject({ synced: 0, exported: 2 });
  expect(await ackFrom(spoke, drive())).toMatchObject({ synced: 2 });
});

test("damage in the last pack keeps the earlier ones, and parts of files, out of storage too", async () => {
  const { hub, spoke, drive } = await fleet({ spoke: { settings: { "bundles.pack_size": "512KiB" } } });
  spoke.put("spanning", noise(9_000_000), new Date(0));
  putAll(spoke, { small: "x", large: noise(400_000) });
  const { dir } = await exportTo(spoke, drive(), { max_size: "3MB" });
  const last = filesUnder(dir).at(-1) ?? "";
  flip(path.join(dir, last), 3000);
  await expect(importFrom(hub, drive())).rejects.toMatchObject({ exitCode: 3, details: { file: last } });
  await expectUntouched(hub);
  expect(await hub.node.registry.get("ship")).toMatchObject({ public_key: null });
  flip(path.join(dir, last), 3000);
  expect(await importFrom(hub, drive())).toMatchObject({ committed: 2, partial: 1 });
});

test("a missing, short, long, linked or undeclared file is refused by name, and a corrected drive imports", async () => {
  const { hub, spoke, drive } = await fleet();
  spoke.put("a", "1");
  const { dir } = await exportTo(spoke, drive());
  const good = drive("good");
  fs.cpSync(dir, good, { recursive: true });
  const link = (file) => {
    fs.rmSync(file);
    fs.symlinkSync(path.join(good, path.basename(file)), file);
  };
  const harms: [string, (file: string) => void][] = [
    ["pack-0001.tar", fs.rmSync],
    ["pack-0001.tar", (file) => fs.truncateSync(file, 1024)],
    ["pack-0001.tar", (file) => fs.appendFileSync(file, Buffer.alloc(512))],
    ["pack-0001.tar", link],
    ["manifest.txt", link],
    ["manifest.txt", fs.rmSync],
    ["manifest.txt", (file) => fs.truncateSync(file, 100)],
    ["manifest.txt", (file) => fs.truncateSync(file, 1 << 30)],
    ["SHA256SUMS", fs.rmSync],
    ["entries.jsonl", fs.rmSync],
    ["pack-0002.tar", (file) => fs.writeFileSync(file, "")],
    ["autorun.exe", (file) => fs.writeFileSync(file, "MZ")],
    ["folder", (file) => fs.mkdirSync(file)],
  ];
  for (const [file, harm] of harms) {
    harm(path.join(dir, file));
    await expect(importFrom(hub, drive()), file).rejects.toMatchObject({
      status: 422,
      details: { file, imported: false },
    });
    fs.rmSync(dir, { recursive: true });
    fs.cpSync(good, dir, { recursive: true });
  }
  await expectUntouched(hub);
  expect(await importFrom(hub, drive())).toMatchObject({ committed: 1 });
});

const member = (name, content) =>
  Buffer.concat([headerOf(name, content.length), Buffer.from(content), Buffer.alloc(-content.length & 511)]);

/** Type 1 is a hard link, and 2 a symbolic one. */
function linkMember(name, type) {
  const block = headerOf(name, 0).fill(" ", 148, 156);
  block.write(`${type}artifacts/1`, 156);
  block.write(
    `${block
      .reduce((sum, byte) => sum + byte, 0)
      .toString(8)
      .padStart(6, "0")}\0`,
    148,
  );
  return block;
}

/** Replaces a file of a bundle, and signs the result as its spoke would. */
function resign(dir, key, name?, bytes?) {
  const manifest = signedManifest.peek(fs.readFileSync(path.join(dir, "manifest.txt")), "it");
  const file = [manifest.entries, ...manifest.packs].find((one) => one.name === name);
  if (file) {
    fs.writeFileSync(path.join(dir, name), bytes);
    Object.assign(file, { size: bytes.length, sha256: sha256(bytes) });
  }
  fs.writeFileSync(path.join(dir, "SHA256SUMS"), sumsOf(manifest));
  fs.writeFileSync(path.join(dir, "manifest.txt"), signedManifest.write(key, { ...manifest, key: key.publicKey }));
}

test("a well-signed tar with links, .., repeated names or more than it declares is refused", async () => {
  const { hub, spoke, drive } = await fleet();
  const { key } = spoke.node.delivery.identity;
  spoke.put("a", "true");
  const { dir } = await exportTo(spoke, drive());
  const pack = fs.readFileSync(path.join(dir, "pack-0001.tar"));
  const [ledger, artifact, end] = [pack.subarray(0, -2048), pack.subarray(-2048, -1024), pack.subarray(-1024)];
  const packs: [string, Buffer[]][] = [
    ["artifacts/1 is a link", [ledger, linkMember("artifacts/1", 2), end]],
    ["artifacts/2 is a link", [ledger, artifact, linkMember("artifacts/2", 1), end]],
    ["../escape is neither", [ledger, artifact, member("../escape", "x"), end]],
    ["artifacts/1 is in it twice", [ledger, artifact, artifact, end]],
    ["artifacts/1 holds more than", [ledger, member("artifacts/1", "true and more"), end]],
    ["declares artifacts/2", [ledger, artifact, member("artifacts/2", "x"), end]],
    ["artifacts/1 (a) do not match", [ledger, member("artifacts/1", "fake"), end]],
    ["goes on after its end", [ledger, artifact, end, artifact]],
    ["cut short", [ledger, artifact]],
    ["entries.jsonl: it does not list exactly", [ledger, end]],
  ];
  for (const [problem, blocks] of packs) {
    resign(dir, key, "pack-0001.tar", Buffer.concat(blocks));
    await expect(importFrom(hub, drive())).rejects.toMatchObject({
      status: 422,
      message: expect.stringContaining(problem),
    });
  }
  await expectUntouched(hub);
  resign(dir, key, "pack-0001.tar", pack);
  expect(await importFrom(hub, drive())).toMatchObject({ committed: 1 });
});

test("a bundle for another hub, or signed by another key, is refused", async () => {
  const { site, hub, spoke, drive } = await fleet();
  const other = await startHub(site, { id: "other", settings: { "bundles.allowed_dirs": [drive("")] } });
  const dirs: string[] = [];
  for (const seal of [false, true]) {
    spoke.put(`file-${seal}`, "x");
    dirs.push((await exportTo(spoke, drive(String(seal)), { seal })).dir);
  }
  const [plain = "", sealed = ""] = dirs;
  await expect(importFrom(other, plain)).rejects.toMatchObject({ code: "wrong_hub", exitCode: 3 });
  await expect(importFrom(other, sealed)).rejects.toMatchObject({
    exitCode: 3,
    message: expect.stringContaining("another hub"),
  });
  resign(plain, new SigningKey(noise(32).toString("base64url")));
  await expect(importFrom(hub, plain)).rejects.toMatchObject({ code: "bad_mac", exitCode: 3 });
  await importFrom(hub, sealed);
  await expect(importFrom(hub, plain)).rejects.toMatchObject({ code: "wrong_spoke_key", exitCode: 3 });
});

test("a bad bundle stops no other on its drive, and one spoke's ack never serves another", async () => {
  const { hub, spoke, addSpoke, drive } = await fleet();
  const truck = await addSpoke("truck");
  for (const one of [spoke, truck]) one.put("a", "same");
  const [bad, good] = [await exportTo(spoke, drive()), await exportTo(truck, drive())];
  flip(path.join(bad.dir, "entries.jsonl"), 5);
  await expect(importFrom(hub, drive())).rejects.toMatchObject({ status: 422, details: { committed: 1 } });
  expect(await ackFrom(spoke, drive())).toMatchObject({ applied: false });
  await expect(ackFrom(spoke, good.dir)).rejects.toMatchObject({ code: "bad_ack" });
  fs.copyFileSync(path.join(good.dir, "ack.txt"), path.join(bad.dir, "ack.txt"));
  expect((await spoke.fetch("POST", "/api/v1/spoke-sync/ack", { path: drive() })).status).toBe(400);
  expect(await exportTo(spoke, drive())).toMatchObject({ cleared: [], acks: { refused: [{ code: "bad_ack" }] } });
  expect(await spoke.status()).toMatchObject({ synced: 0 });
  expect(await ackFrom(truck, drive())).toMatchObject({ synced: 1 });
});
