import { z } from "zod";
import type { StepDefinition } from "../../../step.js";

export const readSystem: StepDefinition<{ disk?: string }> = {
  name: "read_system",
  summary: "Samples this machine's CPU, memory, disk and network.",
  inputs: 0,
  options: z.lazy(() => z.strictObject({ disk: z.string().min(1).optional() })),
  implementation: new URL("./read-system.js", import.meta.url),
  reaches: () => [],
};
