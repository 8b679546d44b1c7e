import type { DeployedPipelines } from "../../src/pipeline/definition/deployed.js";
import { hasPipelineFile } from "../../src/pipeline/runs/definitions.js";
import { type BaseNode, defineModule, Part } from "../../src/platform/module.js";
import { deploySettings, Fence } from "./fence.js";

export const deployedPart = new Part<DeployedPipelines>("the deployed pipelines");
export const fencePart = new Part<Fence>("the device's fence");

/** Where the hub's pipelines are kept, inside the device's fence. Orders fill it, and the pipeline engine reads it. */
export const fencing = defineModule({
  name: "fence",
  settings: deploySettings,
  provides: { deployed: deployedPart, fence: fencePart },
  open(node: BaseNode, { deploy }) {
    const fence = new Fence(node, deploy, (name) => hasPipelineFile(node.dir, name));
    return { provided: { fence, deployed: { texts: new Map(), permit: fence.permit, vet: fence.vet } } };
  },
});
