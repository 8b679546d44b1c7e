import { pipelines } from "../src/pipeline/module.js";
import type { PipelineOptions } from "../src/pipeline/step.js";
import type { Module } from "../src/platform/module.js";
import type { HubNode } from "./node.js";
import { operations } from "./operations/module.js";
import { query } from "./query/module.js";
import { provenance } from "./query/provenance/module.js";
import { hubSteps } from "./query/steps/definitions.js";
import { onArrival } from "./query/steps/on-arrival.js";
import { tableFiles } from "./query/steps/table-files.js";
import { replicas } from "./replicas/module.js";
import { upkeep } from "./tables/compaction/module.js";
import { enginePart } from "./tables/engine.js";
import { iceberg } from "./tables/iceberg/module.js";

export const engineModules: Module<HubNode>[] = [
  replicas,
  query,
  provenance,
  upkeep,
  iceberg,
  operations,
  pipelines(
    { engine: enginePart },
    ({ engine }): PipelineOptions<HubNode> => ({
      steps: hubSteps(engine),
      triggers: [onArrival(engine)],
      tableFiles: (_node, table, after) => tableFiles(engine, table, after),
    }),
  ),
];
