// An ARM spoke, from its package and under qemu-user, delivers to a hub of this machine's own kind.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { eventually, freePort, hubward, hubwardJson } from "../../harness/processes.js";
import { putFile, type Site } from "../../harness/site.js";
import { findProgram } from "../../services/programs.js";
import { enter, freshRoot, output, type Root, spokePackage } from "./root.js";

const boards = {
  arm64: { gnu: "aarch64-linux-gnu", cpu: "arm64" },
  armhf: { gnu: "arm-linux-gnueabihf", cpu: "arm" },
};
const home = "/var/lib/hubward-spoke";
const patienceMs = 900_000;
const readings = 20_000;
/** Past 2038 and past 2^53, which a 32-bit machine is the likeliest to get wrong. */
const [lateTime, largeNumber] = [Date.UTC(2040, 0), "9007199254740993"];

const step = (title: string): void => console.log(`== ${title}`);

async function installed(site: Site, arch: keyof typeof boards): Promise<Root> {
  const { gnu, cpu } = boards[arch];
  findProgram({ name: `${gnu}-g++`, debian: `g++-${gnu}` });
  // Debian 13 has Node 20 for both.
  const root = await freshRoot(site.root, { suite: "trixie", arch, packages: ["systemd", "nodejs", "libnode-dev"] });
  step(`The package for ${arch} is built here, and installs`);
  const deb = spokePackage(`${root.folder}/test`, "--arch", arch, "--node", `${root.folder}/usr`);
  console.log(`${path.basename(deb)}, ${fs.statSync(deb).size} bytes`);
  console.log(output("dpkg-deb", "--field", deb, "Depends", "Description"));
  await enter(root, ["dpkg", "--install", `/test/${path.basename(deb)}`]);
  const load = "require('/usr/lib/hubward/node_modules/@serialport/bindings-cpp'), process.arch";
  assert.equal(await enter(root, ["/usr/lib/hubward/node", "--print", load]), cpu);
  return root;
}

function addReadings({ folder }: Root, name: string): void {
  const rows = Array.from(
    { length: readings },
    (_, n) => `${new Date(lateTime + n * 1000).toISOString()},${n % 100}.5`,
  );
  putFile(`${folder}/var/log/pumps/${name}.csv`, `timestamp,value\n${rows.join("\n")}\n`);
}

const pipeline = `steps:
  - read_files: { glob: /var/log/pumps/*.csv, time: timestamp }
  - filter: value > 50
  - write: { table: plant.pumps }
`;

export async function tryArm(site: Site, arch: keyof typeof boards): Promise<void> {
  const root = await installed(site, arch);
  const spoke = async (...args: string[]): Promise<Record<string, string>> =>
    JSON.parse(await enter(root, ["hubward", "--json", ...args]));
  const { dir: hub } = await site.initHub();
  const { url } = await site.serve(hub, { HUBWARD_BUNDLES_ALLOWED_DIRS: `${root.folder}/media` });
  const answer = async (sql: string): Promise<string> => {
    const { code, stdout, stderr } = await hubward(hub, ["query", sql, "--format", "csv", "--require-complete"]);
    assert.equal(code, 0, stderr);
    return stdout.trim().split("\n").at(-1) ?? "";
  };
  const hasPumps = async (files: number): Promise<void> => {
    const found = await answer("SELECT count(*), sum(value)::BIGINT, epoch_ms(max(time)) FROM plant.pumps");
    assert.equal(found, [(files * readings) / 2, (files * readings * 75) / 2, lateTime + (readings - 1) * 1000].join());
  };

  step("It joins, and its daemon starts as the service's user");
  const { join } = await hubwardJson<{ join: string }>(hub, ["spokes", "add", "ship-1", "--url", url]);
  await enter(root, ["sh", "-c", 'echo "$0" | hubward init spoke --join -', join]);
  fs.writeFileSync(`${root.folder}${home}/pipelines/pumps.yaml`, pipeline);
  const { token } = await spoke("tokens", "add", "collector", "--level", "write");
  const listen = `127.0.0.1:${await freePort()}`;
  const asService = ["setpriv", "--reuid=hubward-spoke", "--regid=hubward-spoke", "--init-groups", "--pdeathsig=keep"];
  const serve = [...asService, "env", `HUBWARD_LISTEN=${listen}`, "hubward", "serve", "--dir", home];
  const power = new AbortController();
  site.onClose(() => power.abort());
  const daemon = enter(root, serve, power.signal);
  const isReady = (): Promise<boolean> =>
    fetch(`http://${listen}/ready`).then(
      ({ ok }) => ok,
      () => false,
    );
  await Promise.race([daemon, eventually("the daemon", isReady, patienceMs)]);
  const write = async (line: string): Promise<void> => {
    const request = { method: "POST", headers: { authorization: `Token ${token}` }, body: line };
    assert.equal((await fetch(`http://${listen}/write?db=plant&precision=ms`, request)).status, 204);
  };

  step("A pipeline's rows, a write and a file arrive by the link");
  addReadings(root, "a");
  await spoke("run", "pumps");
  await write(`meters,line=7 starts=${largeNumber}i ${lateTime}`);
  const photo = randomBytes(3_000_000);
  putFile(`${root.folder}${home}/data/photo.bin`, photo);
  await spoke("sync");
  await hasPumps(1);
  assert.equal(await answer("SELECT starts, epoch_ms(time) FROM plant.meters"), `${largeNumber},${lateTime}`);
  assert.ok(photo.equals(fs.readFileSync(`${hub}/data/ship-1/photo.bin`)));
  await spoke("doctor");

  step("A write outlives a kill, and goes by a sealed drive with more rows");
  await write(`meters,line=8 starts=1i ${lateTime}`);
  power.abort();
  await daemon;
  addReadings(root, "b");
  await spoke("run", "pumps");
  fs.mkdirSync(`${root.folder}/media/usb`);
  fs.chmodSync(`${root.folder}/media/usb`, 0o777);
  await spoke("export", "/media/usb", "--seal");
  await hubwardJson(hub, ["import", `${root.folder}/media/usb`]);
  await spoke("ack", "/media/usb");
  await hasPumps(2);
  assert.equal(await answer("SELECT count(*) FROM plant.meters"), "2");
  assert.match(await enter(root, ["hubward", "status"]), / 0 pending, 0 in flight, 0 exported/);
  await spoke("verify");
}
