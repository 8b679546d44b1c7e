import type { Module, Node } from "../node/module.js";
import type { PipelineOptions } from "./step.js";

export function pipelines<N extends Node>(_options: PipelineOptions<N> = {}): Module<N> {
  return { name: "pipelines", open: () => ({}) };
}
