import { Fault, messageOf } from "../../../protocol/fault.js";
import { type Batch, batchOf, type Columns, columnsOf, take } from "../../table/batch.js";
import { rawBatchOf } from "../../table/formats/object-batch.js";
import type { Type } from "../../table/types.js";
import type { Implementation, Step, StepState } from "../step.js";
import { inInterval, RecordFeed } from "../steps/sources/record-feed.js";
import { batchOfObjects, objectsOf, type Row } from "../steps/transforms/objects.js";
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
      // The input's columns with no rows, so that what passes through keeps its type.
      const given: Columns = new Map();
      const types = new Map(state.get<[string, Type][]>("types"));
      async function emit(rows: Row[]): Promise<void> {
        if (!Array.isArray(rows) || !rows.every((row) => typeof row === "object" && row !== null))
          throw misuse("emit takes a list of objects.", "Call it as emit([{ time, value }]).");
        if (rows.length === 0) return;
        if (plugin.inputs !== 0) {
          const made = batchOfObjects(rows, batchOf(given), types);
          if (types.size > 0) state.set("types", [...types]);
          return context.emit(made);
        }
        const batch = feed.admit({ rows: rawBatchOf(rows.map(asRecord)), broken: [] }, plugin.name);
        if (batch) await context.emit(inInterval(batch, context));
      }
      const step = await guard(() =>
        plugin.open(options, { run, state: apart(state), checkpoint, log, emit, rowsOf: objectsOf }),
      );
      // Without it, a run would succeed and its rows would be gone.
      const needed = plugin.inputs === 0 ? "read" : "push";
      if (typeof step?.[needed] !== "function")
        throw misuse(`Its open must return an object with ${needed}().`, "Correct the plugin.");
      async function push(batch: Batch, input: number): Promise<void> {
        for (const [name, column] of columnsOf(take(batch, []))) given.set(name, column);
        await guard(() => step.push?.(batch, input));
      }
      return {
        holdsRows: step.holdsRows,
        begin: () => guard(() => step.begin?.()),
        read: () => guard(() => step.read?.()),
        push: plugin.inputs === 0 ? (batch) => feed.replay(batch) : push,
        end: (input) => guard(() => step.end?.(input)),
        save: () => guard(() => step.save?.()),
        committed: step.committed && (() => guard(() => step.committed?.())),
        close: () => guard(() => step.close?.()),
      } satisfies Step;
    },
  };
}

const prefix = "plugin:";

/** Keeps a plugin's keys apart from the engine's, such as `types`. */
const apart = (state: StepState): StepState => ({
  get: (key) => state.get(prefix + key),
  set: (key, value) => state.set(prefix + key, value),
  delete: (key) => state.delete(prefix + key),
  keys: () => state.keys().flatMap((key) => (key.startsWith(prefix) ? key.slice(prefix.length) : [])),
});

const misuse = (message: string, remedy: string): Fault => new Fault("usage", "bad_plugin", message, remedy);

function recordValue(name: string, value: unknown): unknown {
  if (ArrayBuffer.isView(value)) throw misuse(`The column ${name} holds bytes.`, "Emit them as text, such as base64.");
  // An invalid Date would become null, and nobody would know.
  return value instanceof Date ? (value.toJSON() ?? String(value)) : value;
}

const asRecord = (row: Row): Row =>
  Object.fromEntries(Object.entries(row).map(([name, value]) => [name, recordValue(name, value)]));
