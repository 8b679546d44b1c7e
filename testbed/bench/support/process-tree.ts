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
