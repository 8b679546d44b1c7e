import { Fault, parseJsonOr } from "../../protocol/fault.js";
import { type RerunRequest, rerunRequest } from "../../protocol/reruns.js";
import type { Runs } from "../../src/pipeline/runs/runs.js";
import { untilAborted } from "../../src/platform/items.js";
import { describeReport } from "../../src/platform/text/reruns.js";
import type { SpokeNode } from "../node.js";
import type { Errand } from "../orders/errands/errand.js";
import type { Fence } from "../orders/fence.js";
import type { Given } from "../orders/kind.js";
import { rerun } from "./reruns.js";

const refusal = (message: string): Fault => new Fault("forbidden", "not_allowed", message, "");

const requestOf = ({ text }: Given): RerunRequest =>
  parseJsonOr(rerunRequest, text, (problem) => refusal(`The order is not a rerun: ${problem}.`));

export function rerunErrand(node: SpokeNode, runs: Runs, fence: Fence, texts: Map<string, string>): Errand {
  return {
    kind: "rerun",
    // It must read with the version, and the lookups, that came on the same drive.
    waitsFor(order, other) {
      const { pipeline } = requestOf(order);
      if (other.kind === "file") return texts.get(pipeline)?.includes(other.text ?? other.name) === true;
      return other.kind === "pipeline" && other.name === pipeline;
    },
    async perform(order, { settle, signal }) {
      const request = requestOf(order);
      const { pipeline } = request;
      if (!runs.definitions.isDeployed(pipeline)) {
        if (!runs.definitions.hasFile(pipeline)) throw refusal(`The device has no pipeline ${pipeline}.`);
        const objection = fence.objection("rerun");
        if (objection) throw refusal(`Pipeline ${pipeline} is the device's own. ${objection}`);
      }
      const report = await untilAborted(signal, rerun(node, runs, request, true));
      const { error, version, runs: done, runs_left, rows } = report;
      const isRefused = error !== undefined || (done === 0 && runs_left > 0);
      // As when the rollback was refused, or its wave has not gone.
      const isSame = done > 0 && version !== undefined && version === request.of_version;
      const warning = isSame ? [`They were read by version ${version} again, as it was still in force.`] : [];
      const detail = error ?? [...describeReport(report).slice(0, 5), ...warning].join(" ");
      const result = { rerun: request.id, version, runs: done, runs_left, rows };
      await settle({ outcome: isRefused ? "refused" : "applied", detail, result });
    },
  };
}
