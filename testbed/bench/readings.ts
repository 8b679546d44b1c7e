import fs from "node:fs";
import { gzipSync } from "node:zlib";
import { inChunks } from "../../src/platform/state/state.js";
import { Site } from "../harness/site.js";
import { influxdbBytes } from "./peers/influxdb-client.js";
import { mosquittoBytes } from "./peers/mosquitto-bridge.js";
import { type CostRow, costChartOf } from "./support/cost-chart.js";
import { trickle } from "./support/flash.js";
import { type Readings, taggedSeries, wideRows } from "./support/pump.js";
import { Replay } from "./support/replay.js";
import { megabytes, type Result, type Suite } from "./support/suite.js";

/** The spoke is given its readings in writes of this many seconds, which is how often it flushes by default. */
const stepSeconds = 30;
const stepsOf = ({ seconds }: Readings): string[][] => [...inChunks(seconds, stepSeconds)];
const linesOf = (seconds: string[]): string[] => seconds.flatMap((second) => second.split("\n"));
const charted: CostRow[] = [];

async function onNewSite<T>(work: (site: Site) => Promise<T>): Promise<T> {
  const site = new Site();
  return work(site).finally(() => site.close());
}

interface Workload {
  work: string;
  readings: Readings;
  table: string;
  /** The seconds of readings in one contact. */
  every: number;
  /** The link is down until all is written. */
  isBacklog?: boolean;
  /** The most bytes a reading, without TLS. */
  target: number;
  targetNote?: string;
}

async function hubwardBytes(
  site: Site,
  { readings, table, every, isBacklog }: Workload,
  tls: boolean,
): Promise<number> {
  const batch = every > stepSeconds && !isBacklog && { links: [{ name: "satellite", batch: `${every}s` }] };
  const replay = await Replay.start(site, tls, batch || {});
  if (isBacklog) {
    replay.link.shape = { down: true };
    replay.link.cut();
  }
  for (const lines of stepsOf(readings)) {
    await replay.write(lines);
    await replay.pass(stepSeconds * 1000);
  }
  replay.link.shape = {};
  await replay.untilHubHas(table, linesOf(readings.seconds).length);
  return replay.link.bytes;
}

async function compare(workload: Workload): Promise<Result[]> {
  const { work, readings, every, target, targetNote = "" } = workload;
  const batches = [...inChunks(readings.seconds, every)].map(linesOf);
  const count = readings.seconds.length * readings.perSecond;
  const measure = async (tool: string, bytes: (site: Site, tls: boolean) => Promise<number>) => ({
    tool,
    plain: (await onNewSite((site) => bytes(site, false))) / count,
    tls: (await onNewSite((site) => bytes(site, true))) / count,
  });
  const ours = await measure("Hubward", (site, tls) => hubwardBytes(site, workload, tls));
  const peers = [
    await measure("InfluxDB client, gzip", (site, tls) => influxdbBytes(site, batches, tls)),
    await measure("Mosquitto bridge, QoS 1", (site, tls) => mosquittoBytes(site, batches, tls)),
  ];
  charted.push({ work, bars: [ours, ...peers] });
  if (process.env.BENCH_CHART) fs.writeFileSync(process.env.BENCH_CHART, costChartOf(charted));
  return (["plain", "tls"] as const).map((way) => ({
    work: way === "plain" ? `${work}, bytes a reading` : "  with TLS",
    ours: ours[way].toFixed(2),
    peers: peers.map((peer) => `${peer.tool}: ${peer[way].toFixed(2)}`).join("; "),
    ...(way === "plain" && { target: target.toFixed(2) + targetNote, met: ours.plain <= target }),
  }));
}

async function withAndWithoutTls(
  work: string,
  limit: number,
  show: (bytes: number) => string,
  bytes: (site: Site, tls: boolean) => Promise<number>,
): Promise<Result[]> {
  const [plain, tls] = [await onNewSite((site) => bytes(site, false)), await onNewSite((site) => bytes(site, true))];
  return [
    { work, ours: show(plain), target: show(limit), met: plain <= limit },
    { work: "  with TLS", ours: show(tls) },
  ];
}

const pump = (): Pick<Workload, "readings" | "table"> => ({ readings: wideRows(), table: "plant.pump" });
const minutes = {
  every: "1m",
  steps: [
    { read_table: "plant.sensors" },
    {
      window: {
        every: "1m",
        by: ["pump", "sensor"],
        values: { mean: "avg(value)", min: "min(value)", max: "max(value)" },
      },
    },
    { write: "plant.minutes" },
  ],
};

export const suite: Suite = {
  often: () => compare({ ...pump(), work: "A contact every 30 s", every: 30, target: 4.2 }),
  batched: () => compare({ ...pump(), work: "A contact every 10 minutes", every: 600, target: 1.9 }),

  backlog() {
    const { readings, table } = pump();
    readings.seconds.length = 100 * stepSeconds;
    const work = "A backlog of 100 half-minute files";
    return compare({ readings, table, work, every: readings.seconds.length, isBacklog: true, target: 2.2 });
  },

  tagged() {
    const readings = taggedSeries();
    const gzipped = [...inChunks(readings.seconds, 300)].reduce(
      (sum, some) => sum + gzipSync(some.join("\n")).length,
      0,
    );
    const target = (0.3 * gzipped) / (readings.seconds.length * readings.perSecond);
    const work = "20 tagged series, every 5 minutes";
    return compare({
      readings,
      table: "plant.sensors",
      work,
      every: 300,
      target,
      targetNote: " (0.3 of gzipped lines)",
    });
  },

  idle: () =>
    withAndWithoutTls(
      "An idle contact, mean of an hour",
      450,
      (bytes) => `${Math.round(bytes)} B`,
      async (site, tls) => {
        const replay = await Replay.start(site, tls);
        await replay.write(wideRows().seconds.slice(0, stepSeconds));
        await replay.untilHubHas("plant.pump", stepSeconds);
        const [bytes, contacts] = [replay.link.bytes, replay.contacts];
        for (let minute = 0; minute < 60; minute++) await replay.pass(60_000);
        return (replay.link.bytes - bytes) / (replay.contacts - contacts);
      },
    ),

  aggregates: () =>
    withAndWithoutTls(
      "One-minute aggregates of 20 sensors, raw held back, a day",
      2e6,
      megabytes,
      async (site, tls) => {
        const priorities = [{ table: "plant.sensors", priority: "low" }];
        const replay = await Replay.start(site, tls, {
          priorities,
          links: [{ name: "satellite", lowest_priority: "normal" }],
        });
        fs.writeFileSync(`${replay.spoke.dir}/pipelines/minutes.yaml`, JSON.stringify(minutes));
        const [warmUp, counted] = [3, 10];
        const steps = stepsOf(taggedSeries());
        let before = 0;
        for (let minute = 0; minute < warmUp + counted; minute++) {
          if (minute === warmUp) before = replay.link.bytes;
          for (const lines of steps.slice(2 * minute, 2 * minute + 2)) {
            await replay.write(lines);
            await replay.pass(stepSeconds * 1000);
          }
        }
        const bytes = replay.link.bytes - before;
        const { synced } = await replay.spoke.status();
        if (Number(synced) < counted) throw new Error(`Only ${synced} files of aggregates arrived.`);
        return (bytes / counted) * 1440;
      },
    ),

  async flash() {
    const metered = { HUBWARD_LINKS: JSON.stringify([{ name: "satellite", monthly_budget: "1GB" }]) };
    const [usual, budgeted] = [await onNewSite(trickle), await onNewSite((site) => trickle(site, metered))];
    const atMost = (work: string, bytes: number, limit: number, show = megabytes): Result => ({
      ...{ work, ours: show(bytes), target: show(limit), met: bytes <= limit },
    });
    const kilobytes = (bytes: number): string => `${(bytes / 1000).toFixed(1)} kB`;
    return [
      atMost("A flush of 30 rows and its delivery, written to disk", usual.written, 48e3, kilobytes),
      atMost("  on a link with a budget", budgeted.written, 48e3, kilobytes),
      atMost("The trickling spoke's peak, with children", Math.max(usual.peak, budgeted.peak), 130e6),
      atMost("The idle spoke", Math.max(usual.idle, budgeted.idle), 80e6),
    ];
  },
};
