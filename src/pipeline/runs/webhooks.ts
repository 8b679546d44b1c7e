import { Webhooks } from "../../platform/http/webhooks.js";
import type { Node } from "../../platform/module.js";
import type { Webhook } from "../definition/options.js";
import { type Plan, redact } from "../definition/plan.js";
import type { Definitions } from "./definitions.js";

/** `target` is `step:<id>` or a hook's name. */
function webhookOf(plan: Plan, target: string): Webhook | undefined {
  if (target === "on_failure" || target === "on_recovery") return plan.settings[target]?.notify;
  const step = plan.steps.find(({ id, kind }) => kind === "notify" && `step:${id}` === target);
  return step?.options as Webhook | undefined;
}

/** Calls go to the webhook that the pipeline names when they are sent. */
export function pipelineWebhooks(node: Node, definitions: Definitions): Webhooks {
  return new Webhooks(node, "pipeline_messages", async (pipeline, target) => {
    const plan = (await definitions.all()).find(({ name }) => name === pipeline)?.good?.plan;
    const webhook = plan && webhookOf(plan, target);
    if (!webhook) throw new Error(`the pipeline no longer has ${target.replace(":", " ")}`);
    return { ...webhook, redact: (text) => redact(text, plan.hidden) };
  });
}
