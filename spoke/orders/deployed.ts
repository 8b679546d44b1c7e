import type { DeployedPipelines } from "../../src/pipeline/definition/deployed.js";
import type { Plan } from "../../src/pipeline/definition/plan.js";
import { hasPipelineFile } from "../../src/pipeline/runs/definitions.js";
import { type BaseNode, defineModule, Part } from "../../src/platform/module.js";
import { deploySettings, Fence } from "./fence.js";

export interface Deployed extends DeployedPipelines {
  /** By name and digest, so that a run which began before a deploy still finds its own. */
  versions: Map<string, number>;
}

export const versionOf = ({ versions }: Deployed, { name, digest, isDeployed }: Plan): number | undefined =>
  isDeployed ? versions.get(`${name} ${digest}`) : undefined;

export const deployedPart = new Part<Deployed>("the deployed pipelines");
export const fencePart = new Part<Fence>("the device's fence");

/** Where the hub's pipelines are kept, inside the device's fence. Orders fill it, and the pipeline engine reads it. */
export const fencing = defineModule({
  name: "fence",
  settings: deploySettings,
  provides: { deployed: deployedPart, fence: fencePart },
  open(node: BaseNode, { deploy }) {
    const fence = new Fence(node, deploy, (name) => hasPipelineFile(node.dir, name));
    return {
      provided: { fence, deployed: { texts: new Map(), versions: new Map(), permit: fence.permit, vet: fence.vet } },
    };
  },
});
