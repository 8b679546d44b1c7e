import type { Module } from "../../src/node/module.js";
import type { HubNode } from "../node.js";

export const consoleModules: Module<HubNode>[] = [];
