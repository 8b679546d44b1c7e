import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import type { Link, LinkShape } from "../harness/link.js";
import { Site } from "../harness/site.js";
import { hubward } from "./peers/hubward.js";
import { isInstalled, type Job, type Tool } from "./peers/peer.js";
import { rclone } from "./peers/rclone.js";
import { rsync } from "./peers/rsync.js";
import { syncthing } from "./peers/syncthing.js";
import { type ChartRow, chartOf } from "./support/chart.js";
import { megabytes, type Result, type Suite, seconds, secondsOf } from "./support/suite.js";
import { writeMinuteFiles, writeNoise } from "./support/workloads.js";

interface Timing {
  seconds: number;
  /** Both ways, where there is an emulated link. */
  bytes?: number;
}

const patienceMs = 45_000;
const charted: ChartRow[] = [];
const peerNames = process.env.BENCH_PEERS?.toLowerCase().split(",");
const otherPeers = [rclone, syncthing].filter(({ name }) => peerNames?.includes(name.toLowerCase()) ?? true);

async function time(tool: Tool, source: string, kind: Job["kind"], shape?: LinkShape): Promise<Timing | string> {
  if (tool.program && !isInstalled(tool.program)) return "is missing";
  const site = new Site();
  const signal = new AbortController();
  try {
    let link: Link | undefined;
    const through = async (port: number): Promise<number> => {
      link = shape && (await site.link(port, shape));
      return link?.port ?? port;
    };
    const { target, send } = await tool.prepare({ site, source, kind, through });
    // No tool should pay for flushing what another wrote.
    execFileSync("sync");
    const deadline = setTimeout(() => signal.abort(), patienceMs);
    const taken = await secondsOf(() => send(signal.signal)).finally(() => clearTimeout(deadline));
    if (spawnSync("diff", ["-r", "-x", ".st*", source, target]).status !== 0)
      throw new Error(`${tool.name} sent other bytes.`);
    return { seconds: taken, bytes: link?.bytes };
  } catch (error) {
    if (signal.signal.aborted) return `did not finish in ${patienceMs / 1000} s`;
    throw error;
  } finally {
    await site.close();
  }
}

const show = (timing: Timing | string): string =>
  typeof timing === "string" ? timing : seconds(timing.seconds) + (timing.bytes ? `, ${megabytes(timing.bytes)}` : "");

interface Race {
  work: string;
  source: string;
  kind: Job["kind"];
  shape?: LinkShape;
  /** The most that Hubward may take, as shares of rsync's figures. */
  target: { time: number; bytes?: number };
}

async function race({ work, source, kind, shape, target }: Race): Promise<Result & { timing: Timing }> {
  const ours = await time(hubward, source, kind, shape);
  if (typeof ours === "string") throw new Error(`Hubward ${ours}.`);
  const peer = await time(rsync, source, kind, shape);
  const timings = new Map([[rsync.name, peer]]);
  for (const tool of kind === "large file" ? [] : otherPeers)
    timings.set(tool.name, await time(tool, source, kind, shape));
  const peers = [...timings].map(([name, timing]) => `${name} ${show(timing)}`);
  const bars = [[hubward.name, ours] as const, ...timings].map(([tool, timing]) => ({
    tool,
    seconds: typeof timing === "string" ? timing : timing.seconds,
  }));
  charted.push({ work, bars });
  if (process.env.BENCH_CHART) fs.writeFileSync(process.env.BENCH_CHART, chartOf(charted));
  const wanted = `${target.time} x rsync's time${target.bytes ? `, ${target.bytes} x its bytes` : ""}`;
  const result = { work, ours: show(ours), peers: peers.join("; "), target: wanted, timing: ours };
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
    writeMinuteFiles(source, 10_000);
    return [await race({ work: "10,000 minute files, loopback", source, kind: "many files", target: { time: 0.33 } })];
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
    return [await race({ work: "1 GiB, loopback", source, kind: "large file", target: { time: 1.5 } })];
  },

  async scaling(site) {
    const taken: number[] = [];
    for (const count of [10_000, 100_000]) {
      writeMinuteFiles(site.path(String(count)), count);
      const timing = await time(hubward, site.path(String(count)), "many files");
      taken.push(typeof timing === "string" ? Number.NaN : timing.seconds);
    }
    const [few = 0, many = 0] = taken;
    const ours = `${seconds(many)} against ${seconds(few)} (${(many / few).toFixed(1)} x)`;
    return [{ work: "100,000 minute files against 10,000", ours, target: "12 x", met: many / few <= 12 }];
  },
};
