import type { Module } from "../../src/node/module.js";
import { pipelines } from "../../src/pipeline/module.js";
import type { HubNode } from "../node.js";
import { query } from "./query/module.js";

export const engineModules: Module<HubNode>[] = [query, pipelines()];
