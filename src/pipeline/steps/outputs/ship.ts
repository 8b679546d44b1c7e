import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { Fault, messageOf } from "../../../../protocol/fault.js";
import { arcPathProblem, pathProblem } from "../../../../protocol/names.js";
import { isAbsent } from "../../../platform/system/disk.js";
import { readBlocks } from "../../../platform/system/hash-file.js";
import { batchOfRows } from "../../../table/batch.js";
import type { Type, Value } from "../../../table/types.js";
import { digestOfListing, hasSettled, type Listed, linkFault, listFiles, stampOf } from "../../files/list.js";
import type { Step, StepContext } from "../../step.js";
import type { ShipOptions } from "../outputs.js";

/** What was last shipped under one name. */
interface Shipped {
  stamp: string;
  sha256: string;
  version: number;
  order: number;
}

const prefix = "file ";
const checkpointBytes = 256 * 2 ** 20;
const checkpointFiles = 500;
/** Names that are gone are remembered, to number their next version, up to this many. */
const maxGone = 50_000;
const layout: [string, Type][] = [
  ["source", "text"],
  ["artifact", "text"],
  ["size", "integer"],
  ["sha256", "text"],
];

function stampNow(file: string): string | undefined {
  const stat = fs.statSync(file, { throwIfNoEntry: false });
  return stat && stampOf(stat);
}

class Shipper implements Step {
  #rows: Value[][] = [];
  #bytes = 0;
  /** Sources whose content is in the next commit or an earlier one. */
  #safe: Listed[] = [];

  constructor(
    private readonly options: ShipOptions,
    private readonly context: StepContext,
  ) {}

  async read(): Promise<void> {
    const { options, context } = this;
    const { state, run, system } = context;
    const files = await listFiles(options.glob, run.dir);
    const own = ["data", "work", "state"].map((folder) => path.join(run.dir, folder, path.sep));
    let isComplete = true;
    const problems: string[] = [];
    for (const file of files.filter((other) => !own.some((folder) => other.path.startsWith(folder)))) {
      const known = state.get<Shipped>(prefix + file.relative)?.stamp === file.stamp;
      const barred = linkFault(file, run);
      if (barred) problems.push(`${file.path}: ${barred.message}`);
      else if (known) this.#safe.push(file);
      else if (!hasSettled(file, system.clock.now(), options.settle)) {
        isComplete = false;
        context.log("info", `${file.path} waits until it has settled.`);
      } else {
        const problem = await this.#ship(file);
        if (problem) problems.push(`${file.path} cannot be shipped: ${problem}.`);
      }
      if (this.#bytes < checkpointBytes && this.#rows.length < checkpointFiles) continue;
      await this.#emit();
      await context.checkpoint();
    }
    await this.#emit();
    for (const message of problems)
      context.problem(new Fault("bad_data", "cannot_ship", message, "Correct that, or narrow the glob."));
    this.#forgetOldest(files);
    if (problems[0]) state.set("notice", context.redact(problems[0]));
    else state.delete("notice");
    // Sources that are to be deleted need another look if a crash comes between the commit and their removal.
    if (isComplete && (options.after === "keep" || this.#safe.length === 0))
      state.set("listing", digestOfListing(files, run.digest));
    else state.delete("listing");
  }

  async committed(): Promise<void> {
    for (const file of this.#safe.splice(0)) {
      if (this.options.after === "delete" && stampNow(file.path) === file.stamp)
        await this.context.system.disk.remove(file.path);
    }
  }

  #emit(): Promise<void> {
    this.#bytes = 0;
    return this.context.emit(batchOfRows(layout, this.#rows.splice(0)));
  }

  /** Returns why the file cannot be shipped, if it cannot. */
  async #ship(file: Listed): Promise<string | undefined> {
    const { options, context } = this;
    const { state, run, system } = context;
    const before = state.get<Shipped>(prefix + file.relative);
    const version = (before?.version ?? 0) + 1;
    let artifact = `${options.to ?? `files/${run.pipeline}`}/${file.relative}`;
    if (before || run.reset || fs.existsSync(path.join(run.dir, "data", artifact))) {
      artifact = artifact.replace(/((\.tar)?\.[^./]+)?$/, `.v${version}-${system.random(3).toString("hex")}$&`);
    }
    const problem = (run.protocol === "arc" ? arcPathProblem : pathProblem)(artifact);
    if (problem) return `its path on the hub ${problem}`;
    if (run.preview) return void this.#rows.push([file.path, artifact, BigInt(file.size), null]);
    const unreadable = await fs.promises.access(file.path, fs.constants.R_OK).catch((error: unknown) => error);
    if (unreadable) return isAbsent(unreadable) ? undefined : messageOf(unreadable);
    const copy = path.join(context.folder, system.random(8).toString("hex"));
    const sha256 = await this.#copy(file.path, copy);
    // One that changed meanwhile is left for the next run.
    if (stampNow(file.path) !== file.stamp) return void (await system.disk.remove(copy));
    this.#safe.push(file);
    if (before?.sha256 === sha256) {
      state.set(prefix + file.relative, { ...before, stamp: file.stamp });
      return void (await system.disk.remove(copy));
    }
    const order = (state.get<number>("shipped") ?? 0) + 1;
    state.set("shipped", order);
    state.set(prefix + file.relative, { stamp: file.stamp, sha256, version, order } satisfies Shipped);
    context.output({ file: copy, path: artifact, sha256, size: file.size, priority: options.priority });
    context.covered(file.path, "0", String(file.size));
    this.#bytes += file.size;
    return void this.#rows.push([file.path, artifact, BigInt(file.size), sha256]);
  }

  async #copy(from: string, to: string): Promise<string> {
    const hash = createHash("sha256");
    const target = await this.context.system.disk.open(to, "wx");
    try {
      for await (const block of readBlocks(from)) {
        hash.update(block);
        await target.write(block);
      }
    } finally {
      await target.close();
    }
    return hash.digest("hex");
  }

  #forgetOldest(files: Listed[]): void {
    const { state } = this.context;
    const present = new Set(files.map(({ relative }) => prefix + relative));
    const gone = state.keys().filter((key) => key.startsWith(prefix) && !present.has(key));
    if (gone.length <= maxGone) return;
    const byAge = gone
      .map((key) => ({ key, order: state.get<Shipped>(key)?.order ?? 0 }))
      .sort((a, b) => a.order - b.order);
    for (const { key } of byAge.slice(0, -maxGone)) state.delete(key);
  }
}

export const open = (options: ShipOptions, context: StepContext): Step => new Shipper(options, context);
