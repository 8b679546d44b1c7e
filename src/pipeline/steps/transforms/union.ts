import type { Step, StepContext } from "../../step.js";

/** Batches may differ in their columns anyway, so there is nothing to line up. */
export const open = (_: unknown, context: StepContext): Step => ({ push: (batch) => context.emit(batch) });
