import type { Node } from "../platform/module.js";
import type { State } from "../platform/state/state.js";
import type { DeployedPipelines } from "./definition/deployed.js";
import type { Plan } from "./definition/plan.js";
import type { Commit, Executor, RunTask } from "./engine/task.js";
import type { RunFacts, StepDefinition, TableFile } from "./step.js";
import type { TriggerDefinition } from "./trigger.js";

/** Keeps a role's own records of one attempt at a run. */
export interface RunFollower {
  /** Set if the run must not commit in parts. */
  commitsOnce?: boolean;
  /** May change a commit before it is made. */
  prepare?(commit: Commit): void;
  /** Called in each commit's transaction, once the steps' state is written. */
  commit(trx: State, commit: Commit): Promise<void>;
  end(): void;
}

/** What a role gives the pipeline engine. */
export interface PipelineOptions<N extends Node = Node> {
  /** Where runs do their work: in a child process, unless a simulation says otherwise. */
  execute?: Executor;
  deployed?: DeployedPipelines;
  steps?: StepDefinition<unknown, N>[];
  triggers?: TriggerDefinition<unknown, N>[];
  follow?(plan: Plan, run: RunFacts, state: RunTask["state"], node: N): Promise<RunFollower | undefined>;
  /** Whether a pipeline must run although its sources have nothing new. */
  hasWork?(plan: Plan): Promise<boolean>;
  /** Where the role keeps its tables: see `StepScope.tableFiles`. */
  tableFiles(node: N, table: string, after: string | undefined): Promise<TableFile[]>;
}
