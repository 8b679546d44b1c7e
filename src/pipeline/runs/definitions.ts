import fs from "node:fs";
import path from "node:path";
import { codeOf, Fault, messageOf } from "../../../protocol/fault.js";
import type { Node } from "../../platform/module.js";
import type { Check } from "../../platform/service.js";
import { unlessAbsent } from "../../platform/system/disk.js";
import { Mutex } from "../../platform/system/mutex.js";
import type { compile, RunInputs, Vocabulary } from "../definition/compile.js";
import { badPipeline, isLive, type Plan, type Problem, redact } from "../definition/plan.js";
import type { Executor } from "../engine/task.js";
import type { PipelineOptions } from "../role-options.js";
import type { OptionProblem, StepDefinition } from "../step.js";
import { tablesOf } from "./schema.js";

export interface Version {
  text: string;
  plan: Plan;
  isDeployed: boolean;
}

export interface Entry {
  name: string;
  /** The last good version, which is the one that runs. */
  good?: Version;
  /** What is wrong with the file as it is now. */
  problems: Problem[];
  /** If no version can run: the steps that could still be read, which tell the tables that go without. */
  remains?: Plan["steps"];
}

type Language = Vocabulary & { compile: typeof compile };

const problemOf = (name: string, message: string, remedy: string): Problem => ({
  file: `pipelines/${name}.yaml`,
  line: 1,
  column: 1,
  message,
  remedy,
});

/** Where a pipeline's text is. `stamp` changes whenever that does. */
interface Origin {
  stamp: string;
  read(): Promise<string>;
}

function fileOrigin(file: string): Origin {
  const stat = fs.statSync(file, { throwIfNoEntry: false });
  async function read(): Promise<string> {
    const hasTwin = file.endsWith(".yml") && fs.existsSync(file.replace(/yml$/, "yaml"));
    if (hasTwin) throw new Error("there is also a .yml file of this name");
    return fs.promises.readFile(file, "utf8");
  }
  return { stamp: `${file}:${stat?.size}:${stat?.ctimeMs}`, read };
}

const recentMs = 3000;

export const hasPipelineFile = (dir: string, name: string): boolean =>
  [".yaml", ".yml"].some((end) => fs.existsSync(path.join(dir, "pipelines", name + end)));

/** The pipelines in a node's folder, kept in step with the files. */
export class Definitions {
  readonly #entries = new Map<string, Entry & { stamp: string }>();
  readonly #refreshing = new Mutex();
  readonly folder: string;
  #refreshedAt = Number.NEGATIVE_INFINITY;
  #language?: Promise<Language>;

  constructor(
    private readonly node: Node,
    private readonly options: PipelineOptions,
    private readonly execute: Executor,
  ) {
    this.folder = path.join(node.dir, "pipelines");
  }

  hasFile(name: string): boolean {
    return hasPipelineFile(this.node.dir, name);
  }

  /** Loaded on first use: a node with no pipelines spends no memory on them. */
  language(): Promise<Language> {
    this.#language ??= (async () => ({
      compile: (await import("../definition/compile.js")).compile,
      ...(await import("../steps/vocabulary.js")).vocabulary(this.options),
    }))();
    return this.#language;
  }

  async step(kind: string): Promise<StepDefinition> {
    return (await this.language()).steps.get(kind) as StepDefinition;
  }

  /** Every pipeline, after taking up changed files. `retry` looks again at broken ones, whose secrets may have come. */
  all(retry = false): Promise<Entry[]> {
    return this.#refreshing.run(async () => {
      const files = await this.#origins();
      // A file that comes or goes can put right another that names it, or that claims the same thing.
      const again = retry || files.size !== this.#entries.size;
      for (const name of this.#entries.keys()) if (!files.has(name)) this.#entries.delete(name);
      const secrets = fs.statSync(this.node.secrets.file, { throwIfNoEntry: false })?.ctimeMs;
      for (const [name, origin] of files) {
        const stamp = `${origin.stamp}:${secrets}`;
        const known = this.#entries.get(name);
        if (known?.stamp === stamp && !(again && known.problems.length > 0)) continue;
        this.#entries.set(name, { ...(await this.#load(name, origin)), stamp });
      }
      this.#refreshedAt = this.node.system.clock.elapsed();
      return [...this.#entries.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
    });
  }

  /** The good versions as last loaded. It waits for nothing, so it can be used inside a transaction. */
  loaded(): Plan[] {
    return this.versions().map(({ plan }) => plan);
  }

  versions(): Version[] {
    return [...this.#entries.values()].flatMap(({ good }) => good ?? []);
  }

  /** Those that cannot run in any version, as last loaded. */
  broken(): Entry[] {
    return [...this.#entries.values()].filter(({ good }) => !good);
  }

  /** The good versions, for those who ask often. A daemon's triggers keep them fresh. */
  async recent(): Promise<Plan[]> {
    if (this.node.system.clock.elapsed() - this.#refreshedAt > recentMs) await this.all();
    return this.loaded();
  }

  async entry(given: string, retry = false): Promise<Entry> {
    const name = path.basename(given).replace(/\.ya?ml$/, "");
    const entries = await this.all(retry);
    const entry = entries.find((other) => other.name === name);
    if (entry) return entry;
    const hint = (await import("../../platform/text/suggest.js")).suggestion(name, this.#entries.keys());
    const remedy = `${hint}Pipelines are the .yaml files in ${this.folder}; \`hubward new FILE\` drafts one.`;
    throw new Fault("not_found", "no_pipeline", `There is no pipeline ${name}.`, remedy);
  }

  /** The plan for one run. Someone who asks by hand gets the file's mistakes, and not its last good version. */
  async plan(given: string, inputs: RunInputs, byHand: boolean): Promise<Plan> {
    const { name, good, problems } = await this.entry(given, byHand);
    if (!good || (byHand && problems.length > 0)) throw badPipeline(problems);
    return this.planOf(name, { text: good.text, isDeployed: this.isDeployed(name) }, inputs);
  }

  async planOf(name: string, { text, isDeployed }: Omit<Version, "plan">, inputs: RunInputs): Promise<Plan> {
    const { plan, source } = await this.#compile(name, text, isDeployed, inputs);
    if (!plan) throw badPipeline(source.problems);
    const { runsUserCode } = await import("../definition/reach.js");
    return { ...plan, isDeployed, runsUserCode: runsUserCode(plan, await this.language()) };
  }

  /** Finds every mistake in a definition, and stores nothing. `trusted` skips the checks that need a child process. */
  async examine(
    name: string,
    text: string,
    trusted = false,
    asDeployed = this.isDeployed(name),
  ): Promise<{ plan?: Plan; problems: Problem[] }> {
    const { plan, source, steps, hidden } = await this.#compile(name, text, asDeployed);
    // A deployed pipeline that is refused already gets no process, in which its steps might touch what it was refused.
    const isSkipped = trusted || steps.length === 0 || (asDeployed && !plan);
    const found = isSkipped ? [] : await this.#check(steps, plan);
    for (const [at, step] of steps.entries()) {
      const place = ["steps", step.index, step.kind];
      for (const { path, message, remedy } of found[at] ?? [])
        source.report([...place, ...path], redact(message, hidden), remedy);
    }
    const { after = [], on_failure, on_recovery } = plan?.settings ?? {};
    for (const [key, others] of Object.entries({
      after,
      on_failure: [on_failure?.run],
      on_recovery: [on_recovery?.run],
    })) {
      for (const other of others.filter((it) => it && !this.hasFile(it) && !this.options.deployed?.texts.has(it))) {
        source.report([key], `There is no pipeline ${other}.`, "Correct the name, or add that pipeline first.");
      }
    }
    const owners = new Map<string, string>();
    for (const { good } of this.#entries.values()) {
      if (good && good.plan.name !== name)
        for (const { claim, owner } of await this.#claims(good.plan)) owners.set(claim, owner);
    }
    for (const { claim, owner, index } of await this.#claims({ name, steps })) {
      const other = owners.get(claim);
      if (other)
        source.report(
          ["steps", index],
          `${redact(claim, hidden)} is already used by ${other}.`,
          "Give each its own: they would take rows from each other.",
        );
      else owners.set(claim, owner);
    }
    const live = steps.find(({ isLive }) => isLive);
    if (live && this.node.coordination.hasPeers) {
      const message = `${live.kind} keeps its frames on one machine's disk, and this hub has replicas.`;
      source.report(["steps", live.index], message, "Run the pipeline on a spoke beside the hub.");
    }
    if (plan && this.#follows(plan, name, new Set())) {
      source.report(
        ["after"],
        "These pipelines would start each other for ever.",
        "Remove one `after` from the circle.",
      );
    }
    const problems = source.problems.sort((a, b) => a.line - b.line);
    return { plan: problems.length === 0 ? plan : undefined, problems };
  }

  /** Tests what these steps reach. */
  doctor(steps: Plan["steps"], isDeployed: boolean): Promise<Check[]> {
    return this.execute({ kind: "doctor", steps, dir: this.node.dir, isDeployed });
  }

  /** A live pipeline is checked in the process that it will run in, so that an edit does not need a second one. */
  async #check(steps: Plan["steps"], plan: Plan | undefined): Promise<OptionProblem[][]> {
    const { runsUserCode } = await import("../definition/reach.js");
    const joinsOthers = plan && isLive(plan) && !runsUserCode(plan, await this.language());
    const check = (): Promise<OptionProblem[][]> => this.execute({ kind: "check", steps, joinsOthers });
    return check().catch((error: unknown) => (codeOf(error) === "displaced" ? check() : Promise.reject(error)));
  }

  #follows({ settings }: Plan, name: string, seen: Set<string>): boolean {
    return (settings.after ?? []).some((before) => {
      const plan = seen.has(before) ? undefined : this.#entries.get(before)?.good?.plan;
      return before === name || (plan !== undefined && this.#follows(plan, name, seen.add(before)));
    });
  }

  async #claims({
    name,
    steps,
  }: Pick<Plan, "name" | "steps">): Promise<{ claim: string; owner: string; index: number }[]> {
    const definitions = (await this.language()).steps;
    return steps.flatMap(({ id, kind, options, index }) =>
      (definitions.get(kind)?.claims?.(options) ?? []).map((claim) => ({
        claim,
        owner: `step ${id} of pipeline ${name}`,
        index,
      })),
    );
  }

  isDeployed(name: string): boolean {
    return this.options.deployed?.texts.has(name) === true && !this.hasFile(name);
  }

  async #compile(
    name: string,
    text: string,
    asDeployed: boolean,
    inputs?: RunInputs,
  ): Promise<ReturnType<typeof compile>> {
    const language = await this.language();
    const { system, secrets } = this.node;
    const deployed = asDeployed ? this.options.deployed : undefined;
    const surroundings = { env: system.env, secret: (key: string) => secrets.find(key), permit: deployed?.permit };
    const compiled = language.compile(name, text, language, surroundings, inputs);
    if (compiled.plan && deployed) {
      const { reachOfPlan } = await import("../definition/reach.js");
      deployed.vet(compiled.plan, reachOfPlan(compiled.plan, language), compiled.source);
    }
    return compiled.source.problems.length > 0 ? { ...compiled, plan: undefined } : compiled;
  }

  /** Pipelines that have been loaded before come first, so that a newcomer never takes what they claim. */
  async #origins(): Promise<Map<string, Origin>> {
    const names = (await unlessAbsent(fs.promises.readdir(this.folder))) ?? [];
    const deployed = [...(this.options.deployed?.texts ?? [])].map(([name, text]): [string, Origin] => [
      name,
      { stamp: text, read: async () => text },
    ]);
    const files = deployed.concat(
      names.sort().flatMap((file): [string, Origin][] => {
        const name = /^([^.].*)\.ya?ml$/.exec(file)?.[1];
        return name === undefined ? [] : [[name, fileOrigin(path.join(this.folder, file))]];
      }),
    );
    if (files.every(([name]) => this.#entries.has(name))) return new Map(files);
    const stored = new Set(
      (await tablesOf(this.node.db).selectFrom("pipelines").select("name").execute()).map((row) => row.name),
    );
    return new Map(files.sort(([a], [b]) => Number(stored.has(b)) - Number(stored.has(a))));
  }

  async #load(name: string, origin: Origin): Promise<Entry> {
    const db = tablesOf(this.node.db);
    const stored = (await db.selectFrom("pipelines").select("definition").where("name", "=", name).executeTakeFirst())
      ?.definition;
    const isDeployed = this.isDeployed(name);
    let problems: Problem[];
    let latest = "";
    try {
      const text = await origin.read();
      latest = text;
      const { plan, ...found } = await this.examine(name, text, text === stored);
      if (plan && text !== stored) {
        await db
          .insertInto("pipelines")
          .values({ name, definition: text, paused: 0, scheduled_through: this.node.system.clock.now() })
          .onConflict((conflict) => conflict.column("name").doUpdateSet({ definition: text }))
          .execute();
      }
      if (plan) return { name, good: { text, plan, isDeployed }, problems: [] };
      problems = found.problems;
    } catch (error) {
      problems = [
        problemOf(name, `It cannot be loaded: ${messageOf(error)}.`, "Correct that, and run `hubward check`."),
      ];
    }
    this.node.log.warn({ pipeline: name, problems }, "pipeline file has mistakes");
    const plan = stored === undefined ? undefined : (await this.examine(name, stored, true)).plan;
    if (plan && stored !== undefined) return { name, good: { text: stored, plan, isDeployed }, problems };
    const partly = await this.#compile(name, stored ?? latest, false).catch(() => undefined);
    return { name, problems, remains: partly?.steps };
  }
}
