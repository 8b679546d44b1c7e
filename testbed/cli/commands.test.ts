import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import http from "node:http";
import net from "node:net";
import { expect, test } from "vitest";
import { command, commandJson } from "../harness/commands.js";
import { testSite } from "../harness/fixture.js";
import { freePort, hubward, hubwardJson, mainScript } from "../harness/processes.js";
import { putFile } from "../harness/site.js";

const refusal = async (dir, args, options = {}, run = command) => {
  const { code, stdout, stderr } = await run(dir, [...args, "--json"], options);
  const fault = JSON.parse(stdout);
  expect(stderr).toContain(fault.remedy);
  return [code, fault.code];
};

test("errors have a code, a remedy and the exit code of their kind", async () => {
  const site = testSite();
  const { dir } = await site.initHub();
  const spoke = await site.initSpoke(dir, "ship", "http://127.0.0.1:1");
  const cases = [
    [site.path("nowhere"), ["status"], 1, "not_initialized"],
    [site.path("new"), ["init", "spoke", "--join", "hw1.abc.def"], 1, "bad_join_code"],
    [dir, ["init", "hub"], 1, "already_initialized"],
    [dir, ["sync"], 1, "wrong_role"],
    [dir, ["frobnicate"], 1, "bad_usage"],
    [dir, ["spokes", "add", "../x"], 1, "bad_request"],
    [dir, ["spokes", "add", "ship"], 5, "spoke_exists"],
    [dir, ["config", "set", "listen", "everywhere"], 1, "bad_config"],
    [spoke, ["sync"], 2, "link_down"],
  ];
  for (const [where, args, ...expected] of cases) expect(await refusal(where, args), args.join(" ")).toEqual(expected);
  expect(await refusal(spoke, ["sync"], {}, hubward), "as a process").toEqual([2, "link_down"]);
  expect(fs.existsSync(site.path("new"))).toBe(false);
});

test("the hub does not start without its key, or with another", async () => {
  const { dir } = await testSite().initHub();
  const key = /master_key: (.*)/.exec(fs.readFileSync(`${dir}/secrets.yaml`, "utf8"))[1];
  expect(fs.statSync(`${dir}/secrets.yaml`).mode & 0o777).toBe(0o600);
  fs.rmSync(`${dir}/secrets.yaml`);
  expect(await refusal(dir, ["serve"], {}, hubward)).toEqual([1, "missing_secret"]);
  expect(await refusal(dir, ["serve"], { env: { HUBWARD_SECRET_MASTER_KEY: "A".repeat(43) } }, hubward)).toEqual([
    1,
    "wrong_master_key",
  ]);
  expect(await commandJson(dir, ["status"], { env: { HUBWARD_SECRET_MASTER_KEY: key } })).toMatchObject({
    role: "hub",
  });
});

test("commands work side by side with no daemon and through one, even from a long path, and a second daemon is refused", async () => {
  const site = testSite();
  const dir = site.path("long".repeat(30));
  await hubwardJson(dir, ["init", "hub"]);
  await Promise.all(["a", "b", "c"].map((id) => hubwardJson(dir, ["spokes", "add", id])));
  const daemon = await site.serve(dir);
  expect(await commandJson(dir, ["status"])).toMatchObject({ serving: daemon.url, spokes: [{}, {}, {}] });
  expect(await refusal(dir, ["serve"], {}, hubward)).toEqual([1, "already_running"]);
  await daemon.stop();
  expect(daemon.child.exitCode).toBe(0);
});

test.skipIf(process.getuid() !== 0)(
  "a command run as root leaves only files that the directory's owner can open",
  async () => {
    const site = testSite();
    const { dir } = await site.initHub();
    fs.chmodSync(site.root, 0o755);
    execFileSync("chown", ["-R", "65534:65534", dir]);
    // A checkout in a private folder, such as root's home, is closed to that owner.
    const canRead = spawnSync("test", ["-r", import.meta.filename], { uid: 65534, gid: 65534 }).status === 0;
    for (const command of ["spokes add ship", "config set log.level warn"]) {
      const { code, stdout } = await hubward(dir, [...command.split(" "), "--json"]);
      expect([code, JSON.parse(stdout).code]).toEqual(canRead ? [0, undefined] : [1, "no_permission"]);
    }
    const owners = fs.readdirSync(dir, { recursive: true }).map((file) => fs.lstatSync(`${dir}/${file}`).uid);
    expect(new Set(owners)).toEqual(new Set([65534]));
  },
);

const nobodyCanRun = () =>
  spawnSync(process.execPath, [mainScript, "--version"], { uid: 65534, gid: 65534 }).status === 0;

test.runIf(process.getuid() === 0 && nobodyCanRun())(
  "on a Node that refuses to change its user, a command starts again as the owner, with its input",
  async () => {
    const site = testSite();
    const { dir: hub } = await site.initHub();
    const { join } = JSON.parse((await hubward(hub, ["spokes", "add", "ship", "--json"])).stdout);
    const [dir, debian] = [site.path("ship"), site.path("debian.cjs")];
    fs.chmodSync(site.root, 0o755);
    fs.mkdirSync(dir);
    fs.chownSync(dir, 65534, 65534);
    fs.writeFileSync(
      debian,
      'process.initgroups = () => { throw Object.assign(Error(), { code: "ERR_INVALID_STATE" }) }',
    );
    const env = { NODE_OPTIONS: `--require ${debian}` };
    const { stdout } = await hubward(dir, ["init", "spoke", "--join", "-", "--json"], { env, input: join });
    expect(JSON.parse(stdout).spoke_id).toBe("ship");
    const owners = fs.readdirSync(dir, { recursive: true }).map((file) => fs.lstatSync(`${dir}/${file}`).uid);
    expect(new Set(owners)).toEqual(new Set([65534]));
    expect((await hubward(dir, ["run", "nothing"], { env })).code).toBe(1);
  },
);

test.skipIf(spawnSync("openssl", ["version"]).error)(
  "a join code carries the hub's own CA, and the spoke goes through HTTPS_PROXY",
  async () => {
    const site = testSite();
    const { dir } = await site.initHub();
    const certify = (name, ...more) => {
      const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", `${name}.key`];
      execFileSync("openssl", ["req", "-x509", ...key, "-out", `${name}.pem`, "-subj", `/CN=${name}`, ...more], {
        cwd: dir,
        stdio: "ignore",
      });
    };
    certify("ca");
    certify("stranger");
    certify("hub", "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1");
    const port = await freePort();
    await site.serve(dir, {
      HUBWARD_LISTEN: `127.0.0.1:${port}`,
      HUBWARD_TLS_CERT: "hub.pem",
      HUBWARD_TLS_KEY: "hub.key",
      HUBWARD_TLS_CA: "ca.pem",
    });
    const spoke = await site.initSpoke(dir, "ship", `https://127.0.0.1:${port}`);

    const tunnels = [];
    const proxy = http.createServer().on("connect", (request, client) => {
      tunnels.push(request.url);
      const upstream = net.connect(port, "127.0.0.1", () => client.write("HTTP/1.1 200 OK\r\n\r\n"));
      client
        .on("error", () => {})
        .pipe(upstream)
        .on("error", () => {})
        .pipe(client);
    });
    const HTTPS_PROXY = await site.http(() => {}, proxy);
    putFile(`${spoke}/data/a`, "1");
    expect(await refusal(spoke, ["sync"], { env: { HUBWARD_HUB_CA: `${dir}/stranger.pem` } })).toEqual([
      2,
      "bad_certificate",
    ]);
    expect(await hubwardJson(spoke, ["sync"], { env: { HTTPS_PROXY } })).toMatchObject({ sent: 1 });
    expect(new Set(tunnels)).toEqual(new Set([`127.0.0.1:${port}`]));
    putFile(`${spoke}/data/b`, "2");
    expect(await commandJson(spoke, ["sync"])).toMatchObject({ sent: 1 });
  },
);
