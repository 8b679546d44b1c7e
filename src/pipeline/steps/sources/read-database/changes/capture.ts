// Change capture, whatever the server: a snapshot, then its changes, and a new snapshot where they do not tell all.
import { Fault } from "../../../../../../protocol/fault.js";
import type { Batch } from "../../../../../table/batch.js";
import type { StepContext } from "../../../../step.js";
import { findColumn } from "../database.js";
import { positionKey, type ReadOptions } from "../definition.js";

/** A place in a server's log. It commits with the rows. */
export interface Position {
  /** No later `_position` may be below this. It is decimal text. */
  floor: string;
  /** What changed rows without logging them, so that only a new snapshot makes the current state right. */
  stale?: string;
}

/** The table as it was at one place in the log. */
export interface Snapshot<P, Mark> {
  mark: Mark;
  /** Writes its rows above `floor`, and returns the position from which its changes follow. */
  copy(floor: bigint): Promise<P>;
}

/** One table of one server. A `Mark` is a place in that server's log. */
export interface ChangeSource<P extends Position = Position, Mark = unknown> {
  /** What must be mended before capture can work. It is asked first. */
  problems(): Promise<Fault[]>;
  /** A sentence for `doctor`. */
  finding(): Promise<string>;
  preview(run: CaptureRun): Promise<void>;
  /** Returns `saved` if changes can follow it, and nothing if a first snapshot is due. */
  resume(run: CaptureRun, saved: P | undefined): Promise<P | undefined>;
  /** Writes the changes up to `end`, or up to now. It saves its position before each checkpoint. */
  follow(run: CaptureRun, position: P, end?: Mark): Promise<P>;
  /** `previous` is the position, if the snapshot is not the first. */
  snapshot(run: CaptureRun, previous?: P): Promise<Snapshot<P, Mark>>;
  committed?(run: CaptureRun): Promise<void>;
  close?(): Promise<void>;
}

export const notReady = (message: string, remedy: string): Fault =>
  new Fault("usage", "capture_not_ready", message, remedy);

/** Which of a table's columns, now and later, the step's `columns` asks for. */
export function columnFilter({ columns }: ReadOptions, names: string[]): (name: string) => boolean {
  const wanted = columns?.map((name) => findColumn(names, name));
  return (name) => wanted?.includes(name) ?? true;
}

export class CaptureRun {
  constructor(
    readonly context: StepContext,
    /** The table's name in the ledger. */
    readonly name: string,
    readonly emit: (batch: Batch) => Promise<void>,
  ) {}

  async read(source: ChangeSource): Promise<void> {
    const { context } = this;
    const [problem] = await source.problems();
    if (problem) throw problem;
    if (context.run.preview) return source.preview(this);
    if (context.run.trigger === "backfill") {
      throw new Fault("usage", "no_backfill", "Changes cannot be read by interval.", "Run the pipeline instead.");
    }
    let position = await source.resume(this, this.saved());
    if (position) {
      position = await source.follow(this, position);
      if (!position.stale) return this.save(position);
      context.log("warn", `Taking a new snapshot, because ${position.stale}.`);
    }
    const snapshot = await source.snapshot(this, position);
    // The log then has every change, whatever the snapshot repeats.
    if (position) position = await source.follow(this, position, snapshot.mark);
    const floor = (position ?? (await this.lastKnown()))?.floor ?? 0;
    this.save(await snapshot.copy(BigInt(floor)));
    context.covered(this.name);
    context.state.delete("notice");
  }

  saved<P extends Position>(): P | undefined {
    return this.context.state.get<P>(positionKey);
  }

  /** The saved position, or the one from before a `--reset`. */
  async lastKnown<P extends Position>(): Promise<Partial<P> | null> {
    return this.saved<P>() ?? (await this.context.ask<Partial<P> | null>(null));
  }

  save<P extends Position>(position: P): void {
    this.context.state.set(positionKey, position);
  }

  gap(log: string, cause: string): Fault {
    const remedy = `\`hubward run ${this.context.run.pipeline} --reset\` takes a new snapshot.`;
    return new Fault("integrity", "source_gap", `Changes are missing from ${log}: ${cause}.`, remedy);
  }
}
