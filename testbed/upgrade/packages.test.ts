import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import zlib from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { makeDelta } from "../../hub/fleet/upgrade/make-delta.js";
import { Fault } from "../../protocol/fault.js";
import { held, measure } from "../../protocol/release/contents.js";
import { keysIn, verifyRelease } from "../../protocol/release/keys.js";
import { readPackage } from "../../protocol/release/read-package.js";
import { compareVersions } from "../../protocol/release/release.js";
import { Installed } from "../../spoke/upgrade/installed.js";
import { rebuild } from "../../spoke/upgrade/rebuild.js";
import { realDisk } from "../../src/platform/system/disk.js";
import { command } from "../harness/commands.js";
import { noise, testSite } from "../harness/fixture.js";
import { putFile } from "../harness/site.js";
import { Device, Maker } from "./device.js";

const hasDpkg = !spawnSync("dpkg-deb", ["--version"]).error;
const read = (file) => readPackage(fs.readFileSync(file));
const signatureOf = (file) => fs.readFileSync(`${file}.sig`, "utf8");

async function between(before, after) {
  const site = testSite();
  const maker = await Maker.create(site);
  const [old, next] = [await maker.release("1.0-1", { files: before }), await maker.release("1.1-1", { files: after })];
  const device = await Device.create(site, maker, old);
  const release = verifyRelease(keysIn(maker.key), signatureOf(next));
  const rebuilds = (delta) =>
    rebuild(
      realDisk,
      { delta: putFile(site.path("delta"), delta), installed: Installed.at(device.root), release },
      site.path("out"),
    );
  return { site, device, rebuilds, next, base: await read(old), target: await read(next) };
}

test("versions are in dpkg's order", () => {
  const rising = [
    "0.2.0~rc.1-1",
    "0.2.0~rc.10-1",
    "0.2.0",
    "0.2.0-1",
    "0.2.0-2",
    "0.2.0-10",
    "0.2.0a-1",
    "0.2.0+1-1",
    "0.10.0-1",
    "1:0.1-1",
  ];
  expect(rising.toReversed().sort(compareVersions)).toEqual(rising);
  expect(compareVersions("0:1.01-0", "1.1")).toBe(0);
  for (const [at, later] of hasDpkg ? rising.slice(1).entries() : []) {
    execFileSync("dpkg", ["--compare-versions", rising[at], "lt", later]);
  }
});

test("the form that is signed never changes", async () => {
  const members = [
    held("DEBIAN/control", 0o644, Buffer.from("Package: hubward\n")),
    held("usr/bin/hubward", 0o755, noise(513)),
    held(`usr/lib/${"é".repeat(60)}/a`, 0o600, Buffer.alloc(0)),
    held("var/empty/", 0o700, Buffer.alloc(0)),
  ];
  expect(await measure({ mtime: 1_700_000_000, members })).toMatchInlineSnapshot(`
    {
      "sha256": "01682ced65690a83aefb1fc1e9cd28cea8ebfdf85e2c279b6e461ffe35fb1ce4",
      "size": 11456,
    }
  `);
});

test.skipIf(!hasDpkg).each(["zstd", "gzip"])("dpkg's own %s package is rebuilt with the same files", async (kind) => {
  const { site, next, device } = await between({}, { [`usr/share/${"long-".repeat(30)}/é.txt`]: "deep" });
  const dpkgDeb = (...args) => execFileSync("dpkg-deb", args, { encoding: "utf8" });
  dpkgDeb("--raw-extract", next, site.path("tree"));
  fs.mkdirSync(site.path("tree/usr/empty"));
  fs.chmodSync(site.path("tree/usr/lib/hubward/node"), 0o755);
  dpkgDeb("--root-owner-group", `-Z${kind}`, "--build", site.path("tree"), site.path("real.deb"));

  const real = await read(site.path("real.deb"));
  const delta = putFile(site.path("delta"), await makeDelta(real));
  const given = { delta, installed: Installed.at(device.root), release: await measure(real) };
  expect(await rebuild(realDisk, given, site.path("plain.deb"))).toBe(true);
  const listed = (file) =>
    dpkgDeb("--contents", site.path(file))
      .replace(/(root\/root|0\/0) +(\d+) [\d-]+ \d\d:\d\d/g, "root $2")
      .split("\n")
      .sort();
  expect(listed("plain.deb")).toEqual(listed("real.deb"));
});

test("only a pinned key's signature counts, and only for what it signed", async () => {
  const site = testSite();
  const [maker, other] = [await Maker.create(site), await Maker.create(site, "other")];
  const signed = signatureOf(await maker.release("1.1-1"));
  const pinned = keysIn(`# the spare\n${other.key} in the safe\n${maker.key}\n`);
  expect(verifyRelease(pinned, signed)).toMatchObject({ name: "hubward-spoke", version: "1.1-1", arch: "amd64" });
  expect(() => verifyRelease(keysIn(other.key), signed)).toThrow("not signed by a release key that the device pins");
  expect(() => verifyRelease(pinned, signed.replace("1.1-1", "9.1-1"))).toThrow("not signed by");
  expect(() => verifyRelease(keysIn(`#${maker.key}`), signed)).toThrow("pins no release key");
  expect(fs.statSync(site.path("maker/key")).mode & 0o077).toBe(0);
});

test("the maker's commands refuse what they cannot use, and overwrite no key", async () => {
  const site = testSite();
  const deb = await (await Maker.create(site)).release("1.0-1");
  const key = site.path("maker/key");
  const said = async (...args) =>
    (await command(site.root, ["release", ...args], { env: { DPKG_ROOT: site.root } })).stderr;
  expect(await said("keygen", key)).toContain("cannot be created");
  expect(await said("sign", deb, "--key", `${deb}.sig`)).toContain("is not a release key");
  expect(await said("sign", key, "--key", key)).toContain("it is not a .deb");
  const cut = putFile(site.path("cut.deb"), fs.readFileSync(deb).subarray(0, 9000));
  expect(await said("sign", cut, "--key", key)).toContain("cut short");
  expect(await said("trust", JSON.parse(fs.readFileSync(key, "utf8")).release_secret.replace(/^-/, "a"))).toContain(
    "not a release key",
  );
});

test("a delta holds only what differs, even in a file that was renamed", async () => {
  const code = noise(100_000, 1);
  const edited = Buffer.concat([code.subarray(0, 40_000), noise(500, 2), code.subarray(41_000)]);
  const { base, target, rebuilds, site, next } = await between(
    { "usr/lib/hubward/a.111.js": code, "usr/lib/hubward/gone": "x" },
    { "usr/lib/hubward/a.222.js": edited, "usr/lib/hubward/empty": "" },
  );
  const delta = await makeDelta(target, base);
  expect(delta.length).toBeLessThan(1500);
  expect(await rebuilds(delta)).toBe(true);
  expect(fs.readFileSync(site.path("out")).equals(fs.readFileSync(next))).toBe(true);
  const whole = await makeDelta(target);
  expect(whole.length).toBeGreaterThan(299_000);
  expect(await rebuilds(whole)).toBe(true);
});

test("a device names the files that it lacks or has changed, and a delta can do without them", async () => {
  const docs = Object.fromEntries(
    Array.from({ length: 50 }, (_, at) => [`usr/share/doc/hubward/${at}.md`, `page ${at}`]),
  );
  const files = { ...docs, "usr/lib/hubward/main.js": noise(3000, 1) };
  const { base, target, rebuilds, device } = await between(files, files);
  putFile(device.path("usr/lib/hubward/main.js"), noise(3000, 2));
  expect(await rebuilds(await makeDelta(target, base))).toBe(false);
  fs.rmSync(device.path("usr/share/doc"), { recursive: true });
  expect(await rebuilds(await makeDelta(target, base))).toBe(false);

  const differs = await Installed.at(device.root).differences();
  expect(differs).toEqual(["usr/lib/hubward/main.js", "usr/share/doc/hubward/"]);
  const delta = await makeDelta(target, base, differs);
  expect(delta.length).toBeLessThan(6000);
  expect(await rebuilds(delta)).toBe(true);
  await expect(rebuilds(await makeDelta(target, target))).rejects.toThrow("made for another package");
});

test("a damaged delta or package is refused, and never gives another package", async () => {
  const { base, target, rebuilds, site, next } = await between({ "usr/a": noise(900) }, { "usr/b": noise(1000) });
  const plain = zlib.brotliDecompressSync(await makeDelta(target, base));
  const deb = fs.readFileSync(next);
  const onlyFaults = (error) => void expect(error).toBeInstanceOf(Fault);
  const damage = fc.asyncProperty(fc.nat(plain.length - 1), fc.nat(255), fc.boolean(), async (at, byte, isCut) => {
    const damaged = (bytes, place) =>
      isCut ? bytes.subarray(0, place) : Buffer.from(bytes).fill(byte, place, place + 1);
    const delta = zlib.brotliCompressSync(damaged(plain, at));
    if (await rebuilds(delta).catch(onlyFaults)) expect(fs.readFileSync(site.path("out")).equals(deb)).toBe(true);
    await readPackage(damaged(deb, at * 7)).catch(onlyFaults);
  });
  await fc.assert(damage, { seed: 1, numRuns: 60 });
});
