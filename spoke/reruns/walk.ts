// Goes through a pipeline's earlier runs in their order, and reads again those that a rerun needs.
import { mostLeftNamed, type RerunRequest } from "../../protocol/reruns.js";
import { type Plan, sourcesOf, stateKey } from "../../src/pipeline/definition/plan.js";
import { isAboutColumns } from "../../src/pipeline/engine/step-state.js";
import type { Commit } from "../../src/pipeline/engine/task.js";
import type { State } from "../../src/platform/state/state.js";
import { type Block, blocksOf, partsIn, passesOf } from "./blocks.js";
import { applyChanges, type Hashes, hashesOf, keptHashes, recall, type States } from "./memories.js";
import { isQuestion, type Obstacle, whole } from "./parts.js";
import type { PassRunner } from "./passes.js";
import type { PartRow } from "./schema.js";
import { standingOf } from "./verdicts.js";

/** A block that has been read again. */
export interface Redone {
  parts: Pick<PartRow, "seq" | "versions" | "artifacts" | "bound_to">[];
  /** By part. */
  commits: Map<number, Commit>;
  /** The block before, if this one's rows rest on what the steps remembered of it in this rerun. */
  follows?: number;
}

/** A source notes where it has got to in each file. Passing on the latest is enough to spare most of the parsing. */
const carriedPlaces = 500;

export class Walk {
  readonly redone: Redone[] = [];
  readonly left: Obstacle[] = [];
  readonly counts = { runs: 0, runs_left: 0 };
  /** The steps that may remember rows. */
  readonly #steps: string[];
  /** The steps' state after the last block, while every block since the start has been read again. */
  #carried?: { states: States; after: number };
  #kept = new Set<string>();
  #hidden = new Set<string>();

  constructor(
    private readonly db: State,
    private readonly plan: Plan,
    /** The steps' state as it is now. */
    private readonly present: States,
    private readonly runner: PassRunner,
  ) {
    this.#steps = plan.steps.filter(({ from, lookup }) => from.length > 0 && !lookup).map(stateKey);
  }

  /**
   * A step that remembers rows ties each run to those before. So it starts where the steps' memory was kept, and goes
   * on past the runs that were asked for until that is again what it was, or up to the present.
   */
  async run(request: RerunRequest): Promise<void> {
    const blocks = await blocksOf(this.db, request);
    this.#kept = await keptHashes(this.db, this.plan.name);
    this.#hidden = (await standingOf(this.db)).hidden;
    this.#askFromKeptMemory(blocks);
    for (const block of blocks) {
      const hasDrifted = block.memory !== undefined && this.#differsFrom(block.memory);
      if (block.isAsked || hasDrifted) {
        if (await this.#redo(block, hasDrifted)) continue;
        this.counts.runs_left += block.count;
      }
      if (block.memory) this.#carried = undefined;
    }
  }

  /** If it has reached the present, later runs must go on from what the steps remember now. */
  stateChanges(): Commit["state"] {
    const states = this.#carried?.states;
    return (states ? this.#steps : []).flatMap((step) => {
      const [was, is] = [this.present.get(step), states?.get(step)];
      const keys = [...new Set([...(was?.keys() ?? []), ...(is?.keys() ?? [])])];
      const changed = keys.filter((key) => !isAboutColumns(key) && was?.get(key) !== is?.get(key));
      return changed.map((key) => ({ step, key, value: is?.get(key) ?? null }));
    });
  }

  #canRecall(memory: Hashes): boolean {
    return this.#steps.every((step) => memory[step] === undefined || this.#kept.has(memory[step]));
  }

  #differsFrom(memory: Hashes): boolean {
    const own = this.#carried && hashesOf(this.#carried.states, this.#steps);
    return own !== undefined && this.#steps.some((step) => own[step] !== memory[step]);
  }

  #askFromKeptMemory(blocks: Block[]): void {
    let lead: Block[] | undefined;
    for (const block of blocks) {
      if (!block.memory) continue;
      if (block.obstacle) lead = undefined;
      else if (this.#canRecall(block.memory)) lead = [];
      lead?.push(block);
      if (block.isAsked) for (const one of lead?.splice(0) ?? []) one.isAsked = true;
    }
  }

  async #recalled(memory: Hashes): Promise<States> {
    const states: States = new Map();
    for (const [step, state] of this.present) {
      const hash = this.#steps.includes(step) ? memory[step] : undefined;
      const remembered = hash === undefined ? [] : await recall(this.db, this.plan.name, hash);
      states.set(step, new Map([...[...state].filter(([key]) => isAboutColumns(key)), ...remembered]));
    }
    return states;
  }

  #leave(obstacles: Obstacle[]): false {
    for (const { source, reason } of obstacles) {
      if (this.left.length < mostLeftNamed && !this.left.some((one) => one.source === source.slice(0, 500)))
        this.left.push({ source: source.slice(0, 500), reason: reason.slice(0, 500) });
    }
    return false;
  }

  async #redo(block: Block, hasDrifted: boolean): Promise<boolean> {
    const { memory, obstacle } = block;
    const { name } = this.plan;
    if (obstacle) return this.#leave([obstacle]);
    if (memory && !this.#carried && !this.#canRecall(memory))
      return this.#leave([whole(name, "what its steps remembered before them is no longer kept")]);
    const states = memory ? (this.#carried?.states ?? (await this.#recalled(memory))) : new Map();
    const parts = await partsIn(this.db, name, block);
    // With no old rows, nothing can be lost or doubled by taking what there still is.
    const hasOldRows = parts.some(({ artifacts }) => artifacts !== "[]");
    const commits = new Map<number, Commit>();
    let isWhole = true;
    for (const pass of passesOf(parts)) {
      const reads = pass.reads.filter(({ kind, key }) => kind !== "read_table" || !this.#hidden.has(key));
      const { commit, missing } = await this.runner.run({ ...pass, reads }, states);
      this.#leave(missing);
      isWhole &&= missing.length === 0;
      if (!commit || (hasOldRows && !isWhole)) return false;
      this.#carry(states, commit);
      commits.set(pass.seq, { ...commit, state: [], messages: [] });
    }
    this.redone.push({
      parts: parts.map(({ seq, versions, artifacts, bound_to }) => ({ seq, versions, artifacts, bound_to })),
      commits,
      follows: hasDrifted ? this.#carried?.after : undefined,
    });
    if (memory) this.#carried = { states, after: block.last };
    this.counts.runs += block.count;
    if (!isWhole) this.counts.runs_left += block.count;
    return true;
  }

  #carry(states: States, { state: changes }: Commit): void {
    applyChanges(states, changes);
    for (const source of sourcesOf(this.plan)) {
      const state = states.get(stateKey(source));
      const places = [...(state?.keys() ?? [])].filter((key) => !isAboutColumns(key));
      for (const key of isQuestion(source) ? places : places.slice(0, -carriedPlaces)) state?.delete(key);
    }
  }
}
