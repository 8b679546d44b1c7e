import type { Batch } from "../../../table/batch.js";
import type { StepContext } from "../../step.js";

/** Rows in a batch that a step makes from rows it has held. */
export const batchRows = 16_384;

/** Batches that a step keeps until its input ends, counted against the pipeline's `memory`. */
export class Held {
  #batches: Batch[] = [];
  #bytes = 0;

  /** `overhead` is what the step will need for each row, beyond the row itself. */
  constructor(
    private readonly context: StepContext,
    private readonly overhead = 0,
  ) {}

  get isEmpty(): boolean {
    return this.#batches.length === 0;
  }

  add(batch: Batch): void {
    const bytes = batch.data.byteLength + batch.numRows * this.overhead;
    this.#bytes += bytes;
    this.context.hold(bytes);
    this.#batches.push(batch);
  }

  /** They still count until `release`. */
  take(): Batch[] {
    return this.#batches.splice(0);
  }

  release(): void {
    this.context.hold(-this.#bytes);
    this.#bytes = 0;
  }
}
