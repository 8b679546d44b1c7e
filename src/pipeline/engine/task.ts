// What crosses between the daemon and the process that does a run's work.

import type { FaultBody } from "../../../protocol/fault.js";
import type { RunRecord } from "../../../protocol/ledger.js";
import type { OutputFile } from "../../platform/module.js";
import type { Check } from "../../platform/service.js";
import type { Plan, PlanStep } from "../definition/plan.js";
import type { Draft } from "../draft/draft.js";
import type { CheckResult, ItemResult, Loss, OptionProblem, Read, RunFacts } from "../step.js";

export interface RunTask {
  kind: "run";
  plan: Plan;
  facts: RunFacts;
  folder: string;
  /** JSON by key, for each step that keeps state in this run. */
  state: Map<string, Map<string, string>>;
  /** Quarantined rows to push into the steps that rejected them, in place of reading the sources. */
  replay?: { step: string; file: string }[];
  /** For a rerun: what the sources read, in place of what is new. The steps that it `asks` read as they always do. */
  reread?: { at: number; reads: Read[]; asks: string[] };
  /** Set if it must not commit in parts. */
  commitsOnce?: boolean;
  /** The steps whose rows a live run commits at once. */
  urgent?: string[];
  /** Set for a live run, which mostly waits, and so may be in one process with others. */
  joinsOthers?: boolean;
  /** A preview of samples, which are small, reads them to their end. */
  readsAll?: boolean;
}

/** What happened since the last commit. */
export interface Tally extends Pick<RunRecord, "steps" | "sources"> {
  checks: CheckResult[];
  items: ItemResult[];
}

export interface Quarantined {
  step: string;
  rows: number;
  /** The first row's. */
  reason: string;
  file: string;
}

export interface Commit {
  files: OutputFile[];
  /** A null value deletes its key. */
  state: { step: string; key: string; value: string | null }[];
  quarantined: Quarantined[];
  /** Webhook bodies to queue. */
  messages: { step: string; body: string }[];
  losses: Loss[];
  reads: Read[];
  /** In a rerun: the places in `reread.reads` of those that are no longer there. */
  missing: { at: number; reason: string }[];
  tally: Tally;
  /** Set on the run's last commit. */
  last?: { problems: FaultBody[] };
}

export interface StepPreview {
  id: string;
  rows_out: number;
  rejected: number;
  columns: { name: string; type: string }[];
  rows: (string | null)[][];
  reasons: string[];
}

export interface Tasks {
  run: { task: RunTask; result: StepPreview[] };
  check: { task: { kind: "check"; steps: PlanStep[]; joinsOthers?: boolean }; result: OptionProblem[][] };
  doctor: { task: { kind: "doctor"; steps: PlanStep[]; dir: string; isDeployed?: boolean }; result: Check[] };
  draft: { task: { kind: "draft"; file: string; name: string; options?: object }; result: Draft };
}
export type Task = Tasks[keyof Tasks]["task"];

/** The daemon, as a task sees it. Only the daemon commits. */
export interface Daemon {
  commit(commit: Commit): Promise<void>;
  ask(step: string, question: unknown): Promise<unknown>;
  log(level: "info" | "warn", step: string, message: string): Promise<void>;
}

/** Does a task somewhere. Once `signal` aborts it rejects, but only after the work has stopped. */
export type Executor = <T extends Task>(
  task: T,
  daemon?: Daemon,
  signal?: AbortSignal,
) => Promise<Tasks[T["kind"]]["result"]>;
