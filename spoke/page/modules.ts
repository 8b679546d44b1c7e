import type { Module } from "../../src/node/module.js";
import type { SpokeNode } from "../node.js";

export const pageModules: Module<SpokeNode>[] = [];
