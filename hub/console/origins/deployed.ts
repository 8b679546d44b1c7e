import { isDeepStrictEqual } from "node:util";
import type { PlanStep } from "../../../src/pipeline/definition/plan.js";
import { type DeployParams, valuesFor, withDefaults } from "../../fleet/orders/definition.js";
import { deployDb } from "../../fleet/orders/schema.js";
import type { HubNode } from "../../receive/node.js";
import { compileForSpokes } from "../pipelines/examine.js";

export interface Definition {
  /** Oldest first. A rollback gives one text a second number. */
  versions: number[];
  steps: PlanStep[];
}

/** Every version under a name, newest first. */
async function versionsOf(
  node: HubNode,
  name: string,
): Promise<{ version: number; text: string | null; params: DeployParams }[]> {
  const all = deployDb(node.db).selectFrom("deployments").select(["version", "text", "params"]);
  const rows = await all.where("name", "=", name).orderBy("version", "desc").execute();
  return rows.map((row) => ({ ...row, params: JSON.parse(row.params) }));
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
