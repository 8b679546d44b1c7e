import type { Fault } from "../../../protocol/fault.js";
import { jitter, type System } from "../../platform/system/system.js";

/** How long to wait after a job's nth failure, by the kind of error. Nothing if trying again cannot help. */
export function retryDelay(system: System, fault: Fault, failures: number, backoffMs: number): number | undefined {
  if (!fault.retryable) return undefined;
  // A full disk or a busy server needs longer than a dropped connection.
  const patience = fault.kind === "busy" || fault.code === "disk_full" ? 6 : 1;
  const askedMs = Number(fault.details.retry_after) * 1000;
  return askedMs >= 0 ? askedMs + jitter(system, 1000) : jitter(system, backoffMs * patience * 2 ** (failures - 1));
}
