import { Fault } from "../../../protocol/fault.js";
import type { Report } from "../../platform/http/progress.js";

/** Counts a long job's bytes for the progress bar, and is where the job notices that it should stop. */
export class ProgressCounter {
  #progress = { label: "", done: 0, total: 0 };

  constructor(
    private readonly report: Report = () => {},
    readonly signal: AbortSignal = new AbortController().signal,
  ) {}

  begin(label: string, total: number): void {
    this.#progress = { label, done: 0, total };
    this.add(0);
  }

  add(bytes: number): void {
    if (this.signal.aborted) throw new Fault("unavailable", "interrupted", "It was interrupted.", "Run it again.");
    const progress = this.#progress;
    progress.done += bytes;
    progress.total = Math.max(progress.total, progress.done);
    this.report(progress);
  }
}
