import { type ChildProcess, execFile } from "node:child_process";
import { promisify } from "node:util";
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

export const median = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN;

/** How often a ratio is measured. Its median is reported. */
export const rounds = Number(process.env.BENCH_ROUNDS ?? 5);

/** Takes the measurements in turn, so that a slow spell of the machine falls on all alike. Gives each one's median. */
export async function inTurns<Name extends string>(
  measurements: Record<Name, () => Promise<number>>,
): Promise<Record<Name, number>> {
  const taken = Object.entries<() => Promise<number>>(measurements).map(([name, measure]) => ({
    name,
    measure,
    values: [] as number[],
  }));
  for (let round = 0; round < rounds; round++) for (const { measure, values } of taken) values.push(await measure());
  return Object.fromEntries(taken.map(({ name, values }) => [name, median(values)])) as Record<Name, number>;
}

/** The seconds that Node takes to start and end with nothing to do. */
export const bareNode = (): Promise<number> => secondsOf(() => promisify(execFile)(process.execPath, ["-e", "0"]));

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
export const milliseconds = (value: number): string => `${Math.round(value * 1000)} ms`;
export const seconds = (value: number): string => `${value.toFixed(value < 10 ? 2 : 1)} s`;
