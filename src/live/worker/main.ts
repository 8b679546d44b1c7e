import { faultOf } from "../../table/rows/write.js";
import { type Jobs, jobs } from "./jobs.js";
import type { Reply } from "./worker.js";

process.on("message", async ({ job, input }: { job: keyof Jobs; input: never }) => {
  let reply: Reply;
  try {
    reply = { value: await jobs[job](input) };
  } catch (error) {
    reply = { fault: faultOf(error).toJSON() };
  }
  process.send?.(reply, () => {});
  // V8 lets dead buffers pile up to 64 MB before it looks at them.
  if (process.memoryUsage().arrayBuffers > 24e6) globalThis.gc?.();
});

// A signal to the whole group is left to the daemon. This process ends when its channel closes.
process.on("SIGINT", () => {}).on("SIGTERM", () => {});
