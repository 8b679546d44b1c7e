import type { Destination } from "../../platform/calls/destination.js";
import { CallQueue } from "../../platform/calls/queue.js";
import type { Node } from "../../platform/module.js";
import { type Plan, redact } from "../definition/plan.js";
import type { Definitions } from "./definitions.js";

/** By target, which is `step:<id>` or a hook's name. */
export function destinationsOf({ steps, settings }: Plan): Map<string, Destination> {
  const found = new Map<string, Destination>();
  for (const { id, kind, options } of steps) if (kind === "notify") found.set(`step:${id}`, options as Destination);
  for (const hook of ["on_failure", "on_recovery"] as const) {
    const destination = settings[hook]?.notify;
    if (destination) found.set(hook, destination);
  }
  return found;
}

/** Calls go where the pipeline says when they are sent. */
export function pipelineCalls(node: Node, definitions: Definitions): CallQueue {
  return new CallQueue(node, "pipeline", {
    async destinationOf({ sender, target }) {
      const plan = (await definitions.all()).find(({ name }) => name === sender)?.good?.plan;
      const destination = plan && destinationsOf(plan).get(target);
      if (!destination) throw new Error(`the pipeline no longer has ${target.replace(":", " ")}`);
      return { ...destination, redact: (text) => redact(text, plan.hidden) };
    },
    noticeOf: async (json) => (await import("./notice.js")).noticeOf(json),
  });
}
