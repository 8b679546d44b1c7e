import fs from "node:fs";
import path from "node:path";
import { type Fleet, fleet } from "../courier/fixture.js";
import type { TestHub, TestSpoke } from "../harness/nodes.js";
import { putFile } from "../harness/site.js";
import { askHub } from "../harness/sql.js";

export const numbers = (from: number, to: number): number[] => Array.from({ length: to - from }, (_, at) => from + at);

/** Reading `n` is taken `n` times 20 seconds after midnight. */
export const lines = (from: number, to: number): string =>
  numbers(from, to)
    .map((n) => `${new Date(Date.UTC(2026, 2, 1) + n * 20_000).toISOString()},${n}\n`)
    .join("");

export async function rowsOn(node: TestHub | TestSpoke, sql: string): Promise<unknown[][]> {
  const reply = await askHub(node as TestHub, sql);
  if (!reply.success) throw new Error(reply.message);
  return reply.data;
}

export const valuesOn = async (node: TestHub | TestSpoke, table = "plant.pumps"): Promise<unknown[]> =>
  (await rowsOn(node, `SELECT n::INT FROM ${table} ORDER BY 1`)).flat();

export function putPipeline(node: { dir: string }, name: string, steps: string[], head = ""): void {
  putFile(
    path.join(node.dir, "pipelines", `${name}.yaml`),
    `${head}steps:\n${steps.map((step) => `  - ${step}\n`).join("")}`,
  );
}

export async function runOn(node: TestHub | TestSpoke, name = "pumps", body: object = {}): Promise<void> {
  const route = `/api/v1/pipelines/${name}/runs`;
  const run = await node.call<{ error?: { message: string } }>("POST", route, { wait: true, ...body });
  if (run.error) throw new Error(run.error.message);
}

/** A spoke with a pipeline `pumps` of its own, which reads `logs/` into plant.pumps. */
export class Plant {
  constructor(readonly all: Fleet) {}

  static async open(options?: Parameters<typeof fleet>[0]): Promise<Plant> {
    const plant = new Plant(await fleet(options));
    await plant.all.spoke.sync();
    return plant;
  }

  get source(): string {
    return `read_files: ${this.all.site.path("logs")}/*.csv`;
  }

  file(name: string): string {
    return this.all.site.path("logs", name);
  }

  log(name: string, from: number, to: number): void {
    const before = fs.existsSync(this.file(name)) ? fs.readFileSync(this.file(name), "utf8") : "time,n\n";
    putFile(this.file(name), before + lines(from, to));
  }

  use(...steps: string[]): void {
    putPipeline(this.all.spoke, "pumps", [this.source, ...steps, "write: plant.pumps"]);
  }

  async read(name: string, from: number, to: number): Promise<void> {
    this.log(name, from, to);
    await runOn(this.all.spoke);
  }

  rerun(since = 0, pipeline = "pumps"): Promise<{ id: string }> {
    return this.all.spoke.call("POST", "/api/v1/reruns", { pipeline, since });
  }

  /** The spoke hears of it too. */
  async decide(verb: "accept" | "undo", { id }: { id: string }): Promise<void> {
    await this.all.spoke.sync();
    await this.all.hub.call("POST", `/api/v1/reruns/${id}/${verb}`, {});
    await this.all.spoke.sync();
  }

  async repair(since = 0, pipeline = "pumps"): Promise<{ id: string }> {
    const report = await this.rerun(since, pipeline);
    await this.decide("accept", report);
    return report;
  }
}
