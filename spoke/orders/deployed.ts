import type { DeployedPipelines } from "../../src/pipeline/definition/deployed.js";
import { hasPipelineFile } from "../../src/pipeline/runs/definitions.js";
import { type BaseNode, defineModule, Part } from "../../src/platform/module.js";
import { deploySettings, Fence } from "./fence.js";

export const deployedPart = new Part<DeployedPipelines & { enabled: boolean }>("the deployed pipelines");

/** Where the hub's pipelines are kept, inside the device's fence. Orders fill it, and the pipeline engine reads it. */
export const fencing = defineModule({
  name: "fence",
  settings: deploySettings,
  provides: { deployed: deployedPart },
  open(node: BaseNode, { deploy }) {
    const { permit, vet } = new Fence(node, deploy, (name) => hasPipelineFile(node.dir, name));
    return { provided: { deployed: { enabled: deploy.enabled, texts: new Map(), permit, vet } } };
  },
});
