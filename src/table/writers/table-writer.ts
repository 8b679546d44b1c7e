import type { OutputFile } from "../../platform/module.js";
import type { Batch } from "../batch.js";
import { type Cut, FileCutter } from "./file-cutter.js";
import { encodeLarge } from "./large-encoder.js";
import { saveFile, type TableOptions, type WriterSystem } from "./output.js";

/** Turns batches into Parquet files in a scratch folder, ready for `node.commit`. */
export class TableWriter {
  readonly #cutter: FileCutter;
  readonly #files: OutputFile[] = [];

  constructor(
    private readonly options: TableOptions,
    private readonly folder: string,
    private readonly system: WriterSystem,
    ownsBatches = false,
  ) {
    this.#cutter = new FileCutter(options.partition, system.clock, ownsBatches);
  }

  add(batch: Batch): void {
    if (this.#cutter.add(batch)) this.#write(this.#cutter.cut());
  }

  /** Writes what is pending, and returns the files made since the last call. */
  finish(): OutputFile[] {
    this.#write(this.#cutter.cut());
    return this.#files.splice(0);
  }

  #write(cuts: Iterable<Cut>): void {
    for (const { content, within } of cuts) {
      const bytes = content instanceof Uint8Array ? content : encodeLarge(content);
      this.#files.push(saveFile({ bytes, within }, this.options, this.folder, this.system));
    }
  }
}
