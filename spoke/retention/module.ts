import type { Module } from "../../src/node/module.js";
import type { SpokeNode } from "../node.js";

export const retention: Module<SpokeNode> = { name: "retention", open: () => ({}) };
