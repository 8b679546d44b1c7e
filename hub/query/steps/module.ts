import { pipelines } from "../../../src/pipeline/module.js";
import type { PipelineOptions } from "../../../src/pipeline/role-options.js";
import type { Module } from "../../../src/platform/module.js";
import type { HubNode } from "../../receive/node.js";
import { enginePart } from "../../tables/engine.js";
import { Follower } from "../derived/follow.js";
import { hasSwapToFollow } from "../derived/remake.js";
import { hubSteps } from "./definitions.js";
import { onArrival } from "./on-arrival.js";
import { tableFiles } from "./table-files.js";

/** The pipeline engine, with the steps and the trigger that read the hub's tables. */
export function pipelinesOnHub(options: Partial<PipelineOptions<HubNode>> = {}): Module<HubNode> {
  return pipelines(
    { engine: enginePart },
    ({ engine }): PipelineOptions<HubNode> => ({
      steps: hubSteps(engine),
      triggers: [onArrival(engine)],
      tableFiles: (_node, table, after) => tableFiles(engine, table, after),
      follow: (plan, run, states) => Follower.begin(engine, plan, run, states),
      hasWork: (plan) => hasSwapToFollow(engine, plan),
      ...options,
    }),
  );
}
