import { Fault, type FaultBody } from "../../../protocol/fault.js";
import type { System } from "../../platform/system/system.js";
import { formatBytes } from "../../platform/text/format.js";
import { loadStep } from "./load-step.js";
import { readRejects } from "./rejects.js";
import { enoughForPreview, type SharedRun, Stage } from "./stage.js";
import type { Commit, Daemon, RunTask, StepPreview } from "./task.js";

const emptyCommit = (): Commit => ({
  files: [],
  state: [],
  quarantined: [],
  messages: [],
  losses: [],
  reads: [],
  missing: [],
  tally: { steps: [], sources: [], checks: [], items: [] },
});

/** Pushes the sources' batches through a plan's graph, and hands what comes out to the daemon. */
export class Run implements SharedRun {
  pending = emptyCommit();
  readonly problems: FaultBody[] = [];
  readonly expected = new Set<string>();
  hasUrgentRows = false;
  readonly #stages: Stage[];
  #heldBytes = 0;

  constructor(
    readonly task: RunTask,
    readonly daemon: Daemon,
    readonly system: System,
    readonly signal?: AbortSignal,
  ) {
    this.#stages = task.plan.steps.map((step) => new Stage(step, this));
    for (const stage of this.#stages) {
      for (const [input, id] of stage.plan.from.entries()) this.#stage(id)?.outputs.push({ stage, input });
    }
  }

  async execute(): Promise<StepPreview[]> {
    try {
      for (const stage of this.#stages) {
        stage.step = await stage.guard(async () =>
          (await loadStep(stage.plan)).open(stage.plan.options, stage.context),
        );
      }
      const sources = this.#stages.filter(({ plan }) => plan.from.length === 0);
      // With the lookups in, a join can stream its other side.
      for (const source of sources.filter(({ plan }) => plan.lookup)) await this.#drain(source);
      // Later steps come first, so that each has begun before rows reach it.
      for (const stage of this.#stages.toReversed()) await stage.guard(() => stage.step.begin?.());
      await this.#replay();
      for (const source of sources.filter(({ plan }) => !plan.lookup)) await this.#drain(source);
      await this.#commit({ problems: this.problems });
      return this.#stages.map(({ preview }) => preview);
    } finally {
      for (const { step } of this.#stages) await step.close?.();
    }
  }

  /** A run that keeps no cursor would store its first part again when it is retried, so it commits once. */
  async checkpoint(): Promise<boolean> {
    const { preview, trigger, reprocess } = this.task.facts;
    if (preview || reprocess || trigger === "backfill" || this.task.commitsOnce) return false;
    if (this.#stages.some(({ step }) => step.holdsRows)) return false;
    await this.#commit();
    return true;
  }

  async reached(moment: number): Promise<boolean> {
    this.signal?.throwIfAborted();
    for (const stage of this.#stages) await stage.guard(() => stage.step.tick?.(moment));
    return !this.hasUrgentRows || this.checkpoint();
  }

  hold(bytes: number): void {
    const { memory } = this.task.plan.settings;
    this.#heldBytes += bytes;
    if (this.#heldBytes <= memory) return;
    const message = `The run needs to hold more than its limit of ${formatBytes(memory)}.`;
    throw new Fault(
      "too_large",
      "memory_limit",
      message,
      "Reduce the rows before this step, or raise the pipeline's `memory`.",
    );
  }

  #stage(id: string): Stage | undefined {
    return this.#stages.find(({ plan }) => plan.id === id);
  }

  async #replay(): Promise<void> {
    for (const { step, file } of this.task.replay ?? []) {
      const stage = this.#stage(step);
      if (!stage?.step.push) {
        const message = `The rows were rejected by step ${step}, which the pipeline no longer has or which cannot take them.`;
        throw new Fault("usage", "no_step", message, "Give that `id` to the step where they should go in.");
      }
      for await (const batch of readRejects(file)) await stage.push(batch, 0);
    }
  }

  async #drain(source: Stage): Promise<void> {
    const isAsked = !this.task.replay && source.context.rereading?.reads.length !== 0;
    if (isAsked || source.plan.lookup) {
      await source
        .guard(() => source.step.read?.())
        .catch((error: unknown) => {
          if (error !== enoughForPreview) throw error;
        });
    }
    await this.#end(source);
  }

  async #end(ended: Stage): Promise<void> {
    for (const { stage, input } of ended.outputs) {
      await stage.guard(() => stage.step.end?.(input));
      if (--stage.openInputs === 0) await this.#end(stage);
    }
  }

  async #commit(last?: Commit["last"]): Promise<void> {
    for (const stage of this.#stages) await stage.save(this.pending);
    const commit = { ...this.pending, last };
    this.pending = emptyCommit();
    this.hasUrgentRows = false;
    await this.daemon.commit(commit);
    if (this.task.facts.preview) return;
    for (const stage of this.#stages) await stage.guard(() => stage.step.committed?.());
  }
}
