import { spawn } from "node:child_process";
import fs from "node:fs";
import { expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { cleanEnvironment, freePort, hubwardJson, mainScript, outcomeOf } from "../harness/processes.js";
import { putFile } from "../harness/site.js";
import { findProgram } from "../services/programs.js";

/** Three machines in one folder. A block's first line says which it is typed on, and the test stands in for systemd. */
async function machines() {
  const site = testSite();
  const address = `127.0.0.1:${await freePort()}`;
  const dirs = { "the hub": site.path("hub"), "the device": site.path("device"), "a laptop": site.path("none") };
  const env = { HUBWARD_BUNDLES_ALLOWED_DIRS: site.path("media") };
  const curl = findProgram({ name: "curl", debian: "curl" });
  const prelude = `sudo() { "$@"; }; curl() { "${curl}" "$@"; }; hubward() { "${process.execPath}" "${mainScript}" "$@"; }`;
  const daemons = new Map();
  const printed = {};
  for (const folder of ["tmp", "mnt", "media/hubward"]) fs.mkdirSync(site.path(folder), { recursive: true });

  async function restart(dir) {
    await daemons.get(dir)?.stop();
    daemons.set(dir, await site.serve(dir, { ...env, ...(dir === dirs["the hub"] && { HUBWARD_LISTEN: address }) }));
  }

  async function type(dir, command) {
    const script = command
      .replace(/ \/(?=tmp|mnt|media|var)/g, ` ${site.root}/`)
      .replaceAll("hub.example:8470", address)
      .replace(/(hw1\.|hwt_)…/g, (_, prefix) => printed[prefix]);
    const options = { cwd: site.root, env: { ...cleanEnvironment(), ...env, HUBWARD_DIR: dir } };
    const { code, stdout, stderr } = await outcomeOf(spawn("bash", ["-ec", `${prelude}\n${script}`], options));
    expect(code, `${command}\n${stdout}${stderr}`).toBe(0);
    for (const [secret, prefix] of stdout.matchAll(/(hw1\.|hwt_)[\w.-]+/g)) printed[prefix] = secret;
    return stdout;
  }

  async function follow(guide) {
    const text = fs.readFileSync(new URL(`../../docs/start/${guide}.md`, import.meta.url), "utf8");
    let output = "";
    for (const [, block] of text.matchAll(/```sh\n(.*?)```/gs)) {
      const dir = dirs[/^# On (.+)/.exec(block)[1]];
      for (const [command] of block.matchAll(/^[^#\n](?:.*<<'END'\n(?:.*\n)*?END|(?:.*\\\n)*.*)$/gm)) {
        if (command.startsWith("sudo systemctl")) await restart(dir);
        else output += await type(dir, command);
      }
    }
    return output;
  }
  return { site, hub: dirs["the hub"], device: dirs["the device"], follow, restart };
}

test("the four guides work as written, one after another", async () => {
  const { site, hub, device, follow, restart } = await machines();
  expect(await follow("hub-operator")).toMatch(/bergen +1\.4/);

  // The last join code that the admin's guide prints is ship-2's.
  await follow("admin");
  putFile(site.path("var/log/pumps/pump_01.csv"), "time,value\n2026-01-01 00:00:00,60\n2026-01-01 00:01:00,40\n");
  expect(await follow("device-owner")).toMatch(/ship-2 +2\n/);
  await hubwardJson(device, ["sync"]);
  const { rollouts } = await hubwardJson(hub, ["deploy", "--status"]);
  expect(rollouts).toContainEqual(expect.objectContaining({ name: "vitals", spoke: "ship-2", state: "applied" }));

  await hubwardJson(device, ["config", "set", "sync.enabled", "false"]);
  await restart(device);
  putFile(site.path("device/data/notes/engine.txt"), "oil changed");
  await follow("courier");
  expect(fs.readFileSync(site.path("hub/data/ship-2/notes/engine.txt"), "utf8")).toBe("oil changed");
  expect(JSON.stringify(await hubwardJson(device, ["outbox", "--state", "synced"]))).toContain("notes/engine.txt");
});
