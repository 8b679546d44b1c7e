import fs from "node:fs";
import path from "node:path";
import { z } from "zod";
import { Fault } from "../../../protocol/fault.js";
import type { Check } from "../../platform/service.js";
import { writeDurably } from "../../platform/system/disk.js";
import { Mutex } from "../../platform/system/mutex.js";
import { paramDeclarations, pipelineSettings, stepLinks } from "../definition/file-schema.js";
import { name as nameSchema } from "../definition/options.js";
import { describeProblem, type Plan, type Problem, redact } from "../definition/plan.js";
import type { Draft } from "../draft/draft.js";
import { readFiles } from "../steps/sources/read-files/definition.js";
import { destinationsOf } from "./calls.js";
import type { Definitions } from "./definitions.js";
import type { Runs } from "./runs.js";

export async function check(
  definitions: Definitions,
  { name, text }: { name?: string; text?: string },
): Promise<{ pipelines: string[]; problems: Problem[] }> {
  if (text !== undefined) {
    await definitions.all();
    return {
      pipelines: [name ?? "pipeline"],
      problems: (await definitions.examine(name ?? "pipeline", text)).problems,
    };
  }
  const entries = name === undefined ? await definitions.all(true) : [await definitions.entry(name, true)];
  return { pipelines: entries.map((entry) => entry.name), problems: entries.flatMap((entry) => entry.problems) };
}

/** Made from the schemas that check the files, so it cannot drift from them. */
export async function jsonSchema(definitions: Pick<Definitions, "language">): Promise<object> {
  const { steps, triggers } = await definitions.language();
  const stepSchemas = [...steps.values()].map(({ name, summary, options, shorthand }) =>
    z.strictObject({
      ...stepLinks.shape,
      [name]: (shorthand ? z.union([options, z.string(), z.array(z.string())]) : options).nullable().describe(summary),
    }),
  );
  const file = pipelineSettings.extend({
    ...Object.fromEntries(
      [...triggers.values()].map(({ name, summary, options }) => [name, options.optional().describe(summary)]),
    ),
    params: paramDeclarations.optional(),
    steps: z.array(z.union([...stepSchemas, z.enum([...steps.keys()])])).min(1),
  });
  const schema = z.toJSONSchema(file, {
    io: "input",
    target: "draft-7",
    unrepresentable: "any",
    override: ({ jsonSchema: node }) => {
      // A reference can stand for a number or a choice, and editors' patterns know no Unicode classes.
      if (node.pattern?.includes("\\p{") || node.format === "uri")
        Object.assign(node, { pattern: undefined, format: undefined });
      if (["number", "integer", "boolean"].includes(String(node.type)))
        Object.assign(node, { type: [node.type, "string"], pattern: "^\\$\\{.*\\}$" });
    },
  });
  return { ...schema, title: "Hubward pipeline" };
}

/** The options of `read_files` that came as flags. */
function readingOptions(flags: Record<string, unknown>): object {
  const { data, error } = readFiles.options.safeParse({ glob: "*", ...flags });
  const [issue] = error?.issues ?? [];
  if (data) return { ...data, glob: flags.glob, settle: flags.settle };
  const message = `--${String(issue?.path[0] ?? "").replaceAll("_", "-")} ${issue?.message.replace(/^Invalid \w+: expected/, "must be")}.`;
  throw new Fault("usage", "bad_usage", message, "See `hubward new --help`.");
}

/** Drafts share `.schema.json`, and two must not take one name. */
const drafting = new Mutex();

export async function draft(
  runs: Runs,
  { file, name: given, options = {} }: { file: string; name?: string; options?: Record<string, unknown> },
): Promise<Draft & { name: string; file: string }> {
  const { definitions, node, execute } = runs;
  const sample = path.resolve(node.dir, file);
  if (!fs.statSync(sample, { throwIfNoEntry: false })?.isFile()) {
    throw new Fault(
      "not_found",
      "no_sample",
      `${sample} is not a file.`,
      "Name a sample of the data, such as a CSV file.",
    );
  }
  const stem = path.basename(sample).split(".")[0] ?? "";
  const name =
    given ??
    (stem
      .toLowerCase()
      .replace(/[^\p{L}\p{N}]+/gu, "_")
      .replace(/^_|[_\d]+$/g, "")
      .slice(0, 64) ||
      "readings");
  const target = path.join(definitions.folder, `${name}.yaml`);
  if (!nameSchema.safeParse(name).success)
    throw new Fault("usage", "bad_name", `${name} cannot name a pipeline.`, "Use letters, digits, _ and -.");
  return drafting.run(async () => {
    if (fs.existsSync(target))
      throw new Fault("usage", "pipeline_exists", `${target} exists already.`, "Choose another name with --name.");
    // It loads the plugins, whose formats the flags may name.
    const schema = JSON.stringify(await jsonSchema(definitions));
    const settled = Object.entries(readingOptions(options)).filter(([, value]) => value !== undefined);
    const made = await execute({ kind: "draft", file: sample, name, options: Object.fromEntries(settled) });
    // A flag may not be for the format that was found.
    readingOptions({ ...options, format: made.format });
    const text = `# yaml-language-server: $schema=.schema.json\n${made.text}`;
    await writeDurably(node.system.disk, path.join(definitions.folder, ".schema.json"), schema);
    await writeDurably(node.system.disk, target, text);
    return { ...made, name, file: target, text };
  });
}

const doctorTimeoutMs = 60_000;

async function callChecks(calls: Runs["calls"], sender: string, plan: Plan): Promise<Check[]> {
  const messages = (await calls.problems())
    .filter((problem) => problem.sender === sender)
    .map(({ message }) => message);
  for (const target of destinationsOf(plan).keys()) {
    const error = await calls.probe({ sender, target });
    if (error) messages.push(`Calls cannot be sent: ${error}.`);
  }
  const remedy = "Check the url and format of its notify, and what listens there.";
  return messages.map((message) => ({ subject: `pipeline ${sender}: notify`, ok: false, message, remedy }));
}

/** Whether each pipeline loads, and whether its steps can reach what they need. */
export async function doctor({ definitions, execute, live, node, calls }: Runs): Promise<Check[]> {
  const checks: Check[] = [];
  for (const { name, good, problems } of await definitions.all(true)) {
    const subject = `pipeline ${name}`;
    for (const problem of problems)
      checks.push({ subject, ok: false, message: describeProblem({ ...problem, remedy: "" }), remedy: problem.remedy });
    if (problems.length === 0) checks.push({ subject, ok: true, message: "Its file has no mistakes." });
    if (!good) continue;
    checks.push(...(await callChecks(calls, name, good.plan)));
    const listened = await live.named(name);
    if (listened) checks.push(...(await (await import("../listening/probe.js")).checkSource(listened, node)));
    const { steps, hidden } = good.plan;
    const found = await execute(
      { kind: "doctor", steps, dir: node.dir, isDeployed: definitions.isDeployed(name) },
      undefined,
      AbortSignal.timeout(doctorTimeoutMs),
    ).catch((error: unknown): Check[] => {
      const { message, remedy } = Fault.from(error);
      return [{ subject: "steps", ok: false, message, remedy }];
    });
    const hide = (text: string): string => redact(text, hidden);
    for (const check of found) {
      checks.push({
        subject: hide(`${subject}: ${check.subject}`),
        ok: check.ok,
        message: hide(check.message),
        remedy: check.remedy && hide(check.remedy),
      });
    }
  }
  return checks;
}
