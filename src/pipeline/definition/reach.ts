import { z } from "zod";
import type { Reach } from "../step.js";
import type { Vocabulary } from "./compile.js";
import type { Plan } from "./plan.js";

const declaration: z.ZodType<Reach[]> = z.array(
  z.union([
    z.strictObject({ glob: z.string() }),
    z.strictObject({ path: z.string() }),
    z.strictObject({ url: z.string() }),
    z.strictObject({ needs: z.enum(["command", "script", "delete"]) }),
    z.strictObject({ forbidden: z.string() }),
  ]),
);

/** A declaration that is missing, malformed or throws must not pass for one of nothing. */
function declared(subject: string, declare: () => unknown): Reach[] {
  try {
    return declaration.parse(declare());
  } catch {
    return [{ forbidden: `use the ${subject}, which does not say what it reaches` }];
  }
}

/** What each step, trigger and webhook of a pipeline touches, by its place in the file. */
export function reachOfPlan(plan: Plan, { steps, triggers }: Vocabulary): PlacedReach[] {
  const reachOf = ({ kind, options }: { kind: string; options: unknown }): Reach[] =>
    declared(`step ${kind}`, () => steps.get(kind)?.reaches?.(options, reachOf));
  return [
    ...plan.steps.map((step) => ({ place: ["steps", step.index], reaches: reachOf(step) })),
    ...Object.entries(plan.triggers).map(([name, options]) => ({
      place: [name],
      reaches: declared(`trigger ${name}`, () => triggers.get(name)?.reaches?.(options)),
    })),
    ...(["on_failure", "on_recovery"] as const).flatMap((hook) => {
      const url = plan.settings[hook]?.notify?.url;
      return url === undefined ? [] : { place: [hook], reaches: [{ url }] };
    }),
  ];
}

export function runsUserCode(plan: Plan, { steps }: Vocabulary): boolean {
  const reachOf = ({ kind, options }: { kind: string; options: unknown }): Reach[] => {
    const step = steps.get(kind);
    // Only a plugin's steps are named by a fragment.
    return step?.implementation.hash ? [{ needs: "script" }] : (step?.reaches?.(options, reachOf) ?? []);
  };
  return plan.steps.flatMap(reachOf).some((reach) => "needs" in reach && reach.needs !== "delete");
}

export interface PlacedReach {
  place: (string | number)[];
  reaches: Reach[];
}
