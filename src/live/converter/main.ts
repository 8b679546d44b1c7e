import { serveParent } from "../../platform/children/serve.js";
import { faultOf } from "../../table/rows/write.js";
import { jobs } from "./jobs.js";

serveParent(jobs, {
  faultOf,
  duringJob: () => () => {
    // V8 lets dead buffers pile up to 64 MB before it looks at them.
    if (process.memoryUsage().arrayBuffers > 24e6) globalThis.gc?.();
  },
});
