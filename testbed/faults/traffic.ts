import fs from "node:fs";
import path from "node:path";
import { sha256 } from "../../protocol/crypto.js";
import { codeOf } from "../../protocol/fault.js";
import { realDisk, writeDurably } from "../../src/platform/system/disk.js";
import { fileProblem } from "../../src/platform/system/hash-file.js";
import type { Site } from "../harness/site.js";
import type { Dice } from "../sim/dice.js";
import { type Rig, spokeId } from "./rig.js";

/** What the hub has, against what was acknowledged. All but the first two must be zero. */
export interface Audit {
  rows: number;
  files: number;
  lost: number;
  doubled: number;
  /** Findings of `verify` on both nodes, and gaps that the hub reports. */
  problems: string[];
}

const rowsInBatch = 25;

/** Numbered rows and files, by all three ways into a spoke: the write API, a followed log, and `data/`. */
export class Traffic {
  /** The status of the last write, or 0 if nothing answered. */
  lastStatus = 0;
  #written = 0;
  #logged = 0;
  readonly #files = new Map<string, string>();
  readonly #log: string;

  private constructor(
    site: Site,
    private readonly rig: Rig,
    private readonly dice: Dice,
    private readonly largestFile: number,
  ) {
    this.#log = site.path("pumps.csv");
  }

  static async start(site: Site, rig: Rig, dice: Dice, { every = "2s", largestFile = 600_000 } = {}): Promise<Traffic> {
    const traffic = new Traffic(site, rig, dice, largestFile);
    fs.writeFileSync(traffic.#log, "n\n");
    const steps = [{ read_files: { glob: traffic.#log } }, { write: { table: "plant.logged" } }];
    await writeDurably(realDisk, path.join(rig.spoke.dir, "pipelines", "pumps.yaml"), JSON.stringify({ every, steps }));
    return traffic;
  }

  /** One of each. It is safe while the spoke is down or its disk is full. */
  async round(): Promise<void> {
    this.#appendToLog();
    await Promise.all([this.write(), this.#putFile()]);
  }

  /** Sends the next batch, or the last again under its key if that was not acknowledged. */
  async write(): Promise<boolean> {
    const lines = Array.from({ length: rowsInBatch }, (_, at) => `written n=${this.#written + at}i\n`);
    const request = { method: "POST", body: lines.join(""), headers: { "idempotency-key": `${this.#written}` } };
    const response = await this.rig.spoke.fetch("/write?db=plant", request).catch(() => undefined);
    await response?.body?.cancel();
    this.lastStatus = response?.status ?? 0;
    if (this.lastStatus === 204) this.#written += rowsInBatch;
    return this.lastStatus === 204;
  }

  #appendToLog(): void {
    fs.appendFileSync(this.#log, Array.from({ length: rowsInBatch }, () => `${this.#logged++}\n`).join(""));
  }

  async #putFile(): Promise<void> {
    const bytes = this.dice.bytes(this.dice.magnitude(this.largestFile));
    const name = `camera/${this.#files.size}.bin`;
    const file = path.join(this.rig.spoke.dir, "data", name);
    try {
      for (const changed of realDisk.makeFolder(path.dirname(file))) await realDisk.sync(changed);
      await writeDurably(realDisk, file, bytes);
      this.#files.set(name, sha256(bytes));
    } catch (error) {
      if (codeOf(error) !== "ENOSPC") throw error;
    }
  }

  /** Has the running spoke deliver everything, and then counts. */
  async audit(): Promise<Audit> {
    const { hub, spoke } = this.rig;
    if (!(await this.write())) throw new Error(`The last write was answered ${this.lastStatus}.`);
    await spoke.call("pipelines/pumps/runs", { wait: true });
    await spoke.call("spoke-sync/run", {});
    const audit: Audit = { rows: 0, files: this.#files.size, lost: 0, doubled: 0, problems: [] };
    for (const [table, count] of Object.entries({ written: this.#written, logged: this.#logged })) {
      const sql = `SELECT count(*), count(DISTINCT n) FILTER (n BETWEEN 0 AND ${count - 1}) FROM plant.${table}`;
      const [[all, distinct]] = (await hub.call<{ data: [[number, number]] }>("query", { sql })).data;
      audit.rows += count;
      audit.lost += count - distinct;
      audit.doubled += all - distinct;
    }
    for (const [name, hash] of this.#files) {
      if (await fileProblem(path.join(hub.dir, "data", spokeId, name), hash)) audit.lost++;
    }
    for (const station of [hub, spoke]) {
      const { problems } = await station.call<{ problems: { subject: string; problem: string }[] }>("verify", {});
      audit.problems.push(...problems.map(({ subject, problem }) => `${subject}: ${problem}`));
    }
    const coverage = await hub.call<Record<string, number>>(`sync-spokes/${spokeId}`);
    for (const gap of ["missing", "conflicts", "lost", "unseen_entries"]) {
      if (coverage[gap] !== 0) audit.problems.push(`The hub reports ${coverage[gap]} ${gap}.`);
    }
    return audit;
  }
}

export const isClean = ({ lost, doubled, problems }: Audit): boolean => lost + doubled + problems.length === 0;
