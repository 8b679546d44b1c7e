import { execFile } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { promisify } from "node:util";
import { outcomeOf, spawnHubward } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { megabytes, type Result, type Suite, seconds, secondsOf, watchPeak } from "./support/suite.js";
import { writeMinuteFiles, writeNoise } from "./support/workloads.js";

const mostRatio = 1.5;
const mostResident = 150e6;

const shell = (script: string, ...args: string[]): Promise<unknown> =>
  promisify(execFile)("sh", ["-ec", script, "sh", ...args]);

interface Timed {
  seconds: number;
  peak: number;
  said: Record<string, number>;
}

/** The whole command with no daemon, start-up included. An export's time includes finding and hashing the files. */
async function timed(site: Site, dir: string, ...args: string[]): Promise<Timed> {
  await shell("sync");
  const start = performance.now();
  const child = spawnHubward(dir, [...args, "--json"], { env: { HUBWARD_BUNDLES_ALLOWED_DIRS: site.path("drive") } });
  const peak = watchPeak(child);
  const { code, stdout, stderr } = await outcomeOf(child);
  if (code !== 0) throw new Error(`hubward ${args[0]} exited with ${code}: ${stderr}`);
  return { seconds: (performance.now() - start) / 1000, peak: peak(), said: JSON.parse(stdout) };
}

interface Trip {
  byHand: number;
  exported: Timed;
  imported: Timed;
  filesOnDrive: number;
}

async function trip(site: Site, count: number, fill: (data: string) => void, ...flags: string[]): Promise<Trip> {
  const { dir: hub } = await site.initHub();
  const spoke = await site.initSpoke(hub, "ship", "http://127.0.0.1:1");
  const [data, drive, copy] = [path.join(spoke, "data"), site.path("drive"), site.path("copy")];
  fill(data);
  await shell("sync");
  const byHand = await secondsOf(() =>
    shell('cp -r "$1" "$2"; find "$2" -type f -exec sha256sum {} + >/dev/null; sync', data, copy),
  );
  fs.rmSync(copy, { recursive: true });

  const exported = await timed(site, spoke, "export", drive, ...flags);
  const filesOnDrive = fs
    .readdirSync(drive, { recursive: true, withFileTypes: true })
    .filter((one) => one.isFile()).length;
  const imported = await timed(site, hub, "import", drive);
  const { synced } = (await timed(site, spoke, "ack", drive)).said;
  if (imported.said.committed !== count || synced !== count) throw new Error(`Only ${synced} of ${count} arrived.`);
  return { byHand, exported, imported, filesOnDrive };
}

function timings(what: string, { byHand, exported, imported }: Trip, hasTarget: boolean): Result[] {
  return Object.entries({ export: exported, import: imported }).map(([verb, run]) => ({
    work: `${verb} ${what}`,
    ours: `${seconds(run.seconds)} (${(run.seconds / byHand).toFixed(2)}x), ${megabytes(run.peak)} resident`,
    peers: `cp + sha256sum + sync ${seconds(byHand)}`,
    ...(hasTarget && {
      target: `at most ${mostRatio}x, under ${megabytes(mostResident)}`,
      met: run.seconds <= byHand * mostRatio && run.peak < mostResident,
    }),
  }));
}

function twoGibibytes(count: number, ...flags: string[]): Suite[string] {
  const fill = (data: string): void => {
    for (let index = 0; index < count; index++) writeNoise(path.join(data, `survey/${index}.bin`), 2048 / count);
  };
  const what = `2 GiB in ${count === 1 ? "one file" : `${count} files`}${flags.length > 0 ? ", sealed" : ""}`;
  return async (site) => timings(what, await trip(site, count, fill, ...flags), true);
}

export const suite: Suite = {
  large: twoGibibytes(1),
  many: twoGibibytes(512),
  sealed: twoGibibytes(16, "--seal"),
  async minutes(site) {
    const done = await trip(site, 10_000, (data) => writeMinuteFiles(data, 10_000));
    const count = { work: "files on the drive for 10,000 minute files", ours: String(done.filesOnDrive) };
    return [
      ...timings("10,000 minute files", done, false),
      { ...count, target: "under 20", met: done.filesOnDrive < 20 },
    ];
  },
};
