import fs from "node:fs";
import { childrenOf, residentBytes } from "../../harness/processes.js";

function treeBytes(pid: number): number {
  try {
    const children = childrenOf(pid);
    return children.reduce((sum, child) => sum + treeBytes(child), residentBytes(pid) || 0);
  } catch {
    return 0;
  }
}

/** Samples a process and its children together. The function returned stops that, and gives the peak. */
export function treePeak(pid = 0): () => number {
  let peak = 0;
  const timer = setInterval(() => {
    peak = Math.max(peak, treeBytes(pid));
  }, 100);
  return () => {
    clearInterval(timer);
    return peak;
  };
}

/** The CPU time of a process and of all its children, also those that have ended. */
export function treeCpuSeconds(pid: number): number {
  try {
    const ticks = fs.readFileSync(`/proc/${pid}/stat`, "utf8").replace(/.*\) /, "").split(" ").slice(11, 15);
    const own = ticks.reduce((sum, count) => sum + Number(count) / 100, 0);
    return childrenOf(pid).reduce((sum, child) => sum + treeCpuSeconds(child), own);
  } catch {
    return 0;
  }
}
