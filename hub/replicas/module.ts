import type { Module } from "../../src/node/module.js";
import type { HubNode } from "../node.js";
import { createReplicaTables } from "./schema.js";

export const replicas: Module<HubNode> = { name: "replicas", migrations: [createReplicaTables], open: () => ({}) };
