import { z } from "zod";
import { Fault, parseOr } from "../../protocol/fault.js";
import { priorities, priority, tableOf } from "../../protocol/names.js";
import { parseYaml } from "../platform/text/yaml.js";

export const priorityRules = z
  .array(
    z
      .strictObject({ table: z.string().min(1).optional(), path: z.string().min(1).optional(), priority })
      .refine((rule) => (rule.table === undefined) !== (rule.path === undefined), "needs either `table` or `path`"),
  )
  .default([]);
export type PriorityRules = z.infer<typeof priorityRules>;

/** An artifact's place in `priorities`, given the one that its pipeline chose, if any. */
export type Ranker = (path: string, own: number | null) => number;

/** The first rule that matches decides. */
export async function rankerOf(rules: PriorityRules): Promise<Ranker> {
  const normal = priorities.indexOf("normal");
  if (rules.length === 0) return (_, own) => own ?? normal;
  const { default: picomatch } = await import("picomatch");
  const tests = rules.map((rule) => {
    const matches = picomatch(rule.path ?? rule.table ?? "", { nocase: rule.table !== undefined });
    const test = (path: string): boolean => matches(rule.path === undefined ? (tableOf(path) ?? "") : path);
    return { test, rank: priorities.indexOf(rule.priority) };
  });
  return (path, own) => tests.find(({ test }) => test(path))?.rank ?? own ?? normal;
}

/** Reads a file of sync rules, as the hub deploys it. */
export function parseRules(name: string, text: string): PriorityRules {
  const refuse = (problem: string): Fault =>
    new Fault("usage", "bad_rules", `${name}: ${problem}.`, "A file of sync rules has one key, `priorities`.");
  const document = parseYaml(text);
  if (document.errors[0]) throw refuse(document.errors[0].message.split("\n")[0] ?? "");
  return parseOr(z.strictObject({ priorities: priorityRules }), document.toJS(), refuse).priorities;
}
