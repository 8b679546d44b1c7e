import type { Module } from "../src/node/module.js";
import { pipelines } from "../src/pipeline/module.js";
import type { SpokeNode } from "./node.js";

export const spokePipelines: Module<SpokeNode>[] = [pipelines()];
