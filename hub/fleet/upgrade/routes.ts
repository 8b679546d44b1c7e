import { ordersRoute } from "../orders/routes.js";

export const upgradeRoute = `${ordersRoute}/upgrade`;
