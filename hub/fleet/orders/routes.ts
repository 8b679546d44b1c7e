export const deployRoute = "/api/v1/deploys";
export const ordersRoute = "/api/v1/orders";
export const orderFilesRoute = `${ordersRoute}/files`;
