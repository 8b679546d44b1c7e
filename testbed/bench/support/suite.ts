import type { ChildProcess } from "node:child_process";
import { residentBytes } from "../../harness/processes.js";
import type { Site } from "../../harness/site.js";

export interface Result {
  work: string;
  ours: string;
  peers?: string;
  target?: string;
  /** Unset where there is no target, or its peer is missing. */
  met?: boolean;
}

/** Cases by name. Each gets a site of its own. */
export type Suite = Record<string, (site: Site) => Promise<Result[]>>;

export async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

/** Follows a process that will exit. The function returned gives its peak resident bytes. */
export function watchPeak(child: ChildProcess): () => number {
  let peak = 0;
  const timer = setInterval(() => {
    try {
      peak = Math.max(peak, residentBytes(child.pid, "VmHWM") || 0);
    } catch {
      // It has just exited.
    }
  }, 20);
  child.once("exit", () => clearInterval(timer));
  return () => peak;
}

export const megabytes = (bytes: number): string => `${(bytes / 1e6).toFixed(bytes < 1e7 ? 2 : 0)} MB`;
export const seconds = (value: number): string => `${value.toFixed(value < 10 ? 2 : 1)} s`;
