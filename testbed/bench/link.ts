import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import { hashFile } from "../../src/platform/system/hash-file.js";
import type { Link, LinkShape } from "../harness/link.js";
import { Site } from "../harness/site.js";
import { hubward } from "./peers/hubward.js";
import { type Contestant, isInstalled, type Job, type Tool } from "./peers/peer.js";
import { rclone } from "./peers/rclone.js";
import { rsync, rsyncWithFsync } from "./peers/rsync.js";
import { syncthing } from "./peers/syncthing.js";
import { type ChartRow, chartOf } from "./support/chart.js";
import { inTurns, megabytes, type Result, type Suite, seconds, secondsOf } from "./support/suite.js";
import { writeMinuteFiles, writeNoise } from "./support/workloads.js";

interface Timing {
  seconds: number;
  /** Both ways, where there is an emulated link. */
  bytes?: number;
  /** From the start until a question about all the minute files is answered, if one was asked. */
  answered?: number;
}

const patienceMs = 45_000;
const minutes = 10_000;
const charted: ChartRow[] = [];
// `none` leaves rsync alone.
const peerNames = process.env.BENCH_PEERS?.toLowerCase().split(",");
const otherPeers = [rclone, syncthing].filter(({ name }) => peerNames?.includes(name.toLowerCase()) ?? true);

async function firstAnswer(ask: Contestant["ask"]): Promise<void> {
  const [rows] = (await ask?.("SELECT count(*), avg(channel_0) FROM plant.pump")) ?? [];
  if (rows !== minutes * 60) throw new Error(`The first answer counted ${rows} rows.`);
}

type Work = Pick<Job, "source" | "kind"> & { shape?: LinkShape; asks?: boolean };

async function time(tool: Tool, { source, kind, shape, asks }: Work): Promise<Timing | string> {
  if (tool.program && !isInstalled(tool.program)) return "is missing";
  const site = new Site();
  const signal = new AbortController();
  try {
    let link: Link | undefined;
    const through = async (port: number): Promise<number> => {
      link = shape && (await site.link(port, shape));
      return link?.port ?? port;
    };
    const { target, send, ask } = await tool.prepare({ site, source, kind, through });
    // No tool should pay for flushing what another wrote.
    execFileSync("sync");
    const deadline = setTimeout(() => signal.abort(), patienceMs);
    const taken = await secondsOf(() => send(signal.signal)).finally(() => clearTimeout(deadline));
    const answered = asks ? taken + (await secondsOf(() => firstAnswer(ask))) : undefined;
    if (spawnSync("diff", ["-r", "-x", ".st*", source, target]).status !== 0)
      throw new Error(`${tool.name} sent other bytes.`);
    return { seconds: taken, bytes: link?.bytes, answered };
  } catch (error) {
    if (signal.signal.aborted) return `did not finish in ${patienceMs / 1000} s`;
    throw error;
  } finally {
    await site.close();
  }
}

const show = (timing: Timing | string): string =>
  typeof timing === "string" ? timing : seconds(timing.seconds) + (timing.bytes ? `, ${megabytes(timing.bytes)}` : "");

async function timeOurs(work: Work): Promise<Timing> {
  const timing = await time(hubward, work);
  if (typeof timing === "string") throw new Error(`Hubward ${timing}.`);
  return timing;
}

/** Not a number if the tool is missing or does not finish. */
async function secondsBy(tool: Tool, work: Work): Promise<number> {
  const timing = await time(tool, work);
  return typeof timing === "string" ? Number.NaN : timing.seconds;
}

const timingOf = (taken: number): Timing | string =>
  Number.isNaN(taken) ? "is missing or too slow" : { seconds: taken };

/** Puts the timings in the chart, and gives the peers' as text. */
function compared(work: string, ours: Timing, peers: [name: string, timing: Timing | string][]): string {
  const bars = [[hubward.name, ours] as const, ...peers].map(([tool, timing]) => ({
    tool,
    seconds: typeof timing === "string" ? timing : timing.seconds,
  }));
  charted.push({ work, bars });
  if (process.env.BENCH_CHART) fs.writeFileSync(process.env.BENCH_CHART, chartOf(charted));
  return peers.map(([name, timing]) => `${name} ${show(timing)}`).join("; ");
}

/** Each is timed once, since no target rests on them. */
async function timeOtherPeers(work: Work): Promise<[string, Timing | string][]> {
  const timings: [string, Timing | string][] = [];
  for (const tool of otherPeers) timings.push([tool.name, await time(tool, work)]);
  return timings;
}

const times = (ours: number, theirs: number): string => `${(ours / theirs).toFixed(2)} x`;
const isWithin = (ours: number, limit: number): boolean | undefined =>
  Number.isNaN(limit) ? undefined : ours <= limit;

interface Race extends Work {
  work: string;
  /** The most that Hubward may take, as shares of rsync's figures. */
  target: { time: number; bytes?: number };
}

/** Over a shaped link, whose speed decides, so that one run says enough. */
async function race({ work, target, ...job }: Race): Promise<Result & { timing: Timing }> {
  const [ours, peer] = [await timeOurs(job), await time(rsync, job)];
  const peers = compared(work, ours, [[rsync.name, peer], ...(await timeOtherPeers(job))]);
  const wanted = `${target.time} x rsync's time${target.bytes ? `, ${target.bytes} x its bytes` : ""}`;
  const result = { work, ours: show(ours), peers, target: wanted, timing: ours };
  if (typeof peer === "string") return result;
  const [timeRatio, byteRatio] = [ours.seconds / peer.seconds, (ours.bytes ?? 0) / (peer.bytes ?? 1)];
  const ratios = `${timeRatio.toFixed(2)} x${target.bytes ? `, ${byteRatio.toFixed(2)} x` : ""}`;
  return {
    ...result,
    ours: `${result.ours} (${ratios})`,
    met: timeRatio <= target.time && byteRatio <= (target.bytes ?? byteRatio),
  };
}

export const suite: Suite = {
  async many({ root: source }) {
    writeMinuteFiles(source, minutes);
    const job: Work = { source, kind: "many files" };
    let last: Timing | undefined;
    const { ours, answered, plain, synced } = await inTurns({
      async ours() {
        last = await timeOurs({ ...job, asks: true });
        return last.seconds;
      },
      answered: async () => last?.answered ?? Number.NaN,
      plain: () => secondsBy(rsync, job),
      synced: () => secondsBy(rsyncWithFsync, job),
    });
    const work = "10,000 minute files, loopback";
    const peers = compared(work, { seconds: ours }, [
      [rsync.name, timingOf(plain)],
      [rsyncWithFsync.name, timingOf(synced)],
      ...(await timeOtherPeers(job)),
    ]);
    const row = (taken: number): Omit<Result, "work"> => ({
      ours: `${seconds(taken)} (${times(taken, plain)} rsync, ${times(taken, synced)} with --fsync)`,
      target: "3 x rsync's time",
      met: isWithin(taken, 3 * plain),
    });
    return [
      { work, peers, ...row(ours) },
      { work: "  until the first answer over them", ...row(answered) },
    ];
  },

  async slow({ root: source }) {
    writeMinuteFiles(source, 500);
    const [work, shape] = ["500 minute files, 2 Mbit/s, 600 ms", { bitsPerSecond: 2e6, roundTripMs: 600 }];
    return [await race({ work, source, kind: "slow link", shape, target: { time: 0.7, bytes: 0.95 } })];
  },

  async cut({ root: source }) {
    writeNoise(`${source}/video.bin`, 32);
    const shape = { bitsPerSecond: 20e6, roundTripMs: 100, cutEveryBytes: 4 << 20 };
    const work = "32 MiB, 20 Mbit/s, 100 ms, cut every 4 MiB";
    const result = await race({ work, source, kind: "cut link", shape, target: { time: 0.95 } });
    const extra = (result.timing.bytes ?? 0) / (32 << 20) - 1;
    return [
      result,
      { work: "  bytes beyond the file's", ours: `${(extra * 100).toFixed(1)}%`, target: "3%", met: extra <= 0.03 },
    ];
  },

  async large({ root: source }) {
    writeNoise(`${source}/video.bin`, 1024);
    const job: Work = { source, kind: "large file" };
    const { ours, synced, hashed } = await inTurns({
      ours: async () => (await timeOurs(job)).seconds,
      synced: () => secondsBy(rsyncWithFsync, job),
      hashed: () => secondsOf(() => hashFile(`${source}/video.bin`)),
    });
    const work = "1 GiB, loopback";
    const peers = compared(work, { seconds: ours }, [[rsyncWithFsync.name, timingOf(synced)]]);
    return [
      {
        work,
        ours: `${seconds(ours)} (${times(ours, synced)} rsync, ${times(ours, hashed)} hashing)`,
        peers: `${peers}; hashing it once ${seconds(hashed)}`,
        target: "1.3 x rsync's time, or 1.5 x hashing if that is longer",
        met: isWithin(ours, Math.max(1.3 * synced, 1.5 * hashed)),
      },
    ];
  },

  async scaling(site) {
    const taken: number[] = [];
    for (const count of [10_000, 100_000]) {
      writeMinuteFiles(site.path(String(count)), count);
      taken.push(await secondsBy(hubward, { source: site.path(String(count)), kind: "many files" }));
    }
    const [few = 0, many = 0] = taken;
    const ours = `${seconds(many)} against ${seconds(few)} (${(many / few).toFixed(1)} x)`;
    return [{ work: "100,000 minute files against 10,000", ours, target: "12 x", met: many / few <= 12 }];
  },
};
