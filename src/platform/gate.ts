import { Fault } from "../../protocol/fault.js";
import type { System } from "./system/system.js";

/** A new version's first start. Until it has passed, the node answers nobody and does no work, so it can be undone. */
export interface Trial {
  /** Says that the node is ready, and resolves once this version is there to stay. */
  pass(): Promise<void>;
  fail(problem: string): Promise<void>;
}

/** Runs with the directory's lock, before the node is opened. It may wait, until `stop` aborts. */
export type Gate = (
  dir: string,
  system: System,
  mode: "daemon" | "command",
  stop?: AbortSignal,
) => Promise<Trial | undefined>;

export function underUpgrade(): Fault {
  const remedy = "Try again in a few minutes. `journalctl -u hubward-upgrade` says how far it is.";
  return new Fault("unavailable", "upgrading", "An upgrade is under way.", remedy, { details: { retry_after: 10 } });
}
