// What a step is. Its definition lives in the daemon and stays light; its implementation runs in a child process.

import type { z } from "zod";
import type { Hold } from "../../protocol/declaration.js";
import type { Fault } from "../../protocol/fault.js";
import type { RunRecord, SourceGap } from "../../protocol/ledger.js";
import type { Node, OutputFile } from "../platform/module.js";
import type { Check } from "../platform/service.js";
import type { System } from "../platform/system/system.js";
import type { Batch } from "../table/batch.js";
import type { Column } from "../table/column.js";
import type { ParamValue } from "./definition/file-schema.js";
import type { LiveSource } from "./listening/source.js";
import type { OptionProblem, Step, StepOutline, StepState } from "./step-contract.js";

export type { OptionProblem, Reach, Step, StepState } from "./step-contract.js";

/** Half-open, in Unix milliseconds. */
export interface Interval {
  from: number;
  to: number;
}

/** What a step's hooks in the daemon can see. */
export interface StepScope<N extends Node = Node> {
  node: N;
  pipeline: string;
  /** The digest of the pipeline's definition. */
  digest: string;
  step: string;
  /** One key of the step's committed state. */
  state(key: string): Promise<unknown>;
  /** The next files of one of the node's tables after a cursor, in order of arrival. Empty when there are no more. */
  tableFiles(table: string, after: string | undefined): Promise<TableFile[]>;
}

export interface StepDefinition<Options = unknown, N extends Node = Node> extends StepOutline<Options> {
  /** The result goes to the child, so it must be plain data. `z.lazy` spares an idle daemon the schema's memory. */
  options: z.ZodType<Options>;
  /** Options that hold SQL, or `true` for all. There `${params.x}` becomes a literal, so that its value stays a value. */
  sql?: string[] | true;
  /** A module that is an `Implementation`: `new URL("./x.js", import.meta.url)`. */
  implementation: URL;
  /** The node's own table that it writes or reads, so that answers can say what the pipeline holds back. */
  tables?(options: Options, pipeline: string): { writes?: string; reads?: string };
  /** Rows that a good run has left out of the tables, such as those in open windows. Answers name them. */
  holds?(options: Options, scope: StepScope<N>): Promise<Hold[] | undefined>;
  /** True when a source surely has nothing new, so that a trigger starts no run. */
  idle?(options: Options, scope: StepScope<N>): Promise<boolean>;
  /** Set for a source that never ends. Its `implementation` is `liveImplementation`. */
  live?: LiveSource<Options>;
  /** Whether a live pipeline commits as soon as a row has reached this step. */
  isUrgent?(options: Options, node: N): boolean;
  /** Whether the step has work to do when time passes and no rows come, so that its pipeline must run even then. */
  watchesClock?(options: Options, isLive: boolean): boolean;
  /** Answers `context.ask`, for what only the daemon knows. */
  answer?(question: unknown, options: Options, scope: StepScope<N>): Promise<unknown>;
}

export interface Implementation<Options = unknown> {
  open(options: Options, context: StepContext): Step | Promise<Step>;
  /** Finds the mistakes that the schema cannot, such as bad SQL. It must not touch files or the network. */
  check?(options: Options): Promise<OptionProblem[]>;
  /** Tests what the step reaches outside, for `doctor`. `dir` is the node's directory. */
  doctor?(options: Options, dir: string, isDeployed?: boolean): Promise<Check[]>;
}

export interface RunFacts {
  id: string;
  pipeline: string;
  digest: string;
  /** The node's directory and ID. */
  dir: string;
  node: string;
  protocol: Node["protocol"];
  /** What started it: `manual`, `schedule`, `backfill`, `replay`, `rerun`, `after`, `file`, `hook`, `live` or a role's own trigger. */
  trigger: string;
  interval: Interval;
  /** Set when the pipeline refers to its interval, so that the next run asks its sources for something else. */
  usesInterval?: boolean;
  /** Set for a pipeline that was deployed to the node. */
  isDeployed?: boolean;
  /** Set for a pipeline whose source never ends. */
  isLive?: boolean;
  /** Set when an earlier attempt at this run was cut off, or failed. */
  isRepeat?: boolean;
  /** A preview commits nothing, and a step must change nothing outside. */
  preview: boolean;
  /** A glob of sources to read again from their start. */
  reprocess?: string;
  /** Set when the pipeline's state was forgotten for this run. */
  reset?: boolean;
  /** The parameters that it was given. */
  params?: Record<string, ParamValue>;
  /** The artifacts of the quarantine table whose rows it replays. */
  replays?: string[];
}

export type Loss = Omit<SourceGap, "source" | "tables">;

export type CheckResult = NonNullable<RunRecord["checks"]>[number];

export interface ItemResult {
  step: string;
  item: string;
  status: "succeeded" | "failed";
  rows: number;
  error?: string;
}

/** A stretch that a source has read, with all that it needs to read exactly that again. */
export interface Read<Mark = unknown> {
  /** The step's ID and kind. */
  step: string;
  kind: string;
  /** What people call it. */
  source: string;
  /** The same for all stretches of one file or table. */
  key: string;
  /** `restarts`: it takes in again what earlier reads of its key did. `continues`: it is one stretch with the last. */
  relation?: "restarts" | "continues";
  mark: Mark;
}

/** What a rerun has a source do, in place of reading what is new. */
export interface Rereading<Mark = unknown> {
  reads: Read<Mark>[];
  /** Says that the source no longer has one of the reads as it was. `reason` completes "… cannot be read again:". */
  missing(read: Read<Mark>, reason: string): void;
}

export interface StepContext {
  id: string;
  run: RunFacts;
  system: System;
  state: StepState;
  /** False in a preview, a backfill or a lookup, which start from no state and leave none. */
  keepsState: boolean;
  /** Scratch space, from which `output` takes files. It is removed after the run. */
  folder: string;
  emit(batch: Batch): Promise<void>;
  /** Quarantines the rows of `batch` that have a reason, and returns the rest of `result`, which has the same rows. */
  reject(batch: Batch, reasons: ReadonlyMap<number, string>, result?: Batch): Batch;
  /** A column by name. One that this batch lacks is all null; one that the step has never seen fails the run. */
  column(batch: Batch, name: string): Column;
  /** Adds files to the next commit. */
  output(...files: OutputFile[]): void;
  /** Queues a body for the destination in the step's options, with the next commit. */
  send(body: string): void;
  /** Records for the ledger what was read, as a half-open range. */
  covered(source: string, from?: string, to?: string): void;
  /** Records on the node how to read a stretch again. The rows of a source that never calls it cannot be rerun. */
  noteRead(read: Omit<Read, "step" | "kind">): void;
  /** Set for a source in a rerun. */
  rereading?: Rereading;
  /** Records for the ledger how a check went. */
  checked(result: Omit<CheckResult, "step">): void;
  /** Records how one item of a `map` went. */
  itemDone(result: Omit<ItemResult, "step">): void;
  /** Commits all that was emitted so far, with the state as it is now. False if that must wait for the run's end. */
  checkpoint(): Promise<boolean>;
  /**
   * For a live source: it has emitted all that came before this moment. Steps tick, and urgent rows are committed.
   * False if some must wait for the run's end, because a step holds rows.
   */
  reached(moment: number): Promise<boolean>;
  /** For a source: columns that may come at any time, so that a step which names one before then has made no mistake. */
  expect(columns: string[]): void;
  /** Records with the next commit that the source has lost something, as a gap in the tables that the run writes. */
  lost(gap: Loss): void;
  /** Counts memory that the step keeps, and refuses past the pipeline's `memory`. */
  hold(bytes: number): void;
  /** Fails the run at its end, but lets the rest of its work commit. */
  problem(fault: Fault): void;
  /** Hides secrets in text for the step's state. Logs, errors and the ledger need no such call. */
  redact(text: string): string;
  log(level: "info" | "warn", message: string): void;
  /** Calls the definition's `answer` in the daemon. */
  ask<T>(question: unknown): Promise<T>;
}

/** One file of a table. */
export interface TableFile {
  /** Where to read it. */
  file: string;
  /** Its name in the ledger. */
  artifact: string;
  /** The cursor once this file is read. */
  cursor: string;
  /** A rerun made it, of rows that the reader has had from other files. Only the reader's own rerun takes them. */
  isRepeat?: boolean;
  /** Text columns to add to each row, such as `_spoke`. */
  columns?: Record<string, string>;
  /** For a merged file: read only the rows whose `column` has one of these values. */
  only?: { column: string; values: string[] };
  /** Columns of the file that are not the table's. */
  without?: string[];
}
