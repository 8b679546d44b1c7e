// Live pipelines on a real spoke. BENCH_LIVE_SECONDS shortens the ten minutes.
import dgram from "node:dgram";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import { setTimeout } from "node:timers/promises";
import { childrenOf, eventually, freePort, hubwardJson } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { treeCpuSeconds, treePeak } from "./support/process-tree.js";
import { megabytes, type Suite } from "./support/suite.js";

const runSeconds = Number(process.env.BENCH_LIVE_SECONDS ?? 600);
const [editEverySeconds, killEverySeconds] = [7, 17];

interface Instrument {
  transport: "udp" | "tcp";
  options: object;
  line(n: number, value: string): string;
  after?: object[];
}

const json = { options: { format: "ndjson" }, line: (n: number, v: string) => `{"n":${n},"v":${v}}` };
const alarm = [
  { alarm: { when: "v > 99", clear: "v < 90" } },
  { write: { table: "bench.alarms", priority: "urgent" } },
];
const instruments: Record<string, Instrument> = {
  datagrams: { transport: "udp", ...json },
  csv: { transport: "tcp", options: { format: "csv", header: ["n", "v"] }, line: (n, v) => `${n},${v}` },
  influx: { transport: "tcp", options: { format: "line_protocol" }, line: (n, v) => `pump n=${n}i,v=${v}` },
  windowed: {
    ...{ transport: "tcp", ...json },
    after: [{ window: { every: "10s", values: { mean: "avg(v)" } } }, { write: "bench.means" }],
  },
  alarmed: { transport: "tcp", ...json, after: alarm },
};

/** A spoke with a live pipeline for each of these instruments, all of which are up. */
async function startPlant(site: Site, chosen: [string, Instrument][]) {
  const hub = await site.initHub();
  const dir = await site.initSpoke(hub.dir, "plant", (await site.serve(hub.dir)).url);
  const ports = await Promise.all(chosen.map(freePort));
  function define(index: number, version: number): void {
    const [name, { transport, options, after = [] }] = chosen[index] as [string, Instrument];
    const source = { url: `${transport}://:${ports[index]}`, listen: transport === "tcp" || undefined, ...options };
    const steps = [
      { read_socket: source },
      { derive: { version: `${version}` } },
      { write: `bench.${name}` },
      ...after,
    ];
    fs.writeFileSync(path.join(dir, "next.yaml"), JSON.stringify({ steps }));
    fs.renameSync(path.join(dir, "next.yaml"), path.join(dir, "pipelines", `${name}.yaml`));
  }
  for (const index of chosen.keys()) define(index, 0);
  const { pid = 0 } = (await site.serve(dir)).child;
  const sources = async () =>
    (await hubwardJson<{ pipelines: { source?: { state: string } }[] }>(dir, ["status"])).pipelines;
  await eventually("the sources", async () => (await sources()).every(({ source }) => source?.state === "up"));
  const senders = await Promise.all(
    chosen.map(async ([, { transport }], index): Promise<(text: string) => void> => {
      const port = ports[index] as number;
      const socket = transport === "tcp" ? net.connect(port, "127.0.0.1") : dgram.createSocket("udp4");
      if (socket instanceof dgram.Socket) socket.connect(port, "127.0.0.1");
      await once(socket, "connect");
      site.onClose(() => (socket instanceof net.Socket ? socket.destroy() : socket.close()));
      return (text) => (socket instanceof net.Socket ? socket.write(text) : socket.send(text));
    }),
  );

  let sent = 0;
  /** Each instrument sends this many readings a second. Its value is over 99 once in ten seconds. */
  async function send(perSecond: number, seconds: number): Promise<void> {
    const [startedAt, first] = [performance.now(), sent];
    while (sent < first + perSecond * seconds) {
      await setTimeout(10);
      const due = first + Math.floor(Math.min(seconds, (performance.now() - startedAt) / 1000) * perSecond);
      const numbers = Array.from({ length: Math.min(500, due - sent) }, () => sent++);
      const levelAt = (n: number): string => (50 + 50 * Math.sin((n / perSecond / 5) * Math.PI)).toFixed(2);
      for (const [index, [, { line }]] of numbers.length > 0 ? chosen.entries() : [])
        senders[index]?.(numbers.map((n) => `${line(n, levelAt(n))}\n`).join(""));
    }
  }

  async function audit(): Promise<{ readings: number; lost: number; doubled: number }> {
    await setTimeout(1000);
    await hubwardJson(dir, ["sync"]);
    const each = chosen.map(([name]) => `SELECT count(*) AS rows, count(DISTINCT n) AS once FROM bench.${name}`);
    const sql = `SELECT sum(rows)::INT, sum(once)::INT FROM (${each.join(" UNION ALL ")})`;
    const [[rows = 0, distinct = 0] = []] = (await hubwardJson<{ data: number[][] }>(hub.dir, ["query", sql])).data;
    return { readings: sent * chosen.length, lost: sent * chosen.length - distinct, doubled: rows - distinct };
  }
  return { pid, define, send, audit };
}

export const suite: Suite = {
  async busy(site) {
    const chosen = Object.entries(instruments);
    const { pid, define, send, audit } = await startPlant(site, chosen);
    const [peak, cpuBefore] = [treePeak(pid), treeCpuSeconds(pid)];
    let [edits, kills] = [0, 0];
    const timers = [
      setInterval(() => define(edits++ % chosen.length, edits), editEverySeconds * 1000),
      setInterval(() => {
        for (const child of childrenOf(pid)) kills += Number(process.kill(child, "SIGKILL"));
      }, killEverySeconds * 1000),
    ];
    await send(1000, runSeconds).finally(() => timers.map(clearInterval));
    const share = (treeCpuSeconds(pid) - cpuBefore) / runSeconds;
    const { readings, lost, doubled } = await audit();
    const bytes = peak();
    return [
      {
        work: `5,000 readings a second for ${runSeconds} s, through ${edits} edits and ${kills} kills`,
        ours: `${lost} lost and ${doubled} doubled of ${readings.toLocaleString("en")}, at ${Math.round(share * 100)}% of a core`,
        ...{ target: "none", met: lost === 0 && doubled === 0 },
      },
      {
        work: "their peak memory, with all children",
        ours: megabytes(bytes),
        target: "under 200 MB",
        met: bytes < 200e6,
      },
    ];
  },

  async slow(site) {
    const { pid, send, audit } = await startPlant(site, Object.entries(instruments).slice(0, 1));
    // The first two runs start the process that then stays.
    await send(20, Math.min(65, runSeconds));
    const [seconds, before] = [Math.min(120, runSeconds), treeCpuSeconds(pid)];
    await send(20, seconds);
    const share = (treeCpuSeconds(pid) - before) / seconds;
    const { lost, doubled } = await audit();
    const ours = `${(share * 100).toFixed(1)}% of a core, ${lost} lost and ${doubled} doubled`;
    return [{ work: "20 readings a second", ours, target: "under 3%", met: share < 0.03 && lost + doubled === 0 }];
  },
};
