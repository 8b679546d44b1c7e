import { Fault } from "../../../protocol/fault.js";
import type { ChildProgram } from "../../platform/children/child.js";
import { SerialChild } from "../../platform/children/serial.js";
import type { Jobs } from "./jobs.js";

const program: ChildProgram = {
  path: "src/live/converter/main.js",
  nodeFlags: [
    ...["--max-semi-space-size=1", "--max-old-space-size=512", "--expose-gc"],
    // Buffers count towards the heap's growth, and one job's should not set off a full collection.
    "--heap-growing-percent=300",
    // With so small a heap, V8's helper threads cost more time and memory than they save.
    ...["--v8-pool-size=1", "--single-threaded-gc"],
  ],
  died(how) {
    const message = `The process that converts writes ended unexpectedly (${how}).`;
    return new Fault("internal", "worker_ended", message, "If it repeats, see the log.");
  },
};

/** A child process for the work that needs Arrow, one job at a time. It ends after `idleMs` without one. */
export class Converter extends SerialChild<Jobs> {
  constructor(idleMs: number, timeoutMs = 600_000) {
    super(program, { idleMs, timeoutMs });
  }
}
