import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { prepareDrive } from "../../src/delivery/drives/marker.js";
import { realSystem } from "../../src/platform/system/system.js";
import { eventually } from "../harness/processes.js";
import { differing, filesUnder, fleet, flip } from "./fixture.js";

/** Each node has a mount point of its own, and the drive is carried by moving its folder. */
async function harbour(seal) {
  const { site, hub, spoke } = await fleet({
    spoke: { mode: "daemon", settings: { "sync.enabled": false, "bundles.seal": seal } },
  });
  for (const one of [hub, spoke]) {
    fs.mkdirSync(site.path("ports", one.node.id, "user"), { recursive: true });
    await one.start({
      "bundles.auto": true,
      "bundles.poll": "20ms",
      "bundles.allowed_dirs": [site.path("ports", one.node.id)],
      "bundles.on_done": 'echo "$HUBWARD_RESULT $HUBWARD_DRIVE" > light.tmp && mv light.tmp light',
    });
  }
  const pocket = site.path("pocket");
  fs.mkdirSync(pocket);
  async function plugInto(one) {
    const [mounted, light] = [site.path("ports", one.node.id, "user", "MY $(DRIVE)"), path.join(one.dir, "light")];
    fs.renameSync(pocket, mounted);
    await eventually("the light", () => fs.existsSync(light));
    const said = fs.readFileSync(light, "utf8");
    fs.rmSync(light);
    fs.renameSync(mounted, pocket);
    expect(said).toContain(mounted);
    return said.split(" ")[0];
  }
  const report = (role) =>
    fs.readFileSync(
      path.join(pocket, fs.readdirSync(pocket).find((name) => name.startsWith(`report-${role}`)) ?? ""),
      "utf8",
    );
  await prepareDrive(realSystem, pocket, "Blue stick");
  return { site, hub, spoke, pocket, plugInto, report };
}

test("a courier only plugs the drive in, and a drive that was not prepared is left alone", async () => {
  const { site, hub, spoke, pocket, plugInto, report } = await harbour(false);
  const privateDrive = site.path("ports/ship/user/PHOTOS");
  fs.mkdirSync(privateDrive);
  spoke.put("a", "1");
  expect(await plugInto(spoke)).toBe("ok");
  expect(report("spoke")).toMatch(/spoke ship[\s\S]*can be pulled out[\s\S]*Exported 1 artifact/);
  expect(await plugInto(hub)).toBe("ok");
  expect(report("hub")).toMatch(/Imported bundle \w+ of ship: 1 new artifact/);
  expect(await plugInto(spoke)).toBe("ok");
  expect(await spoke.status()).toMatchObject({ synced: 1 });
  expect(filesUnder(pocket).filter((name) => name.startsWith("bundle"))).toEqual([]);
  expect(fs.readdirSync(privateDrive)).toEqual([]);
});

test("a bundle damaged on the way is replaced on the next round, and sealed reports name nobody", async () => {
  const { hub, spoke, pocket, plugInto, report } = await harbour(true);
  spoke.put("cargo", "1");
  await plugInto(spoke);
  flip(path.join(pocket, filesUnder(pocket).find((name) => name.includes("pack-")) ?? ""), 700);
  expect(await plugInto(hub)).toBe("failed");
  expect(report("hub")).toMatch(/NOT ALL WENT WELL[\s\S]*Refused bundle/);
  for (const one of [spoke, hub, spoke]) {
    expect(await plugInto(one)).toBe("ok");
    expect(report("spoke") + report("hub")).not.toMatch(/ship|cargo/);
  }
  expect(differing(hub, "ship", { cargo: "1" })).toEqual([]);
  expect(await spoke.status()).toMatchObject({ synced: 1 });
});
