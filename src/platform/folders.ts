import path from "node:path";

/** Scratch space for files on their way to `data/`. Each module keeps a folder in it, and clears that itself. */
export const workFolder = (dir: string): string => path.join(dir, "work");
export const dataFolder = (dir: string): string => path.join(dir, "data");
export const stateFolder = (dir: string): string => path.join(dir, "state");
