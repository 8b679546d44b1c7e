import type { Module } from "../node/module.js";

export function pipelines(): Module {
  return { name: "pipelines", open: () => ({}) };
}
