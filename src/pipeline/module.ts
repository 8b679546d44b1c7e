import { z } from "zod";
import { defineModule, type Module, type Node, Part, type Parts, type ValuesOf } from "../platform/module.js";
import { duration } from "../platform/settings/units.js";
import { plural } from "../platform/text/format.js";
import { type FrameLogs, frameLogsPart } from "./listening/frame-log.js";
import { usePlugins } from "./plugins/plugins.js";
import type { PipelineOptions } from "./role-options.js";
import type { Definitions } from "./runs/definitions.js";
import { addPipelineRoutes } from "./runs/routes.js";
import { Runs } from "./runs/runs.js";
import { migrations } from "./runs/schema.js";
import { pipelineMetrics, pipelineStatuses, statusLines } from "./runs/status.js";
import { Triggers } from "./runs/triggers.js";

const settings = {
  pipelines: z
    .strictObject({
      concurrency: z.int().min(1).max(64).default(2),
      keep_runs: z.int().min(1).default(200),
      drain: duration.prefault("20s"),
    })
    .prefault({}),
};

export const definitionsPart = new Part<Definitions>("the node's pipelines");
export const runsPart = new Part<Runs>("the runs of the node's pipelines");

/** The pipeline engine. A role passes in the steps and triggers that only it has. */
export function pipelines<N extends Node, Needs extends Parts>(
  needs: Needs,
  optionsOf: (needed: ValuesOf<Needs>) => PipelineOptions<N>,
): Module<N> {
  return defineModule({
    name: "pipelines",
    migrations,
    settings,
    needs: { ...needs, frameLogs: frameLogsPart },
    provides: { definitions: definitionsPart, runs: runsPart },
    async open(node: N, { pipelines: own }, needed) {
      const { steps = [], ...options } = optionsOf(needed as ValuesOf<Needs>) as PipelineOptions;
      const added = await usePlugins(node.dir, node.settings.plugins, steps);
      const runs = new Runs(node, { ...options, steps: [...steps, ...added] }, own, needed.frameLogs as FrameLogs);
      addPipelineRoutes(runs);
      return {
        provided: { definitions: runs.definitions, runs },
        async run(signal) {
          const triggering = node.coordination.onOneReplica("schedules", signal, async (lease) => {
            await Promise.all([new Triggers(runs, lease).run(), runs.calls.run(lease.signal)]);
          });
          await Promise.all([runs.runner.run(signal), triggering]);
        },
        async status() {
          const statuses = await pipelineStatuses(runs);
          return { fields: { pipelines: statuses }, lines: statuses.flatMap(statusLines) };
        },
        repair: async () => (await runs.states.restore()).map((name) => `Put back the cursors of pipeline ${name}.`),
        async vitals() {
          const names = new Set(runs.definitions.loaded().map(({ name }) => name));
          const failing = (await runs.pipelineStates()).filter(
            (row) => row.failing && !row.paused && names.has(row.name),
          );
          const losses = (await runs.calls.problems()).filter(
            ({ sender, dropped }) => dropped > 0 && names.has(sender),
          );
          const problems = [
            ...failing.map(({ name }) => `Pipeline ${name} is failing.`),
            ...runs.definitions.broken().map(({ name }) => `Pipeline ${name} has mistakes, and cannot run.`),
            ...losses.map(({ sender, dropped }) => `Pipeline ${sender} has dropped ${plural(dropped, "call")}.`),
            ...(await runs.live.problems()),
          ];
          return { problems };
        },
        flush: () => runs.live.catchUp(),
        holds: runs.holds.hook,
        metrics: async () => pipelineMetrics(await pipelineStatuses(runs)),
        doctor: async () => (await import("./runs/authoring.js")).doctor(runs),
        close: () => runs.close(),
      };
    },
  });
}
