import { Mutex } from "../../platform/system/mutex.js";
import { isLive, type Plan } from "../definition/plan.js";
import type { Version } from "../runs/definitions.js";
import type { FrameLogs } from "./frame-log.js";
import type { FrameReply, FrameRequest } from "./frames.js";
import type { LivePipeline, LiveServices } from "./live-pipeline.js";

/** A node's live pipelines, kept in step with their definitions. A node that has none loads only this. */
export class LivePipelines {
  readonly #open = new Map<string, Promise<LivePipeline>>();
  readonly #retiring = new Map<string, Promise<void>>();
  readonly #changing = new Mutex();

  constructor(
    private readonly runs: LiveServices,
    private readonly logs: FrameLogs,
  ) {
    runs.node.pace?.follow({ changed: () => {}, beforeBatch: () => this.catchUp().catch(() => {}) });
  }

  /** The one in use, or else one that only reads what is buffered. */
  of(version: Version): Promise<LivePipeline> {
    const { name } = version.plan;
    const open = async (): Promise<LivePipeline> =>
      new (await import("./live-pipeline.js")).LivePipeline(this.runs, this.logs, await this.logs.open(name), version);
    const pipeline = this.#open.get(name) ?? open();
    this.#open.set(name, pipeline);
    return pipeline;
  }

  /** Unset for a pipeline that is not live. */
  async named(name: string): Promise<LivePipeline | undefined> {
    const version = this.#versions().find(({ plan }) => plan.name === name);
    return version ? this.of(version) : this.#open.get(name);
  }

  /** Has exactly the loaded live pipelines listen. One that has gone first deals with what it had taken in. */
  serve(): Promise<void> {
    return this.#changing.run(async () => {
      const versions = this.#versions();
      for (const [name, open] of this.#open) {
        if (versions.some(({ plan }) => plan.name === name) || this.#retiring.has(name)) continue;
        const retired = this.#retire(await open)
          .catch((err: unknown) => this.runs.node.log.error({ pipeline: name, err }, "cannot end a live pipeline"))
          .finally(() => [this.#open, this.#retiring].map((all) => all.delete(name)));
        this.#retiring.set(name, retired);
      }
      for (const version of versions)
        if (!this.#retiring.has(version.plan.name)) await (await this.of(version)).serve(version);
    });
  }

  async catchUp(): Promise<void> {
    if (this.logs.list().length === 0 && this.#open.size === 0) return;
    await this.runs.definitions.recent();
    await Promise.all(this.#versions().map(async (version) => (await this.of(version)).catchUp()));
  }

  async answer(plan: Plan, request: FrameRequest): Promise<FrameReply> {
    const pipeline = await this.named(plan.name);
    if (!pipeline) return { frames: [], end: null };
    if (!request.isPreview) return pipeline.next(request);
    return { frames: await (await import("./probe.js")).sample(pipeline, plan, this.runs.node), end: null };
  }

  async problems(): Promise<string[]> {
    if (this.logs.list().length > 0) await this.runs.definitions.recent();
    const problems: string[] = [];
    const names = new Set([...this.#versions().map(({ plan }) => plan.name), ...this.#retiring.keys()]);
    for (const name of this.logs.list().filter((one) => !names.has(one)))
      problems.push(`buffer/pipelines/${name} may have unread frames. Put that live pipeline back, or delete them.`);
    for (const [name, pipeline] of this.#open) {
      const { listening } = await pipeline;
      // The details change with each try, and this goes over the link.
      const codes = new Set(listening?.problems.map(({ code }) => code));
      if (codes.delete("buffer_full")) problems.push(`Pipeline ${name} has no room, and drops what its source sends.`);
      if (codes.size > 0)
        problems.push(`${listening?.isUp ? "Part of the" : "The"} source of pipeline ${name} is down.`);
    }
    return problems;
  }

  stop(): Promise<void> {
    return this.#changing.run(async () => {
      await Promise.all([...this.#open.values()].map(async (pipeline) => (await pipeline).stop()));
    });
  }

  async close(): Promise<void> {
    await Promise.all(this.#retiring.values());
    for (const pipeline of this.#open.values()) await (await pipeline).log.close();
  }

  #versions(): Version[] {
    return this.runs.definitions.versions().filter(({ plan }) => isLive(plan));
  }

  async #retire(pipeline: LivePipeline): Promise<void> {
    await pipeline.stop();
    await pipeline.catchUp(pipeline.version);
    const isRead = !(await pipeline.hasUnread());
    await pipeline.log.close();
    if (isRead) await this.runs.node.system.disk.remove(pipeline.log.folder);
  }
}
