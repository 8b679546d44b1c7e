import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { command, commandJson } from "../harness/commands.js";
import { hasShared, noise, shared, testSite } from "../harness/fixture.js";
import { putFile } from "../harness/site.js";
import { ackFrom, differing, exportTo, fleet, importFrom, putAll } from "./fixture.js";

const canMount =
  process.getuid?.() === 0 &&
  fs.existsSync("/dev/fuse") &&
  spawnSync("sh", ["-c", "command -v mkfs.exfat && command -v mount.exfat-fuse && losetup --find"]).status === 0;

const run = (program, ...args) => execFileSync(program, args, { encoding: "utf8", stdio: "pipe" }).trim();

/** A real exFAT filesystem on a loop device. `replug` unmounts it, checks it and mounts it again. */
function exfatDrive(site, mountPoint, mebibytes) {
  const image = putFile(site.path("drive.img"), "");
  fs.truncateSync(image, mebibytes << 20);
  run("mkfs.exfat", image);
  fs.mkdirSync(mountPoint, { recursive: true });
  let device = "";
  function pullOut() {
    if (!device) return;
    spawnSync("umount", [mountPoint]);
    run("losetup", "--detach", device);
    device = "";
  }
  function replug(...options) {
    pullOut();
    run("fsck.exfat", "-n", image);
    device = run("losetup", "--find", "--show", image);
    run("mount.exfat-fuse", ...options, device, mountPoint);
  }
  site.onClose(pullOut);
  replug();
  return replug;
}

describe.skipIf(!canMount)("on a real exFAT drive (needs root, exfatprogs and exfat-fuse)", () => {
  test.skipIf(!hasShared)(
    "the NAB files go from a spoke that has never been online to SQL, and back to synced",
    async () => {
      const site = testSite();
      const usb = site.path("media/usb");
      const replug = exfatDrive(site, usb, 32);
      const options = { env: { HUBWARD_BUNDLES_ALLOWED_DIRS: site.path("media"), HUBWARD_SYNC_ENABLED: "false" } };
      const { dir: hub } = await site.initHub();
      const spoke = await site.initSpoke(hub, "station", "http://127.0.0.1:1");
      const steps = [
        { read_files: { glob: path.join(shared, "data/nab/*.csv"), time: "timestamp" } },
        { write: { table: "nab.readings" } },
      ];
      putFile(path.join(spoke, "pipelines/nab.yaml"), JSON.stringify({ steps }));
      await commandJson(spoke, ["run", "nab"]);
      expect(await command(spoke, ["export", usb], options)).toMatchObject({
        code: 0,
        stdout: expect.stringContaining("can be removed"),
      });

      replug("-o", "ro");
      const readOnly = await command(hub, ["import", usb], options);
      expect(readOnly).toMatchObject({ code: 0, stdout: expect.stringMatching(/Imported bundle[\s\S]*--ack-to/) });
      const sql =
        "select count(*)::int, round(sum(value), 1)::double, (count(*) filter (value > 50))::int from nab.readings";
      expect(await commandJson(hub, ["query", sql])).toMatchObject({
        data: [[34_842, 2_683_286.1, 31_772]],
        complete: true,
      });

      replug();
      expect(await command(hub, ["import", usb], options)).toMatchObject({
        code: 0,
        stdout: expect.stringContaining("Already imported"),
      });
      replug();
      expect(await commandJson(spoke, ["drive", "show", usb])).toMatchObject({
        bundles: [{ spoke_id: "station", state: "answered" }],
      });
      const { synced } = await commandJson(spoke, ["ack", usb], options);
      expect(synced).toBeGreaterThan(0);
      expect(await commandJson(spoke, ["status"])).toMatchObject({ synced, pending: 0, exported: 0 });
    },
  );

  test("a drive smaller than the backlog is filled, never overfilled, and any name crosses it", async () => {
    const { site, hub, spoke, drive } = await fleet();
    const replug = exfatDrive(site, drive(), 8);
    const names = ["Temp/x", "temp/x", "03:04:05.csv", "a?b", "CON", "\u00e9", "e\u0301"];
    const files = {
      ...Object.fromEntries(names.map((name, n) => [name, noise(300_000, n)])),
      large: noise(11_000_000),
    };
    putAll(spoke, files);
    const first = await exportTo(spoke, drive());
    expect(first.bytes).toBeGreaterThan(5_000_000);
    await expect(exportTo(spoke, drive()).then(() => exportTo(spoke, drive()))).rejects.toMatchObject({
      code: "drive_full",
    });
    do {
      replug();
      expect(await importFrom(hub, drive())).toMatchObject({ warnings: [] });
    } while ((await exportTo(spoke, drive())).exported);
    expect(differing(hub, "ship", files)).toEqual([]);
    expect(await spoke.status()).toMatchObject({ synced: 8 });
  });

  test("Arc's form leaves out a name that the drive cannot hold", async () => {
    const { site, hub, spoke, drive } = await fleet();
    exfatDrive(site, drive(), 8);
    putAll(spoke, { "db/t/a?b.parquet": "1", "db/t/fine.parquet": "2" });
    expect(await exportTo(spoke, drive(), { format: "arc" })).toMatchObject({
      files: 1,
      warnings: [expect.stringContaining("a?b")],
    });
    await importFrom(hub, drive());
    expect(await ackFrom(spoke, drive())).toMatchObject({ synced: 1 });
  });
});
