// What built-in steps and plugins' steps have in common. These types are public, so they name nothing of a node.
import type { Batch } from "../table/batch.js";

/** Something that a step touches, other than rows and its node's own tables. */
export type Reach =
  /** Reads the files that match. */
  | { glob: string }
  /** Opens one file or device, following links. */
  | { path: string }
  /** Connects to this URL's host. Write a bare address as `tcp://host:port`. */
  | { url: string }
  /** Runs a program or code that the pipeline names, or deletes files. The word is the one in `deploy.allow`. */
  | { needs: "command" | "script" | "delete" }
  /** Does what no setting can allow. The text completes "A deployed pipeline may not …". */
  | { forbidden: string };

export interface StepOutline<Options> {
  /** Its key in a pipeline file. */
  name: string;
  summary: string;
  /** How many steps feed it. A source has none. */
  inputs: 0 | 1 | 2 | "many";
  /** Set for a step that delivers something. A pipeline needs one. */
  output?: boolean;
  /** The option that a bare value stands for, as in `filter: value > 50`. */
  shorthand?: string;
  /**
   * All that it touches with these options, or `[]` for nothing. A step that does not say cannot be deployed from a hub.
   * `reachOf` is for a step that runs another.
   */
  reaches?(options: Options, reachOf: (step: { kind: string; options: unknown }) => Reach[]): Reach[];
  /** Things that only one step on a node may use, such as `replication slot x on host/db`. */
  claims?(options: Options): string[];
}

export interface OptionProblem {
  path: (string | number)[];
  message: string;
  remedy?: string;
}

/** One run's use of a step. Batches are pushed through the graph, so memory holds one at a time. */
export interface Step {
  /** Called once every step is open, before any rows come. It may emit. */
  begin?(): Promise<void>;
  /** A source emits everything that it has. */
  read?(): Promise<void>;
  /** `input` is the feeding step's place in `from`. A source gets its own rejected rows here, on a replay. */
  push?(batch: Batch, input: number): Promise<void>;
  /** In a live pipeline: every row that arrived before this moment, in Unix milliseconds, has come. It may emit. */
  tick?(moment: number): Promise<void>;
  /** Called once for each input, when it has no more. */
  end?(input: number): Promise<void>;
  /** Set by a step that emits only at its end. Its run commits once, since a checkpoint would lose what it holds. */
  holdsRows?: boolean;
  /** Called before each commit, to finish files and set state. */
  save?(): Promise<void>;
  /** Called once each commit is durable: the time to acknowledge a source. A crash can skip it. */
  committed?(): Promise<void>;
  /** Always called, last. */
  close?(): Promise<void>;
}

/** A step's memory between runs, as JSON values. Changes commit with the run's files, or not at all. */
export interface StepState {
  get<T>(key: string): T | undefined;
  set(key: string, value: unknown): void;
  delete(key: string): void;
  keys(): string[];
}
