import { Fault } from "../../../protocol/fault.js";
import { giveUp, serveParent } from "../../../src/platform/children/serve.js";
import { CatalogJobs } from "./jobs.js";

serveParent(new CatalogJobs(process.argv[2] ?? ""), {
  faultOf(error) {
    // Anything but a refusal may have left the wasm in any state.
    if (!(error instanceof Fault)) giveUp(Fault.from(error));
    return Fault.from(error);
  },
});
