import { Fault } from "../../../protocol/fault.js";
import type { PipelineSettings } from "./file-schema.js";

export interface PlanStep {
  id: string;
  kind: string;
  /** Its place in the file's `steps`. */
  index: number;
  from: string[];
  options: unknown;
  implementation: string;
  /** It feeds only the right side of joins, so it keeps no state and gives all of its rows to each run. */
  lookup: boolean;
  /** It is a source that never ends. */
  isLive?: boolean;
}

/** A pipeline with its references resolved: plain data, which a child process can run. */
export interface Plan {
  name: string;
  digest: string;
  settings: PipelineSettings;
  /** The options of each added trigger that it uses. */
  triggers: Record<string, unknown>;
  steps: PlanStep[];
  usesInterval: boolean;
  /** It was deployed to the node. */
  isDeployed?: boolean;
  /** It has a script, a program or a plugin's step. */
  runsUserCode?: boolean;
  /** Values from secrets and the environment, each with the reference to show in its place. */
  hidden: [value: string, reference: string][];
}

export interface Problem {
  file: string;
  line: number;
  column: number;
  message: string;
  remedy: string;
}

/** Without the lookups. */
export const sourcesOf = (plan: Plan): PlanStep[] => plan.steps.filter(({ from, lookup }) => !from.length && !lookup);

export const isLive = (plan: Plan): boolean => plan.steps.some((step) => step.isLive);

/** A pipeline has one buffer of frames, so its place in that outlasts any change of its live source. */
export const liveStateKey = "live/source";

/** State belongs to a kind as well as an ID, so that another kind of step never inherits it. */
export const stateKey = (step: PlanStep): string => (step.isLive ? liveStateKey : `${step.kind}/${step.id}`);

export const describeProblem = ({ file, line, column, message, remedy }: Problem): string =>
  `${file}:${line}:${column}: ${message} ${remedy}`.trimEnd();

export function badPipeline(problems: Problem[]): Fault {
  const remedy = "Correct the file; `hubward check` tests it without running it.";
  return new Fault("usage", "bad_pipeline", problems.map(describeProblem).join("\n"), remedy, {
    details: { problems },
  });
}

/** Shorter values would match all over ordinary text, and hide nothing worth hiding. */
const shortestHidden = 4;

export function redact(text: string, hidden: Plan["hidden"]): string {
  const forms = new Map<string, string>();
  for (const [value, reference] of hidden.filter(([value]) => value.length >= shortestHidden)) {
    const inQuery = String(new URLSearchParams({ v: value })).slice(2);
    for (const form of [value, encodeURIComponent(value), inQuery, JSON.stringify(value).slice(1, -1)])
      forms.set(form, reference);
  }
  if (forms.size === 0) return text;
  const longestFirst = [...forms.keys()].sort((a, b) => b.length - a.length);
  const pattern = new RegExp(longestFirst.map((form) => form.replace(/[^\w\s]/g, "\\$&")).join("|"), "g");
  return text.replace(pattern, (form) => forms.get(form) ?? "");
}

export function redactFault(fault: Fault, hidden: Plan["hidden"]): Fault {
  const { kind, code, message, remedy, details } = fault;
  return new Fault(kind, code, redact(message, hidden), redact(remedy, hidden), { details });
}
