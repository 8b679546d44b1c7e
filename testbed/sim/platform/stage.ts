import type { Dice } from "../dice.js";
import type { SimDisk } from "../disk.js";
import type { Timeline } from "../timeline.js";

/** What the replaced parts of Node act on. */
export interface Stage {
  timeline: Timeline;
  /** For how long things take. */
  delays: Dice;
  disks: SimDisk[];
  /** Hears the nodes' logs. */
  log(line: string): void;
}

let current: Stage | undefined;

export function setStage(next: Stage): void {
  current = next;
}

export function stage(): Stage {
  if (!current) throw new Error("No simulation is running.");
  return current;
}

export function diskOf(file: unknown): SimDisk | undefined {
  if (typeof file !== "string") return undefined;
  return current?.disks.find(({ root }) => file.startsWith(root) && (file[root.length] ?? "/") === "/");
}

/** The world stands still during a job, so what that job waits for cannot wait its turn. */
let isInJob = false;

export const nextTurn = (): Promise<void> => (isInJob ? Promise.resolve() : stage().timeline.sleep(0));

/** Does what the thread pool or a child process would, after a seeded delay, unless its machine stops first. */
export function later<T>(disk: SimDisk | undefined, work: () => T | Promise<T>): Promise<T> {
  if (isInJob) return Promise.resolve().then(work);
  const life = disk?.owner?.life;
  const { timeline, delays } = stage();
  return new Promise((resolve, reject) => {
    timeline.after(delays.magnitude(40) / 8, async () => {
      if (life?.isOver) return;
      isInJob = true;
      try {
        const result = work();
        resolve(result instanceof Promise ? await result : result);
      } catch (error) {
        if (!life?.isOver) reject(error);
      } finally {
        isInJob = false;
      }
    });
  });
}
