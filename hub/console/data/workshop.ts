import { badPipeline } from "../../../src/pipeline/definition/plan.js";
import { RunProcesses } from "../../../src/pipeline/engine/processes.js";
import type { Engine } from "../../tables/engine.js";
import { Origins } from "../origins/origins.js";
import { Writers } from "../origins/writers.js";
import { compileForSpokes, type Examined, examine } from "../pipelines/examine.js";
import { type Previewed, preview } from "../pipelines/preview.js";
import type { Sample } from "../pipelines/samples.js";
import { Alarms } from "../watch/alarms.js";

/** What the routes of pipelines and operations keep between calls. It loads with the first. */
export class Workshop {
  readonly origins: Origins;
  readonly alarms: Alarms;
  /** Its process stays warm while someone types. */
  readonly #checker: RunProcesses;

  constructor(private readonly engine: Engine) {
    const { dir, settings, system } = engine.node;
    const writers = new Writers(engine);
    this.origins = new Origins(engine, writers);
    this.alarms = new Alarms(engine, writers);
    this.#checker = new RunProcesses({ dir, names: settings.plugins }, system.clock);
  }

  examine(name: string, text: string): Promise<Examined> {
    return examine(this.engine.node, name, text, (task) => this.#checker.execute(task));
  }

  async preview(
    { name, text, samples }: { name: string; text: string; samples: Sample[] },
    signal: AbortSignal,
  ): Promise<Previewed> {
    const { node } = this.engine;
    const { problems } = await this.examine(name, text);
    if (problems.length > 0) throw badPipeline(problems);
    return preview(node, { name, steps: (await compileForSpokes(node, name, text)).outline, samples }, signal);
  }

  close(): Promise<void> {
    return this.#checker.close();
  }
}
