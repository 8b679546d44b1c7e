import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import YAML from "yaml";
import { version } from "../../src/platform/package.js";
import { settingsFile } from "../../src/platform/settings/settings.js";
import { startHub, startSpoke, type TestHub, type TestSpoke } from "../harness/nodes.js";
import { putFile, Site } from "../harness/site.js";

// Usage: node dist/testbed/compatibility/make.js. Adds this version's fixture, which is then never changed.
// Its keys and tokens are made for it, and open nothing else.

const target = path.resolve("testbed/compatibility", `${version}.tar.gz`);
if (fs.existsSync(target)) throw new Error(`${target} exists.`);

const site = new Site();
try {
  const drive = site.path("drive");
  fs.mkdirSync(drive);
  const settings = {
    "bundles.allowed_dirs": [drive],
    "retention.keep_synced": "forever",
    "bundles.reoffer_after": "0s",
    "storage.min_free": 0,
  };
  const hub = await startHub(site, { settings: { "bundles.allowed_dirs": [drive], "storage.min_free": 0 } });
  const spoke = await startSpoke(site, hub, "spoke", { settings });
  const write = async (node: TestHub | TestSpoke, n: number): Promise<unknown> =>
    node.node.api.app.request("/write?db=plant", { method: "POST", body: `pumps n=${n}i` }, { local: true });
  const log = (n: number): Promise<unknown> => {
    fs.appendFileSync(path.join(spoke.dir, "pumps.csv"), `${n}\n`);
    return spoke.call("POST", "/api/v1/pipelines/pumps/runs", { wait: true });
  };
  putFile(path.join(spoke.dir, "pumps.csv"), "n\n");
  putFile(path.join(spoke.dir, "pipelines/pumps.yaml"), "steps:\n  - read_files: pumps.csv\n  - write: plant.pumps\n");
  await hub.call("POST", "/api/v1/deploys", {
    name: "rules",
    labels: {},
    text: "priorities: [{ path: '*.txt', priority: low }]",
  });

  // Each row is a power of two, and stands at another point of its way.
  for (const n of [1, 2]) await log(n);
  await spoke.sync();
  await hub.call("POST", "/api/v1/compact");
  await log(4);
  for (const content of ["one", "other"]) {
    spoke.put("note.txt", content);
    await spoke.sync();
  }
  await hub.call("POST", "/api/v1/hub-keys/rotate");
  await spoke.sync();
  for (const [n, seal] of [
    [8, false],
    [16, true],
  ] as const) {
    await log(n);
    await spoke.call("POST", "/api/v1/spoke-sync/export", { path: drive, seal });
  }
  await log(32);
  await write(spoke, 64);
  for (const node of [spoke, hub]) await node.stop();

  for (const { dir } of [hub, spoke]) {
    const document = YAML.parseDocument(fs.readFileSync(settingsFile(dir), "utf8"));
    document.deleteIn(["bundles", "allowed_dirs"]);
    fs.writeFileSync(settingsFile(dir), document.toString());
  }
  execFileSync("tar", [
    "--owner=0",
    "--group=0",
    "--numeric-owner",
    "-czf",
    target,
    "-C",
    site.root,
    "hub",
    "spoke",
    "drive",
  ]);
} finally {
  await site.close();
}
