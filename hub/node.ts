export type { HubNode } from "./receive/node.js";
