import type { StepDefinition } from "../pipeline/step.js";
import { readDatabase } from "../pipeline/steps/sources/database/step.js";
import type { Module } from "../platform/module.js";
import { liveWrites } from "./module.js";

export const ingestModules: Module[] = [liveWrites];
export const ingestSteps: StepDefinition[] = [readDatabase];
