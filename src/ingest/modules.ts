import type { Module } from "../node/module.js";
import type { StepDefinition } from "../pipeline/step.js";
import { readDatabase } from "./databases/step.js";
import { liveWrites } from "./module.js";

export const ingestModules: Module[] = [liveWrites];
export const ingestSteps: StepDefinition[] = [readDatabase];
