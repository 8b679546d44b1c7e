import { setTimeout } from "node:timers/promises";
import { Loops } from "../../../src/platform/loops.js";
import { realClock } from "../../../src/platform/system/clock.js";
import { type Network, realNetwork } from "../../../src/platform/system/network.js";
import type { Link } from "../../harness/link.js";
import { startHub, startSpoke, type TestHub, type TestSpoke } from "../../harness/nodes.js";
import { eventually } from "../../harness/processes.js";
import type { Site } from "../../harness/site.js";
import { SkippingClock } from "../../harness/skipping-clock.js";
import { textRows } from "../../live/fixture.js";
import { countingLink } from "./counting-link.js";

/** Each node's background jobs that are in the middle of a turn. Time must not be skipped under them. */
const turns = new WeakMap<Loops, number>();
const { repeat } = Loops.prototype;
Loops.prototype.repeat = function (loop, signal, turn) {
  const count = (more: number): unknown => turns.set(this, (turns.get(this) ?? 0) + more);
  return repeat.call(this, loop, signal, () => {
    count(1);
    return turn().finally(() => count(-1));
  });
};

/** The real network, noting for how long both ends would keep the last request's connection. */
function watchedNetwork(): Network & { keptMs: number } {
  const network = {
    ...realNetwork,
    keptMs: 0,
    async request(outgoing: Parameters<Network["request"]>[0]) {
      const incoming = await realNetwork.request(outgoing);
      const stated = /timeout=(\d+)/.exec(String(incoming.headers["keep-alive"]))?.[1];
      network.keptMs = Math.min(outgoing.idleMs ?? 0, Number(stated ?? Number.POSITIVE_INFINITY) * 1000);
      return incoming;
    },
  };
  return network;
}

/** A real hub and a real spoke's daemon, on a clock that skips the time in which they would only wait. */
export class Replay {
  #lastBytes = 0;
  #lastBusyAt = 0;

  private constructor(
    readonly hub: TestHub,
    readonly spoke: TestSpoke,
    readonly link: Link,
    private readonly clock: SkippingClock,
    private readonly token: string,
    private readonly network: { keptMs: number },
  ) {}

  static async start(site: Site, isSecure: boolean, settings: Record<string, unknown> = {}): Promise<Replay> {
    const clock = new SkippingClock();
    // The hub only tells the same time. Its own time limits must not run out in a skip.
    const hub = await startHub(site, { system: { clock: { ...realClock, now: clock.now } } });
    const network = watchedNetwork();
    const { link, url, ca } = await countingLink(site, hub.url, isSecure);
    const options = { url, mode: "daemon", system: { clock, network } } as const;
    const spoke = await startSpoke(site, hub, "ship-1", {
      ...options,
      settings: { ...settings, ...(ca && { "hub.ca": ca }) },
    });
    const token = await spoke.node.tokens.add("bench", "write");
    const replay = new Replay(hub, spoke, link, clock, token, network);
    await eventually("the first contact", () => replay.contacts > 0);
    await replay.rest();
    return replay;
  }

  get contacts(): number {
    return this.spoke.node.uplink.sender.totals.contacts;
  }

  async write(lines: string[]): Promise<void> {
    const request = { method: "POST", headers: { authorization: `Token ${this.token}` }, body: lines.join("\n") };
    const { status } = await fetch(`${this.spoke.url}/api/v2/write?bucket=plant`, request);
    if (status !== 204) throw new Error(`The spoke answered a write with ${status}.`);
  }

  /** Lets time pass, and the spoke do all that falls due. */
  async pass(ms: number): Promise<void> {
    // Sockets' timers do not skip, so the link ends a connection that either end would have closed.
    if (this.clock.elapsed() + ms - this.#lastBusyAt > this.network.keptMs) {
      this.link.cut();
      await setTimeout(10);
    }
    this.clock.skip(ms);
    await this.rest();
  }

  /** Waits until no flush, run or request is under way. */
  async rest(): Promise<void> {
    const deadline = performance.now() + 60_000;
    for (let calm = 0; calm < 4; await setTimeout(4)) {
      if (performance.now() > deadline)
        throw new Error(`The spoke does not come to rest: ${JSON.stringify(await this.spoke.status())}`);
      const isBusy = this.link.bytes !== this.#lastBytes;
      if (isBusy) [this.#lastBytes, this.#lastBusyAt] = [this.link.bytes, this.clock.elapsed()];
      calm = isBusy || (await this.#isWorking()) ? 0 : calm + 1;
    }
  }

  /** Lets time pass until the hub has this many rows. */
  async untilHubHas(table: string, rows: number): Promise<void> {
    for (let step = 0; step < 100; step++) {
      const { pending, ingest } = await this.spoke.status();
      if (pending === 0 && Object(ingest).buffered_bytes === 0) break;
      await this.pass(10_000);
    }
    const found = await this.rowsOnHub(table);
    if (found !== rows) throw new Error(`The hub has ${found} of ${rows} rows.`);
  }

  async rowsOnHub(table: string): Promise<number> {
    return Number((await textRows(this.hub, `SELECT count(*) FROM ${table}`))[0]?.[0]);
  }

  async #isWorking(): Promise<boolean> {
    const { db, loops } = this.spoke.node;
    const jobs = db.withTables<{ jobs: { status: string } }>().selectFrom("jobs").select("status");
    const run = await jobs.where("status", "in", ["queued", "running"]).executeTakeFirst();
    return run !== undefined || (turns.get(loops) ?? 0) > 0;
  }
}
