import { ingestSteps } from "../../src/ingest/modules.js";
import type { Module } from "../../src/node/module.js";
import { pipelines } from "../../src/pipeline/module.js";
import type { HubNode } from "../node.js";
import { operations } from "../operations/module.js";
import { replicas } from "../replicas/module.js";
import { iceberg } from "./iceberg/module.js";
import { provenance } from "./provenance/module.js";
import { query } from "./query/module.js";
import { hubSteps } from "./steps/definitions.js";
import { onArrival } from "./steps/on-arrival.js";
import { tableFiles } from "./steps/table-files.js";
import { upkeep } from "./upkeep/module.js";

export const engineModules: Module<HubNode>[] = [
  replicas,
  query,
  provenance,
  upkeep,
  iceberg,
  operations,
  pipelines<HubNode>({ steps: [...hubSteps, ...ingestSteps], triggers: [onArrival], tableFiles }),
];
