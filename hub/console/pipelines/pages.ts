import { addSpendingPage } from "../watch/spending.js";
import { addTroublePages } from "../watch/trouble.js";

/** The sections Pipelines and Operations. */
export const pipelinePages = [addTroublePages, addSpendingPage];
