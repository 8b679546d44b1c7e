import { z } from "zod";
import { Fact } from "../../src/delivery/fact.js";
import type { Definitions } from "../../src/pipeline/runs/definitions.js";
import type { SpokeNode } from "../node.js";
import { refusal } from "./handover.js";

const workingFact = new Fact("pipelines_before_upgrade", z.array(z.string()));

/** What a new version must be able to do, beyond opening: all that the old one could. */
export class Readiness {
  constructor(
    private readonly node: SpokeNode,
    private readonly definitions: Definitions,
  ) {}

  /** By the old version. */
  async note(): Promise<void> {
    const working = [...(await this.#problems())].flatMap(([name, problem]) => (problem ? [] : name));
    await workingFact.write(this.node.db, working);
  }

  /** By the new one. */
  async check(): Promise<void> {
    const working = await workingFact.read(this.node.db);
    // A spoke replaces a state that it cannot read, and its ledger would fork.
    if (!working) throw refusal("It could not read the state, and began a new one.");
    for (const [name, problem] of await this.#problems()) {
      if (problem && working.includes(name)) throw refusal(`It cannot run pipeline ${name}: ${problem}`);
    }
  }

  /** Each pipeline is checked as a new one would be, which also shows that a run's process can start. */
  async #problems(): Promise<Map<string, string | undefined>> {
    const found = new Map<string, string | undefined>();
    for (const { name, good, problems } of await this.definitions.all()) {
      const [first] = good ? (await this.definitions.examine(name, good.text)).problems : problems;
      found.set(name, first?.message);
    }
    return found;
  }
}
