import type { Module } from "../../src/node/module.js";
import { pipelines } from "../../src/pipeline/module.js";
import type { HubNode } from "../node.js";
import { operations } from "../operations/module.js";

import { provenance } from "./provenance/module.js";
import { query } from "./query/module.js";
import { upkeep } from "./upkeep/module.js";

export const engineModules: Module<HubNode>[] = [query, provenance, upkeep, operations, pipelines()];
