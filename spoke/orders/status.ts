import type { Downloads } from "../../src/delivery/downloads.js";
import { formatBytes, printable } from "../../src/platform/text/format.js";
import type { OrderState } from "./book.js";

/** The orders' part of `status`. */
export function ordersStatus(
  all: OrderState[],
  downloads: Downloads,
  hub_settings: Record<string, unknown>,
): { fields: Record<string, unknown>; lines: string[] } {
  const sorted = all.toSorted((a, b) => (a.last.name < b.last.name ? -1 : 1));
  const deployed = sorted.flatMap(({ last, running, stopped, error = stopped }) => {
    const version = stopped === undefined ? running?.version : undefined;
    const isShown = running || (error && last.text !== undefined);
    return isShown ? { name: last.name, version, refused_version: error ? last.version : undefined, error } : [];
  });
  const pending_orders = sorted.flatMap(({ last: { name, version, files = [] }, pending }) => {
    const bytes = files.reduce((sum, { size }) => sum + size, 0);
    const received_bytes = files.reduce((sum, file) => sum + downloads.progressOf(file), 0);
    return pending ? { name, version, bytes, received_bytes } : [];
  });
  const keys = Object.keys(hub_settings);
  const lines = [
    ...deployed.map(({ name, version, refused_version, error }) => {
      const refusal = error ? `; version ${refused_version} was refused: ${error}` : "";
      return `deployed ${name}: ${version ? `version ${version}` : "none"} in force${refusal}`;
    }),
    ...pending_orders.map(({ name, version, bytes, received_bytes }) => {
      const files = `has ${formatBytes(received_bytes)} of its ${formatBytes(bytes)}`;
      return `order ${name}: version ${version} ${received_bytes < bytes ? files : "is under way"}`;
    }),
    ...(keys.length > 0 ? [`set by the hub: ${keys.join(", ")}`] : []),
  ];
  return { fields: { deployed, pending_orders, hub_settings }, lines: lines.map(printable) };
}
