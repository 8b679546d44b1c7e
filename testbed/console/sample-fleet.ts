// A made-up fleet with something to show on every page.
import { createSocket } from "node:dgram";
import fs from "node:fs";
import path from "node:path";
import YAML from "yaml";
import { startHub, startSpoke, type TestHub, type TestSpoke, withClockOff } from "../harness/nodes.js";
import { eventually, freePort } from "../harness/processes.js";
import { putFile, type Site } from "../harness/site.js";
import { madeUpLines, write } from "../wire/fixture.js";
import { putHour } from "./fixture.js";

/** A spoke with these settings holds back `late.parquet` and `video/`. */
export const holdingBack = {
  links: [{ name: "satellite", lowest_priority: "normal", monthly_budget: "5MB" }],
  priorities: ["**/late.parquet", "video/**"].map((path) => ({ path, priority: "low" })),
};

export function define(spoke: TestSpoke, name: string, steps: object[]): void {
  fs.writeFileSync(path.join(spoke.dir, "pipelines", `${name}.yaml`), JSON.stringify({ steps }));
}

/** Runs a pipeline over a new file of pressures. It fails if one is negative, and quarantines one above 10. */
export async function runPumps(spoke: TestSpoke, pressures: number[], name = "pumps"): Promise<void> {
  const folder = `${spoke.dir}-${name}`;
  fs.rmSync(folder, { recursive: true, force: true });
  putFile(path.join(folder, `${process.hrtime.bigint()}.csv`), ["bar", ...pressures, ""].join("\n"));
  const checks = [
    { range: { column: "bar", max: 10 }, action: "quarantine" },
    { range: { column: "bar", min: 0 }, action: "fail" },
  ];
  define(spoke, name, [{ id: "read", read_files: `${folder}/*.csv` }, { check: checks }, { write: `plant.${name}` }]);
  await spoke.fetch("POST", `/api/v1/pipelines/${name}/runs`, { wait: true });
}

/** Delivers each path twice, with other content. */
export async function makeConflicts(spoke: TestSpoke, paths: string[]): Promise<void> {
  for (const content of ["one", "other"]) {
    for (const artifact of paths) spoke.put(artifact, `${content} ${artifact}`);
    await spoke.sync();
  }
}

/** Gives a running spoke a live pipeline on a UDP port of loopback, and returns what sends it a depth. */
export async function addSounder(site: Site, spoke: TestSpoke, name: string): Promise<(metres: number) => void> {
  const port = await freePort();
  define(spoke, name, [{ read_socket: { url: `udp://127.0.0.1:${port}`, format: "nmea" } }, { write: `nav.${name}` }]);
  await eventually(name, async () => {
    const pipelines = (await spoke.status()).pipelines as { name: string; source?: { state: string } }[];
    return pipelines.some((one) => one.name === name && one.source?.state === "up");
  });
  const socket = createSocket("udp4");
  site.onClose(() => socket.close());
  return (metres) => socket.send(`$SDDPT,${metres},0.5\r\n`, port, "127.0.0.1");
}

/** Rolls out two versions of a pipeline, which then raises an alarm on one spoke. */
async function deployAlarm(site: Site, hub: TestHub, spoke: TestSpoke): Promise<void> {
  putFile(site.path("logs/a.csv"), `at,engine,celsius\n${new Date().toISOString()},port,97.5\n`);
  for (const limit of [95, 90]) {
    const steps = [
      { read_files: { glob: site.path("logs/*.csv"), time: "at" } },
      { alarm: { when: `celsius > ${limit}`, by: "engine" } },
      { write: "plant.alarms" },
    ];
    const order = { name: "heat", text: YAML.stringify({ steps }), labels: {}, spokes: [spoke.node.id, "dredger"] };
    await hub.call("POST", "/api/v1/deploys", order);
    await spoke.sync();
  }
  await spoke.call("POST", "/api/v1/pipelines/heat/runs", { wait: true });
  await spoke.sync();
}

/** `trawler` is the spoke with the most to show, and its daemon runs. */
export async function sampleFleet(site: Site): Promise<{ hub: TestHub; trawler: TestSpoke }> {
  const drive = site.path("usb");
  fs.mkdirSync(drive);
  const allowing = { "bundles.allowed_dirs": [drive] };
  const hub = await startHub(site, { id: "shore", settings: allowing });
  const trawler = await startSpoke(site, hub, "trawler", { mode: "daemon", settings: { ...holdingBack, ...allowing } });
  const ferry = await startSpoke(site, hub, "ferry", { settings: { "deploy.dirs": [site.path("logs")] } });
  const tug = await startSpoke(site, hub, "tug", { system: withClockOff(() => 200_000) });
  const mill = await startSpoke(site, hub, "mill");
  await hub.invite("dredger", { name: "Harbour dredger", labels: { fleet: "south" } });

  mill.put("notes.txt", "Commissioned.");
  trawler.put("video/first.mp4", "A first clip.");
  await trawler.call("POST", "/api/v1/spoke-sync/export", { path: drive });
  await hub.call("POST", "/api/v1/bundle-import", { path: drive });
  await makeConflicts(trawler, ["manifest.txt"]);
  for (const [phase, spoke] of [trawler, ferry, tug].entries()) {
    await hub.call("PATCH", `/api/v1/sync-spokes/${spoke.node.id}`, { labels: { fleet: "north" } });
    for (let hoursAgo = 0; hoursAgo < 20; hoursAgo++) await putHour(spoke, hoursAgo, phase);
  }
  for (const clip of [1, 2, 3]) trawler.put(`video/deck-${clip}.mp4`, Buffer.alloc(clip * 2e6, clip));
  await runPumps(trawler, [1, 2, 99]);
  await runPumps(trawler, [-1], "winch");
  await write(trawler, madeUpLines(Math.floor(Date.now() / 1000) - 1_700_000_600, 600));
  const until = Date.now() - 3_600_000;
  const lost = { source: "MQTT engine", from: until - 900_000, until, reason: "the broker had forgotten the session" };
  await trawler.node.commit({ files: [], gaps: [{ ...lost, tables: ["plant.tank"] }] });
  await addSounder(site, trawler, "log");
  const sounding = setInterval(await addSounder(site, trawler, "sounder"), 1000, 12.3);
  site.onClose(() => clearInterval(sounding));
  for (const spoke of [trawler, ferry, tug, mill]) await spoke.sync();

  await deployAlarm(site, hub, ferry);
  await hub.call("POST", "/api/v1/sync-spokes/mill/rotate");
  await hub.call("POST", "/api/v1/tokens", {
    name: "grafana",
    level: "read",
    databases: ["engine"],
    expires_in: "90d",
  });
  await hub.call("POST", "/api/v1/alerts/check");
  return { hub, trawler };
}
