import type { Device, World } from "../world.js";

/** Something that happens to a fleet. `device` is one of its devices, chosen at random. */
export interface Step {
  name: string;
  weight: number;
  /** Every seed has these. It has each of the others by chance, so that some seeds dwell on a few. */
  always?: boolean;
  /** Only in seeds with rows, or only in those without. */
  tables?: boolean;
  take(world: World, device: Device): unknown;
}

export const second = 1000;
export const hour = 3600 * second;
export const day = 24 * hour;
