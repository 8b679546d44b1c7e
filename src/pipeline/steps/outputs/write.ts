import os from "node:os";
import type { OutputFile } from "../../../platform/module.js";
import { aligned } from "../../../table/align.js";
import type { Batch } from "../../../table/batch.js";
import { type Cut, FileCutter } from "../../../table/writers/file-cutter.js";
import { encodeLarge } from "../../../table/writers/large-encoder.js";
import { saveFile, type TableOptions } from "../../../table/writers/output.js";
import { maxSmallWeight } from "../../../table/writers/small.js";
import { encodeBeside } from "../../../table/writers/thread.js";
import type { Step, StepContext } from "../../step.js";

const mostHeldBytes = 4 << 20;

const textBytesOf = ({ data }: Batch): number =>
  data.children.reduce((sum, { values, valueOffsets }) => sum + (valueOffsets ? (values?.byteLength ?? 0) : 0), 0);

/** Once a run has filled a file, each is encoded on another thread while the rows of the next are read. */
export function open(options: TableOptions, context: StepContext): Step {
  const { run, folder, system } = context;
  const cutter = new FileCutter(options.partition ?? (run.protocol === "arc" ? "hour" : "none"), system.clock);
  const files: OutputFile[] = [];
  let encode: typeof encodeLarge | typeof encodeBeside = encodeLarge;
  let writing = Promise.resolve();
  // A live batch has the columns and types of whatever came in that second, and each schema would get its own file.
  const held: Batch[] = [];
  let [heldBytes, heldWeight] = [0, 0];

  async function write({ content, within }: Cut): Promise<void> {
    const bytes = content instanceof Uint8Array ? content : await encode(content);
    files.push(saveFile({ bytes, within }, options, folder, system));
  }

  async function startWriting(): Promise<void> {
    await writing;
    for (const cut of cutter.cut()) {
      await writing;
      writing = write(cut);
      // The failure is thrown where it is next awaited.
      writing.catch(() => {});
    }
  }

  async function add(batch: Batch): Promise<void> {
    if (!cutter.add(batch)) return;
    // The process of live pipelines never ends, so it would keep the thread's memory for good.
    if (!run.isLive && os.availableParallelism() > 1) encode = encodeBeside;
    await startWriting();
  }

  async function release(): Promise<void> {
    [heldBytes, heldWeight] = [0, 0];
    for (const batch of aligned(held.splice(0))) await add(batch);
  }

  async function hold(batch: Batch): Promise<void> {
    // A large file needs wasm here, and one more process to go over a link. Wide rows would make too many small ones.
    const weight = batch.numRows * batch.numCols * 8 + textBytesOf(batch);
    if (weight < maxSmallWeight / 2 && heldWeight + weight > maxSmallWeight) await release().then(startWriting);
    held.push(batch);
    heldWeight += weight;
    heldBytes += batch.data.byteLength + batch.numCols * 1024;
    if (heldBytes > mostHeldBytes) await release();
  }

  return {
    async push(batch) {
      if (!run.preview) await (run.isLive ? hold(batch) : add(batch));
      await context.emit(batch);
    },
    async save() {
      await release();
      await startWriting();
      await writing;
      context.output(...files.splice(0));
    },
    close: () => writing.catch(() => {}),
  };
}
