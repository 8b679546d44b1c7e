import { serveParent } from "../../../src/platform/children/serve.js";
import { survey } from "./survey.js";

serveParent({ survey });
