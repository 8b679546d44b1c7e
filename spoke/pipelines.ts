import { rerunOfPath } from "../protocol/reruns.js";
import { pipelines } from "../src/pipeline/module.js";
import type { PipelineOptions } from "../src/pipeline/role-options.js";
import type { TableFile } from "../src/pipeline/step.js";
import type { Module } from "../src/platform/module.js";
import type { SpokeNode } from "./node.js";
import { deployedPart, versionOf } from "./orders/deployed.js";

/** A table's artifacts that are still on this disk, in the ledger's order. */
async function tableFiles(node: SpokeNode, table: string, after: string | undefined): Promise<TableFile[]> {
  const folder = table.replace(".", "/");
  const rows = await node.outbox.db
    .selectFrom("outbox")
    .select(["seq", "path"])
    .where("seq", ">", Number(after ?? 0))
    // "0" is the character after "/".
    .where("path", ">", `${folder}/`)
    .where("path", "<", `${folder}0`)
    .where("path", "like", "%.parquet")
    .where("fingerprint", "is not", null)
    .orderBy("seq")
    .limit(200)
    .execute();
  return rows.map(({ seq, path }) => ({
    file: node.delivery.files.fileOf(path),
    artifact: path,
    cursor: String(seq),
    isRepeat: rerunOfPath(path) !== undefined,
  }));
}

export function pipelinesOnSpoke(options: Partial<PipelineOptions<SpokeNode>> = {}): Module<SpokeNode> {
  return pipelines({ deployed: deployedPart }, ({ deployed }) => ({
    ...{ tableFiles, deployed },
    async follow(plan, run, state, node) {
      const { PartRecorder } = await import("./reruns/parts.js");
      return PartRecorder.begin(node, plan, run, state, versionOf(deployed, plan));
    },
    ...options,
  }));
}

export const spokePipelines: Module<SpokeNode>[] = [pipelinesOnSpoke()];
