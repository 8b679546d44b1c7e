import { serveParent } from "../../platform/children/serve.js";
import { expectFreeing } from "../../platform/system/buffers.js";
import { faultOf } from "../../table/rows/write.js";
import { jobs } from "./jobs.js";

expectFreeing();
serveParent(jobs, {
  faultOf,
  duringJob: () => () => {
    // V8 lets dead buffers pile up to 64 MB before it looks at them.
    // Most are young, and a full collection also costs the compiled code.
    globalThis.gc?.({ type: "minor" });
    if (process.memoryUsage().arrayBuffers > 24e6) globalThis.gc?.();
  },
});
