// Runs a spoke's pipeline on the hub, over samples. Only steps that touch nothing but rows run as they are written.
import path from "node:path";
import { z } from "zod";
import { Fault } from "../../../protocol/fault.js";
import { pipelineSettings } from "../../../src/pipeline/definition/file-schema.js";
import type { PlanStep } from "../../../src/pipeline/definition/plan.js";
import { RunProcesses } from "../../../src/pipeline/engine/processes.js";
import type { Daemon, StepPreview } from "../../../src/pipeline/engine/task.js";
import type { FrameReply } from "../../../src/pipeline/listening/frames.js";
import { readFiles } from "../../../src/pipeline/steps/sources/read-files/definition.js";
import { reading } from "../../../src/pipeline/steps/sources/reading-options.js";
import { vocabulary } from "../../../src/pipeline/steps/vocabulary.js";
import { workFolder } from "../../../src/platform/folders.js";
import { withDefaults } from "../../fleet/orders/definition.js";
import type { HubNode } from "../../receive/node.js";
import { compileForSpokes, type Trial } from "./examine.js";
import { type Sample, takesSample } from "./samples.js";

export interface Previewed {
  /** A step that did not run has only its ID, and why. */
  steps: (StepPreview | { id: string; skipped: string })[];
  notes: string[];
}

const limits = { ms: 20_000, memory: 64e6, notes: 20 };
const onlyRows = [
  ...["filter", "select", "rename", "drop", "derive", "cast", "dedupe", "sort", "union", "join", "aggregate"],
  ...["window", "deadband", "alarm", "check"],
];
/** They store or send their rows. Here they only show them. */
const outputs = ["write", "notify"];
const givesLines = ["read_socket", "read_serial"];
/** The options of a source that say how to read bytes, and not where to get them. */
const howToRead = ["format", "encoding", "file_column", "members", "sheet", ...Object.keys(reading())];
const textSources = ["read_files", "read_http", "command"];

const inner = z.object({ step: z.object({ kind: z.string(), options: z.unknown() }) });

function readingSample(step: PlanStep, file: string): PlanStep {
  const { kind, options } = (step.kind === "map" && inner.safeParse(step.options).data?.step) || step;
  const wanted = textSources.includes(kind) ? howToRead : ["time", "time_format", "timezone"];
  const kept = Object.fromEntries(Object.entries(options ?? {}).filter(([key]) => wanted.includes(key)));
  const reader = { kind: readFiles.name, implementation: readFiles.implementation.href, from: [], isLive: false };
  return { ...step, ...reader, options: { ...kept, glob: file, settle: 0 } };
}

/** The sample's name is kept as far as it is plain, since it tells the format and may fill `file_column`. */
const plainName = ({ name }: Sample): string =>
  name
    .replace(/[^\w.-]/g, "_")
    .replace(/^\.*/, "")
    .slice(-100) || "sample";

/** Each line is a frame that has just arrived. */
function framesOf({ bytes }: Sample, at: number): FrameReply {
  const lines = Buffer.from(bytes, "base64")
    .toString("latin1")
    .split(/\r\n?|\n/);
  return { frames: lines.filter(Boolean).map((line) => ({ at, bytes: line })), end: null };
}

/** The steps to run in place of the written ones, and why each of the others is left out. */
function standIns(steps: PlanStep[], files: Map<string, string>): { safe: PlanStep[]; skipped: Map<string, string> } {
  const passOn = { kind: "union", options: {}, implementation: vocabulary({}).steps.get("union")?.implementation.href };
  const safe: PlanStep[] = [];
  const skipped = new Map<string, string>();
  for (const step of steps) {
    const { id, kind, from, options } = step;
    const file = files.get(id);
    const lacking = from.find((input) => skipped.has(input));
    if (takesSample(step)) {
      if (!file) skipped.set(id, "It has no sample.");
      else safe.push(givesLines.includes(kind) ? { ...step, options: options ?? {} } : readingSample(step, file));
    } else if (step.implementation.includes("#") || ![...onlyRows, ...outputs].includes(kind))
      skipped.set(id, `A preview on the hub never runs ${kind}.`);
    else if (lacking) skipped.set(id, `It needs the rows of ${lacking}.`);
    else if (outputs.includes(kind)) safe.push({ ...step, ...passOn } as PlanStep);
    else if (options === undefined) skipped.set(id, "It needs a secret or a variable that only a spoke has.");
    else safe.push(step);
  }
  return { safe, skipped };
}

export async function preview(
  node: HubNode,
  { name, text, params, samples }: Trial & { samples: Sample[] },
  signal: AbortSignal,
): Promise<Previewed> {
  const { clock, disk } = node.system;
  const now = Math.floor(clock.now());
  const interval = { from: 0, to: now };
  const compiled = await compileForSpokes(node, name, withDefaults(text, params), { params: {}, interval });
  const { outline: steps, hidden, source } = compiled;
  const unset = source.problems.find(({ message }) => /^Parameter \S+ has no default/.test(message));
  if (unset) throw new Fault("usage", "bad_parameter", unset.message, "Give it a value among the parameters.");
  const dir = path.join(workFolder(node.dir), "preview");
  const files = new Map(samples.map((sample, at) => [sample.step, `${at}/${plainName(sample)}`]));
  const { safe, skipped } = standIns(steps, files);
  const hide = (text: string): string => text.replaceAll(`${dir}/`, "\0").replace(/\0\d+\//g, "");
  const notes: string[] = [];
  const note = (text: string): void => void (notes.length < limits.notes && notes.push(hide(text)));
  for (const name of new Set(hidden.map(([, name]) => name))) note(`${name} is empty here. Only a spoke has it.`);
  const daemon: Daemon = {
    async commit({ last }) {
      for (const { message, remedy } of last?.problems ?? []) note(`${message} ${remedy}`);
    },
    ask: async (step) => framesOf(samples.findLast((sample) => sample.step === step) as Sample, now),
    log: async (_, step, message) => note(`${step}: ${message}`),
  };
  const settings = pipelineSettings.parse({ memory: limits.memory });
  const plan = { name, digest: "", settings, triggers: {}, steps: safe, usesInterval: false, hidden: [] };
  const facts = {
    ...{ id: "preview", pipeline: name, digest: "", dir, node: node.id, protocol: node.protocol },
    ...{ trigger: "manual", interval, preview: true },
  };
  const processes = new RunProcesses({ dir, names: [] }, clock);
  const timeout = AbortSignal.timeout(limits.ms);
  try {
    // Previews take turns, so what is there was left by a crash.
    await disk.remove(dir);
    disk.makeFolder(dir);
    for (const { step, bytes } of samples) {
      const file = path.join(dir, files.get(step) as string);
      disk.makeFolder(path.dirname(file));
      disk.create(file, Buffer.from(bytes, "base64"));
    }
    const task = { kind: "run", plan, facts, folder: dir, state: new Map(), readsAll: true } as const;
    const shown = await processes.execute(task, daemon, AbortSignal.any([signal, timeout]));
    const byId = new Map(shown.map((step) => [step.id, { ...step, reasons: step.reasons.map(hide) }]));
    return { steps: steps.map(({ id }) => byId.get(id) ?? { id, skipped: skipped.get(id) ?? "" }), notes };
  } catch (error) {
    if (timeout.aborted)
      throw new Fault("too_large", "timeout", `The preview took over ${limits.ms / 1000} s.`, "Use a smaller sample.");
    const { kind, code, message, remedy, details } = Fault.from(error);
    throw new Fault(kind, code, hide(message), hide(remedy), { details });
  } finally {
    await processes.close();
    await disk.remove(dir);
  }
}
