import fs from "node:fs";
import { expect } from "vitest";
import { noise } from "../harness/fixture.js";
import { eventually } from "../harness/processes.js";
import { builds } from "./build.js";
import type { RealHub, RealNode, Settings } from "./nodes.js";

const { released, current } = builds;

/** The two ways to mix versions, for `test.for`. The one `below` delivers to the one `above`. */
export const mixes = [
  { mix: "released below, current above", below: released, above: current },
  { mix: "current below, released above", below: current, above: released },
];

const firstSecond = Date.UTC(2026, 0, 1) / 1000;
/** The n-th reading, as the query in `expectAt` gives it. Eighths are exact in any type of number. */
const reading = (n: number): [n: number, second: number, value: number, line: string] => [
  n,
  firstSecond + n,
  ((n * 7919) % 1000) / 8,
  `line-${n % 3}`,
];
const readings = (from: number, count: number): ReturnType<typeof reading>[] =>
  Array.from({ length: count }, (_, index) => reading(from + index));

/** A serving spoke that makes data in each of the three ways, and remembers all of it. */
export class Plant {
  readonly #counts = { logged: 0, written: 0 };
  readonly #files = new Map<string, Buffer>();

  private constructor(readonly spoke: RealNode) {}

  static async start(hub: RealHub, build: string, id: string, settings?: Settings, url?: string): Promise<Plant> {
    const spoke = await hub.addSpoke(build, id, settings, url);
    spoke.put("log.csv", "n,time,value,line\n");
    spoke.put("pipelines/log.yaml", "steps:\n  - read_files: {glob: log.csv, time: time}\n  - write: plant.logged\n");
    spoke.token = await spoke.addToken("plant", "admin");
    await spoke.serve();
    return new Plant(spoke);
  }

  /** Adds rows to a logger's file, and has a pipeline read on from its cursor, into `plant.logged`. */
  async log(count: number): Promise<void> {
    const lines = readings(this.#counts.logged, count).map(
      ([n, second, value, line]) => `${n},${new Date(second * 1000).toISOString()},${value},${line}\n`,
    );
    this.#counts.logged += count;
    fs.appendFileSync(`${this.spoke.dir}/log.csv`, lines.join(""));
    await this.runPipeline("log");
  }

  /** Writes rows to `plant.written`. They stay in the buffer until a sync or an export. */
  async write(count: number, headers?: Record<string, string>): Promise<void> {
    this.#counts.written += count;
    await this.writeAgain(count, headers);
  }

  /** Repeats the last write, as a client does that heard no reply. */
  async writeAgain(count: number, headers?: Record<string, string>): Promise<void> {
    const lines = readings(this.#counts.written - count, count).map(
      ([n, second, value, line]) => `written,line=${line} n=${n}i,value=${value} ${second}`,
    );
    await this.spoke.call("POST", "/write?db=plant&precision=s", lines.join("\n"), headers);
  }

  /** Leaves a file that does not compress in `data/`. */
  ship(size: number, name = `files/${this.#files.size}.bin`): void {
    const bytes = noise(size, this.#files.size);
    this.#files.set(name, bytes);
    this.spoke.put(`data/${name}`, bytes);
  }

  /** Some of each. */
  async work(): Promise<void> {
    await this.log(100);
    await this.write(100);
    this.ship(20_000);
  }

  async runPipeline(name: string): Promise<void> {
    const run = await this.spoke.call("POST", `/api/v1/pipelines/${name}/runs`, { wait: true });
    expect(run).toMatchObject({ status: "succeeded" });
  }

  async sync(): Promise<void> {
    await this.spoke.call("POST", "/api/v1/spoke-sync/run");
  }

  /** The hub has each row and file exactly once, knows of nothing missing, and passes `verify`. */
  async expectAt(hub: RealHub, coverage: object = {}): Promise<void> {
    const { id } = this.spoke;
    for (const [table, count] of Object.entries(this.#counts).filter(([, count]) => count > 0)) {
      const columns = "n::INT, epoch(time)::DOUBLE, value::DOUBLE, line";
      const rows = await hub.rows(`SELECT ${columns} FROM plant.${table} WHERE _spoke = '${id}' ORDER BY n`);
      expect(rows, `plant.${table} of ${id} on ${hub.id}`).toEqual(readings(0, count));
    }
    for (const [name, bytes] of this.#files) expect(hub.read(`data/${id}/${name}`).equals(bytes), name).toBe(true);
    const whole = { missing: 0, lost: 0, conflicts: 0, forks: 0, unseen_entries: 0 };
    expect(await hub.coverage(id)).toMatchObject({ ...whole, ...coverage });
    await expectSound(hub);
  }

  /** The spoke has a receipt for everything, and passes `verify`. */
  async expectSettled(): Promise<void> {
    const status = (): Promise<{ pending_bytes: number }> => this.spoke.call("GET", "/api/v1/spoke-sync/status");
    await eventually("the last receipt", async () => (await status()).pending_bytes === 0);
    expect(await status()).toMatchObject({ pending: 0, exported: 0, failed: 0 });
    await expectSound(this.spoke);
  }
}

export async function expectSound(node: RealNode): Promise<void> {
  expect(await node.call("POST", "/api/v1/verify")).toMatchObject({ ok: true, problems: [] });
}
