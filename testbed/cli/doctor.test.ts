import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import { expect, test } from "vitest";
import { command, commandJson } from "../harness/commands.js";
import { testSite } from "../harness/fixture.js";
import { startHub } from "../harness/nodes.js";

/** The checks that fail, by subject. */
async function findings(dir, env) {
  const { code, stdout } = await command(dir, ["doctor", "--json"], { env });
  const failed = JSON.parse(stdout).checks.filter(({ ok }) => !ok);
  expect([code, failed.filter(({ remedy }) => !remedy)]).toEqual([failed.length > 0 ? 1 : 0, []]);
  return Object.fromEntries(failed.map(({ subject, message }) => [subject, message]));
}

test("doctor tries the hub, and tells a refusal from a stranger and from a dead link", async () => {
  const site = testSite();
  const hub = await startHub(site);
  const { dir } = hub;
  const spoke = await site.initSpoke(dir, "ship", hub.url);
  const { checks } = await commandJson(spoke, ["doctor"]);
  expect(checks.map(({ subject }) => subject)).toEqual([
    "config",
    "permissions",
    "disk",
    "encryption",
    "clock",
    "tls",
    "hub",
  ]);

  const portal = await site.http((_, response) => response.end("<html>Sign in</html>"));
  expect(await findings(spoke, { HUBWARD_HUB_URL: portal })).toEqual({ hub: expect.stringMatching(/not the hub/) });
  await commandJson(dir, ["spokes", "disable", "ship"]);
  expect(await findings(spoke)).toEqual({ hub: expect.stringMatching(/refuse|disabled/) });
  await hub.stop();
  expect(await findings(spoke)).toEqual({ hub: expect.stringContaining("ECONNREFUSED") });
  expect(await findings(spoke, { HUBWARD_SYNC_ENABLED: "false" })).toEqual({});
});

test("doctor examines a node that cannot be opened", async () => {
  const { dir } = await testSite().initHub();
  fs.appendFileSync(`${dir}/hubward.yaml`, "listne: 8470\n");
  fs.chmodSync(`${dir}/secrets.yaml`, 0o644);
  const tomorrow = new Date(Date.now() + 86_400_000);
  fs.utimesSync(`${dir}/state/hubward.db`, tomorrow, tomorrow);
  expect(await findings(dir)).toEqual({
    config: expect.stringContaining("listne"),
    permissions: `Others can read ${dir}/secrets.yaml.`,
    clock: expect.stringContaining("before the node's last write"),
    node: expect.stringContaining("cannot be opened"),
  });
});

test.skipIf(spawnSync("openssl", ["version"]).error)("doctor finds what is wrong with a certificate", async () => {
  const { dir } = await testSite().initHub();
  for (const name of ["hub", "other"]) {
    const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", `${name}.key`];
    const subject = ["-subj", `/CN=${name}`, "-addext", "subjectAltName=DNS:hub.example"];
    execFileSync("openssl", ["req", "-x509", ...key, ...subject, "-out", `${name}.pem`], { cwd: dir, stdio: "ignore" });
  }
  const sound = { HUBWARD_TLS_CERT: "hub.pem", HUBWARD_TLS_KEY: "hub.key", HUBWARD_URL: "https://hub.example" };
  expect(await findings(dir, sound)).toEqual({});
  for (const [change, problem] of [
    [{ HUBWARD_TLS_KEY: "other.key" }, "is not the key of tls.cert"],
    [{ HUBWARD_TLS_CA: "other.pem" }, "is not signed by tls.ca"],
    [{ HUBWARD_URL: "https://shore.example" }, "send spokes to shore.example"],
    [{ HUBWARD_TLS_CERT: "hub.key" }, "holds no certificate"],
  ]) {
    expect(await findings(dir, { ...sound, ...change })).toMatchObject({ tls: expect.stringContaining(problem) });
  }
});
