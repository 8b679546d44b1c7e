import { addAskPages } from "../orders/ask.js";
import { addOrderList } from "../orders/list.js";
import { addOrderPage } from "../orders/order.js";
import { addRerunPages } from "../orders/reruns.js";
import { addWavesActions } from "../orders/waves.js";
import { addWithdrawAction } from "../orders/withdraw.js";
import { addOriginsPage } from "../origins/page.js";
import { addSpendingPage } from "../watch/spending.js";
import { addTroublePages } from "../watch/trouble.js";
import { addDeployPages } from "./deploy.js";
import { addPipelineList } from "./list.js";
import { addTrying } from "./trying.js";

/** The sections Pipelines and Operations. */
export const pipelinePages = [
  ...[addPipelineList, addDeployPages, addTrying, addOriginsPage],
  ...[addTroublePages, addSpendingPage],
  ...[addOrderList, addOrderPage, addWavesActions, addWithdrawAction, addAskPages, addRerunPages],
];
