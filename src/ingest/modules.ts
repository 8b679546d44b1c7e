import type { Module } from "../node/module.js";
import type { StepDefinition } from "../pipeline/step.js";

export const ingestModules: Module[] = [];
export const ingestSteps: StepDefinition[] = [];
