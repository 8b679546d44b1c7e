import { serveParent } from "../../../../../platform/children/serve.js";
import { driver } from "../../../../../platform/driver.js";

const loading = driver("node-opcua-client", import("./jobs.js")).then(({ jobs }) => jobs);
// Each job is answered with this failure.
loading.catch(() => {});
serveParent(loading);
