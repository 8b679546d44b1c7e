import { Fault, messageOf } from "../../../protocol/fault.js";
import { rawBatchOf } from "../../table/formats/object-batch.js";
import type { Implementation, Step } from "../step.js";
import { inInterval, RecordFeed } from "../steps/sources/record-feed.js";
import { objectsOf } from "../steps/transforms/objects.js";
import type { PluginStep } from "./plugin-step.js";

/** Runs a plugin's step, which works with objects, as the engine runs any other. */
export function implementationOf(plugin: PluginStep): Implementation {
  async function guard<T>(work: () => T | Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (cause) {
      if (cause instanceof Fault) throw cause;
      const remedy = `The error comes from the plugin that gives ${plugin.name}. Check what it connects to.`;
      throw new Fault("unavailable", "plugin_failed", messageOf(cause), remedy, { cause });
    }
  }
  return {
    check: plugin.check?.bind(plugin),
    doctor: plugin.doctor?.bind(plugin),
    async open(options, context) {
      const { run, state, checkpoint, log } = context;
      const feed = new RecordFeed({}, context);
      async function emit(rows: Record<string, unknown>[]): Promise<void> {
        if (rows.length === 0) return;
        const batch = feed.admit({ rows: rawBatchOf(rows.map(withoutDates)), broken: [] }, plugin.name);
        if (batch) await context.emit(plugin.inputs === 0 ? inInterval(batch, context) : batch);
      }
      const step = await guard(() => plugin.open(options, { run, state, checkpoint, log, emit, rowsOf: objectsOf }));
      return {
        holdsRows: step.holdsRows,
        begin: () => guard(() => step.begin?.()),
        read: () => guard(() => step.read?.()),
        push: (batch, input) => (plugin.inputs === 0 ? feed.replay(batch) : guard(() => step.push?.(batch, input))),
        end: (input) => guard(() => step.end?.(input)),
        save: () => guard(() => step.save?.()),
        committed: step.committed && (() => guard(() => step.committed?.())),
        close: () => guard(() => step.close?.()),
      } satisfies Step;
    },
  };
}

const withoutDates = (row: Record<string, unknown>): Record<string, unknown> =>
  Object.fromEntries(
    Object.entries(row).map(([name, value]) => [name, value instanceof Date ? value.toJSON() : value]),
  );
