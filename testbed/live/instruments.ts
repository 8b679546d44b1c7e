import type { SourceStatus } from "../../src/pipeline/listening/status.js";
import { testSite } from "../harness/fixture.js";
import { startHub, type TestHub } from "../harness/nodes.js";
import { eventually } from "../harness/processes.js";
import { askHub } from "../harness/sql.js";
import { type Device, type Row, startDevice } from "../pipelines/fixture.js";

/** A daemon whose pipeline p is live, and its hub. */
export class Collector {
  private constructor(
    readonly device: Device,
    readonly hub: TestHub,
  ) {}

  static async start(): Promise<Collector> {
    const hub = await startHub(testSite());
    return new Collector(await startDevice({ hub, mode: "daemon" }), hub);
  }

  /** Has p write the rows of this source to `t.out`. */
  read(source: object): this {
    this.device.define("p", [source, { write: "t.out" }]);
    return this;
  }

  async source(): Promise<SourceStatus | undefined> {
    const { pipelines } = (await this.device.status()) as { pipelines?: { source?: SourceStatus }[] };
    return pipelines?.[0]?.source;
  }

  async until(what: string, holds: (source: SourceStatus) => unknown): Promise<void> {
    let last: SourceStatus | undefined;
    await eventually(what, async () => {
      last = await this.source();
      return last && holds(last);
    }).catch((cause: unknown) => Promise.reject(new Error(`No ${what} in ${JSON.stringify(last)}`, { cause })));
  }

  async more(frames: number): Promise<void> {
    const before = (await this.source())?.frames ?? 0;
    await this.until(`${frames} more frames`, (source) => source.frames >= before + frames);
  }

  complains(pattern: RegExp): Promise<void> {
    return this.until(String(pattern), ({ problems }) => problems.some((one) => pattern.test(one)));
  }

  isWell(): Promise<void> {
    return this.until("health", ({ state, problems }) => state === "up" && problems.length === 0);
  }

  async rows(table = "t.out"): Promise<Row[]> {
    await this.device.node.gather(new AbortController().signal);
    return this.device.rows(table);
  }

  /** The hub's answer, after a sync. */
  async ask(sql: string): Promise<unknown[][]> {
    await this.device.call("POST", "/api/v1/spoke-sync/run", {});
    return (await askHub(this.hub, sql)).data;
  }

  async gaps(): Promise<string> {
    return (await this.ask("SELECT reason FROM hubward.gaps")).join("\n");
  }

  async units(table = "t.out"): Promise<object> {
    return Object.fromEntries(
      await this.ask(`SELECT column_name, extra FROM (DESCRIBE ${table}) WHERE extra NOT NULL`),
    );
  }
}
