import { sha256 } from "../../../protocol/crypto.js";
import { Fault, messageOf } from "../../../protocol/fault.js";
import { suggestion } from "../../platform/text/suggest.js";
import { cronTimetable } from "../queue/timetable.js";
import type { Interval, StepDefinition } from "../step.js";
import type { TriggerDefinition } from "../trigger.js";
import {
  type ParamDeclarations,
  type ParamValue,
  type PipelineSettings,
  paramDeclarations,
  pipelineSettings,
} from "./file-schema.js";
import { compileGraph, type Fill } from "./graph.js";
import { name as nameSchema } from "./options.js";
import { type Plan, type PlanStep, redact } from "./plan.js";
import { References, type Surroundings, typedParam } from "./references.js";
import { isRecord, type Path, SourceText } from "./source-text.js";

export interface Vocabulary {
  steps: Map<string, StepDefinition>;
  triggers: Map<string, TriggerDefinition>;
}

export interface RunInputs {
  params: Record<string, ParamValue>;
  interval: Interval;
}

export const maxFileBytes = 256 * 1024;
const secretKey = /^(secret|token|password|authorization|(x-)?api[-_]?key)$/i;

/** The same for any spelling of one definition: comments, layout and the order of keys do not count. */
function digestOf(value: unknown): string {
  const sorted = (_: string, inner: unknown): unknown =>
    isRecord(inner) ? Object.fromEntries(Object.entries(inner).sort(([a], [b]) => (a < b ? -1 : 1))) : inner;
  return sha256(JSON.stringify(value, sorted));
}

function filler(source: SourceText, references: References): Fill {
  const fill: Fill = (value, path, how) => {
    if (Array.isArray(value)) return value.map((item, index) => fill(item, [...path, index], how));
    if (isRecord(value)) {
      return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, fill(item, [...path, key], how)]));
    }
    const namesColumn = /^(columns|values|rename|derive|cast|set)$/.test(String(path.at(-2)));
    if (secretKey.test(String(path.at(-1))) && !namesColumn && !/\$\{(secret|env)\./.test(String(value))) {
      const remedy = `Put it in secrets.yaml, and refer to it here as \${secret.NAME}.`;
      source.report(path, `${String(path.at(-1))} is a secret, which a pipeline file must not hold.`, remedy);
    }
    try {
      return typeof value === "string" ? references.fill(value, how) : value;
    } catch (error) {
      if (!(error instanceof Fault)) throw error;
      source.report(path, error.message, error.remedy);
      return value;
    }
  };
  return fill;
}

function checkSchedule(
  source: SourceText,
  name: string,
  { schedule, timezone, every, after }: Partial<PipelineSettings>,
): void {
  if (timezone && !schedule)
    source.report(
      ["timezone"],
      "timezone does nothing without a schedule.",
      "For the zone of a file's times, set it under read_files.",
    );
  if (schedule && every) source.report(["every"], "A pipeline has a schedule or an interval, not both.", "Remove one.");
  if (after?.includes(name)) source.report(["after"], "A pipeline cannot run after itself.", "Use `every`.");
  try {
    if (schedule !== undefined && cronTimetable(schedule, timezone)(0) === Infinity) throw new Error("it never comes");
  } catch (error) {
    const problem = messageOf(error).replace(/^CronPattern: |\.$/g, "");
    source.report(["schedule"], `schedule is not a usable cron pattern: ${problem}.`, 'Write it like "*/5 * * * *".');
  }
}

/** Whether the pipeline is live. `starters` are its keys that start runs. */
function checkLive(source: SourceText, steps: PlanStep[], starters: string[]): boolean {
  const live = steps.find(({ isLive }) => isLive);
  if (!live) return false;
  for (const key of starters)
    source.report([key], `${live.kind} never ends, so its pipeline takes no ${key}.`, "Remove it.");
  if (live.lookup)
    source.report(
      ["steps", live.index],
      `${live.kind} never ends, so it cannot be a lookup.`,
      "Put it first in the join's `from`.",
    );
  for (const { index } of steps.filter((step) => step !== live && step.from.length === 0 && !step.lookup)) {
    const remedy = "Give it a pipeline of its own. Both can write the same table.";
    source.report(["steps", index], `Beside ${live.kind}, another source can only be a join's lookup.`, remedy);
  }
  return true;
}

function checkParams(source: SourceText, declared: ParamDeclarations, text: string, automatic: boolean): void {
  for (const [name, param] of Object.entries(declared)) {
    const path: Path = ["params", name];
    if (!new RegExp(String.raw`\$\{\s*params\.${name}\s*\}`).test(text)) {
      source.report(path, `Parameter ${name} is never used.`, `Refer to it as \${params.${name}}, or remove it.`);
    }
    if (automatic && param.default === undefined)
      source.report(path, `Parameter ${name} has no value in a triggered run.`, "Give it a default.");
    try {
      if (param.default !== undefined) typedParam(name, param.type, param.default);
    } catch (error) {
      source.report(path, messageOf(error), "Correct its default.");
    }
  }
}

export interface Compiled {
  source: SourceText;
  /** Set only if `source.problems` is empty. */
  plan?: Plan;
  /** Those whose options could be read. */
  steps: PlanStep[];
  /** With the others too, for drawing. */
  outline: PlanStep[];
  /** Set if the text is YAML at all. */
  digest?: string;
  hidden: Plan["hidden"];
}

/** Reads a pipeline file. */
export function compile(
  name: string,
  text: string,
  vocabulary: Vocabulary,
  surroundings: Surroundings,
  run?: RunInputs,
): Compiled {
  const tooLarge = text.length > maxFileBytes;
  const source = new SourceText(`pipelines/${name}.yaml`, tooLarge ? "" : text);
  if (tooLarge) source.report([], "The file is over the limit of 256 KiB.", "Move data into a file that a step reads.");
  if (!nameSchema.safeParse(name).success)
    source.report([], "A pipeline's name must be up to 64 letters, digits, _ and -.", "Rename the file.");
  if (!isRecord(source.value)) {
    if (source.problems.length === 0) source.report([], "The file holds no pipeline.", "Start it with `steps:`.");
    return { source, steps: [], outline: [], hidden: [] };
  }
  const { params = {}, steps: rawSteps, ...rest } = source.value;
  const declared = source.parse(paramDeclarations, params, ["params"]) ?? {};
  for (const given of Object.keys(run?.params ?? {}).filter((key) => !Object.hasOwn(declared, key))) {
    source.report(
      ["params"],
      `There is no parameter ${given}.`,
      suggestion(given, Object.keys(declared)) || "Leave it out.",
    );
  }
  const references = new References(surroundings, declared, run);
  const fill = filler(source, references);
  const own: Record<string, unknown> = {};
  const triggers: Plan["triggers"] = {};
  for (const [key, value] of Object.entries(rest)) {
    const trigger = vocabulary.triggers.get(key);
    if (trigger) triggers[key] = source.parse(trigger.options, fill(value, [key]), [key]);
    else own[key] = fill(value, [key]);
  }
  const settings = source.parse(pipelineSettings, own, [], ["steps", "params", ...vocabulary.triggers.keys()]);
  checkSchedule(source, name, settings ?? (typeof own.schedule === "string" ? { schedule: own.schedule } : {}));
  const outline = compileGraph(source, rawSteps, vocabulary.steps, fill);
  const steps = outline.filter(({ options }) => options !== undefined);
  const starters = [...["schedule", "every", "after"].filter((key) => own[key]), ...Object.keys(triggers)];
  const isLive = checkLive(source, steps, starters);
  checkParams(source, declared, text, isLive || starters.length > 0);
  const { hidden, usesInterval } = references;
  for (const problem of source.problems) problem.message = redact(problem.message, hidden);
  const digest = digestOf(source.value);
  const read = { source, steps, outline, hidden, digest };
  if (!settings || source.problems.length > 0) return read;
  return { ...read, plan: { name, digest, settings, triggers, steps, usesInterval, hidden } };
}
