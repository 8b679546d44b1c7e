import type { z } from "zod";
import type { Batch } from "../../table/batch.js";
import type { Row } from "../../table/formats/format.js";
import type { OptionProblem, Step, StepOutline, StepState } from "../step-contract.js";

/** The part of zod that describes options. The whole would cost every daemon memory. */
export type Schemas = Pick<
  typeof z,
  | "array"
  | "boolean"
  | "enum"
  | "int"
  | "literal"
  | "number"
  | "object"
  | "record"
  | "strictObject"
  | "string"
  | "union"
  | "unknown"
  | "url"
>;

export interface PluginContext {
  run: {
    id: string;
    pipeline: string;
    /** The node's directory. */
    dir: string;
    /** Half-open, in Unix milliseconds. */
    interval: { from: number; to: number };
    /** A preview commits nothing, and a step must change nothing outside. */
    preview: boolean;
  };
  state: StepState;
  /** Passes rows on. A source's number is a double and its bigint an integer. Other steps' rows are typed as a script's. */
  emit(rows: Row[]): Promise<void>;
  /** A batch as objects, as a `script` step gets them. */
  rowsOf(batch: Batch): Row[];
  /** Commits all that was emitted so far, with the state as it is now. False if that must wait for the run's end. */
  checkpoint(): Promise<boolean>;
  log(level: "info" | "warn", message: string): void;
}

/** A step's definition and its implementation in one. */
export interface PluginStep<Options = unknown> extends StepOutline<Options> {
  /** The result of parsing goes to the run's process, so it must be plain data. */
  options(schemas: Schemas): z.ZodType<Options>;
  /** Called in the run's own process. Import a driver here, so that the daemon does not load it. */
  open(options: Options, context: PluginContext): Step | Promise<Step>;
  /** Finds the mistakes that the schema cannot. It must not touch files or the network. */
  check?(options: Options): Promise<OptionProblem[]>;
  /** Tests what the step reaches, for `hubward doctor`. `dir` is the node's directory. */
  doctor?(options: Options, dir: string): Promise<{ subject: string; ok: boolean; message: string; remedy?: string }[]>;
}
