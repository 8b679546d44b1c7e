import fs from "node:fs";
import path from "node:path";
import YAML from "yaml";
import type { Invitation } from "../../protocol/join-code.js";
import type { RunRecord } from "../../protocol/ledger.js";
import { joinHub } from "../../spoke/init.js";
import type { SpokeNode } from "../../spoke/node.js";
import { pipelinesOnSpoke, spokePipelines } from "../../spoke/pipelines.js";
import { spokeRole } from "../../spoke/role.js";
import type { SpokeTables } from "../../spoke/schema.js";
import { inThisProcess } from "../../src/pipeline/engine/perform.js";
import type { PipelineOptions } from "../../src/pipeline/role-options.js";
import type { RunView } from "../../src/pipeline/runs/run-record.js";
import { realSystem } from "../../src/platform/system/system.js";
import { columnsOf } from "../../src/table/batch.js";
import { textReader } from "../../src/table/convert.js";
import { readParquet } from "../../src/table/parquet.js";
import { testSite } from "../harness/fixture.js";
import { type NodeOptions, startHub, type TestHub, TestNode } from "../harness/nodes.js";
import { eventually } from "../harness/processes.js";

export type Row = Record<string, string | null>;

/** A spoke whose hub is away, with ways to give it pipelines and files and to see what it stored. */
export class Device extends TestNode<SpokeNode> {
  #minutes = 0;

  /** `definition` is YAML text, a list of steps or a whole pipeline. */
  define(name: string, definition: string | object): void {
    const whole = Array.isArray(definition) ? { steps: definition } : definition;
    const text = typeof whole === "string" ? whole : YAML.stringify(whole);
    fs.writeFileSync(this.path(`pipelines/${name}.yaml`), text);
  }

  path(relative: string): string {
    return path.join(this.dir, relative);
  }

  /** Writes or extends a file that settled long ago, though later than the one before. */
  put(relative: string, content: string | Uint8Array, { append = false, settled = true } = {}): string {
    const file = this.path(relative);
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(file, content, { flag: append ? "a" : "w" });
    const time = new Date(Date.UTC(2020, 0, 1, 0, ++this.#minutes));
    if (settled) fs.utimesSync(file, time, time);
    return file;
  }

  run(name: string, body: object = {}): Promise<RunView> {
    return this.call("POST", `/api/v1/pipelines/${name}/runs`, { wait: true, ...body });
  }

  async runs(name?: string): Promise<RunView[]> {
    return (await this.call<{ runs: RunView[] }>("GET", `/api/v1/runs?limit=1000${name ? `&pipeline=${name}` : ""}`))
      .runs;
  }

  /** A table's files, in the order that they were committed. */
  async files(table: string): Promise<string[]> {
    const rows = await this.node.outbox.db.selectFrom("outbox").select("path").orderBy("seq").execute();
    return rows.filter((row) => row.path.startsWith(`${table.replace(".", "/")}/`)).map((row) => this.data(row.path));
  }

  /** Every value as text, so that a lost digit shows. */
  async rows(table: string): Promise<Row[]> {
    const rows: Row[] = [];
    for (const file of await this.files(table)) {
      // A daemon moves a file into place just after its commit.
      await eventually(file, () => fs.existsSync(file));
      for await (const batch of readParquet(file)) {
        const readers = [...columnsOf(batch)].map(([name, column]) => [name, textReader(column)] as const);
        for (let row = 0; row < batch.numRows; row++)
          rows.push(Object.fromEntries(readers.map(([name, read]) => [name, read(row)])));
      }
    }
    return rows;
  }

  async column(table: string, name: string): Promise<(string | null | undefined)[]> {
    return (await this.rows(table)).map((row) => row[name]);
  }

  async ledgerRuns(): Promise<RunRecord[]> {
    const rows = await this.node.db
      .withTables<SpokeTables>()
      .selectFrom("ledger")
      .select("text")
      .orderBy("seq")
      .execute();
    return rows.flatMap(({ text }) => JSON.parse(text).run ?? []).filter((run) => typeof run === "object");
  }
}

export interface DeviceOptions extends NodeOptions {
  /** Runs stay in this process, which is far quicker, unless `execute` is given here, even as `undefined`. */
  pipelines?: PipelineOptions<SpokeNode>;
  /** A hub that it does reach. */
  hub?: TestHub;
}

/** Devices that do not reach their hub can all have the same. */
let invitation: Invitation | undefined;

export async function startDevice(options: DeviceOptions = {}): Promise<Device> {
  const site = testSite();
  invitation ??= await (await startHub(site)).invite("device", { url: "http://127.0.0.1:1" });
  const dir = site.path("device");
  await joinHub(dir, { ...realSystem, env: {} }, (await options.hub?.invite("device")) ?? invitation);
  const engine = pipelinesOnSpoke({
    execute: inThisProcess({ ...realSystem, ...options.system }),
    ...options.pipelines,
  });
  const modules = spokeRole.modules.map((module) => (spokePipelines.includes(module) ? engine : module));
  const device = new Device({ ...spokeRole, modules }, dir, options);
  site.onClose(() => device.stop());
  return device.start({ listen: "127.0.0.1:0", "log.level": "silent", ...options.settings });
}

/** The steps that copy the files in `in/` to the table `t.out`, with these steps between. */
export const copying = (read: object = {}, ...between: object[]): object[] => [
  { read_files: { glob: "in/*", ...read } },
  ...between,
  { write: "t.out" },
];
