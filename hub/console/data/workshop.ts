import { badPipeline } from "../../../src/pipeline/definition/plan.js";
import { RunProcesses } from "../../../src/pipeline/engine/processes.js";
import type { Engine } from "../../tables/engine.js";
import { Origins } from "../origins/origins.js";
import { Writers } from "../origins/writers.js";
import { type Examined, examine, type Trial } from "../pipelines/examine.js";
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

  examine(trial: Trial): Promise<Examined> {
    return examine(this.engine.node, trial, (task) => this.#checker.execute(task));
  }

  async preview(trial: Trial & { samples: Sample[] }, signal: AbortSignal): Promise<Previewed> {
    const { problems } = await this.examine(trial);
    if (problems.length > 0) throw badPipeline(problems);
    return preview(this.engine.node, trial, signal);
  }

  close(): Promise<void> {
    return this.#checker.close();
  }
}
