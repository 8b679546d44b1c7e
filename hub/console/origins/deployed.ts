import { isDeepStrictEqual } from "node:util";
import type { PlanStep } from "../../../src/pipeline/definition/plan.js";
import { valuesFor, withDefaults } from "../../fleet/orders/definition.js";
import { versionsOf } from "../../fleet/orders/deploy.js";
import type { HubNode } from "../../receive/node.js";
import { compileForSpokes } from "../pipelines/examine.js";

export interface Definition {
  /** Oldest first. A rollback gives one text a second number. */
  versions: number[];
  steps: PlanStep[];
}

/** Finds the deployed text that a run followed. Its digest decides, since a device may have its own of that name. */
export function definitionFinder(
  node: HubNode,
): (run: { spoke: string; pipeline: string; digest: string }) => Promise<Definition | undefined> {
  const byDigest = new Map<string, Definition>();
  const versions = new Map<string, Awaited<ReturnType<typeof versionsOf>>>();
  const tried = new Set<string>();
  return async ({ spoke, pipeline, digest }) => {
    if (!versions.has(pipeline)) versions.set(pipeline, await versionsOf(node, pipeline));
    const all = versions.get(pipeline) ?? [];
    for (const { version, text, params } of all) {
      if (byDigest.has(pipeline + digest)) break;
      const values = valuesFor(params, spoke);
      const key = JSON.stringify([pipeline, version, values]);
      if (text === null || tried.has(key)) continue;
      tried.add(key);
      const compiled = await compileForSpokes(node, pipeline, withDefaults(text, values));
      const same = all.filter((one) => one.text === text && isDeepStrictEqual(valuesFor(one.params, spoke), values));
      if (!byDigest.has(pipeline + compiled.digest)) {
        const numbers = same.map((one) => one.version).reverse();
        byDigest.set(pipeline + compiled.digest, { versions: numbers, steps: compiled.outline });
      }
    }
    return byDigest.get(pipeline + digest);
  };
}
