import fs from "node:fs";
import path from "node:path";
import { badPipeline, type Plan } from "../../../src/pipeline/definition/plan.js";
import type { Definitions } from "../../../src/pipeline/runs/definitions.js";
import type { SpokeNode } from "../../node.js";
import type { Deployed } from "../deployed.js";
import type { Fence } from "../fence.js";
import { orderFolders } from "../folders.js";
import { refusal, type Standing } from "../kind.js";
import { localised, placesOf } from "./carried.js";
import { placeCopy } from "./place.js";

/** The file without which a step fails in every run. Files that are read as they come may well not be there yet. */
function neededBy({ kind, options, lookup }: Plan["steps"][number]): string | undefined {
  const { file, glob = "*", map } = options as { file?: string; glob?: string; map?: string };
  if (kind === "read_files") return lookup && !/[*?[{]/.test(glob) ? glob : undefined;
  return kind === "script" ? file : kind === "read_modbus" ? map : undefined;
}

export function pipelineOrders(
  { dir, system }: SpokeNode,
  definitions: Definitions,
  { texts, versions }: Deployed,
  fence: Fence,
): Standing {
  const nameTaken = (name: string): string | undefined =>
    definitions.hasFile(name) ? `The device has a pipeline of its own called ${name}.` : undefined;

  /** A version that could only fail must not take the place of one that works. */
  async function requireFiles({ steps }: Plan): Promise<void> {
    const missing = steps.map(neededBy).find((file) => file && !fs.existsSync(path.resolve(dir, file)));
    if (missing)
      throw refusal(
        `It needs ${missing}, which the device does not have. Put it beside the pipeline's file, or send it.`,
      );
    const scripts = steps.filter(({ kind }) => kind === "script");
    const broken = scripts.length > 0 && (await definitions.doctor(scripts, true)).find(({ ok }) => !ok);
    if (broken) throw refusal(`Its ${broken.subject} does not load: ${broken.message}.`);
  }

  return {
    kind: "pipeline",
    vet({ name, files = [] }) {
      const objection =
        nameTaken(name) ?? (files.some(({ name }) => /\.[cm]?js$/.test(name)) && fence.objection("script"));
      if (objection) throw refusal(objection);
    },
    waitsFor: ({ text }, other) => other.kind === "file" && text.includes(`${orderFolders.inbox}/${other.text}`),
    placesOf: (order) => placesOf(dir, order),
    async prepare(order, fileOf) {
      const { text, places } = localised(order);
      for (const { name, place } of places) {
        if (!fs.existsSync(path.join(dir, place))) await placeCopy(system.disk, fileOf(name), path.join(dir, place));
      }
      await definitions.all();
      const { plan, problems } = await definitions.examine(order.name, text, false, true);
      if (!plan) throw badPipeline(problems);
      await requireFiles(plan);
      return { text, digest: plan.digest };
    },
    async whyStopped({ name }) {
      const taken = nameTaken(name);
      const { good, problems } = taken ? { good: undefined, problems: [] } : await definitions.entry(name);
      return taken ?? (good ? undefined : badPipeline(problems).message.slice(0, 2000));
    },
    enforce(all) {
      texts.clear();
      for (const { name, text, digest, version } of all) {
        texts.set(name, text);
        versions.set(`${name} ${digest}`, version);
      }
    },
  };
}
