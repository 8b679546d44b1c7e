import fs from "node:fs";
import { realClock } from "../../src/platform/system/clock.js";
import { shared, testSite } from "../harness/fixture.js";
import type { Link } from "../harness/link.js";
import { type NodeOptions, startHub, startSpoke, type TestHub, type TestSpoke } from "../harness/nodes.js";
import type { Site } from "../harness/site.js";

/** The pump's rows: a time in Unix seconds, and eight readings as the file spells them. */
export function pumpRows(): { time: number; readings: [name: string, value: string][] }[] {
  const [header = "", ...lines] = fs.readFileSync(`${shared}/data/skab/anomaly-free.csv`, "utf8").trim().split(/\r?\n/);
  const names = header.replaceAll(" ", "_").split(";").slice(1);
  return lines.map((line) => {
    const [time, ...values] = line.split(";");
    return { time: Date.parse(`${time}Z`) / 1000, readings: values.map((value, at) => [names[at] ?? "", value]) };
  });
}

/** Line protocol for a slowly drifting sensor, the same for the same arguments. */
export function madeUpLines(from: number, count: number, table = "tank"): string[] {
  const level = (at: number): number => (50_000 + ((at * at * 7919) % 997)) / 100;
  return Array.from(
    { length: count },
    (_, at) => `${table},site=north level=${level(from + at)} ${1_700_000_000 + from + at}`,
  );
}

/** Writes lines whose times are in seconds, and flushes them as one file for each table. */
export async function write(spoke: TestSpoke, lines: string[]): Promise<void> {
  const request = { method: "POST", body: lines.join("\n") };
  const response = await spoke.node.api.app.request("/write?db=plant&precision=s", request, { local: true });
  if (!response.ok) throw new Error(await response.text());
  await spoke.call("POST", "/api/v1/write/line-protocol/flush");
}

export interface Pair {
  site: Site;
  hub: TestHub;
  spoke: TestSpoke;
  link: Link;
  /** Lets time pass on both nodes. */
  pass(ms: number): void;
  /** The bytes that cross the link, both ways, while `work` runs. */
  cost(work: () => Promise<unknown>): Promise<number>;
}

/** A hub and a spoke with a counting link between them. */
export async function pair(options: { hub?: NodeOptions; spoke?: NodeOptions } = {}): Promise<Pair> {
  const site = testSite();
  let offsetMs = 0;
  // A wall clock that moved alone would be taken for one that was set.
  const clock = { ...realClock, now: () => Date.now() + offsetMs, elapsed: () => realClock.elapsed() + offsetMs };
  const system = { clock };
  const hub = await startHub(site, { system, ...options.hub });
  const link = await site.link(hub.url);
  const spoke = await startSpoke(site, hub, "ship-1", { url: link.url, system, ...options.spoke });
  return {
    ...{ site, hub, spoke, link },
    pass(ms) {
      offsetMs += ms;
    },
    async cost(work) {
      const before = link.bytes;
      await work();
      return link.bytes - before;
    },
  };
}
