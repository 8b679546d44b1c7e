import type { Node } from "../platform/module.js";
import type { DeployedPipelines } from "./definition/deployed.js";
import type { Executor } from "./engine/task.js";
import type { StepDefinition, TableFile } from "./step.js";
import type { TriggerDefinition } from "./trigger.js";

/** What a role gives the pipeline engine. */
export interface PipelineOptions<N extends Node = Node> {
  /** Where runs do their work: in a child process, unless a simulation says otherwise. */
  execute?: Executor;
  deployed?: DeployedPipelines;
  steps?: StepDefinition<unknown, N>[];
  triggers?: TriggerDefinition<unknown, N>[];
  /** Where the role keeps its tables: see `StepScope.tableFiles`. */
  tableFiles(node: N, table: string, after: string | undefined): Promise<TableFile[]>;
}
